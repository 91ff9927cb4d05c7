package overlap

import (
	"encoding/binary"
	"net/netip"

	"go4.org/netipx"
)

// uint128 is an address as a number. An IPv4 address is wholly in hi.
type uint128 struct{ hi, lo uint64 }

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

func numberOf(a netip.Addr) uint128 {
	if a.Is4() {
		b := a.As4()
		return uint128{hi: uint64(binary.BigEndian.Uint32(b[:]))}
	}
	b := a.As16()
	return uint128{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (a uint128) addr(is4 bool) netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], a.hi)
	if is4 {
		return netip.AddrFrom4([4]byte(b[4:8]))
	}
	binary.BigEndian.PutUint64(b[8:], a.lo)
	return netip.AddrFrom16(b)
}

// interval is the addresses from first to last, both included.
type interval struct{ first, last uint128 }

func intervalOfRange(r netipx.IPRange) interval {
	return interval{numberOf(r.From()), numberOf(r.To())}
}

func intervalOfPrefix(p netip.Prefix) interval {
	const ones = ^uint64(0)
	a, host := numberOf(p.Addr()), uint128{ones >> p.Bits(), ones >> max(p.Bits()-64, 0)}
	if p.Addr().Is4() {
		host = uint128{hi: host.hi >> 32}
	}
	return interval{uint128{a.hi &^ host.hi, a.lo &^ host.lo}, uint128{a.hi | host.hi, a.lo | host.lo}}
}

func (r interval) ipRange(is4 bool) netipx.IPRange {
	return netipx.IPRangeFrom(r.first.addr(is4), r.last.addr(is4))
}
