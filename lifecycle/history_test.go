package lifecycle_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

// told returns a manager's history, a line for each change, without the times.
func told(t *testing.T, m *lifecycle.Manager) []string {
	changes, err := m.History(t.Context())
	require.NoError(t, err)
	return mapEach(changes, func(c leak.Change) string {
		return strings.Join(strings.Fields(fmt.Sprintf("%s %s %s (%s) %s", c.Actor, c.Kind, c.SubnetID, c.Cause, c.Detail)), " ")
	})
}

func TestTheHistorySaysWhoWhenAndWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t), t.Context()
		m, alice, bob := r.manager(), lifecycle.WithActor(ctx, "alice"), lifecycle.WithActor(ctx, "bob")
		since := time.Now().UTC()
		r.ok(m.Enable(alice, rigS, rigS2))
		time.Sleep(time.Hour)
		r.writesNothing(func() {
			r.ok(m.Enable(bob, rigS))
			r.ok(m.Sync(bob, wanting(rigS, rigS2)))
			r.ok(m.DryRun().Disable(bob, "S"))
		})
		r.ok(m.Disable(bob, "never leaked"))
		r.ok(m.Handle(bob, lifecycle.GatewayRemoved{RouterID: "R"}))
		r.ok(m.Sync(ctx, wanting(rigS)))
		r.ok(m.Configure(bob, func(s *leak.Settings) { s.Reserved = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")} }))
		r.ok(m.Enable(bob, rigS2))
		r.ok(m.Handle(ctx, lifecycle.NetworkDeleted{NetworkID: "N2"}))
		r.destroy(wire.Switch, r.row(wire.Switch, "N").UUID())
		r.ok(m.Repair(ctx))
		origin, err := m.Origin(ctx, "S")
		require.NoError(t, err)
		assert.Equal(t, leak.Origin{Since: since, By: "alice"}, origin)
		time.Sleep(8 * 24 * time.Hour)
		r.ok(m.Repair(ctx))

		assert.Equal(t, []string{
			"alice leaked S (requested) via 203.0.113.10",
			"alice leaked S2 (requested) via 203.0.113.10",
			"bob changed S (its router's gateway changed) gateway 203.0.113.10 to none",
			"bob changed S2 (its router's gateway changed) gateway 203.0.113.10 to none",
			"default changed S (requested) gateway none to 203.0.113.10",
			"default ended S2 (its owner no longer lists it)",
			"bob settings (requested) reserved to [192.0.2.0/24]",
			"bob leaked S2 (requested) via 203.0.113.10",
			"default ended S2 (its network was deleted)",
			"default suspended S (its switch vanished)",
			"default ended S (it was suspended for seven days)",
		}, told(t, r.manager()))
		changes, err := m.History(ctx, "S")
		require.NoError(t, err)
		require.Len(t, changes, 5)
		assert.Equal(t, []time.Time{since, since.Add(time.Hour)}, []time.Time{changes[0].Time, changes[1].Time})
	})
}

func TestTheHistoryTellsOfTheBase(t *testing.T) {
	db, ctx := ovnfake.New(), t.Context()
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.Init(ctx, topology.Base{PhysicalNetwork: "physnet1", Addresses: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")}})
	require.NoError(t, err)
	_, err = m.Join(ctx, leak.Uplink{
		Chassis: "c1", PhysicalNetwork: "fabric",
		Addresses: []netip.Prefix{netip.MustParsePrefix("198.18.1.3/29")}, Peers: []netip.Addr{netip.MustParseAddr("198.18.1.1")},
	}, topology.JoinOptions{})
	require.NoError(t, err)
	_, err = m.Leave(ctx, "c1", topology.LeaveOptions{})
	require.NoError(t, err)
	_, err = m.Deinit(ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"default base (requested) declared", "default base (requested) advertise NAT to true, chassis c1 joined fabric",
		"default base (requested) chassis c1 left fabric", "default base (requested) removed",
	}, told(t, m))
}

func TestABulkCallLeavesABoundedHistoryAndLog(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	var log strings.Builder
	m := r.managerOn(r.db, lifecycle.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	var subnets []leak.Subnet
	for i := range 1200 {
		subnets = append(subnets, subnetViaR(fmt.Sprintf("s%04d", i), fmt.Sprintf("10.%d.%d.0/24", 1+i/256, i%256), "N"))
	}
	r.ok(m.Apply(lifecycle.WithActor(ctx, "alice"), leak.Settings{Advertise: leak.Prefixes}, subnets))
	history := told(t, m)
	require.Len(t, history, 1000)
	assert.Equal(t, []string{"alice leaked s1199 (requested) via 203.0.113.10", "alice settings (requested) advertise to prefixes"}, history[998:])
	origin, err := m.Origin(ctx, "s0000")
	require.NoError(t, err)
	assert.Equal(t, "alice", origin.By, "an origin outlasts the history")
	assert.Equal(t, 52, strings.Count(log.String(), "\n"))
	assert.NotContains(t, log.String(), "repaired")
	assert.Contains(t, log.String(), "changes=1151 repairs=0")

	log.Reset()
	r.update(wire.Router, r.row(wire.Router, mainRouter).UUID(), map[string]any{"static_routes": wire.Refs()})
	r.ok(m.Repair(ctx))
	assert.Regexp(t, `msg=repaired .*subnet=s0000 damage=missing step="add route 10\.1\.0\.0/24`, log.String())
	assert.Contains(t, log.String(), "changes=0 repairs=1150")
	assert.Equal(t, history, told(t, m), "a repair pushes out no history")

	r.ok(m.Handle(ctx, lifecycle.SubnetDeleted{SubnetID: "s0000"}))
	assert.Regexp(t, `msg="leak ended" .*subnet=s0000 cidr=10\.1\.0\.0/24 cause="the subnet was deleted" actor=default`, log.String())
}

func TestTheHistoryComesBackWithTheLedger(t *testing.T) {
	const leaked, restored = "alice leaked S (requested) via 203.0.113.10", "default restored (the ledger had vanished) from a copy"
	for name, lose := range map[string]func(r *rig, uuid string){
		"row": func(r *rig, uuid string) { r.destroy(wire.AddressSet, uuid) },
		"settings": func(r *rig, uuid string) {
			r.transact(wire.Mutate(wire.AddressSet, wire.Is(uuid), wire.Remove("external_ids", wire.Set(ledger.KeySettings))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				m := r.manager()
				r.ok(m.Enable(lifecycle.WithActor(t.Context(), "alice"), rigS))
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				go func() { _ = m.Run(ctx, lifecycle.RunConfig{}) }()
				time.Sleep(time.Minute)
				lose(r, r.row(wire.AddressSet, ledger.Name(mainRouter)).UUID())
				time.Sleep(time.Minute)
				assert.Equal(t, []string{leaked, restored}, told(t, r.manager()))
				origin, err := m.Origin(ctx, "S")
				require.NoError(t, err)
				assert.Equal(t, "alice", origin.By)
			})
		})
	}
}

func TestAPlanNamesItsActor(t *testing.T) {
	r := newRig(t)
	load := func() *topology.State {
		state, err := topology.Load(mainRouter, r.transact(topology.Query(mainRouter)...))
		require.NoError(t, err)
		return state
	}
	plan, err := load().WithActor("alice").With().Enable("host", rigS)
	require.NoError(t, err)
	r.transact(plan.Operations()...)
	plan, err = load().Enable("host", rigS2)
	require.NoError(t, err)
	r.transact(plan.Operations()...)
	changes, err := load().History()
	require.NoError(t, err)
	assert.Equal(t, []string{"alice", "host"}, mapEach(changes, func(c leak.Change) string { return c.Actor }))
	assert.Equal(t, "alice", load().Origin("S").By)
}

func TestTheHistoryConcernsNoOtherLeak(t *testing.T) {
	r := newRig(t)
	m := r.manager(rigS)
	load := func() *planner.State {
		rows, err := nb.Load(mainRouter, nb.Query(mainRouter), r.transact(nb.Query(mainRouter)...))
		require.NoError(t, err)
		return planner.Load(rows)
	}
	before := load()
	r.ok(m.Enable(t.Context(), rigS2))
	after, uuid := load(), r.row(wire.AddressSet, ledger.Name(mainRouter)).UUID()
	concern := planner.Concerned(before, after, []nb.Change{{Old: before.Rows().Row(uuid), New: after.Rows().Row(uuid)}})
	assert.Equal(t, planner.Concern{Subnets: map[string]bool{"S2": true}, Topology: true}, concern)
}
