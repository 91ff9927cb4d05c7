package docs

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

var web = leak.Subnet{
	ID:      "web",
	CIDR:    netip.MustParsePrefix("10.0.1.0/24"),
	Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
	Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
}

// testing.md quotes this test.
func TestAHostOnTheFake(t *testing.T) {
	db := ovnfake.New()
	cloud := ovnfake.NewCloud(t, db)
	cloud.BGPRouter("bgp-lr-main", "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Switch("blue")
	cloud.Attach("r1", "blue", "10.0.1.1/24")
	cloud.Port("blue", "vm1", "10.0.1.5")

	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.Enable(t.Context(), web)
	require.NoError(t, err)

	vm := netip.MustParseAddr("10.0.1.5")
	require.Contains(t, db.Routes("bgp-lr-main"), netip.PrefixFrom(vm, 32)) // the fabric hears it
	require.Equal(t, "vm1", db.Trace("bgp-lr-main", vm).Port)               // and a packet arrives

	cloud.WipeRoutes("bgp-lr-main") // as Neutron does at each start
	require.Contains(t, db.Routes("bgp-lr-main"), netip.PrefixFrom(vm, 32))
	require.NotEmpty(t, db.Trace("bgp-lr-main", vm).Drop)

	_, err = m.Repair(t.Context())
	require.NoError(t, err)

	cloud.Bind("r1-gw", "ch2", "ch3")
	require.Equal(t, "vm1", db.TraceFrom("ch2", "bgp-lr-main", vm).Port)
	require.NotEmpty(t, db.TraceFrom("ch1", "bgp-lr-main", vm).Drop) // the route by the provider port works only on ch2

	db.LoseReply(errors.New("connection reset"))
	_, err = m.Disable(t.Context(), "web")
	require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)

	result, err := m.Disable(t.Context(), "web")
	require.NoError(t, err)
	require.Empty(t, result.Removed) // the first call did it, so do not wait to see it here
}
