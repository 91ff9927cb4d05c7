package discover_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const bgpRouter, mac = "bgp", "02:00:00:00:00:01"

func read(t *testing.T, db *ovnfake.DB) *nb.Snapshot {
	query := nb.Query(bgpRouter)
	rows, err := nb.Load(bgpRouter, query, lab.Transact(t, db, query...))
	require.NoError(t, err)
	return rows
}

func load(t *testing.T, ops []ovsdb.Operation) *ovnfake.DB {
	db := ovnfake.NewEmpty()
	lab.Transact(t, db, ops...)
	return db
}

func join(s *lab.Sketch, router, sw string, networks ...string) {
	s.Join(router, router+"-"+sw, sw, sw+"-"+router, mac, networks...)
}

// twoTenants has the same subnet behind the routers a and b, which share a switch with
// the router edge. Only edge has a gateway, and it has no route yet.
func twoTenants() *lab.Sketch {
	s := new(lab.Sketch)
	s.Localnet("public", "public-localnet", "physnet")
	join(s, "edge", "public", "203.0.113.10/24")
	join(s, "edge", "transit", "100.64.0.1/24")
	for i, tenant := range []string{"a", "b"} {
		join(s, tenant, "transit", fmt.Sprintf("100.64.0.%d/24", i+2))
		join(s, tenant, "net-"+tenant, "10.0.0.1/24")
	}
	return s
}

func TestOnlyARouterThatDeliversToTheVerySwitchCounts(t *testing.T) {
	toA := func(s *lab.Sketch) { s.Route("edge", "10.0.0.0/16", "100.64.0.2", "") }
	secondEdge := func(s *lab.Sketch) {
		toA(s)
		join(s, "edge2", "public", "203.0.113.11/24")
		join(s, "edge2", "transit", "100.64.0.9/24")
		s.Route("edge2", "10.0.0.0/24", "100.64.0.2", "")
	}
	for name, tc := range map[string]struct {
		edit         func(*lab.Sketch)
		router, want string
	}{
		"a route":                     {toA, "", "{edge [203.0.113.10]}"},
		"no route":                    {func(*lab.Sketch) {}, "", "NoGateway"},
		"only a default route":        {func(s *lab.Sketch) { s.Route("edge", "0.0.0.0/0", "100.64.0.2", "") }, "", "NoGateway"},
		"only a route by source":      {func(s *lab.Sketch) { s.SourceRoute("edge", "10.0.0.0/24", "100.64.0.2") }, "", "NoGateway"},
		"a route to a part":           {func(s *lab.Sketch) { s.Route("edge", "10.0.0.0/25", "100.64.0.2", "") }, "", "NoGateway"},
		"a longer route to the other": {func(s *lab.Sketch) { toA(s); s.Route("edge", "10.0.0.0/24", "100.64.0.3", "") }, "", "NoGateway"},
		"ECMP to both tenants":        {func(s *lab.Sketch) { toA(s); s.Route("edge", "10.0.0.0/16", "100.64.0.3", "") }, "", "NoGateway"},
		"the edge has the CIDR too":   {func(s *lab.Sketch) { toA(s); join(s, "edge", "net-edge", "10.0.0.1/24") }, "", "NoGateway"},
		"two have the next hop":       {func(s *lab.Sketch) { toA(s); join(s, "c", "transit", "100.64.0.2/24") }, "", "NoGateway"},
		"a loop beside the way": {func(s *lab.Sketch) {
			toA(s)
			s.Route("edge", "10.0.0.0/16", "100.64.0.7", "")
			join(s, "c", "transit", "100.64.0.7/24")
			s.Route("c", "10.0.0.0/16", "100.64.0.1", "")
		}, "", "NoGateway"},
		"a gateway of the other family": {func(s *lab.Sketch) { toA(s); join(s, "a", "public", "2001:db8::2/64") }, "", "{edge [203.0.113.10]}"},
		"a gateway of its own":          {func(s *lab.Sketch) { toA(s); join(s, "a", "public", "203.0.113.2/24") }, "", "{a [203.0.113.2]}"},
		"two edges":                     {secondEdge, "", "Ambiguous"},
		"two edges, and one is named":   {secondEdge, "edge2", "{edge2 [203.0.113.11]}"},
		"two edges, and one gets the replies": {
			func(s *lab.Sketch) { secondEdge(s); s.SourceRoute("a", "10.0.0.0/24", "100.64.0.9") }, "", "{edge2 [203.0.113.11]}",
		},
		"Neutron has a router with that ID": {func(s *lab.Sketch) { toA(s); s.Set(wire.Router, "neutron-edge", nil) }, "", "Ambiguous"},
		"a second physical network": {func(s *lab.Sketch) {
			toA(s)
			s.Localnet("storage", "storage-localnet", "storage")
			join(s, "edge", "storage", "192.0.2.10/24")
			s.Route("edge", "0.0.0.0/0", "203.0.113.1", "")
		}, "", "{edge [203.0.113.10]}"},
		"a provider switch with no localnet port": {func(s *lab.Sketch) { join(s, bgpRouter, "transit", "100.64.0.254/24") }, "", "{a [100.64.0.2]}"},
	} {
		s := twoTenants()
		tc.edit(s)
		found, err := discover.New(read(t, load(t, s.Operations()))).Find(discover.Search{Switch: "net-a", Router: tc.router})
		got := leak.Reason(err)
		if err == nil {
			got = fmt.Sprint(found[0].Router)
		}
		assert.Equal(t, tc.want, got, name)
	}
}

func TestNeutronsRowsHaveNoPlainSubnet(t *testing.T) {
	for _, ops := range [][]ovsdb.Operation{lab.NeutronCloud(t), lab.BigCloud(lab.BigCloudOptions{Networks: 8, BGPPlugin: true})} {
		assert.Empty(t, discover.New(read(t, load(t, ops))).All())
	}
}

func TestALeakFollowsOnlyItsOwnRouterToItsOwnSwitch(t *testing.T) {
	named := func(name string) []ovsdb.Condition { return []ovsdb.Condition{wire.Equal("name", name)} }
	renumber := ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: wire.RouterPort, Where: named("edge-public"), Row: ovsdb.Row{"networks": "203.0.113.20/24"}}
	routeTo := func(hop string) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: wire.StaticRoute, Where: []ovsdb.Condition{wire.Equal("ip_prefix", "10.0.0.0/16")}, Row: ovsdb.Row{"nexthop": hop}}
	}
	rename := func(table, from, to string) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: named(from), Row: ovsdb.Row{"name": to}}
	}
	type pass = []ovsdb.Operation
	for name, tc := range map[string]struct {
		passes                []pass
		ours, others, hostsID string // what becomes of a leak of the follower's owner, of another's, and with a host's ID
	}{
		"nothing changes":               {[]pass{nil}, "203.0.113.10", "203.0.113.10", "203.0.113.10"},
		"the gateway is renumbered":     {[]pass{{renumber}}, "203.0.113.20", "203.0.113.20", "203.0.113.10"},
		"the route goes to the other":   {[]pass{{routeTo("100.64.0.3")}}, "suspended", "203.0.113.10", "203.0.113.10"},
		"and the gateway is renumbered": {[]pass{{routeTo("100.64.0.3"), renumber}}, "suspended", "lost", "203.0.113.10"},
		"and the route comes back":      {[]pass{{routeTo("100.64.0.3"), renumber}, {routeTo("100.64.0.2")}}, "203.0.113.20", "203.0.113.20", "203.0.113.10"},
		"the router gets a namesake":    {[]pass{{rename(wire.Router, "b", "edge"), renumber}}, "203.0.113.10", "203.0.113.10", "203.0.113.10"},
		"the other tenant takes the switch's name and the route": {
			[]pass{{{Op: ovsdb.OperationDelete, Table: wire.Switch, Where: named("net-a")}}, {rename(wire.Switch, "net-b", "net-a"), routeTo("100.64.0.3")}},
			"suspended", "suspended", "suspended",
		},
	} {
		for _, leaker := range []struct{ owner, id, want string }{{"us", "", tc.ours}, {"them", "", tc.others}, {"us", "web", tc.hostsID}} {
			s := twoTenants()
			s.Route("edge", "10.0.0.0/16", "100.64.0.2", "")
			db := load(t, s.Operations())
			change := func(owner string, draft func(*planner.Draft, *planner.State) error) {
				state := planner.Load(read(t, db))
				d := state.Draft(owner, time.Now())
				require.NoError(t, draft(d, state), name)
				lab.Transact(t, db, d.Plan().Operations()...)
			}
			subnets, err := discover.New(read(t, db)).Find(discover.Search{Switch: "net-a"})
			require.NoError(t, err)
			if leaker.id != "" {
				subnets[0].ID = leaker.id
			}
			change(leaker.owner, func(d *planner.Draft, _ *planner.State) error {
				return d.Apply(func(s *leak.Settings) { s.Advertise = leak.External }, subnets)
			})
			for _, ops := range tc.passes {
				lab.Transact(t, db, ops...)
				change("us", func(d *planner.Draft, state *planner.State) error {
					all := planner.Concern{All: true}
					return d.RepairAfter(discover.Follow(d, state, all, "us"), all)
				})
			}
			assert.Equal(t, leaker.want, condition(planner.Load(read(t, db)), subnets[0].ID), "%s: %+v", name, leaker)
		}
	}
}

func condition(state *planner.State, id string) string {
	l, _ := state.Domain().Lookup(id)
	switch _, suspended := state.SuspendedRecord(id); {
	case suspended:
		return "suspended"
	case l.GatewayLost:
		return "lost"
	}
	return l.NextHop.String()
}

func TestAnIDGivesItsSwitchBack(t *testing.T) {
	assert.Equal(t, "a@b", discover.SwitchOf(discover.ID("a@b", netip.MustParsePrefix("fd00::/64"))))
	assert.Empty(t, discover.SwitchOf("3ad179c6-eb4c-45f5-b23d-8dbe97a6d362"))
}
