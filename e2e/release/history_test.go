package release_test

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestAReleasedHistoryOpensWhole(t *testing.T) {
	const rounds = 17 // enough for a full page, and some short ones
	web, start := release.SampleLeaks()[1], time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	var today []byte
	synctest.Test(t, func(t *testing.T) { // whose clock starts then
		nb := ovnfake.NewEmpty()
		cloud := ovnfake.NewCloud(t, nb)
		cloud.BGPRouter(router, "203.0.113.1/24")
		cloud.Switch(web.Switch)
		m, ctx := manager(t, nb, ""), lifecycle.WithActor(t.Context(), "zoë")
		_, err := m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.Prefixes })
		require.NoError(t, err)
		for range rounds {
			_, err = m.Disable(ctx, web.SubnetID)
			require.NoError(t, err)
			_, err = m.Enable(ctx, web.Subnet())
			require.NoError(t, err)
		}
		today = inserts(t, nb)
	})
	want := []leak.Change{{Time: start, Actor: "zoë", Kind: "settings", Cause: "requested", Detail: "advertise to prefixes"}}
	for i := range 2*rounds - 1 {
		c := leak.Change{Time: start, Actor: "zoë", Kind: "ended", SubnetID: "web", CIDR: web.CIDR, Cause: "requested"}
		if i%2 == 0 {
			c.Kind, c.Detail = "leaked", fmt.Sprint("via ", web.NextHop)
		}
		want = append(want, c)
	}

	stored := operations(t, samples.File(t, "history-v1.json", today))
	m := manager(t, lab.Start(t, lab.Options{Load: stored, NoNorthd: true}).Client(t), "")
	history, err := m.History(t.Context())
	require.NoError(t, err)
	assert.Equal(t, want, history)
	origin, err := m.Origin(t.Context(), "web")
	require.NoError(t, err)
	assert.Equal(t, leak.Origin{Since: start, By: "zoë"}, origin)
}

func TestTheFirstReleaseKeepsOriginsAndDoesNotFightOverThem(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	command, env := buildRelease(t, firstRelease), []string{"OVN_NB_DB=" + ovn.NB}
	old := func(args ...string) string { return run(t, root, env, command, args...) }
	old("settings", "set", "--advertise", "prefixes")
	old("subnet", "set", "--leak-routes", "10.1.0.0/24")
	m := manager(t, ovn.Client(t), "")
	leaks, err := m.Leaks(t.Context())
	require.NoError(t, err)
	l := leaks[0]
	origin := func() leak.Origin {
		origin, err := m.Origin(t.Context(), l.SubnetID)
		require.NoError(t, err)
		return origin
	}

	// Asking again makes up no origin for a leak that has none.
	_, err = m.Enable(t.Context(), l.Subnet())
	require.NoError(t, err)
	assert.Zero(t, origin())

	_, err = m.Disable(t.Context(), l.SubnetID)
	require.NoError(t, err)
	_, err = m.Enable(lifecycle.WithActor(t.Context(), "alice"), l.Subnet())
	require.NoError(t, err)
	assert.Equal(t, "no changes\n", old("repair"))
	assert.Equal(t, "no changes\n", old("subnet", "set", "--leak-routes", "10.1.0.0/24"))

	// The old release rewrites the record to follow the gateway.
	_, err = m.Handle(t.Context(), lifecycle.GatewaySet{RouterID: l.RouterID, Gateways: []netip.Addr{l.NextHop.Next()}})
	require.NoError(t, err)
	assert.Contains(t, old("subnet", "set", "--leak-routes", "10.1.0.0/24"), "change record")
	assert.Equal(t, "alice", origin().By)
	result, err := m.Repair(t.Context())
	require.NoError(t, err)
	assert.Empty(t, result.Plan.Steps())
}
