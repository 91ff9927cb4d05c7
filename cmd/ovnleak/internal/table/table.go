// Package table draws tables as the openstack client does.
package table

import (
	"bufio"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Row has a cell for each column. A cell has any number of lines, none of
// which holds a control character.
type Row [][]string

// Write draws the rows under a header.
func Write(w io.Writer, header []string, rows []Row) error {
	head := make(Row, len(header))
	widths := make([]int, len(header))
	for i, name := range header {
		head[i], widths[i] = []string{name}, displayWidth(name)
	}
	for _, row := range rows {
		for i, cell := range row {
			for _, line := range cell {
				widths[i] = max(widths[i], displayWidth(line))
			}
		}
	}

	p := pen{bufio.NewWriter(w), widths}
	p.rule()
	p.row(head)
	p.rule()
	for _, row := range rows {
		p.row(row)
	}
	if len(rows) > 0 {
		p.rule()
	}
	return p.Flush()
}

type pen struct {
	*bufio.Writer // keeps the first error for Flush
	widths        []int
}

func (p pen) rule() {
	for _, n := range p.widths {
		_, _ = p.WriteString("+" + strings.Repeat("-", n+2))
	}
	_, _ = p.WriteString("+\n")
}

func (p pen) row(row Row) {
	height := 1
	for _, cell := range row {
		height = max(height, len(cell))
	}
	for y := range height {
		for i, cell := range row {
			line := ""
			if y < len(cell) {
				line = cell[y]
			}
			_, _ = p.WriteString("| " + line + strings.Repeat(" ", p.widths[i]-displayWidth(line)+1))
		}
		_, _ = p.WriteString("|\n")
	}
}

// displayWidth returns how many of a terminal's columns text takes.
func displayWidth(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// Wrap breaks text at spaces into lines no wider than limit. A longer word
// stays whole, so that an ID can still be copied.
func Wrap(text string, limit int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && displayWidth(lines[last]+" "+word) <= limit {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
