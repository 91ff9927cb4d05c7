// Package overlap indexes disjoint intervals of IP addresses, and answers one
// question quickly: which entry overlaps this prefix or range?
//
// IPv4 and IPv6 are separate spaces, and an IPv4-mapped IPv6 address belongs
// to IPv6. Every operation is logarithmic in the number of entries, and no
// query allocates.
package overlap

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"

	"go4.org/netipx"
)

// ErrInvalid is the error for a prefix or range that holds no address.
var ErrInvalid = errors.New("overlap: invalid prefix or range")

// Entry is an interval and its value.
type Entry[V any] struct {
	Range netipx.IPRange
	Value V
}

// CollisionError is the error for an interval that overlaps an entry.
type CollisionError[V any] struct {
	Range netipx.IPRange // the interval that was refused
	With  Entry[V]       // the lowest entry that it overlaps
}

func (e *CollisionError[V]) Error() string {
	return fmt.Sprintf("overlap: %v overlaps %v", e.Range, e.With.Range)
}

// Index is a set of disjoint intervals, each with a value.
//
// The zero value is an empty index. Any number of goroutines may query an
// index at once, while none changes or clones it. Copy an index with
// [Index.Clone], not by assignment.
type Index[V any] struct {
	v4, v6 tree[V]
}

func (x *Index[V]) treeOf(a netip.Addr) *tree[V] {
	if a.Is4() {
		return &x.v4
	}
	return &x.v6
}

// Len returns the number of entries.
func (x *Index[V]) Len() int { return x.v4.len + x.v6.len }

// Clone returns an independent copy in constant time. The two share memory
// until one changes.
func (x *Index[V]) Clone() *Index[V] {
	return &Index[V]{v4: x.v4.clone(), v6: x.v6.clone()}
}

// Insert adds the addresses of p, whose host bits are ignored. It fails with
// a [*CollisionError] or [ErrInvalid], and then changes nothing.
func (x *Index[V]) Insert(p netip.Prefix, v V) error {
	return x.InsertRange(netipx.RangeOfPrefix(p), v)
}

// InsertRange is [Index.Insert] for a range.
func (x *Index[V]) InsertRange(r netipx.IPRange, v V) error {
	if !r.IsValid() {
		return ErrInvalid
	}
	if e, ok := x.FindRange(r); ok {
		return &CollisionError[V]{Range: r, With: e}
	}
	x.treeOf(r.From()).insert(intervalOfRange(r), v)
	return nil
}

// Find returns the lowest entry that shares an address with p.
func (x *Index[V]) Find(p netip.Prefix) (Entry[V], bool) {
	if !p.IsValid() {
		return Entry[V]{}, false
	}
	return x.find(p.Addr(), intervalOfPrefix(p))
}

// FindRange is [Index.Find] for a range.
func (x *Index[V]) FindRange(r netipx.IPRange) (Entry[V], bool) {
	if !r.IsValid() {
		return Entry[V]{}, false
	}
	return x.find(r.From(), intervalOfRange(r))
}

func (x *Index[V]) find(family netip.Addr, q interval) (Entry[V], bool) {
	found, value := x.treeOf(family).find(q)
	if value == nil {
		return Entry[V]{}, false
	}
	return Entry[V]{found.ipRange(family.Is4()), *value}, true
}

// Delete removes the entry that is exactly p, and reports whether there was one.
func (x *Index[V]) Delete(p netip.Prefix) bool {
	return x.DeleteRange(netipx.RangeOfPrefix(p))
}

// DeleteRange is [Index.Delete] for a range.
func (x *Index[V]) DeleteRange(r netipx.IPRange) bool {
	if e, ok := x.FindRange(r); !ok || e.Range != r {
		return false
	}
	x.treeOf(r.From()).delete(intervalOfRange(r))
	return true
}

// All yields the entries in address order, IPv4 first. The index must not
// change meanwhile.
func (x *Index[V]) All() iter.Seq2[netipx.IPRange, V] {
	return func(yield func(netipx.IPRange, V) bool) {
		if x.v4.root.scan(func(r interval, v V) bool { return yield(r.ipRange(true), v) }) {
			x.v6.root.scan(func(r interval, v V) bool { return yield(r.ipRange(false), v) })
		}
	}
}
