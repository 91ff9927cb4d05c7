package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"

	"github.com/gaissmai/bart"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/overlap"
)

// BenchmarkOverlap asks which entry overlaps a prefix, of package overlap and
// of gaissmai/bart.
func BenchmarkOverlap(b *testing.B) {
	for _, family := range []struct {
		name   string
		random func(*rand.Rand) netip.Prefix
	}{{"IPv4", random4}, {"IPv6", random6}} {
		for _, n := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", family.name, n), func(b *testing.B) { raceBart(b, n, family.random) })
		}
	}
}

// random4 returns a /24 to /28, anywhere.
func random4(r *rand.Rand) netip.Prefix {
	a := r.Uint32()
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(a >> 24), byte(a >> 16), byte(a >> 8), byte(a)}), 24+r.IntN(5)).Masked()
}

// random6 returns a /56 or /64 of one site's /32.
func random6(r *rand.Rand) netip.Prefix {
	a := r.Uint32()
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(a >> 24), byte(a >> 16), byte(a >> 8), byte(a)}), 56+8*r.IntN(2)).Masked()
}

func raceBart(b *testing.B, n int, random func(*rand.Rand) netip.Prefix) {
	const queries = 100_000
	r := rand.New(rand.NewPCG(1, 2))
	entries := make([]netip.Prefix, 0, n)
	empty := heap()
	var index overlap.Index[uint64]
	for len(entries) < n {
		if p := random(r); index.Insert(p, 0) == nil {
			entries = append(entries, p)
		}
	}
	withIndex := heap()
	var table bart.Table[uint64]
	for _, p := range entries {
		table.Insert(p, 0)
	}
	withBoth := heap()

	// A hit is an entry, a part of one, or a range around one.
	var hits, misses []netip.Prefix
	for len(hits) < queries {
		p := entries[r.IntN(n)]
		hits = append(hits, netip.PrefixFrom(p.Addr(), p.Bits()+2*(r.IntN(3)-1)).Masked())
	}
	for len(misses) < queries {
		if p := random(r); !table.OverlapsPrefix(p) {
			misses = append(misses, p)
		}
	}
	ours := func(p netip.Prefix) bool {
		_, ok := index.Find(p)
		return ok
	}
	// bart names the other party as a match that covers p, or else one inside it.
	// For a miss it gets the faster call, as if it knew the answer.
	theirs := func(p netip.Prefix) bool {
		if _, _, ok := table.LookupPrefixLPM(p); ok {
			return true
		}
		for range table.Subnets(p) {
			return true
		}
		return false
	}
	run := func(l *laps, find func(netip.Prefix) bool, prefixes []netip.Prefix, want int) {
		found := 0
		l.timeHot(func() {
			for _, p := range prefixes {
				if find(p) {
					found++
				}
			}
		})
		require.Equal(b, want, found)
	}
	var hit, miss, bartHit, bartMiss laps
	for b.Loop() {
		run(&hit, ours, hits, queries)
		run(&bartHit, theirs, hits, queries)
		run(&miss, ours, misses, 0)
		run(&bartMiss, table.OverlapsPrefix, misses, 0)
	}
	runtime.KeepAlive(entries)
	const value = 8
	figures(b, map[string]float64{
		"hit-ns": hit.ms() * 1e6 / queries, "hit-x-bart": hit.ms() / bartHit.ms(),
		"miss-ns": miss.ms() * 1e6 / queries, "miss-x-bart": miss.ms() / bartMiss.ms(),
		"allocs":  testing.AllocsPerRun(100, func() { ours(hits[0]); ours(misses[0]) }),
		"B/entry": (withIndex-empty)/float64(n) - value, "bart-B/entry": (withBoth-withIndex)/float64(n) - value,
	})
}
