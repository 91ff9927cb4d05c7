package nb

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

var (
	routerPortColumns     = []string{"name", "mac", "networks", "peer", "enabled", "options", "gateway_chassis", "ha_chassis_group"}
	switchPortColumns     = []string{"name", "type", "enabled", "addresses", "dynamic_addresses", "options", "tag", "tag_request"}
	routeColumns          = []string{"ip_prefix", "nexthop", "output_port", "policy", "route_table", "bfd", "external_ids"}
	policyColumns         = []string{"priority", "match", "action", "nexthop", "nexthops", "output_port", "chain", "jump_chain", "bfd_sessions", "external_ids"}
	bfdColumns            = []string{"logical_port", "dst_ip", "min_tx", "min_rx", "detect_mult", "external_ids"}
	natColumns            = []string{"type", "external_ip", "logical_ip", "external_mac", "logical_port"}
	tenantRouterColumns   = []string{"name", "enabled", "ports", "static_routes", "policies", "nat", "options"}
	haChassisColumns      = []string{"chassis_name", "priority"}
	gatewayChassisColumns = []string{"name", "chassis_name", "priority"}
)

// marked is the condition that a row is ours.
func marked(router string) ovsdb.Condition {
	return wire.Includes("external_ids", wire.Pair(ledger.MarkRouter, router))
}

func unmarked(router string) ovsdb.Condition {
	return wire.Excludes("external_ids", wire.Pair(ledger.MarkRouter, router))
}

// ofABase is the condition that a row belongs to the base of some BGP router.
var ofABase = wire.Includes("external_ids", wire.Pair(ledger.MarkKind, ledger.KindBase))

// These ask for every column, because older releases of OVN lack some of those that we read.
var (
	selectPolicies = ovsdb.Operation{Op: ovsdb.OperationSelect, Table: wire.Policy, Where: []ovsdb.Condition{}}
	selectNAT      = ovsdb.Operation{Op: ovsdb.OperationSelect, Table: wire.NAT, Where: []ovsdb.Condition{}}
)

// takenColumns are, by table, the columns that a snapshot takes from a select of all.
var takenColumns = map[string][]string{wire.Policy: policyColumns, wire.NAT: append(slices.Clip(natColumns), "match", "options", "external_ids")}

// ColumnsOf returns the columns that a snapshot takes from a select.
func ColumnsOf(op ovsdb.Operation) []string {
	if op.Columns == nil {
		return takenColumns[op.Table]
	}
	return op.Columns
}

func chassisQuery() []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select(wire.GatewayChassis, gatewayChassisColumns),
		wire.Select(wire.HAGroup, []string{"ha_chassis"}),
		wire.Select(wire.HAChassis, haChassisColumns),
	}
}

// Query returns the selects for all that a plan can depend on. Parents come
// before their children, which [Load] then has to index only once.
//
// Most of a cloud's bytes are the options and external IDs of its ports, so those
// are read only where they matter.
func Query(router string) []ovsdb.Operation {
	return append(allButNAT(router), wire.Select(wire.NAT, natColumns))
}

func allButNAT(router string) []ovsdb.Operation {
	ours, theirs := marked(router), unmarked(router)
	withMarks := func(columns []string) []string { return append(slices.Clip(columns), "external_ids") }
	return append([]ovsdb.Operation{
		wire.Select(wire.Global, []string{"options"}),
		wire.Select(wire.AddressSet, []string{"name", "external_ids"}, wire.Equal("name", ledger.Name(router))),
		wire.Select(wire.Router, liveRouterColumns, wire.Equal("name", router)),
		wire.Select(wire.Router, tenantRouterColumns, wire.NotEqual("name", router)),
		wire.Select(wire.Switch, []string{"name", "ports"}),
		wire.Select(wire.StaticRoute, routeColumns),
		wire.Select(wire.RouterPort, withMarks(routerPortColumns), ours),
		wire.Select(wire.RouterPort, routerPortColumns, theirs),
		wire.Select(wire.SwitchPort, withMarks(switchPortColumns), ours),
		wire.Select(wire.SwitchPort, switchPortColumns, theirs, wire.NotEqual("type", "")),
		wire.Select(wire.SwitchPort, vmPortColumns, theirs, wire.Equal("type", "")),
		wire.Select(wire.Switch, []string{"external_ids"}, ofABase),
		wire.Select(wire.RouterPort, []string{"external_ids"}, ofABase),
		wire.Select(wire.SwitchPort, withMarks(switchPortColumns), ofABase),
		selectPolicies,
		wire.Select(wire.BFD, bfdColumns),
	}, chassisQuery()...)
}

// AuditQuery is [Query], the matches and options of NAT rules, and the tunnel keys in use.
func AuditQuery(router string) []ovsdb.Operation {
	return append(allButNAT(router), wire.Select(wire.Switch, []string{"other_config"}), selectNAT)
}

// FilterQuery returns the selects for the least that tells which subnets are leaked. With
// gateways, they also tell which routers and NAT addresses are on the provider networks.
// Every chassis may follow these, so they leave out most columns. A stream can take them.
func FilterQuery(router string, gateways bool) []ovsdb.Operation {
	query := []ovsdb.Operation{
		SelectNamed(wire.AddressSet, ledger.Name(router), "external_ids"),
		wire.Select(wire.StaticRoute, routeColumns, marked(router)),
	}
	if !gateways {
		return append(query, SelectNamed(wire.Router, router), wire.Select(wire.Switch, []string{"name"}))
	}
	return append(query,
		wire.Select(wire.Router, []string{"name", "ports", "static_routes", "nat", "external_ids"}),
		wire.Select(wire.Switch, []string{"name", "ports"}),
		wire.Select(wire.StaticRoute, routeColumns, wire.Equal("ip_prefix", "0.0.0.0/0")),
		wire.Select(wire.StaticRoute, routeColumns, wire.Equal("ip_prefix", "::/0")),
		wire.Select(wire.RouterPort, []string{"name", "networks", "gateway_chassis", "ha_chassis_group", "external_ids"}),
		wire.Select(wire.SwitchPort, []string{"type", "options", "tag", "tag_request"}, wire.Equal("type", "router")),
		wire.Select(wire.SwitchPort, []string{"type", "options", "tag", "tag_request"}, wire.Equal("type", "localnet")),
		wire.Select(wire.NAT, []string{"external_ip"}))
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

// QueryNeutronsNotes returns the selects for what a live snapshot lacks of the VMs'
// ports on a switch. It skips a port whose subnets the switch's other ports already
// tell of, unless it has an address in one of the doubtful prefixes.
func (s *Snapshot) QueryNeutronsNotes(sw Switch, doubtful []netip.Prefix) (query []ovsdb.Operation) {
	var noted []netip.Prefix
	var bare []SwitchPort
	for _, port := range s.Ports(sw) {
		if s.ownRow(port.UUID()) == nil {
			bare = append(bare, port)
		} else if kind := port.Type(); kind == "router" || kind == "localport" {
			noted = append(noted, wire.ParsePrefixes(strings.Fields(port.ExternalID("neutron:cidrs")))...)
		}
	}
	unknown := func(addr netip.Addr) bool {
		holds := func(cidr netip.Prefix) bool { return cidr.Contains(addr) }
		return !slices.ContainsFunc(noted, holds) || slices.ContainsFunc(doubtful, holds)
	}
	for _, port := range bare {
		if addrs := s.Addresses(port); len(addrs) == 0 || slices.ContainsFunc(addrs, unknown) {
			query = append(query, wire.Select(wire.SwitchPort, neutronPortColumns, wire.Is(port.UUID())))
		}
	}
	return query
}
