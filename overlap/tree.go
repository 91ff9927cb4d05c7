package overlap

import (
	"encoding/binary"
	"net/netip"

	"github.com/tidwall/btree"
	"go4.org/netipx"
)

// Each family is a B-tree ordered by the last address of an interval. The
// intervals are disjoint, so the first one that ends at or after the start of
// a query is the lowest that can overlap it.
//
// There are two trees because IPv4 keys are a quarter of the size, and compare
// without a function call.

type tree4[V any] struct {
	byLast btree.Map[uint32, item4[V]]
}

type item4[V any] struct {
	value V
	first uint32
}

func (t *tree4[V]) len() int { return t.byLast.Len() }

func (t *tree4[V]) clone() tree4[V] { return tree4[V]{*t.byLast.Copy()} }

func (t *tree4[V]) insert(r netipx.IPRange, v V) {
	t.byLast.Set(toUint32(r.To()), item4[V]{v, toUint32(r.From())})
}

func (t *tree4[V]) delete(r netipx.IPRange) { t.byLast.Delete(toUint32(r.To())) }

func (t *tree4[V]) find(from, to uint32) (e Entry[V], ok bool) {
	t.byLast.Ascend(from, func(last uint32, it item4[V]) bool {
		if ok = it.first <= to; ok {
			e = Entry[V]{range4(it.first, last), it.value}
		}
		return false
	})
	return e, ok
}

func (t *tree4[V]) scan(yield func(netipx.IPRange, V) bool) bool {
	more := true
	t.byLast.Scan(func(last uint32, it item4[V]) bool {
		more = yield(range4(it.first, last), it.value)
		return more
	})
	return more
}

func toUint32(a netip.Addr) uint32 {
	b := a.As4()
	return binary.BigEndian.Uint32(b[:])
}

func range4(first, last uint32) netipx.IPRange {
	var from, to [4]byte
	binary.BigEndian.PutUint32(from[:], first)
	binary.BigEndian.PutUint32(to[:], last)
	return netipx.IPRangeFrom(netip.AddrFrom4(from), netip.AddrFrom4(to))
}

type tree6[V any] struct {
	byLast *btree.BTreeG[item6[V]] // nil until the first insert
}

type item6[V any] struct {
	value       V
	first, last uint128
}

func (it item6[V]) interval() netipx.IPRange {
	return netipx.IPRangeFrom(it.first.addr(), it.last.addr())
}

func (t *tree6[V]) len() int {
	if t.byLast == nil {
		return 0
	}
	return t.byLast.Len()
}

func (t *tree6[V]) clone() tree6[V] {
	if t.byLast == nil {
		return tree6[V]{}
	}
	return tree6[V]{t.byLast.Copy()}
}

func (t *tree6[V]) insert(r netipx.IPRange, v V) {
	if t.byLast == nil {
		less := func(a, b item6[V]) bool { return a.last.less(b.last) }
		t.byLast = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
	}
	t.byLast.Set(item6[V]{v, toUint128(r.From()), toUint128(r.To())})
}

func (t *tree6[V]) delete(r netipx.IPRange) { t.byLast.Delete(item6[V]{last: toUint128(r.To())}) }

func (t *tree6[V]) find(from, to uint128) (e Entry[V], ok bool) {
	if t.byLast == nil {
		return e, false
	}
	t.byLast.Ascend(item6[V]{last: from}, func(it item6[V]) bool {
		if ok = !to.less(it.first); ok {
			e = Entry[V]{it.interval(), it.value}
		}
		return false
	})
	return e, ok
}

func (t *tree6[V]) scan(yield func(netipx.IPRange, V) bool) {
	if t.byLast != nil {
		t.byLast.Scan(func(it item6[V]) bool { return yield(it.interval(), it.value) })
	}
}

type uint128 struct{ hi, lo uint64 }

func toUint128(a netip.Addr) uint128 {
	b := a.As16()
	return uint128{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func hostMask(bits int) uint128 {
	return uint128{^uint64(0) >> bits, ^uint64(0) >> max(bits-64, 0)}
}

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

func (a uint128) addr() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], a.hi)
	binary.BigEndian.PutUint64(b[8:], a.lo)
	return netip.AddrFrom16(b)
}
