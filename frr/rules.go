package frr

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A family is one of the two lists.
type family struct {
	keyword, section string // as a list's lines and a BGP section name it
	bits             int
}

var families = [...]family{{"ip", "ipv4", 32}, {"ipv6", "ipv6", 128}}

// A list without entries permits everything. So each has a last entry that denies,
// which is written first and never changes its number.
const (
	lastSeq  uint32 = math.MaxUint32
	lastRule        = "deny any"
	seqStep         = 5
)

// A rule permits the routes within a prefix whose lengths are in a range.
type rule struct {
	prefix            netip.Prefix
	shortest, longest int
}

func (e entry) rule() rule {
	r := rule{e.prefix, e.prefix.Bits(), e.prefix.Bits()}
	if e.within {
		r.longest = e.prefix.Addr().BitLen()
	}
	return r
}

// String returns the rule as FRR both takes and shows it.
func (r rule) String() string {
	text := "permit " + r.prefix.String()
	if r.shortest > r.prefix.Bits() {
		text += " ge " + strconv.Itoa(r.shortest)
	}
	if r.longest > r.prefix.Bits() {
		text += " le " + strconv.Itoa(r.longest)
	}
	return text
}

// merged returns rules that permit just what some entries do. Two halves of a prefix
// become one rule, because bgpd's time to load a list is quadratic in its length.
func merged(entries []entry) (rules []rule) {
	for _, e := range entries {
		r := e.rule()
		for len(rules) > 0 {
			last := rules[len(rules)-1]
			whole := netip.PrefixFrom(r.prefix.Addr(), r.prefix.Bits()-1).Masked()
			if whole.Bits() < 1 || last != (rule{netip.PrefixFrom(whole.Addr(), r.prefix.Bits()), r.shortest, r.longest}) {
				break
			}
			rules, r.prefix = rules[:len(rules)-1], whole
		}
		rules = append(rules, r)
	}
	return rules
}

// changes returns the commands that turn the lists in a running configuration into f's,
// or "" if they are right. Additions come first, so a route that both permit is never denied.
func (f Filter) changes(running string) (string, error) {
	name, entries, err := f.checked()
	if err != nil {
		return "", err
	}
	var additions, removals strings.Builder
	for _, family := range families {
		list := family.keyword + " prefix-list " + name
		have := entriesOf(running, list)
		if have[lastSeq] != lastRule {
			fmt.Fprintf(&additions, "%s seq %d %s\n", list, lastSeq, lastRule)
		}
		delete(have, lastSeq)
		stale := map[string]uint32{}
		for seq, text := range have {
			stale[text] = seq
		}
		var seq uint32
		for _, r := range merged(entries) {
			if _, present := stale[r.String()]; present || r.prefix.Addr().BitLen() != family.bits {
				delete(stale, r.String())
				continue
			}
			for seq += seqStep; have[seq] != ""; {
				seq += seqStep
			}
			fmt.Fprintf(&additions, "%s seq %d %v\n", list, seq, r)
		}
		for _, text := range slices.SortedFunc(maps.Keys(stale), func(a, b string) int { return cmp.Compare(stale[a], stale[b]) }) {
			fmt.Fprintf(&removals, "no %s seq %d\n", list, stale[text])
		}
	}
	return additions.String() + removals.String(), nil
}

// entriesOf returns what follows each sequence number of a list in a configuration.
func entriesOf(config, list string) map[uint32]string {
	entries := map[uint32]string{}
	for line := range strings.Lines(config) {
		if rest, found := strings.CutPrefix(strings.TrimSpace(line), list+" seq "); found {
			number, text, _ := strings.Cut(rest, " ")
			if seq, err := strconv.ParseUint(number, 10, 32); err == nil {
				entries[uint32(seq)] = text
			}
		}
	}
	return entries
}
