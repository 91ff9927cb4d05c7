package frr

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

// model is an IPv4 list, as FRR's manual describes one.
type model map[uint32]string

const modelList = "ip prefix-list ovnleak"

func (m model) enter(t *testing.T, command string) {
	var seq uint32
	if _, err := fmt.Sscanf(command, "no "+modelList+" seq %d", &seq); err == nil {
		require.Contains(t, m, seq)
		delete(m, seq)
	}
	for seq, text := range entriesOf(command, modelList) {
		require.NotContains(t, m, seq, "an entry was overwritten")
		m[seq] = text
	}
}

func (m model) String() (config string) {
	for seq, text := range m {
		config += fmt.Sprintf("%s seq %d %s\n", modelList, seq, text)
	}
	return config
}

func (m model) permits(route netip.Prefix) bool {
	for _, text := range m {
		words := strings.Fields(text)
		if words[0] != "permit" {
			continue
		}
		prefix := netip.MustParsePrefix(words[1])
		limits := map[string]int{"ge": prefix.Bits(), "le": prefix.Bits()}
		for pair := range slices.Chunk(words[2:], 2) {
			var n int
			_, _ = fmt.Sscan(pair[1], &n)
			limits[pair[0]] = n
		}
		if prefix.Contains(route.Addr()) && limits["ge"] <= route.Bits() && route.Bits() <= limits["le"] {
			return true
		}
	}
	return false
}

func TestChangesPermitExactlyTheLeaksAndNeverFlap(t *testing.T) {
	var probes []netip.Prefix
	for block := range 17 {
		for _, bits := range []int{20, 22, 23, 24, 25, 32} {
			probes = append(probes, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(block), 0}), bits).Masked())
		}
	}
	wants := func(f Filter, route netip.Prefix) bool {
		return slices.ContainsFunc(f.Leaks, func(l leak.Leak) bool {
			return l.CIDR == route || f.Advertise == leak.Hosts && l.CIDR.Contains(route.Addr()) && route.Bits() >= l.CIDR.Bits()
		})
	}
	rng, list, before := rand.New(rand.NewPCG(1, 1)), model{}, Filter{}
	for range 200 {
		after := Filter{Advertise: []leak.Advertise{leak.Hosts, leak.Prefixes, leak.Prefixes}[rng.IntN(3)]}
		for block := 0; block < 16; block++ {
			cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(block), 0}), 24)
			if block%2 == 0 && rng.IntN(5) == 0 {
				cidr, block = netip.PrefixFrom(cidr.Addr(), 23), block+1
			}
			if rng.IntN(4) > 0 {
				after.Leaks = append(after.Leaks, leak.Leak{CIDR: cidr})
			}
		}
		commands, err := after.changes(list.String())
		require.NoError(t, err)
		for command := range strings.Lines(commands) {
			list.enter(t, command)
			for _, route := range probes {
				if was := wants(before, route); was == wants(after, route) && list.permits(route) != was {
					t.Fatalf("%v changed after %q of\n%s", route, command, commands)
				}
			}
		}
		for _, route := range probes {
			require.Equal(t, wants(after, route), list.permits(route), "%v in\n%v", route, list)
		}
		again, err := after.changes(list.String())
		require.NoError(t, err)
		require.Equal(t, "ipv6 prefix-list ovnleak seq 4294967295 deny any\n", again, "the model has no IPv6 list")
		before = after
	}
}

func TestNeighbouringLeaksShareARule(t *testing.T) {
	f := Filter{Advertise: leak.Prefixes}
	for i := range 2048 {
		f.Leaks = append(f.Leaks, leak.Leak{CIDR: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24)})
	}
	entries, err := f.entries()
	require.NoError(t, err)
	assert.Equal(t, "[permit 10.0.0.0/13 ge 24 le 24]", fmt.Sprint(merged(entries)))
}
