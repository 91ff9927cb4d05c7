package bench

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// numberedUplink has no BFD. No chassis runs here, and northd leaves out the routes and
// policies whose sessions are down.
func numberedUplink(i int) leak.Uplink {
	return leak.Uplink{
		Chassis: fmt.Sprint("chassis-", i), PhysicalNetwork: "fabric",
		Addresses: wire.ParsePrefixes([]string{fmt.Sprintf("198.18.%d.3/29", i), fmt.Sprintf("2001:db8:%x::3/64", i)}),
		Peers:     []netip.Addr{netip.MustParseAddr(fmt.Sprintf("198.18.%d.1", i)), netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", i))},
	}
}

// newJoinedCloud returns a cloud that has nothing but a base, with an uplink of both
// families on each chassis.
func newJoinedCloud(t testing.TB, chassis int) *tenantCloud {
	t.Helper()
	ovn := lab.Start(t, lab.Options{})
	c := &tenantCloud{OVN: ovn, nb: ovn.Client(t), sb: ovn.SBClient(t)}
	base := topology.Base{PhysicalNetwork: "physnet1", Addresses: wire.ParsePrefixes([]string{"203.0.113.1/24"}), VRF: 4200}
	for i := range chassis {
		base.Uplinks = append(base.Uplinks, numberedUplink(i))
	}
	_, err := manager(t, c.nb).Init(t.Context(), base)
	require.NoError(t, err)
	return c
}

func TestEachJoinedChassisAddsTheSameFlows(t *testing.T) {
	few, some, many := newJoinedCloud(t, 10).flows(t), newJoinedCloud(t, 50).flows(t), newJoinedCloud(t, 200).flows(t)
	t.Logf("%.0f, %.0f and %.0f logical flows for 10, 50 and 200 chassis", few, some, many)
	assert.InEpsilon(t, (some-few)/40, (many-some)/150, 0.01)
}

// BenchmarkJoinedChassis measures what 200 joined chassis cost northd, and what one more
// join costs. The yardstick is a quarter as many chassis, so linear work gives 4.
func BenchmarkJoinedChassis(b *testing.B) {
	quarter, full := newJoinedCloud(b, 50), newJoinedCloud(b, 200)
	quarterFlows, flows := quarter.flows(b), full.flows(b)
	var small, large, joining laps
	m, extra := manager(b, full.nb), numberedUplink(200)
	for b.Loop() {
		small.time(func() { quarter.Recompute(b) })
		large.time(func() { full.Recompute(b) })
		joining.time(func() {
			_, err := m.Join(b.Context(), extra, topology.JoinOptions{})
			require.NoError(b, err)
		})
		_, err := m.Leave(b.Context(), extra.Chassis, topology.LeaveOptions{})
		require.NoError(b, err)
		full.Sync(b)
	}
	figures(b, map[string]float64{
		"flows": flows, "flows-x-quarter": flows / quarterFlows,
		"recompute-ms": large.ms(), "recompute-x-quarter": large.ms() / small.ms(), "join-ms": joining.ms(),
	})
}
