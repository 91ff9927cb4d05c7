package lifecycle_test

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

var newSubnet = geneveSubnet("new", "10.0.9.0/24", "N9", "R9", "203.0.113.90")

// newTenant is a host's transaction for a switch and its router, with named UUIDs.
func newTenant() []ovsdb.Operation {
	insert := func(table, name string, row ovsdb.Row) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationInsert, Table: table, UUIDName: name, Row: row}
	}
	peer := func(name, of string) ovsdb.Operation {
		return insert(wire.SwitchPort, name, ovsdb.Row{"name": name, "type": "router", "addresses": wire.Set("router"), "options": wire.Pair("router-port", of)})
	}
	return []ovsdb.Operation{
		insert(wire.GatewayChassis, "bound", ovsdb.Row{"name": "bound", "chassis_name": "c2", "priority": 1}),
		insert(wire.RouterPort, "gw", ovsdb.Row{"name": "gw", "mac": "02:00:00:00:09:01", "networks": wire.Set("203.0.113.90/24"), "gateway_chassis": wire.Refs("bound")}),
		insert(wire.RouterPort, "inside", ovsdb.Row{"name": "inside", "mac": "02:00:00:00:09:02", "networks": wire.Set("10.0.9.1/24")}),
		insert(wire.StaticRoute, "out", ovsdb.Row{"ip_prefix": "0.0.0.0/0", "nexthop": "203.0.113.1"}),
		insert(wire.Router, "router", ovsdb.Row{"name": "R9", "ports": wire.Refs("gw", "inside"), "static_routes": wire.Refs("out")}),
		peer("gwpeer", "gw"), peer("insidepeer", "inside"),
		wire.Mutate(wire.Switch, named("public"), wire.Add("ports", wire.Refs("gwpeer"))),
		insert(wire.Switch, "sw", ovsdb.Row{"name": "N9", "ports": wire.Refs("insidepeer")}),
	}
}

func TestASwitchAndItsLeakComeAndGoInOneTransaction(t *testing.T) {
	for name, start := range map[string]func(*testing.T) lifecycle.Transactor{
		"fake":      func(*testing.T) lifecycle.Transactor { return ovnfake.New() },
		"real":      func(t *testing.T) lifecycle.Transactor { return lab.Start(t, lab.Options{}).Client(t) },
		"in memory": func(t *testing.T) lifecycle.Transactor { return startInMemoryServer(t) },
	} {
		for _, mode := range []leak.Advertise{leak.Hosts, leak.Prefixes, leak.External} {
			t.Run(name+" "+mode.String(), func(t *testing.T) {
				s, ctx := newSite(t, start(t)).build(), t.Context()
				s.ok(s.m.Configure(ctx, func(settings *leak.Settings) { settings.Advertise, settings.SkipVersionCheck = mode, true }))

				overlapping := newSubnet
				overlapping.CIDR = siteSubnet.CIDR
				s.refuses(leak.ErrOverlap, `"S"`, func() (lifecycle.Result, error) { return s.m.With(newTenant()...).Enable(ctx, overlapping) })
				before := lab.Dump(t, s.nb)
				require.NoError(t, s.m.With(newTenant()...).Check(ctx, newSubnet))
				require.Equal(t, before, lab.Dump(t, s.nb))

				made := s.ok(s.m.With(newTenant()...).Enable(ctx, newSubnet))
				assert.Equal(t, mode != leak.External, made.Added[0].Handoff, "it saw the new gateway's chassis")
				require.Len(t, made.OperationResults, len(newTenant()))
				assert.Equal(t, s.row(wire.Switch, "N9").UUID(), made.OperationResults[8].UUID.GoUUID)
				assert.Empty(t, s.audit())

				remove := ovsdb.Operation{Op: ovsdb.OperationDelete, Table: wire.Switch, Where: []ovsdb.Condition{named("N9")}}
				assert.Len(t, s.ok(s.m.With(remove).Disable(ctx, newSubnet.ID)).Removed, 1)
				assert.Empty(t, s.rows(wire.Switch, named("N9")))
				assert.Empty(t, s.audit(), "nothing is left, nor suspended")
			})
		}
	}
}

func TestAHostsOperationsAreRetriedWithTheCallAndFailAsItsOwn(t *testing.T) {
	db := ovnfake.New()
	s, ctx := newSite(t, db).build(), t.Context()
	fails := func(ops ...ovsdb.Operation) *topology.OperationError {
		before := lab.Dump(t, db)
		_, err := s.m.With(ops...).Enable(ctx, siteSubnet)
		var failed *topology.OperationError
		require.ErrorAs(t, err, &failed)
		require.Equal(t, before, lab.Dump(t, db))
		return failed
	}
	failed := fails(newTenant()[0], wire.Absent(wire.Switch, "name", "N"))
	assert.Equal(t, 1, failed.Index)
	assert.Equal(t, "timed out", failed.Code)

	rival, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	db.BeforeCommit(func() { s.ok(rival.Disable(ctx, "other")) })
	s.ok(s.m.With(newTenant()...).Enable(ctx, newSubnet))
	assert.Len(t, s.rows(wire.Switch, named("N9")), 1)

	assert.Equal(t, -1, fails(newTenant()...).Index, "its ports' names are taken now")
	assert.ErrorIs(t, s.m.With(newTenant()...).Run(ctx, lifecycle.RunConfig{}), leak.ErrBadInput)
}

func TestTopologyPlansWhatAManagerDoes(t *testing.T) {
	s, ctx := newSite(t, ovnfake.New()), t.Context()
	settings, subnets := leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{siteSubnet}
	moved, dry := mapEach([]string{"203.0.113.11"}, netip.MustParseAddr), s.m.DryRun()
	edited := base
	edited.VRF = 43
	for _, step := range []struct {
		pure    func(*topology.State) (topology.Plan, error)
		managed func() (lifecycle.Result, error)
	}{
		{func(st *topology.State) (topology.Plan, error) { return st.Init(base) }, func() (lifecycle.Result, error) { return dry.Init(ctx, base) }},
		{func(st *topology.State) (topology.Plan, error) { return st.SetBase(edited) }, func() (lifecycle.Result, error) { return dry.EditBase(ctx, func(b *topology.Base) { *b = edited }) }},
		{func(st *topology.State) (topology.Plan, error) { return st.Apply("default", &settings, subnets) }, func() (lifecycle.Result, error) { return dry.Apply(ctx, settings, subnets) }},
		{
			func(st *topology.State) (topology.Plan, error) {
				return st.Join(uplink("c1", 1), topology.JoinOptions{})
			},
			func() (lifecycle.Result, error) { return dry.Join(ctx, uplink("c1", 1), topology.JoinOptions{}) },
		},
		{
			func(st *topology.State) (topology.Plan, error) { return st.SetGateways("R", moved...) },
			func() (lifecycle.Result, error) {
				return dry.Handle(ctx, lifecycle.GatewaySet{RouterID: "R", Gateways: moved})
			},
		},
		{
			func(st *topology.State) (topology.Plan, error) { return st.Reconcile("default", siteSubnet) },
			func() (lifecycle.Result, error) { return dry.Reconcile(ctx, "S", wantingOne(siteSubnet, true)) },
		},
		{
			func(st *topology.State) (topology.Plan, error) { return st.Configure(external) },
			func() (lifecycle.Result, error) { return dry.Configure(ctx, func(s *leak.Settings) { *s = external }) },
		},
		{
			func(st *topology.State) (topology.Plan, error) {
				plan, _, err := st.With(newTenant()...).Sync("default", []leak.Subnet{newSubnet})
				return plan, err
			},
			func() (lifecycle.Result, error) { return dry.With(newTenant()...).Sync(ctx, wanting(newSubnet)) },
		},
		{
			func(st *topology.State) (topology.Plan, error) {
				return st.DisableFunc(func(l leak.Leak) bool { return l.RouterID == "R9" })
			},
			func() (lifecycle.Result, error) { return dry.Handle(ctx, lifecycle.RouterDeleted{RouterID: "R9"}) },
		},
		{
			func(st *topology.State) (topology.Plan, error) { return st.Leave("c1", topology.LeaveOptions{}) },
			func() (lifecycle.Result, error) { return dry.Leave(ctx, "c1", topology.LeaveOptions{}) },
		},
		{(*topology.State).Deinit, func() (lifecycle.Result, error) { return dry.Deinit(ctx) }},
	} {
		state, err := topology.Load(mainRouter, s.transact(topology.Query(mainRouter)...))
		require.NoError(t, err)
		plan, err := step.pure(state)
		require.NoError(t, err)
		want := s.ok(step.managed())
		require.False(t, plan.Empty())
		assert.Equal(t, want.Plan.String(), plan.String())
		assert.Equal(t, want.Warnings, plan.Warnings())
		assert.Equal(t, [][]leak.Leak{want.Added, want.Changed, want.Removed}, [][]leak.Leak{plan.Added(), plan.Changed(), plan.Removed()})

		// A host's own wait sits between the two parts, and its failure is not taken for a guard's.
		commit := func(wait ovsdb.Operation) error {
			results, err := s.nb.Transact(ctx, append(append(plan.Guards(), wait), plan.Writes()...)...)
			require.NoError(t, err)
			return plan.Check(results)
		}
		err = commit(wire.Absent(wire.Switch, "name", "N"))
		require.True(t, err != nil && !errors.Is(err, topology.ErrStale), "%v", err)
		require.NoError(t, commit(wire.Absent(wire.Switch, "name", "none")))
		require.ErrorIs(t, commit(wire.Absent(wire.Switch, "name", "none")), topology.ErrStale)
	}
}

func TestOurRowsCarryTheHostsExternalIDsAndOwnsKnowsThem(t *testing.T) {
	s := newSite(t, ovnfake.New())
	theirs := s.dump()
	s.build()
	tables := []string{wire.Router, wire.RouterPort, wire.StaticRoute, wire.Switch, wire.SwitchPort, wire.Policy, wire.BFD, wire.AddressSet}
	check := func(want map[string]string) {
		t.Helper()
		for _, table := range tables {
			for _, row := range wire.Rows(s.transact(wire.Select(table, []string{"external_ids"}))[0]) {
				ids := row.Map("external_ids")
				_, isTheirs := theirs[table+"/"+row.UUID()]
				require.Equal(t, !isTheirs, topology.Owns(ids), "%s %v", table, ids)
				maps.DeleteFunc(ids, func(key, _ string) bool { return topology.Owns(map[string]string{key: ""}) })
				if !isTheirs && table != wire.AddressSet {
					require.Equal(t, want, ids, table)
				}
			}
		}
	}
	for _, labels := range []map[string]string{{"vendor": "kube-ovn", "team": "a"}, {"team": "b"}, {}, {"vendor": "incus"}} {
		s.ok(s.m.Configure(t.Context(), func(settings *leak.Settings) { settings.ExternalIDs = labels }))
		check(labels)
		assert.True(t, s.ok(s.m.Repair(t.Context())).Plan.Empty())
	}
	s.transact(deletion(wire.Router, named(mainRouter)), deletion(wire.BFD))
	s.ok(s.m.Repair(t.Context()))
	check(map[string]string{"vendor": "incus"})

	s.refuses(leak.ErrBadInput, "ovnleak:kind", func() (lifecycle.Result, error) {
		return s.m.Configure(t.Context(), func(settings *leak.Settings) { settings.ExternalIDs = map[string]string{"ovnleak:kind": "x"} })
	})
}

func TestAHostMayRenameOrDiscardASwitchInTheSameCall(t *testing.T) {
	s, ctx := newSite(t, ovnfake.New()).build(), t.Context()
	s.cloud.Switch("old")
	renamed := geneveSubnet("T", "10.0.9.0/24", "new", "R", "203.0.113.10")
	manager := s.m.With(
		ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: wire.Switch, Where: []ovsdb.Condition{named("old")}, Row: ovsdb.Row{"name": "new"}},
		ovsdb.Operation{Op: ovsdb.OperationInsert, Table: wire.Switch, Row: ovsdb.Row{"name": "scratch"}},
		deletion(wire.Switch, named("scratch")))
	refusals, err := manager.CheckEach(ctx, renamed)
	require.NoError(t, err)
	assert.Equal(t, []error{nil}, refusals)
	assert.Len(t, s.ok(manager.Enable(ctx, renamed)).Added, 1)
}

func TestASwitchThatARivalCreatesFirstIsNotCreatedTwice(t *testing.T) {
	db, raced := ovnfake.New(), false
	s := newSite(t, db).build()
	m, err := lifecycle.New(transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		if changesRows(ops) && !raced {
			raced = true
			s.cloud.Switch("N9")
		}
		return db.Transact(ctx, ops...)
	}), lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.With(newTenant()...).Enable(t.Context(), newSubnet)
	require.ErrorIs(t, err, leak.ErrAmbiguous)
	assert.Len(t, s.rows(wire.Switch, named("N9")), 1)
}

func TestInitRefusesAHostsOperationsThatItCannotCommit(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	s.setKey(wire.AddressSet, s.row(wire.AddressSet, ledger.Name(mainRouter)).UUID(), "external_ids", ledger.KeyVersion, "99")
	_, err := s.m.With(newTenant()...).Init(t.Context(), topology.Base{PhysicalNetwork: "physnet1", Addresses: prefixList("203.0.113.1/24")})
	require.ErrorIs(t, err, leak.ErrLedgerVersion)
}
