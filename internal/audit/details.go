package audit

import (
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Hosts other than Neutron steer replies with policies, and narrow their SNAT rules with
// a match. Only an audit needs those details, so no state holds them. They are read apart,
// and only if a router on the way to some leak has any.

const portGroup = "Port_Group"

// Details returns what gives the selects for the details of [Findings], round by round,
// from the rows so far. It gives none at the end.
func Details(state *planner.State) func(*nb.Snapshot) []ovsdb.Operation {
	rows, round := state.Rows(), 0
	var routers []nb.Router
	for l := range state.Domain().All() {
		if sw := rows.Switch(state.Record(l.SubnetID).SwitchUUID); !nb.IsNeutrons(sw.Row) {
			routers = append(routers, rows.Way(rows.TenantRouter(l, sw), sw, l.CIDR)...)
		}
	}
	return func(details *nb.Snapshot) []ovsdb.Operation {
		switch round++; round {
		case 1:
			return selectRules(routers)
		case 2:
			return selectSets(details)
		}
		return nil
	}
}

func selectRules(routers []nb.Router) (query []ovsdb.Operation) {
	anyHas := func(column string) bool {
		return slices.ContainsFunc(routers, func(r nb.Router) bool { return len(r.Get(column)) > 0 })
	}
	if anyHas("nat") {
		query = append(query, nb.SelectSNATMatches)
	}
	if anyHas("policies") {
		query = append(query, wire.Select(wire.Policy, []string{"priority", "match", "action", "nexthops"}))
	}
	return query
}

// selectSets asks for the address sets and port groups that policies name as sources.
func selectSets(details *nb.Snapshot) (query []ovsdb.Operation) {
	var names []string
	for _, policy := range details.Table(wire.Policy) {
		if m, understood := parseSourceMatch(policy.Text("match")); understood {
			names = append(names, m.sets...)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		query = append(query, nb.SelectNamed(wire.AddressSet, name, "addresses"), nb.SelectNamed(portGroup, groupOf(name), "ports"))
	}
	return query
}
