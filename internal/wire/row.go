// Package wire reads OVSDB rows into Go types and builds OVSDB operations. It
// is the one place that knows libovsdb's untyped values.
package wire

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Row is a selected row. A missing column reads as empty, since libovsdb's
// in-memory server leaves out default values.
type Row ovsdb.Row

// UUID returns the row's own UUID.
func (r Row) UUID() string { return r.String("_uuid") }

// Has reports whether an optional column has a value.
func (r Row) Has(column string) bool {
	set, isSet := r[column].(ovsdb.OvsSet)
	return r[column] != nil && (!isSet || len(set.GoSet) > 0)
}

// String returns a string or UUID column, which may be optional.
func (r Row) String(column string) string {
	if set, ok := r[column].(ovsdb.OvsSet); ok && len(set.GoSet) == 1 {
		return text(set.GoSet[0])
	}
	return text(r[column])
}

// Strings returns a set of strings or UUIDs. A set of one arrives as a bare atom.
func (r Row) Strings(column string) []string {
	switch v := r[column].(type) {
	case ovsdb.OvsSet:
		out := make([]string, len(v.GoSet))
		for i, atom := range v.GoSet {
			out[i] = text(atom)
		}
		return out
	case string, ovsdb.UUID:
		return []string{text(v)}
	}
	return nil
}

// Bool returns an optional boolean column, or unset when it is empty.
func (r Row) Bool(column string, unset bool) bool {
	v := r[column]
	if set, ok := v.(ovsdb.OvsSet); ok && len(set.GoSet) == 1 {
		v = set.GoSet[0]
	}
	if b, ok := v.(bool); ok {
		return b
	}
	return unset
}

// Int returns an integer column, which may be optional. Integers arrive as floats.
func (r Row) Int(column string) int {
	v := r[column]
	if set, ok := v.(ovsdb.OvsSet); ok && len(set.GoSet) == 1 {
		v = set.GoSet[0]
	}
	if n, ok := v.(int); ok {
		return n
	}
	n, _ := v.(float64)
	return int(n)
}

// Ints returns a set of integers.
func (r Row) Ints(column string) (ints []int) {
	set, isSet := r[column].(ovsdb.OvsSet)
	if !isSet && r[column] != nil {
		return []int{r.Int(column)}
	}
	for _, atom := range set.GoSet {
		ints = append(ints, Row{column: atom}.Int(column))
	}
	return ints
}

// Key returns one value of a map column.
func (r Row) Key(column, key string) string {
	m, _ := r[column].(ovsdb.OvsMap)
	return text(m.GoMap[key])
}

// Map returns a map column.
func (r Row) Map(column string) map[string]string {
	m, _ := r[column].(ovsdb.OvsMap)
	out := make(map[string]string, len(m.GoMap))
	for k, v := range m.GoMap {
		out[text(k)] = text(v)
	}
	return out
}

// Pairs yields the pairs of a map column.
func (r Row) Pairs(column string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		m, _ := r[column].(ovsdb.OvsMap)
		for k, v := range m.GoMap {
			if !yield(text(k), text(v)) {
				return
			}
		}
	}
}

func text(atom any) string {
	switch v := atom.(type) {
	case string:
		return v
	case ovsdb.UUID:
		return v.GoUUID
	}
	return ""
}

// ParsePrefixes returns those of texts that [ParsePrefix] can read.
func ParsePrefixes(texts []string) []netip.Prefix {
	var out []netip.Prefix
	for _, s := range texts {
		if p, ok := ParsePrefix(s); ok {
			out = append(out, p)
		}
	}
	return out
}

// ParsePrefix reads a prefix as OVN does: a bare address is a host, the length
// may be a netmask, and host bits are kept.
func ParsePrefix(s string) (netip.Prefix, bool) {
	s = strings.TrimSpace(s)
	if p, err := netip.ParsePrefix(s); err == nil {
		return p, true
	}
	host, netmask, masked := strings.Cut(s, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil || addr.Zone() != "" {
		return netip.Prefix{}, false
	}
	if !masked {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	mask, err := netip.ParseAddr(netmask)
	if err != nil || mask.BitLen() != addr.BitLen() {
		return netip.Prefix{}, false
	}
	bits := 0
	for b := mask.AsSlice(); bits < addr.BitLen() && b[bits/8]&(0x80>>(bits%8)) != 0; {
		bits++
	}
	return netip.PrefixFrom(addr, bits), netip.PrefixFrom(mask, bits).Masked().Addr() == mask
}

// OpError is an operation that the server rejected. libovsdb reports those in
// the results, with a nil error.
type OpError struct {
	Index   int  // of the operation; len(ops) when the commit itself failed
	Guard   bool // a wait did not hold
	Err     string
	Details string
}

func (e *OpError) Error() string {
	return fmt.Sprintf("the database rejected operation %d: %s: %.300q", e.Index, e.Err, e.Details)
}

// Check returns the first [*OpError] in the results of n operations, or an
// error when results are missing.
func Check(n int, results []ovsdb.OperationResult) error {
	for i, r := range results {
		if r.Error != "" {
			return &OpError{Index: i, Guard: r.Error == "timed out", Err: r.Error, Details: r.Details}
		}
	}
	if len(results) < n {
		return fmt.Errorf("the database answered %d of %d operations", len(results), n)
	}
	return nil
}

// Rows returns the rows that a select found.
func Rows(result ovsdb.OperationResult) []Row {
	rows := make([]Row, len(result.Rows))
	for i, r := range result.Rows {
		rows[i] = Row(r)
	}
	return rows
}

// ByUUID returns the rows that a select found, by their UUIDs. A row that is
// not among them reads as empty.
func ByUUID(result ovsdb.OperationResult) map[string]Row {
	rows := make(map[string]Row, len(result.Rows))
	for _, r := range result.Rows {
		rows[Row(r).UUID()] = Row(r)
	}
	return rows
}

// ComparePrefixes orders prefixes by address, and then by length.
func ComparePrefixes(a, b netip.Prefix) int {
	return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
}
