package nb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Around reads only the rows that a call about a few Neutron networks can depend on,
// however large the cloud is. It takes several rounds, since each finds references
// for the next to follow.
//
// The first round has all that managers write, at one moment. Later rounds add only
// other people's rows, which can change just as well a moment after a single read.
type Around struct {
	// NetworkIDs are the networks.
	NetworkIDs []string

	asked map[string]bool
	round []ovsdb.Operation
}

// NeutronPrefix starts the name of the row of a Neutron network or router. Its ID follows.
const NeutronPrefix = "neutron-"

// Next returns the selects of the next round, given the rows so far, or none at the end.
func (a *Around) Next(rows *Snapshot) []ovsdb.Operation {
	if a.round = nil; a.asked == nil {
		a.asked = map[string]bool{}
		a.askFirst(rows.bgp.Name)
		return a.round
	}
	hostsMode := a.askForLedger(rows)
	a.askForChildren(rows, rows.bgp.Row, "static_routes", wire.StaticRoute, routeColumns)
	a.askForChildren(rows, rows.bgp.Row, "ports", wire.RouterPort, liveRouterPortColumns)
	a.askForChildren(rows, rows.bgp.Row, "policies", wire.Policy, nil)
	for _, port := range rows.bgp.Ports {
		// A cloud has an uplink for each chassis, and no plan asks where those lead.
		bound := len(port.Get("gateway_chassis"))+len(port.Get("ha_chassis_group")) > 0
		if isUplink := bound && (len(port.Networks()) == 0 || rows.InBase(port.Row)); !isUplink {
			a.askForSwitchOf(rows, port)
		}
	}
	for _, id := range a.NetworkIDs {
		for _, sw := range rows.Named(wire.Switch, NeutronPrefix+id) {
			if hostsMode {
				a.askForChildren(rows, sw, "ports", wire.SwitchPort, liveSwitchPortColumns)
			}
			for _, port := range rows.Ports(Switch{sw}) {
				a.askForRouterAt(rows, port)
			}
		}
	}
	for _, port := range rows.Table(wire.RouterPort) {
		if a.Covers(port.ExternalID("neutron:network_name")) { // even if nothing on the switch faces it
			a.askForRouterOf(rows, RouterPort{port})
		}
		a.askForChildren(rows, port, "gateway_chassis", wire.GatewayChassis, gatewayChassisColumns)
		a.askForChildren(rows, port, "ha_chassis_group", wire.HAGroup, []string{"ha_chassis"})
		a.askForChildren(rows, first(rows.Children(port, "ha_chassis_group")), "ha_chassis", wire.HAChassis, haChassisColumns)
	}
	return a.round
}

func (a *Around) ask(table string, columns []string, where ...ovsdb.Condition) {
	if key := fmt.Sprint(table, columns, where); !a.asked[key] {
		op := wire.Select(table, columns, where...)
		if columns == nil {
			op.Columns = nil // all of them
		}
		a.asked[key], a.round = true, append(a.round, op)
	}
}

func (a *Around) askFirst(router string) {
	a.ask(wire.Global, []string{"options"})
	a.ask(wire.AddressSet, []string{"name", "external_ids"}, wire.Equal("name", ledger.Name(router)))
	a.ask(wire.Router, liveRouterColumns, wire.Equal("name", router))
	a.ask(wire.StaticRoute, routeColumns, marked(router))
	a.ask(wire.RouterPort, liveRouterPortColumns, marked(router))
	a.ask(wire.SwitchPort, liveSwitchPortColumns, marked(router))
	a.ask(wire.SwitchPort, switchPortColumns, wire.Equal("type", "localnet"), unmarked(router))
	for _, id := range a.NetworkIDs {
		name := NeutronPrefix + id
		a.ask(wire.Switch, liveSwitchColumns, wire.Equal("name", name))
		a.ask(wire.SwitchPort, liveSwitchPortColumns, wire.NotEqual("type", ""), wire.Includes("external_ids", wire.Pair("neutron:network_name", name)))
		a.ask(wire.RouterPort, liveRouterPortColumns, wire.Includes("external_ids", wire.Pair("neutron:network_name", name)))
		a.ask(wire.DHCP, dhcpColumns, wire.Includes("external_ids", wire.Pair("neutron:network_id", id)))

		// Someone else's port may have the name that the network's link needs.
		routerPort, switchPort := ledger.LinkNames(router, name)
		a.ask(wire.RouterPort, liveRouterPortColumns, wire.Equal("name", routerPort), unmarked(router))
		a.ask(wire.SwitchPort, liveSwitchPortColumns, wire.Equal("name", switchPort), unmarked(router))
	}
}

// askForLedger asks for each leak's switch, without which its record would seem dead.
// It reports whether the ledger is in hosts mode.
func (a *Around) askForLedger(rows *Snapshot) (hostsMode bool) {
	row := first(rows.Named(wire.AddressSet, ledger.Name(rows.bgp.Name)))
	if !a.asked["ledger"] {
		a.asked["ledger"] = true
		for _, pair := range row.Get("external_ids") {
			id, isRecord := strings.CutPrefix(pair.Key, ledger.LeakPrefix)
			if !isRecord {
				continue
			}
			if r, err := ledger.DecodeRecord(id, pair.Value); err == nil && rows.Row(r.SwitchUUID) == nil {
				a.ask(wire.Switch, []string{"name"}, wire.Is(r.SwitchUUID))
			}
		}
	}
	settings, _ := ledger.DecodeSettings(row.ExternalID(ledger.KeySettings))
	return settings.Advertise == leak.Hosts
}

func (a *Around) askForChildren(rows *Snapshot, parent *Row, column, table string, columns []string) {
	for _, child := range parent.Get(column) {
		if rows.Row(child.Key) == nil {
			a.ask(table, columns, wire.Is(child.Key))
		}
	}
}

// askForRouterAt asks for the router that a switch port faces.
func (a *Around) askForRouterAt(rows *Snapshot, p SwitchPort) {
	switch port := rows.Faces(p); {
	case p.Type() != "router" || rows.IsOurs(p.Row):
	case port.Row == nil:
		a.ask(wire.RouterPort, liveRouterPortColumns, wire.Equal("name", p.Option(OptRouterPort)))
	default:
		a.askForRouterOf(rows, port)
	}
}

// askForRouterOf asks for the router of a port, and for its gateways.
func (a *Around) askForRouterOf(rows *Snapshot, port RouterPort) {
	switch router := rows.RouterOf(port); {
	case router.Row == nil:
		a.ask(wire.Router, liveRouterColumns, wire.Includes("ports", wire.Refs(port.UUID())))
	case router.UUID() != rows.bgp.UUID():
		a.ask(wire.Router, []string{"name"}, wire.Equal("name", router.Name()))
		a.askForChildren(rows, router.Row, "ports", wire.RouterPort, liveRouterPortColumns)
		a.askForChildren(rows, router.Row, "static_routes", wire.StaticRoute, routeColumns)
		a.askForChildren(rows, router.Row, "policies", wire.Policy, nil)
		a.askForChildren(rows, router.Row, "nat", wire.NAT, natColumns)
		for _, other := range As[RouterPort](rows.Children(router.Row, "ports")) {
			if !strings.EqualFold(other.ExternalID("neutron:is_ext_gw"), "false") {
				a.askForSwitchOf(rows, other)
			}
		}
	}
}

func (a *Around) askForSwitchOf(rows *Snapshot, port RouterPort) {
	switch peer, sw := rows.Peer(port), rows.SwitchOf(port); {
	case peer.Row == nil:
		a.ask(wire.SwitchPort, liveSwitchPortColumns, wire.Includes("options", wire.Pair(OptRouterPort, port.Name())))
	case sw.Row == nil:
		a.ask(wire.Switch, liveSwitchColumns, wire.Includes("ports", wire.Refs(peer.UUID())))
	default:
		a.ask(wire.Switch, []string{"name"}, wire.Equal("name", sw.Name())) // a namesake changes a handoff port's name
	}
}

// Covers reports whether a switch is that of one of the networks.
func (a *Around) Covers(switchName string) bool {
	id, neutrons := strings.CutPrefix(switchName, NeutronPrefix)
	return neutrons && slices.Contains(a.NetworkIDs, id)
}
