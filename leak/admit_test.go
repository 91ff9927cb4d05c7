package leak_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

func TestALeakKeepsItsFirstOwner(t *testing.T) {
	d := readyDomain()
	require.NoError(t, d.Admit("first", subnet("s", "10.0.1.0/24")))
	require.NoError(t, d.Admit("second", subnet("s", "10.0.0.0/16")))
	assert.Equal(t, []leak.Leak{{
		SubnetID: "s", CIDR: prefix("10.0.0.0/16"), NextHop: addr("203.0.113.10"),
		NetworkID: "net-s", Switch: "sw-s", RouterID: "r", Owner: "first", Provider: "provider",
	}}, leaks(d))
}

func TestAnOverlapNamesTheOtherParty(t *testing.T) {
	d := readyDomain()
	d.Settings.Reserved = prefixes("192.168.0.0/16")
	d.BGPRouter.Routes = []leak.Route{{ID: "default", Prefix: prefix("0.0.0.0/0")}, {ID: "theirs", Prefix: prefix("172.16.0.0/12")}}
	require.NoError(t, d.Admit("o", subnet("b", "10.0.1.0/24"), subnet("a", "10.0.2.0/24")), "a default route is no obstacle")

	for _, tt := range []struct {
		cidr, other string
		kind        leak.OverlapKind
		id          string
	}{
		{"10.0.1.0/24", "10.0.1.0/24", leak.OverlapLeak, "b"},
		{"10.0.2.255/32", "10.0.2.0/24", leak.OverlapLeak, "a"},
		{"10.0.0.0/8", "10.0.1.0/24", leak.OverlapLeak, "b"},
		{"192.168.7.0/24", "192.168.0.0/16", leak.OverlapReserved, "192.168.0.0/16"},
		{"203.0.113.128/25", "203.0.113.0/24", leak.OverlapConnected, "provider"},
		{"172.20.0.0/24", "172.16.0.0/12", leak.OverlapRoute, "theirs"},
	} {
		err := d.Admit("another owner", subnet("s", tt.cidr))
		assertRefusal(t, err, leak.ErrOverlap, `subnet "s"`, tt.cidr, tt.other, tt.id)
		var got *leak.OverlapError
		require.ErrorAs(t, err, &got)
		assert.Equal(t, leak.OverlapError{CIDR: prefix(tt.cidr), Other: prefix(tt.other), Kind: tt.kind, OtherID: tt.id}, *got)
	}
}

func TestTheNextHopStaysWhileListedAndIsOtherwiseTheLowestReachable(t *testing.T) {
	d := readyDomain()
	for _, step := range []struct {
		gateways []string
		want     string
	}{
		{[]string{"2001:db8::1", "203.0.113.30", "198.51.100.1", "203.0.113.20"}, "203.0.113.20"},
		{[]string{"203.0.113.10", "203.0.113.20"}, "203.0.113.20"},
		{[]string{"203.0.113.30", "203.0.113.10"}, "203.0.113.10"},
	} {
		s := subnet("s", "10.0.1.0/24")
		s.Router.Gateways = addrs(step.gateways...)
		require.NoError(t, d.Admit("o", s))
		assert.Equal(t, addr(step.want), leakOf(t, d, "s").NextHop)
		assert.Equal(t, addrs(step.gateways...), s.Router.Gateways, "the caller's slice is untouched")
	}
}

func TestWithoutABGPRouterEveryGatewayIsReachable(t *testing.T) {
	s := subnet("s", "2001:db8:1::/64")
	assertRefusal(t, readyDomain().Admit("o", s), leak.ErrNoProvider, "IPv6")

	var d leak.Domain
	require.NoError(t, d.Admit("o", s))
	assert.Equal(t, addr("2001:db8::10"), leakOf(t, &d, "s").NextHop)
}

func TestSeveralSubnetsAreAllOrNothing(t *testing.T) {
	d := readyDomain()
	require.NoError(t, d.Admit("o", subnet("b", "10.0.2.0/24")))
	before := leaks(d)
	fresh, moved := subnet("a", "10.0.1.0/24"), subnet("b", "10.0.3.0/24")

	assertRefusal(t, d.Admit("o", fresh, moved, subnet("c", "10.0.1.0/25")), leak.ErrOverlap, `subnet "c":`)
	assertRefusal(t, d.Admit("o", fresh, moved, subnet("c", "2001:db8:1::/64")), leak.ErrNoProvider, `subnet "c":`)
	assertRefusal(t, d.Admit("o", fresh, moved, fresh), leak.ErrBadInput, `subnet "a":`, "twice")
	assertRefusal(t, d.Admit("o", subnet("a", "10.0.2.0/25"), subnet("b", "10.0.2.0/24")), leak.ErrOverlap, `subnet "a":`)
	assert.Equal(t, before, leaks(d))
}

func TestTwoLeaksCanSwapPrefixes(t *testing.T) {
	d := readyDomain()
	require.NoError(t, d.Admit("o", subnet("a", "10.0.1.0/24"), subnet("b", "10.0.2.0/24")))
	require.NoError(t, d.Admit("o", subnet("a", "10.0.2.0/24"), subnet("b", "10.0.1.0/24")))
	assert.Equal(t, prefix("10.0.2.0/24"), leakOf(t, d, "a").CIDR)
}

func TestSiblings(t *testing.T) {
	network := leak.Network{ID: "net", Type: leak.Geneve, Switch: "sw", CIDRs: prefixes("10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24")}
	a, b, c := subnet("a", "10.0.1.0/24"), subnet("b", "10.0.2.0/24"), subnet("c", "10.0.3.0/24")
	a.Network, b.Network, c.Network = network, network, network

	t.Run("are only reported by default", func(t *testing.T) {
		d := readyDomain()
		require.NoError(t, d.Admit("o", a))
		assertRefusal(t, d.CheckSiblings(a), leak.ErrPartialNetwork, "10.0.2.0/24 and 1 more", `"net"`)
		require.NoError(t, d.Admit("o", b, c))
		assert.NoError(t, d.CheckSiblings(a))
		d.Delete("c")
		assertRefusal(t, d.CheckSiblings(a), leak.ErrPartialNetwork, "10.0.3.0/24 on")
	})
	t.Run("come together under WholeNetworksOnly", func(t *testing.T) {
		d := readyDomain()
		d.Settings.WholeNetworksOnly = true
		assertRefusal(t, d.Admit("o", a, b), leak.ErrPartialNetwork, "10.0.3.0/24")
		assert.Empty(t, leaks(d))
		assert.NoError(t, d.Admit("o", a, b, c))
	})
	t.Run("are not covered by the same prefix on another switch", func(t *testing.T) {
		d := readyDomain()
		require.NoError(t, d.Admit("o", a, b, subnet("elsewhere", "10.0.3.0/24")))
		assertRefusal(t, d.CheckSiblings(a), leak.ErrPartialNetwork, "10.0.3.0/24")
	})
	t.Run("do not matter in prefixes mode", func(t *testing.T) {
		d := readyDomain()
		d.Settings = leak.Settings{Advertise: leak.Prefixes, WholeNetworksOnly: true}
		assert.NoError(t, d.Admit("o", a))
	})
}
