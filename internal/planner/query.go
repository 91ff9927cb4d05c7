package planner

import (
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// The positions of the selects in a query.
const (
	qGlobal = iota
	qLedger
	qRouter
	qRoutes
	qOurRouterPorts
	qOtherRouterPorts
	qOurSwitchPorts
	qOtherSwitchPorts
	qSwitches
	queryLen
)

// Query returns the transaction whose results [Load] takes. It only reads.
func Query(router string) []ovsdb.Operation {
	ours, others := marked(router), wire.Excludes("external_ids", wire.Pair(ledger.MarkRouter, router))
	return []ovsdb.Operation{
		qGlobal:           wire.Select(wire.Global, []string{"options"}),
		qLedger:           wire.Select(wire.AddressSet, []string{"external_ids"}, wire.Equal("name", ledger.Name(router))),
		qRouter:           wire.Select(wire.Router, []string{"ports", "static_routes", "options"}, wire.Equal("name", router)),
		qRoutes:           wire.Select(wire.StaticRoute, []string{"ip_prefix", "nexthop", "output_port", "policy", "route_table", "external_ids"}),
		qOurRouterPorts:   wire.Select(wire.RouterPort, []string{"name", "mac", "networks", "enabled", "options"}, ours),
		qOtherRouterPorts: wire.Select(wire.RouterPort, []string{"name", "networks", "options"}, others),
		qOurSwitchPorts:   wire.Select(wire.SwitchPort, []string{"name", "type", "addresses", "options"}, ours),
		qOtherSwitchPorts: wire.Select(wire.SwitchPort, []string{"name"}, others),
		qSwitches:         wire.Select(wire.Switch, []string{"name", "ports"}),
	}
}

// QuerySwitches returns a transaction that looks for those of the named
// switches that s does not know, or nil if it knows them all. For a few new
// switches, that and [State.WithSwitches] cost far less than a new state.
func (s *State) QuerySwitches(names ...string) []ovsdb.Operation {
	var ops []ovsdb.Operation
	asked := map[string]bool{}
	for _, name := range names {
		if _, known := s.switches.Get(name); !known && !asked[name] {
			asked[name] = true
			ops = append(ops, wire.Select(wire.Switch, []string{"name"}, wire.Equal("name", name)))
		}
	}
	if len(ops) > narrow {
		return nil // each is a table scan: a new state is cheaper
	}
	return ops
}

// WithSwitches returns s and the switches that [State.QuerySwitches] found.
func (s *State) WithSwitches(results []ovsdb.OperationResult) *State {
	next := s.clone()
	for _, result := range results {
		next.addSwitches(wire.Rows(result))
	}
	return next
}

func (s *State) addSwitches(rows []wire.Row) {
	for _, r := range rows {
		if _, twice := s.switches.Set(r.String("name"), r.UUID()); twice {
			s.switches.Set(r.String("name"), "")
		}
	}
}
