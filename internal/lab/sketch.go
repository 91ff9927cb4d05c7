package lab

import (
	"maps"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// A Sketch describes Northbound rows by name, much as a series of ovn-nbctl commands
// would, and turns them into one transaction. A router or switch exists from the
// first time that it is named. The same calls always give the same UUIDs.
type Sketch struct {
	ops   []ovsdb.Operation
	named map[[2]string]int // the index in ops, by table and name
}

// SketchOf returns a sketch that goes on from the operations of another.
func SketchOf(ops []ovsdb.Operation) *Sketch {
	s := new(Sketch)
	for _, op := range ops {
		s.insert(op.Table, op.Row) // which gives it the same UUID again
	}
	return s
}

// Operations returns the inserts of all the rows.
func (s *Sketch) Operations() []ovsdb.Operation { return s.ops }

// insert adds a row, and returns its UUID.
func (s *Sketch) insert(table string, row ovsdb.Row) string {
	uuid := stableID("sketch-", table, row["name"], len(s.ops))
	if name, has := row["name"].(string); has {
		if s.named == nil {
			s.named = map[[2]string]int{}
		}
		s.named[[2]string{table, name}] = len(s.ops)
	}
	s.ops = append(s.ops, wire.Insert(table, uuid, row))
	return uuid
}

// find returns the insert of a named row, which it adds if there is none.
func (s *Sketch) find(table, name string) ovsdb.Operation {
	if _, found := s.named[[2]string{table, name}]; !found {
		s.insert(table, ovsdb.Row{"name": name})
	}
	return s.ops[s.named[[2]string{table, name}]]
}

// Set replaces columns of a named row.
func (s *Sketch) Set(table, name string, columns ovsdb.Row) {
	maps.Copy(s.find(table, name).Row, columns)
}

// Add inserts a row, and adds it to a column of its named parent.
func (s *Sketch) Add(parentTable, parent, column, table string, row ovsdb.Row) {
	holder := s.find(parentTable, parent).Row
	children, _ := holder[column].(ovsdb.OvsSet)
	holder[column] = ovsdb.OvsSet{GoSet: append(children.GoSet, ovsdb.UUID{GoUUID: s.insert(table, row)})}
}

// RouterPort adds a port that is joined to nothing.
func (s *Sketch) RouterPort(router, port, mac string, networks ...string) {
	s.Add(wire.Router, router, "ports", wire.RouterPort, ovsdb.Row{"name": port, "mac": mac, "networks": wire.Set(networks...)})
}

// Join joins a router to a switch, with a port on each.
func (s *Sketch) Join(router, routerPort, sw, switchPort, mac string, networks ...string) {
	s.RouterPort(router, routerPort, mac, networks...)
	s.Add(wire.Switch, sw, "ports", wire.SwitchPort, ovsdb.Row{
		"name": switchPort, "type": "router", "addresses": wire.Set("router"), "options": wire.Pair("router-port", routerPort),
	})
}

// Peer joins two router ports to each other.
func (s *Sketch) Peer(a, b string) {
	s.Set(wire.RouterPort, a, ovsdb.Row{"peer": wire.Set(b)})
	s.Set(wire.RouterPort, b, ovsdb.Row{"peer": wire.Set(a)})
}

// Bind makes a router port a gateway port on one chassis.
func (s *Sketch) Bind(port, chassis string, priority int) {
	s.Add(wire.RouterPort, port, "gateway_chassis", wire.GatewayChassis, ovsdb.Row{"name": port + "-" + chassis, "chassis_name": chassis, "priority": priority})
}

// Localnet joins a switch to a physical network.
func (s *Sketch) Localnet(sw, port, physical string) {
	s.Add(wire.Switch, sw, "ports", wire.SwitchPort, ovsdb.Row{
		"name": port, "type": "localnet", "addresses": wire.Set("unknown"), "options": wire.Pair("network_name", physical),
	})
}

// VM adds a workload's port. addresses is a MAC address and then IP addresses, with spaces between.
func (s *Sketch) VM(sw, port, addresses string) {
	s.Add(wire.Switch, sw, "ports", wire.SwitchPort, ovsdb.Row{"name": port, "addresses": wire.Set(addresses)})
}

// Route adds a static route. outputPort may be empty.
func (s *Sketch) Route(router, prefix, nextHop, outputPort string) {
	s.Add(wire.Router, router, "static_routes", wire.StaticRoute, ovsdb.Row{
		"ip_prefix": prefix, "nexthop": nextHop, "output_port": wire.Set(strings.Fields(outputPort)...),
	})
}

// SourceRoute adds a static route that goes by a packet's source.
func (s *Sketch) SourceRoute(router, prefix, nextHop string) {
	s.Add(wire.Router, router, "static_routes", wire.StaticRoute, ovsdb.Row{"ip_prefix": prefix, "nexthop": nextHop, "policy": wire.Set("src-ip")})
}

// Policy adds a routing policy. Only the action "reroute" takes next hops.
func (s *Sketch) Policy(router string, priority int, match, action string, nextHops ...string) {
	s.Add(wire.Router, router, "policies", wire.Policy, ovsdb.Row{"priority": priority, "match": match, "action": action, "nexthops": wire.Set(nextHops...)})
}

// SNAT adds a rule that gives logical addresses an external source. match may be empty.
func (s *Sketch) SNAT(router, external, logical, match string) {
	s.Add(wire.Router, router, "nat", wire.NAT, ovsdb.Row{"type": "snat", "external_ip": external, "logical_ip": logical, "match": match})
}

// ref returns a reference to a named row.
func (s *Sketch) ref(table, name string) ovsdb.OvsSet { return wire.Refs(s.find(table, name).UUID) }
