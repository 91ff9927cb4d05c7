package planner_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A race is a plan, and what someone else does before it commits.
type race struct {
	setUp     func(cloud)
	call      call
	meanwhile func(cloud)
}

var (
	s, s2      = nbtest.S, nbtest.S2
	enableS    = enable(s)
	movedS     = nbtest.Subnet("S", "10.0.1.0/24", "N2", "R", "203.0.113.10")
	ghost      = nbtest.Subnet("S", "10.0.1.0/24", "bare", "ghost", "203.0.113.30")
	linkPort   = "bgp-lrp-bgp-to-N"
	withLedger = func(c cloud) { c.commit(disable("none")) }
	leakedS    = func(c cloud) { c.commit(enableS) }
	spread     = func(c cloud) { c.Spread(); c.commit(prefixes) }
	handedOff  = func(c cloud) { spread(c); leakedS(c) }
)

func both(first, second func(cloud)) func(cloud) { return func(c cloud) { first(c); second(c) } }

func theirRoute(prefix string) func(cloud) {
	return func(c cloud) { c.Route(nbtest.Router, prefix, "203.0.113.9") }
}

// manyRoutes gives a router more routes than a guard lists.
func manyRoutes(router string, n int) func(cloud) {
	return func(c cloud) {
		var ops []ovsdb.Operation
		var uuids []string
		for i := range n {
			uuids = append(uuids, wire.NewUUID())
			ops = append(ops, wire.Insert(wire.StaticRoute, uuids[i], ovsdb.Row{"ip_prefix": fmt.Sprintf("172.16.%d.%d/32", i>>8, i&255), "nexthop": "discard"}))
		}
		c.Do(append(ops, wire.Mutate(wire.Router, wire.Equal("name", router), wire.Add("static_routes", wire.Refs(uuids...))))...)
	}
}

// manyLeaksOnOldOVN gives the BGP router more routes than a guard lists, on an OVN
// that a repeated route stalls.
func manyLeaksOnOldOVN(c cloud) {
	c.DB.SetVersion("25.03.0")
	var subnets []leak.Subnet
	for i := range 300 {
		subnets = append(subnets, nbtest.Subnet(fmt.Sprint("many-", i), fmt.Sprintf("10.%d.%d.0/24", 1+i>>8, i&255), "N2", "R2", "203.0.113.20"))
	}
	c.commit(prefixes, enable(subnets...))
}

func (c cloud) handoffChassis() *nb.Row {
	rows := c.Snapshot()
	return rows.Children(rows.Ours(wire.RouterPort)[0], "gateway_chassis")[0]
}

func (c cloud) gatewayBinding() (group *nb.Row, members []*nb.Row) {
	return c.Snapshot().Binding(nb.RouterPort{Row: c.port("R-gw")})
}

// Each change is one that a single guard notices, so deleting any guard fails here.
var lostRaces = map[string]race{
	"a ledger appears":        {func(cloud) {}, enableS, withLedger},
	"another manager writes":  {withLedger, enableS, withLedger},
	"the ledger is renamed":   {withLedger, enableS, func(c cloud) { c.Set(c.ledger(), "name", "other") }},
	"the format changes":      {withLedger, enableS, func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.KeyVersion, "3") }},
	"the settings are edited": {withLedger, enableS, func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.KeySettings, "{}") }},
	"the record is edited":    {leakedS, disable("S"), func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.LeakPrefix+"S", "{}") }},
	"a ledger without a revision is edited": {
		both(withLedger, func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.KeyRevision, "") }), enableS,
		func(c cloud) { c.SetKey(c.ledger(), "external_ids", "any", "key") },
	},

	"the switch gets a namesake":       {withLedger, enableS, func(c cloud) { c.Switch("N") }},
	"the switch of a leak goes":        {both(func(c cloud) { c.commit(prefixes) }, leakedS), func(d *planner.Draft) error { return d.SetGateways(func(leak.Leak) bool { return true }, nil) }, func(c cloud) { c.DeleteSwitch("N") }},
	"the switch that a leak left goes": {both(func(c cloud) { c.commit(prefixes) }, leakedS), enable(movedS), func(c cloud) { c.DeleteSwitch("N") }},
	"the switch gets a port":           {withLedger, enableS, func(c cloud) { c.Port("N", "new", "10.0.1.6") }},
	"a port gets other addresses":      {withLedger, enableS, func(c cloud) { c.Set(c.Row(wire.SwitchPort, "P"), "addresses", "unknown") }},

	"the BGP router gets a namesake":     {withLedger, enableS, func(c cloud) { c.Router(nbtest.Router) }},
	"dynamic routing is turned off":      {withLedger, enableS, func(c cloud) { c.SetKey(c.bgp(), "options", nb.OptDynamicRouting, "") }},
	"OVN is downgraded":                  {withLedger, enableS, func(c cloud) { c.DB.SetVersion("25.03.0") }},
	"OVN reports its version":            {both(func(c cloud) { c.DB.SetVersion("") }, withLedger), enableS, func(c cloud) { c.DB.SetVersion("25.03.0") }},
	"the BGP router gets a port":         {withLedger, enableS, func(c cloud) { c.Attach(nbtest.Router, "N2", "10.0.1.9/24") }},
	"the provider port is renumbered":    {withLedger, enableS, func(c cloud) { c.Set(c.port(nbtest.Provider), "networks", "192.0.2.1/24") }},
	"a port without an address gets one": {spread, enableS, func(c cloud) { c.Set(c.port("spare"), "networks", "10.0.1.9/24") }},
	"the provider port loses static": {
		func(c cloud) { c.commit(prefixes, enableS) }, enable(s2), func(c cloud) { c.SetKey(c.port(nbtest.Provider), "options", nb.OptRedistribute, "") },
	},
	"the list that we take back is edited": {
		func(c cloud) { c.commit(prefixes, enableS) }, disable("S"), func(c cloud) { c.SetKey(c.port(nbtest.Provider), "options", nb.OptRedistribute, "static,nat") },
	},

	"they add a route":                          {withLedger, enableS, theirRoute("10.0.0.0/8")},
	"they change a route":                       {both(theirRoute("192.0.2.0/24"), withLedger), enableS, func(c cloud) { c.Set(c.route("192.0.2.0/24"), "ip_prefix", "10.0.1.0/24") }},
	"they repeat ours among many":               {both(manyRoutes(nbtest.Router, 300), withLedger), enableS, theirRoute("10.0.1.0/24")},
	"they add to many as static starts":         {both(manyRoutes(nbtest.Router, 300), func(c cloud) { c.commit(prefixes) }), enableS, theirRoute("0.0.0.0/0")},
	"they add to many as a handoff port starts": {both(manyRoutes(nbtest.Router, 300), spread), enableS, func(c cloud) { c.Route(nbtest.Router, "::/0", "fe80::9") }},

	"they repeat ours in another spelling": {manyLeaksOnOldOVN, enableS, theirRoute("10.0.1.1/24")},
	"they repeat ours in another spelling, by our port": {manyLeaksOnOldOVN, enableS, func(c cloud) {
		c.Add(c.bgp(), wire.StaticRoute, nb.Columns{"ip_prefix": nb.Set("10.0.1.1/24"), "nexthop": nb.Set("203.0.113.9"), "output_port": nb.Set(nbtest.Provider)})
	}},
	"they add a route as a teardown restores static": {
		func(c cloud) {
			c.commit(prefixes, enable(s, s2))
			c.SetKey(c.port(nbtest.Provider), "options", nb.OptRedistribute, "")
		}, disable("S"), theirRoute("0.0.0.0/0"),
	},
	"they add a route as a teardown restores an address": {
		func(c cloud) {
			c.commit(configure(leak.Settings{Advertise: leak.Prefixes, Providers: providers("192.0.2.1/24")}), enable(s, s2))
			c.Set(c.port(nbtest.Provider), "networks", "203.0.113.1/24")
		}, disable("S"), func(c cloud) { c.Route(nbtest.Router, "0.0.0.0/0", "192.0.2.9") },
	},
	"they add to many as a handoff port regains static": {
		func(c cloud) {
			both(manyRoutes(nbtest.Router, 300), handedOff)(c)
			c.SetKey(c.Snapshot().Ours(wire.RouterPort)[0], "options", nb.OptRedistribute, "")
		}, enableS, func(c cloud) { c.Route(nbtest.Router, "::/0", "fe80::9") },
	},

	"our route is altered":         {leakedS, enableS, func(c cloud) { c.Set(c.route("10.0.1.0/24"), "nexthop", "203.0.113.20") }},
	"our link advertises NAT":      {leakedS, enableS, func(c cloud) { c.SetKey(c.port(linkPort), "options", nb.OptRedistribute, "nat") }},
	"our switch port is moved":     {leakedS, enableS, moveTo("N2", "bgp-lsp-N-to-bgp")},
	"a port to remove is moved":    {leakedS, disable("S"), moveTo("N2", "bgp-lsp-N-to-bgp")},
	"a route to remove is theirs":  {leakedS, disable("S"), func(c cloud) { c.SetKey(c.route("10.0.1.0/24"), "external_ids", ledger.MarkRouter, "other") }},
	"routes are wiped in a repair": {leakedS, repair, func(c cloud) { c.WipeRoutes(nbtest.Router) }},

	"the gateway is renumbered":     {withLedger, enableS, func(c cloud) { c.SetGateway("R", "203.0.113.11/24") }},
	"an absent router appears":      {both(func(c cloud) { c.Switch("bare") }, withLedger), enable(ghost), func(c cloud) { c.Router("neutron-ghost") }},
	"the gateway gets a new MAC":    {spread, enableS, func(c cloud) { c.Set(c.port("R-gw"), "mac", "0a:00:00:00:00:01") }},
	"the gateway gets a group":      {spread, enableS, func(c cloud) { c.Group("R-gw", map[string]int{"c": 1}) }},
	"a chassis gets a new priority": {spread, enableS, func(c cloud) { _, members := c.gatewayBinding(); c.Set(members[0], "priority", "9") }},
	"its group gets a chassis": {both(spread, func(c cloud) { c.Group("R-gw", map[string]int{"c": 1}) }), enableS, func(c cloud) {
		group, _ := c.gatewayBinding()
		uuid := wire.NewUUID()
		c.Do(wire.Insert(wire.HAChassis, uuid, ovsdb.Row{"chassis_name": "a"}), wire.Mutate(wire.HAGroup, wire.Is(group.UUID()), wire.Add("ha_chassis", wire.Refs(uuid))))
	}},
	"the BGP router spreads":        {withLedger, enableS, func(c cloud) { c.Bind(nbtest.Provider, "a", "b") }},
	"our handoff port is reordered": {handedOff, enableS, func(c cloud) { c.Set(c.handoffChassis(), "priority", "9") }},
	"our handoff port gets a chassis": {handedOff, enableS, func(c cloud) {
		c.Add(c.Snapshot().Ours(wire.RouterPort)[0], wire.GatewayChassis, nb.Columns{"name": nb.Set("more"), "chassis_name": nb.Set("c")})
	}},
	"the pin that we take back is moved":     {handedOff, disable("S"), func(c cloud) { c.Set(c.route("0.0.0.0/0"), "output_port", "bgp-uplink-a") }},
	"the option that we take back is edited": {handedOff, disable("S"), func(c cloud) { c.SetKey(c.bgp(), "options", "dynamic_neigh_routers", "false") }},
}

func moveTo(sw, port string) func(cloud) {
	return func(c cloud) {
		ref := wire.Refs(c.Row(wire.SwitchPort, port).UUID())
		c.Do(wire.Mutate(wire.Switch, wire.Includes("ports", ref), wire.Remove("ports", ref)), wire.Mutate(wire.Switch, wire.Equal("name", sw), wire.Add("ports", ref)))
	}
}

// guardsOf returns all that a manager checks when it plans from a cached state.
func guardsOf(plan planner.Plan) []ovsdb.Operation {
	rechecks, _ := plan.Rechecks()
	return slices.DeleteFunc(append(rechecks, plan.Operations()...), func(op ovsdb.Operation) bool { return op.Op != ovsdb.OperationWait })
}

func TestAPlanFailsWhenWhatItRestsOnHasChanged(t *testing.T) {
	for name, r := range lostRaces {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			r.setUp(c)
			guards := guardsOf(c.plan(c.state(), r.call))
			c.Do(guards...)
			r.meanwhile(c)
			_, err := c.Try(guards...)
			require.ErrorContains(t, err, "timed out")
		})
	}
}

func TestAnOldSnapshotIsNotTrustedWhereNoGuardCanVouchForIt(t *testing.T) {
	for name, r := range map[string]race{
		"a repair":  {setUp: leakedS, call: repair},
		"no ledger": {setUp: func(cloud) {}, call: enableS},
		"no NB_Global": {setUp: both(withLedger, func(c cloud) {
			c.Do(ovsdb.Operation{Op: "delete", Table: wire.Global, Where: []ovsdb.Condition{wire.Equal("name", "")}})
		}), call: enableS},
		"an unknown gateway":        {setUp: both(withLedger, func(c cloud) { c.SetGateway("R") }), call: enableS},
		"an unknown router, spread": {setUp: both(spread, func(c cloud) { c.Switch("bare") }), call: enable(ghost)},
		"a tenant's route to the prefix, among many": {
			setUp: both(both(withLedger, manyRoutes(nbtest.Router, 300)), func(c cloud) { c.Route("R2", "10.0.1.0/24", "discard") }), call: enableS,
		},
		"too many prefixes to rule out a repeat": {setUp: both(manyLeaksOnOldOVN, manyRoutes("R2", 300)), call: enableS},
		"a switch with very many ports": {setUp: both(withLedger, func(c cloud) {
			for i := range 300 {
				c.Port("N", fmt.Sprint("vm", i))
			}
		}), call: enableS},
	} {
		c := newCloud(t)
		r.setUp(c)
		_, vouched := c.plan(c.state(), r.call).Rechecks()
		assert.False(t, vouched, name)
	}
}

func TestALookupIsConfirmedOnlyWhileItsSwitchAndRecordStay(t *testing.T) {
	for name, change := range map[string]func(cloud){
		"switch": func(c cloud) { c.DeleteSwitch("N") },
		"record": func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.LeakPrefix+"S", "") },
	} {
		c := newCloud(t)
		leakedS(c)
		guards := c.state().Confirm("S")
		c.Do(guards...)
		change(c)
		_, err := c.Try(guards...)
		require.ErrorContains(t, err, "timed out", name)
	}
}

func TestOtherTenantsRowsAreInNoGuard(t *testing.T) {
	for name, do := range map[string]call{"enable": enableS, "disable": disable("S"), "repair": repair} {
		size := func(theirRoutes int) int {
			c := newCloud(t)
			handedOff(c)
			manyRoutes("R2", theirRoutes)(c)
			plan := c.plan(c.state(), do)
			text, err := json.Marshal(append(guardsOf(plan), plan.Operations()...))
			require.NoError(t, err)

			rows := c.Snapshot()
			theirs := map[string]*nb.Row{}
			for _, parent := range []*nb.Row{c.Row(wire.Router, "R2"), c.Row(wire.Switch, "N2"), c.port("R2-gw")} {
				for _, row := range slices.Concat([]*nb.Row{parent}, rows.Children(parent, "ports"), rows.Children(parent, "gateway_chassis")) {
					theirs[row.UUID()] = row
				}
			}
			for uuid := range maps.Keys(theirs) {
				assert.NotContains(t, string(text), uuid, "%s names a row of %s", name, theirs[uuid].Table())
			}

			// So whatever that tenant does, the plan commits.
			c.Route("R2", "192.0.2.0/24", "discard")
			c.Router("R3", "203.0.113.30/24")
			c.Bind("R2-gw", "c")
			c.Port("N2", "new", "10.0.2.5")
			c.Do(append(guardsOf(plan), plan.Operations()...)...)
			return len(text)
		}
		assert.Equal(t, size(1), size(1000), name)
	}
}

func TestTenantsDefaultRoutesCostAnEnableNothingOnOldOVN(t *testing.T) {
	c := newCloud(t)
	manyLeaksOnOldOVN(c)
	c.Route("R", "0.0.0.0/0", "203.0.113.1")
	plan := c.plan(c.state(), enableS)
	_, vouched := plan.Rechecks()
	require.True(t, vouched)
	c.Route("R2", "0.0.0.0/0", "203.0.113.1")
	c.Do(guardsOf(plan)...)
}
