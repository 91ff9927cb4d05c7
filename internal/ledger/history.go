package ledger

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ovnleak/ovnleak/leak"
)

// The history is the ledger's latest changes, a line for each, numbered from one. A page is
// one key with consecutive lines, and is named for the number of its last.
//
// At each write, the server and every client that follows it do some work for each key of the
// ledger, and much more for each byte that changes. A key for each change would make too many
// keys, and adding to a long page would change too many bytes. So a write adds a short page of
// its own, and every pageLines changes the short pages are joined into a full one.
const (
	// HistoryLength is how many changes are kept.
	HistoryLength = 1000
	pageLines     = 32
)

// Page is a key of the history, and its text.
type Page struct{ Key, Text string }

// History is the stored pages, in order of key.
type History []Page

func pageKey(last uint64) string { return fmt.Sprintf("%s%012d", HistoryPrefix, last) }

// last returns the number of the page's last change, or zero for a key that no release wrote.
func (p Page) last() uint64 {
	const digits = 12
	number := strings.TrimPrefix(p.Key, HistoryPrefix)
	last, err := strconv.ParseUint(number, 10, 64)
	if err != nil || len(number) != digits {
		return 0
	}
	return last
}

// Append returns the pages to write and the keys to remove, for the history to end with
// these changes. It reads no line, so a damaged one cannot stop a write.
func (h History) Append(changes []leak.Change) (write []Page, remove []string) {
	if changes = changes[max(0, len(changes)-HistoryLength):]; len(changes) == 0 {
		return nil, nil
	}
	var before uint64
	for i := len(h) - 1; i >= 0 && before == 0; i-- {
		before = h[i].last()
	}
	after := before + uint64(len(changes))
	fillsPage := after/pageLines > before/pageLines

	var lines []string
	for _, p := range h {
		switch last := p.last(); {
		case last == 0:
		case last+HistoryLength <= after:
			remove = append(remove, p.Key)
		case fillsPage && last > before-before%pageLines:
			remove, lines = append(remove, p.Key), append(lines, strings.Split(p.Text, "\n")...)
		}
	}
	lines = lines[max(0, len(lines)-int(before%pageLines)):] // only an edit by hand leaves more
	for _, c := range changes {
		lines = append(lines, encodeChange(c))
	}
	for last := after; len(lines) > 0; {
		n := min(len(lines), int((last-1)%pageLines)+1)
		write = append(write, Page{pageKey(last), strings.Join(lines[len(lines)-n:], "\n")})
		lines, last = lines[:len(lines)-n], last-uint64(n)
	}
	return write, remove
}

// Changes returns the latest changes, the oldest first. It skips a line that cannot be read.
func (h History) Changes() (changes []leak.Change) {
	for _, p := range h {
		for line := range strings.SplitSeq(p.Text, "\n") {
			if c, ok := decodeChange(line); ok && p.last() != 0 {
				changes = append(changes, c)
			}
		}
	}
	return changes[max(0, len(changes)-HistoryLength):]
}

func encodeChange(c leak.Change) string {
	cidr, _ := c.CIDR.MarshalText() // it never fails
	return strings.Join([]string{
		c.Time.Format(time.RFC3339), Field(c.Actor), string(c.Kind), Field(c.SubnetID), string(cidr), Field(c.Cause), Field(c.Detail),
	}, "\t")
}

// decodeChange ignores any fields that a later release has added.
func decodeChange(line string) (leak.Change, bool) {
	f := strings.Split(line, "\t")
	if len(f) < 7 {
		return leak.Change{}, false
	}
	when, err := time.Parse(time.RFC3339, f[0])
	cidr, _ := netip.ParsePrefix(f[4]) // not every change has one
	return leak.Change{Time: when.UTC(), Actor: f[1], Kind: leak.ChangeKind(f[2]), SubnetID: f[3], CIDR: cidr, Cause: f[5], Detail: f[6]}, err == nil
}

// Field makes any text fit to store: valid UTF-8 with no control character, and at most
// [leak.MaxNameLen] bytes.
func Field(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
	if len(text) > leak.MaxNameLen {
		const mark = "..."
		return strings.ToValidUTF8(text[:leak.MaxNameLen-len(mark)], "") + mark
	}
	return text
}
