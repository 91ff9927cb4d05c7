package chaos

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const (
	bgpRouter    = lifecycle.DefaultRouter
	providerPort = "provider"
)

// outsider is the cloud's own software, which edits rows behind the managers'
// backs. It makes each edit in a mirror too, where no manager can reach.
type outsider struct {
	world  *world
	nb     lifecycle.Transactor
	mirror *ovnfake.DB

	edits    int
	router   string            // the BGP router's UUID
	routes   []string          // its own routes there
	switches map[string]string // UUID by name
}

func (w *world) newOutsider(address string) *outsider {
	o := &outsider{world: w, nb: w.dial(address), mirror: ovnfake.NewEmpty(), router: wire.NewUUID(), switches: map[string]string{}}
	var ops []ovsdb.Operation
	insert := func(table string, row ovsdb.Row) string {
		ops = append(ops, wire.Insert(table, wire.NewUUID(), row))
		return ops[len(ops)-1].UUID
	}
	route := func(prefix string, ids map[string]string) string {
		return insert(wire.StaticRoute, ovsdb.Row{"ip_prefix": prefix, "nexthop": "203.0.113.10", "external_ids": wire.Map(ids)})
	}
	// Most of these rows look like the managers' own, to tempt them.
	another := map[string]string{ledger.MarkRouter: "another", ledger.MarkKind: ledger.KindRoute, ledger.MarkSubnet: subnetID(0, 1)}
	// If the default route could leave by the provider port, prefixes mode would be refused.
	const elsewhere = "bgp-lrp-" + bgpRouter + "-to-elsewhere"
	defaultRoute := insert(wire.StaticRoute, ovsdb.Row{"ip_prefix": "0.0.0.0/0", "nexthop": "fe80::1", "output_port": elsewhere})
	o.routes = []string{defaultRoute, route("192.0.2.0/24", nil)}
	ports := wire.Refs(
		insert(wire.RouterPort, ovsdb.Row{"name": providerPort, "mac": "02:00:00:00:00:01", "networks": wire.Set("203.0.113.1/24", "2001:db8::1/64")}),
		insert(wire.RouterPort, ovsdb.Row{"name": elsewhere, "mac": "02:00:00:00:00:02"}))
	insert(wire.Router, ovsdb.Row{"name": "another", "static_routes": wire.Refs(route(cidr(0, 0).String(), nil), route(cidr(0, 1).String(), another))})
	insert(wire.AddressSet, ovsdb.Row{"name": ledger.Name("another"), "external_ids": wire.Pair(ledger.KeyVersion, ledger.Version1)})
	tenantPorts := []string{insert(wire.RouterPort, ovsdb.Row{"name": "tenant-gw", "mac": "02:00:00:00:00:03", "networks": wire.Set("203.0.113.10/24", "2001:db8::10/64")})}
	for group := range groups {
		for sw := 1; sw <= switches; sw++ {
			var networks []string
			for i := range subnets {
				if p := cidr(group, i); attached(i, sw) {
					networks = append(networks, netip.PrefixFrom(p.Addr().Next(), p.Bits()).String())
				}
			}
			tenantPorts = append(tenantPorts, insert(wire.RouterPort, ovsdb.Row{"name": interfaceName(group, sw), "mac": "02:00:00:00:00:04", "networks": wire.Set(networks...)}))
		}
	}
	insert(wire.Router, ovsdb.Row{"name": "tenant", "ports": wire.Refs(tenantPorts...)})
	insert(wire.Global, ovsdb.Row{"nb_cfg": 0})
	o.edit(append(ops, wire.Insert(wire.Router, o.router, ovsdb.Row{
		"name": bgpRouter, "ports": ports, "static_routes": wire.Refs(o.routes...), "options": wire.Pair("dynamic-routing", "true"),
	}))...)
	for group := range groups {
		for sw := range switches {
			o.createSwitch(group, sw+1)
		}
	}
	return o
}

// transact repeats a transaction until a server answers.
func (o *outsider) transact(ops ...ovsdb.Operation) (results []ovsdb.OperationResult) {
	ctx, cancel := context.WithTimeout(o.world.t.Context(), patience)
	defer cancel()
	for {
		results, err := o.nb.Transact(ctx, ops...)
		if err == nil {
			return results
		}
		require.NoError(o.world.t, ctx.Err(), "the cluster does not answer: %v", err)
	}
}

// edit commits exactly once, even across an election: each edit leaves its
// number in NB_Global, and fails if a repeat finds it there.
func (o *outsider) edit(ops ...ovsdb.Operation) {
	lab.Transact(o.world.t, o.mirror, ops...)
	o.edits++
	reached := ovsdb.Condition{Column: "nb_cfg", Function: ovsdb.ConditionGreaterThanOrEqual, Value: o.edits}
	once := ovsdb.Operation{
		Op: ovsdb.OperationWait, Table: wire.Global, Timeout: new(int), Until: "!=",
		Where: []ovsdb.Condition{reached}, Columns: []string{"hv_cfg"}, Rows: []ovsdb.Row{{"hv_cfg": 0}},
	}
	number := ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: wire.Global,
		Where: []ovsdb.Condition{wire.NotEqual("nb_cfg", o.edits)}, Row: ovsdb.Row{"nb_cfg": o.edits},
	}
	ops = slices.Concat([]ovsdb.Operation{once}, ops, []ovsdb.Operation{number})
	err := wire.Check(len(ops), o.transact(ops...))
	if repeat := (*wire.OpError)(nil); !errors.As(err, &repeat) || !repeat.Guard {
		require.NoError(o.world.t, err)
	}
}

// wipeRoutes leaves the BGP router with only the cloud's routes, as Neutron does.
func (o *outsider) wipeRoutes() {
	o.edit(ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: wire.Router,
		Where: []ovsdb.Condition{wire.Is(o.router)}, Row: ovsdb.Row{"static_routes": wire.Refs(o.routes...)},
	})
	o.world.tally.count("fault", "routes wiped")
}

func interfaceName(group, sw int) string { return "tenant-" + switchName(group, sw) }

func (o *outsider) switchInserts(group, sw int) []ovsdb.Operation {
	name, vm, peer := switchName(group, sw), wire.NewUUID(), wire.NewUUID()
	o.switches[name] = wire.NewUUID()
	return []ovsdb.Operation{
		wire.Insert(wire.SwitchPort, vm, ovsdb.Row{"name": "vm-" + name}),
		wire.Insert(wire.SwitchPort, peer, ovsdb.Row{"name": "peer-" + name, "type": "router", "options": wire.Pair("router-port", interfaceName(group, sw))}),
		wire.Insert(wire.Switch, o.switches[name], ovsdb.Row{"name": name, "ports": wire.Refs(vm, peer)}),
	}
}

func (o *outsider) switchDelete(group, sw int) []ovsdb.Operation {
	return []ovsdb.Operation{{Op: ovsdb.OperationDelete, Table: wire.Switch, Where: []ovsdb.Condition{wire.Is(o.switches[switchName(group, sw)])}}}
}

// editSwitch commits an edit, and records its effect on the switch's group.
func (o *outsider) editSwitch(what string, group, sw int, ops []ovsdb.Operation, effect func(state, int) state) {
	began := time.Now()
	o.edit(ops...)
	o.world.history.add(began, step{group: group, text: switchName(group, sw) + " " + what, next: func(s state) []state { return []state{effect(s, sw)} }})
	o.world.tally.count("fault", "switch "+what)
}

func (o *outsider) createSwitch(group, sw int) {
	o.editSwitch("created", group, sw, o.switchInserts(group, sw), state.createSwitch)
}

func (o *outsider) deleteSwitch(group, sw int) {
	o.editSwitch("deleted", group, sw, o.switchDelete(group, sw), state.deleteSwitch)
}

// rebuildSwitch replaces a switch in one transaction, so that its name is never missing.
func (o *outsider) rebuildSwitch(group, sw int) {
	ops := o.switchDelete(group, sw)
	o.editSwitch("rebuilt", group, sw, append(ops, o.switchInserts(group, sw)...), func(s state, sw int) state { return s.deleteSwitch(sw).createSwitch(sw) })
}
