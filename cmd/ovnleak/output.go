package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/table"
)

// format is the value of -f.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatValue format = "value"
)

var formats = []string{string(formatTable), string(formatJSON), string(formatValue)}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if !slices.Contains(formats, text) {
		return fmt.Errorf("the formats are %s", strings.Join(formats, ", "))
	}
	*f = format(text)
	return nil
}

// cell is one value of the output.
type cell struct {
	lines []string // for people, already safe; none for an absent or empty value
	json  any
	prose bool // a table may wrap it
}

// textCell is a string, or null for "".
func textCell(s string) cell {
	if s == "" {
		return cell{}
	}
	return cell{lines: []string{safe(s)}, json: s}
}

// proseCell is a textCell of sentences.
func proseCell(s string) cell {
	c := textCell(s)
	c.prose = s != ""
	return c
}

// addressCell is a netip.Addr or netip.Prefix, or null for an invalid one.
func addressCell(a interface {
	IsValid() bool
	String() string
}) cell {
	if !a.IsValid() {
		return cell{}
	}
	return textCell(a.String())
}

// numberCell is a number, or null for zero.
func numberCell(n int) cell {
	if n == 0 {
		return cell{}
	}
	return cell{lines: []string{strconv.Itoa(n)}, json: n}
}

// boolCell is spelled as the openstack client spells it.
func boolCell(b bool) cell {
	if b {
		return cell{lines: []string{"True"}, json: true}
	}
	return cell{lines: []string{"False"}, json: false}
}

// listCell is an array of strings: each item as fmt.Sprint gives it.
func listCell[T any](items []T) cell {
	lines, texts := make([]string, len(items)), make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
		lines[i] = safe(texts[i])
	}
	return cell{lines: lines, json: texts}
}

// inTable returns the cell's lines for -f table.
func (c cell) inTable() []string {
	if c.prose {
		return table.Wrap(c.lines[0], 64)
	}
	return c.lines
}

// value returns the cell for -f value, where a blank would shift the columns.
func (c cell) value() string {
	if len(c.lines) == 0 {
		return "None"
	}
	return strings.Join(c.lines, ",")
}

// column is one field of a T, under the name that -c and JSON use.
type column[T any] struct {
	name string
	cell func(T) cell
}

// view prints Ts as a command's -f and -c ask.
type view[T any] struct {
	format   format
	columns  []column[T]
	defaults []string // what a table or -f value shows without -c; nil is all
	chosen   []string // by -c, in its order
}

// newView gives cmd the flags -f and -c. A wrong value of either is a usage
// error, before the command starts.
func newView[T any](cmd *cobra.Command, columns []column[T]) *view[T] {
	v := &view[T]{format: formatTable, columns: columns}
	cmd.Flags().VarP(&v.format, "format", "f", "output `FORMAT`: "+strings.Join(formats, ", "))
	cmd.Flags().FuncP("column", "c", "print only this `COLUMN` (repeatable): "+strings.Join(v.names(), ", "), v.choose)
	completeFlag(cmd, "format", formats...)
	completeFlag(cmd, "column", v.names()...)
	return v
}

// completeFlag makes a shell offer these values for one of cmd's flags.
func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // the flag does not exist
	}
}

func (v *view[T]) names() []string {
	names := make([]string, len(v.columns))
	for i, c := range v.columns {
		names[i] = c.name
	}
	return names
}

func (v *view[T]) choose(name string) error {
	name = strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(name))
	if !slices.Contains(v.names(), name) {
		return fmt.Errorf("the columns are %s", strings.Join(v.names(), ", "))
	}
	if !slices.Contains(v.chosen, name) {
		v.chosen = append(v.chosen, name)
	}
	return nil
}

// shown returns the names of the columns to print.
func (v *view[T]) shown() []string {
	switch {
	case v.chosen != nil:
		return v.chosen
	case v.defaults != nil && v.format != formatJSON:
		return v.defaults
	}
	return v.names()
}

func (v *view[T]) record(item T) record {
	var r record
	for _, name := range v.shown() {
		i := slices.IndexFunc(v.columns, func(c column[T]) bool { return c.name == name })
		r = append(r, field{name, v.columns[i].cell(item)})
	}
	return r
}

// show prints one item: a table of fields, a JSON object, or a value a line.
func (v *view[T]) show(w io.Writer, item T) error {
	r := v.record(item)
	switch v.format {
	case formatJSON:
		return writeJSON(w, r)
	case formatValue:
		return writeLines(w, r.values())
	}
	rows := make([]table.Row, len(r))
	for i, f := range r {
		rows[i] = table.Row{{f.name}, f.inTable()}
	}
	return table.Write(w, []string{"Field", "Value"}, rows)
}

// list prints items: a table, a JSON array, or a line for each.
func (v *view[T]) list(w io.Writer, items []T) error {
	records := make([]record, len(items))
	for i, item := range items {
		records[i] = v.record(item)
	}
	switch v.format {
	case formatJSON:
		return writeJSON(w, records)
	case formatValue:
		lines := make([]string, len(records))
		for i, r := range records {
			lines[i] = strings.Join(r.values(), " ")
		}
		return writeLines(w, lines)
	}
	rows := make([]table.Row, len(records))
	for i, r := range records {
		for _, f := range r {
			rows[i] = append(rows[i], f.inTable())
		}
	}
	return table.Write(w, v.shown(), rows)
}

type field struct {
	name string
	cell
}

// record is the shown fields of one item.
type record []field

func (r record) values() []string {
	values := make([]string, len(r))
	for i, f := range r {
		values[i] = f.value()
	}
	return values
}

// MarshalJSON keeps the fields in order, which a map would not.
func (r record) MarshalJSON() ([]byte, error) {
	b := bytes.NewBufferString("{")
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	for i, f := range r {
		if i > 0 {
			b.WriteByte(',')
		}
		fmt.Fprintf(b, "%q:", f.name)
		if err := encoder.Encode(f.json); err != nil {
			return nil, err
		}
	}
	return append(b.Bytes(), '}'), nil
}

// writeLines writes each of lines, made safe.
func writeLines(w io.Writer, lines []string) error {
	var b bytes.Buffer
	for _, line := range lines {
		b.WriteString(safe(line) + "\n")
	}
	_, err := b.WriteTo(w)
	return err
}
