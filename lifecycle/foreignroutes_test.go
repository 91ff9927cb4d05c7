package lifecycle_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

var blueSubnet = leak.Subnet{
	ID: "s", CIDR: netip.MustParsePrefix("10.0.1.0/24"),
	Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
	Router:  leak.Router{ID: "r", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
}

// Before 25.03.2, northd never recovers from advertising one prefix twice.
func TestPrefixesModeNeverStallsNorthdOnEqualCostRoutes(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	nb := ovn.Client(t)
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter("bgp-lr-main", "203.0.113.1/24")
	cloud.Switch("blue")
	cloud.Route("bgp-lr-main", "198.51.100.0/24", "203.0.113.253")
	cloud.Route("bgp-lr-main", "198.51.100.0/24", "203.0.113.254")
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.Prefixes })
	require.NoError(t, err)

	_, err = m.Enable(t.Context(), blueSubnet)
	if ovn.AdvertisesHosts() {
		require.NoError(t, err)
		require.Contains(t, ovn.Advertised(t, "bgp-lr-main"), blueSubnet.CIDR)
	} else {
		require.ErrorIs(t, err, leak.ErrOldOVN)
		require.ErrorContains(t, err, "198.51.100.0/24")
		require.Equal(t, []netip.Prefix{netip.MustParsePrefix("203.0.113.1/32")}, ovn.Advertised(t, "bgp-lr-main"))
	}
}

// northd may give any port to a route with a link-local next hop and no output port.
func TestPrefixesModeWarnsOfARouteThatMayLeaveByTheProviderPort(t *testing.T) {
	r := newRig(t)
	r.cloud.Route(mainRouter, "198.51.100.0/24", "fe80::1")
	m := r.manager()

	res := r.ok(m.Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{rigS}))
	require.Len(t, res.Warnings, 1)
	require.Equal(t, leak.ForeignRoute, res.Warnings[0].Code)
	require.Contains(t, res.Warnings[0].Message, "198.51.100.0/24")

	findings, err := m.Audit(t.Context())
	require.NoError(t, err)
	require.Contains(t, findings, res.Warnings[0])
}
