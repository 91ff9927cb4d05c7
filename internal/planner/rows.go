package planner

import (
	"crypto/sha1" //nolint:gosec // UUIDv5 is defined by it, and guards nothing
	"net"
	"net/netip"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

const (
	optDynamicRouting = "dynamic-routing"
	optRedistribute   = "dynamic-routing-redistribute"
	optRouterPort     = "router-port"
	optMaxTunnelKey   = "max_tunid"
	optVersion        = "northd_internal_version"

	hostsOnly = "connected-as-host"
	discard   = "discard"

	routerPortPrefix = "bgp-lrp-"
	switchPortPrefix = "bgp-lsp-"
)

// row is one of our rows. It exists while its parent refers to it.
type row struct {
	uuid   string // empty when there is none
	parent string // empty when someone moved it to a router that is not ours
	sound  bool   // the columns that we do not compare later are as we wrote them
}

// route is a static route of ours.
type route struct {
	row
	path
	record string // its copy of the ledger's
}

// path is what a route does.
type path struct {
	prefix  netip.Prefix
	nextHop string
	port    string
}

func pathOf(l leak.Leak, s leak.Settings) path {
	if l.GatewayLost && s.DiscardWithoutGateway {
		return path{l.CIDR, discard, ""}
	}
	return path{l.CIDR, l.NextHop.String(), l.Provider}
}

func (r route) columns(router, subnetID string) ovsdb.Row {
	columns := ovsdb.Row{
		"ip_prefix": r.prefix.String(),
		"nexthop":   r.nextHop,
		"external_ids": wire.Map(map[string]string{
			ledger.MarkRouter: router, ledger.MarkKind: ledger.KindRoute,
			ledger.MarkSubnet: subnetID, ledger.MarkRecord: r.record,
		}),
	}
	if r.port != "" {
		columns["output_port"] = wire.Optional(r.port)
	}
	return columns
}

// link is the pair of ports that makes OVN advertise a switch's addresses.
type link struct{ routerPort, switchPort row }

func routerPortName(router, sw string) string { return routerPortPrefix + router + "-to-" + sw }
func switchPortName(router, sw string) string { return switchPortPrefix + sw + "-to-" + router }

// routerPortColumns describes a port that advertises and carries nothing.
// Enabled, it would be a gateway by which any VM could bypass its router. With
// the router's own list, it would advertise NAT addresses too. With an address,
// northd 25.03.0 can loop for ever.
func routerPortColumns(router, sw string) ovsdb.Row {
	name := routerPortName(router, sw)
	return ovsdb.Row{
		"name": name, "mac": macOf(name), "enabled": wire.Flag(false),
		"options": wire.Pair(optRedistribute, hostsOnly), "external_ids": linkMarks(router),
	}
}

func switchPortColumns(router, sw string) ovsdb.Row {
	return ovsdb.Row{
		"name": switchPortName(router, sw), "type": "router", "addresses": wire.Set("router"),
		"options": wire.Pair(optRouterPort, routerPortName(router, sw)), "external_ids": linkMarks(router),
	}
}

func linkMarks(router string) ovsdb.OvsMap {
	return wire.Map(map[string]string{ledger.MarkRouter: router, ledger.MarkKind: ledger.KindLink})
}

// marked is the condition that a row is ours.
func marked(router string) ovsdb.Condition {
	return wire.Includes("external_ids", wire.Pair(ledger.MarkRouter, router))
}

// macOf returns the address that Neutron gives a port of this name: the end of
// a version 5 UUID, locally administered and unicast.
func macOf(port string) string {
	const namespace = "\x9e\xaa\xac\x59\x33\xfc\x4f\x45\xa4\x50\x8c\x22\x0d\x46\xad\x95"
	sum := sha1.Sum([]byte(namespace + port)) //nolint:gosec // see the import
	mac := net.HardwareAddr(sum[10:16])
	mac[0] = mac[0]&^1 | 2
	return mac.String()
}
