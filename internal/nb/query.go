package nb

import (
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

var (
	routerPortColumns = []string{"name", "mac", "networks", "enabled", "options", "gateway_chassis", "ha_chassis_group"}
	switchPortColumns = []string{"name", "type", "enabled", "addresses", "dynamic_addresses", "options", "tag", "tag_request"}
	switchColumns     = []string{"name", "ports"}
)

// Query returns the selects for all that a plan can depend on. Parents come
// before their children, which [Load] then has to index only once.
//
// Most of a cloud's bytes are the options and external IDs of its ports, so those
// are read only where they matter.
func Query(router string) []ovsdb.Operation {
	mark := wire.Pair(ledger.MarkRouter, router)
	ours, theirs := wire.Includes("external_ids", mark), wire.Excludes("external_ids", mark)
	withMarks := func(columns []string) []string { return append(slices.Clip(columns), "external_ids") }
	return []ovsdb.Operation{
		wire.Select(wire.Global, []string{"options"}),
		wire.Select(wire.AddressSet, []string{"name", "external_ids"}, wire.Equal("name", ledger.Name(router))),
		wire.Select(wire.Router, []string{"name", "ports", "static_routes", "options"}, wire.Equal("name", router)),
		wire.Select(wire.Router, []string{"name", "ports"}, wire.NotEqual("name", router)),
		wire.Select(wire.Switch, switchColumns),
		wire.Select(wire.StaticRoute, []string{"ip_prefix", "nexthop", "output_port", "policy", "route_table", "external_ids"}),
		wire.Select(wire.RouterPort, withMarks(routerPortColumns), ours),
		wire.Select(wire.RouterPort, routerPortColumns, theirs),
		wire.Select(wire.SwitchPort, withMarks(switchPortColumns), ours),
		wire.Select(wire.SwitchPort, switchPortColumns, theirs, wire.NotEqual("type", "")),
		wire.Select(wire.SwitchPort, []string{"name", "addresses", "dynamic_addresses"}, theirs, wire.Equal("type", "")),
		wire.Select(wire.GatewayChassis, []string{"name", "chassis_name", "priority"}),
		wire.Select(wire.HAGroup, []string{"ha_chassis"}),
		wire.Select(wire.HAChassis, []string{"chassis_name", "priority"}),
	}
}

// AuditQuery is [Query], and what tenants' routers do with a packet.
func AuditQuery(router string) []ovsdb.Operation {
	return append(Query(router),
		wire.Select(wire.Router, []string{"enabled", "nat", "static_routes"}, wire.NotEqual("name", router)),
		wire.Select(wire.NAT, []string{"type", "external_ip", "logical_ip", "external_mac", "logical_port"}))
}

// SelectNamed returns the select for the rows of a table that have a name.
func SelectNamed(table, name string, columns ...string) ovsdb.Operation {
	return wire.Select(table, append([]string{"name"}, columns...), wire.Equal("name", name))
}

// QuerySwitches returns the selects for those of the named switches that s lacks.
func (s *Snapshot) QuerySwitches(names ...string) (query []ovsdb.Operation) {
	for _, name := range names {
		if len(s.Named(wire.Switch, name)) == 0 {
			query = append(query, SelectNamed(wire.Switch, name, "ports"))
		}
	}
	return query
}

// QueryPorts returns the selects for those ports of the named switches that s lacks.
func (s *Snapshot) QueryPorts(switchNames ...string) (query []ovsdb.Operation) {
	for _, name := range switchNames {
		for _, port := range first(s.Named(wire.Switch, name)).Get("ports") {
			if s.Row(port.Key) == nil {
				query = append(query, wire.Select(wire.SwitchPort, append(slices.Clip(switchPortColumns), "external_ids"), wire.Is(port.Key)))
			}
		}
	}
	return query
}
