package leak_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/leak"
)

func TestPutAppliesOnlyTheOverlapRule(t *testing.T) {
	d := readyDomain()
	d.Settings.Reserved = prefixes("10.0.0.0/8")
	a, b := leak.Leak{SubnetID: "a", CIDR: prefix("10.0.1.0/24")}, leak.Leak{SubnetID: "b", CIDR: prefix("10.0.2.0/24")}
	require.NoError(t, d.Put(b))
	require.NoError(t, d.Put(a))

	assertRefusal(t, d.Put(leak.Leak{SubnetID: "a", CIDR: prefix("10.0.0.0/16")}), leak.ErrOverlap, `leaked subnet "b"`)
	assertRefusal(t, d.Put(leak.Leak{SubnetID: "a"}), leak.ErrBadPrefix)
	assert.Equal(t, []leak.Leak{a, b}, leaks(d))
}

// model is a domain done the slow and obvious way: subnets by ID.
type model map[string]leak.Subnet

func (m model) overlaps() bool {
	for _, a := range m {
		for _, b := range m {
			if a.ID != b.ID && a.CIDR.Overlaps(b.CIDR) {
				return true
			}
		}
	}
	return false
}

func (m model) check(t *rapid.T, d *leak.Domain) {
	all := leaks(d)
	require.Len(t, all, len(m))
	require.Equal(t, len(m), d.Len())
	for i, id := range slices.Sorted(maps.Keys(m)) {
		want := m[id]
		require.Equal(t, want, all[i].Subnet())
		for _, sibling := range m {
			want.Network.CIDRs = []netip.Prefix{sibling.CIDR}
			require.Equal(t, sibling.Network.Switch == want.Network.Switch, d.CheckSiblings(want) == nil)
		}
	}
}

func TestDomainAndItsClonesAgreeWithAModel(t *testing.T) {
	ids := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
	subnets := rapid.Custom(func(t *rapid.T) leak.Subnet {
		return leak.Subnet{
			ID:      ids.Draw(t, "id"),
			CIDR:    netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, rapid.ByteMax(15).Draw(t, "byte"), 0}), rapid.IntRange(22, 25).Draw(t, "bits")).Masked(),
			Network: leak.Network{ID: "net", Type: leak.Geneve, Switch: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "switch")},
			Router:  leak.Router{ID: "r", Gateways: addrs("203.0.113.10")},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		d, m := readyDomain(), model{}
		other, otherModel := d.Clone(), model{}
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				batch := rapid.SliceOfNDistinct(subnets, 1, 3, func(s leak.Subnet) string { return s.ID }).Draw(t, "batch")
				next := maps.Clone(m)
				for _, s := range batch {
					next[s.ID] = s
				}
				if err := d.Admit("o", batch...); next.overlaps() {
					require.ErrorIs(t, err, leak.ErrOverlap)
				} else {
					require.NoError(t, err)
					m = next
				}
			},
			"delete": func(t *rapid.T) {
				id := ids.Draw(t, "id")
				_, leaked := m[id]
				require.Equal(t, leaked, d.Delete(id))
				delete(m, id)
			},
			"clone": func(*rapid.T) { other, otherModel = d.Clone(), maps.Clone(m) },
			"swap":  func(*rapid.T) { d, m, other, otherModel = other, otherModel, d, m },
			"": func(t *rapid.T) {
				m.check(t, d)
				otherModel.check(t, other)
			},
		})
	})
}
