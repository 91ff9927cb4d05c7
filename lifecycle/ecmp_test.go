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

	cidr := netip.MustParsePrefix("10.0.1.0/24")
	_, err = m.Enable(t.Context(), leak.Subnet{
		ID: "s", CIDR: cidr,
		Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
		Router:  leak.Router{ID: "r", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	})
	if ovn.AdvertisesHosts() {
		require.NoError(t, err)
		require.Contains(t, ovn.Advertised(t, "bgp-lr-main"), cidr)
	} else {
		require.ErrorIs(t, err, leak.ErrOldOVN)
		require.ErrorContains(t, err, "198.51.100.0/24")
		require.Equal(t, []netip.Prefix{netip.MustParsePrefix("203.0.113.1/32")}, ovn.Advertised(t, "bgp-lr-main"))
	}
}
