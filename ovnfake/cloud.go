package ovnfake

import (
	"context"
	"net/netip"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

const (
	providerSuffix     = "-provider"
	interconnectSuffix = "-interconnect"

	// peerSuffix turns the name of a router port into that of its switch port.
	peerSuffix = "-peer"
)

// TB is the part of [testing.TB] that a [Cloud] needs. Fatalf must not return.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A Transactor is a Northbound database: a [DB], or a libovsdb client.
type Transactor interface {
	Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error)
}

// A Cloud writes the rows that a cloud management system would, so that one
// scenario can be built on a [DB] and on a real ovsdb-server. It keeps no state,
// and leaves NB_Global alone.
//
// Its methods call Fatalf on any error, such as a malformed address, or a name
// that matches no row or several. Their writes are ordinary transactions, which
// meet a DB's faults and count in its [Stats].
type Cloud struct {
	t        TB
	nb       Transactor
	provider provider // where it puts gateways and BGP routers
}

// NewCloud returns a Cloud that writes to nb.
func NewCloud(t TB, nb Transactor) *Cloud { return &Cloud{t, nb, defaultProvider} }

// BGPRouter adds a router that redistributes "connected-as-host,nat", as
// Neutron's does. Its port name+"-provider" holds providerAddrs, such as
// "203.0.113.1/24", which it therefore advertises as hosts.
//
// That port is on a switch of its own, name+"-interconnect". Localnet ports on
// physnet1 join it to the switch "public", which all routers share. For other
// provider networks, see [Cloud.Provider].
func (c *Cloud) BGPRouter(name string, providerAddrs ...string) {
	c.t.Helper()
	c.public()
	router := c.create(routerTable, ovsdb.Row{"name": name, "options": wireMap(map[string]string{
		"dynamic-routing":              "true",
		"dynamic-routing-redistribute": "connected-as-host,nat",
	})})
	c.transact(connect(router, c.providerSwitch(name+interconnectSuffix), c.routerPort(name+providerSuffix, providerAddrs))...)
}

// Router adds a tenant router, with a gateway if there are addresses for one:
// see [Cloud.SetGateway].
func (c *Cloud) Router(name string, gateways ...string) {
	c.t.Helper()
	c.setGateway(c.create(routerTable, ovsdb.Row{"name": name}), name, gateways)
}

// SetGateway replaces the addresses, such as "203.0.113.10/24", of the port
// router+"-gw" on the switch "public". With none, it removes the port. It adds no
// default route, which an audit wants and [Cloud.Route] can add, and leaves NAT rules as they are. A new port is bound to the
// chassis "gateway"; [Cloud.Bind] changes that. A port that was on another
// provider network moves to this Cloud's.
func (c *Cloud) SetGateway(router string, gateways ...string) {
	c.t.Helper()
	c.setGateway(c.find(routerTable, router), router, gateways)
}

func (c *Cloud) setGateway(router ovsdb.UUID, routerName string, gateways []string) {
	c.t.Helper()
	name := routerName + "-gw"
	port := c.routerPort(name, gateways)
	switch existing := c.named(routerPortTable, name); {
	case len(gateways) == 0:
		c.transact(c.disconnect(name)...)
	case len(existing) > 0:
		c.transact(append(c.moveToProvider(name+peerSuffix), updateOp(routerPortTable, existing[0], ovsdb.Row{"networks": port["networks"]}))...)
	default:
		// OVN performs NAT only on a port that has a gateway chassis.
		port["gateway_chassis"] = ovsdb.UUID{GoUUID: "chassis"}
		chassis := insertOp(gatewayChassisTable, "chassis", ovsdb.Row{"name": name + "-chassis", "chassis_name": "gateway"})
		c.transact(append([]ovsdb.Operation{chassis}, connect(router, c.public(), port)...)...)
	}
}

// Switch adds a switch with no ports.
func (c *Cloud) Switch(name string) {
	c.t.Helper()
	c.create(switchTable, ovsdb.Row{"name": name})
}

// Attach gives a router the interface router+"-"+sw on a switch, with addresses
// such as "10.0.1.1/24". If it has that interface, the addresses are added to it.
func (c *Cloud) Attach(router, sw string, addrs ...string) {
	c.t.Helper()
	name := router + "-" + sw
	lr, ls, port := c.find(routerTable, router), c.find(switchTable, sw), c.routerPort(name, addrs)
	if existing := c.named(routerPortTable, name); len(existing) > 0 {
		c.transact(mutateOp(routerPortTable, existing[0], "networks", ovsdb.MutateOperationInsert, port["networks"]))
		return
	}
	c.transact(connect(lr, ls, port)...)
}

// Detach removes the interface that [Cloud.Attach] added.
func (c *Cloud) Detach(router, sw string) {
	c.t.Helper()
	c.find(routerPortTable, router+"-"+sw)
	c.transact(c.disconnect(router + "-" + sw)...)
}

// Port adds a VM's port, with a generated MAC and addresses such as "10.0.1.5".
// With none, its addresses column is "unknown".
func (c *Cloud) Port(sw, name string, addrs ...string) {
	c.t.Helper()
	for _, s := range addrs {
		if _, err := netip.ParseAddr(s); err != nil {
			c.t.Fatalf("ovnfake: port %q: %v", name, err)
		}
	}
	addresses := "unknown"
	if len(addrs) > 0 {
		addresses = macFor(name) + " " + strings.Join(addrs, " ")
	}
	c.transact(adopt(switchTable, c.find(switchTable, sw), "ports", switchPortTable, ovsdb.Row{"name": name, "addresses": addresses})...)
}

// DeletePort removes a port from a switch.
func (c *Cloud) DeletePort(sw, name string) {
	c.t.Helper()
	ls, port := c.find(switchTable, sw), c.find(switchPortTable, name)
	if len(c.query(switchTable, "name", is(ls), includes("ports", port))) == 0 {
		c.t.Fatalf("ovnfake: port %q is not on switch %q", name, sw)
	}
	c.transact(mutateOp(switchTable, ls, "ports", ovsdb.MutateOperationDelete, port))
}

// DeleteSwitch deletes a switch with its ports, and the router interfaces that
// a Cloud put on it. Other router ports are left dangling, as in OVN.
func (c *Cloud) DeleteSwitch(name string) {
	c.t.Helper()
	sw := c.find(switchTable, name)
	ops := []ovsdb.Operation{deleteOp(switchTable, sw)}
	for _, port := range c.portNames(switchTable, sw, switchPortTable) {
		if routerPort, ok := strings.CutSuffix(port, peerSuffix); ok {
			ops = append(ops, c.release(routerTable, routerPortTable, routerPort)...)
		}
	}
	c.transact(ops...)
}

// DeleteRouter deletes a router with its ports, routes and NAT rules, and the
// switch ports and interconnect switches that a Cloud made for it. Other switch
// ports are left dangling, as in OVN.
func (c *Cloud) DeleteRouter(name string) {
	c.t.Helper()
	router := c.find(routerTable, name)
	ops := []ovsdb.Operation{deleteOp(routerTable, router)}
	interconnects := c.named(switchTable, name+interconnectSuffix)
	for _, port := range c.portNames(routerTable, router, routerPortTable) {
		ops = append(ops, c.release(switchTable, switchPortTable, port+peerSuffix)...)
		if suffix, ok := strings.CutPrefix(port, name+providerSuffix+"-"); ok {
			interconnects = append(interconnects, c.named(switchTable, name+interconnectSuffix+"-"+suffix)...)
		} else if strings.HasPrefix(port, name+"-uplink-") {
			interconnects = append(interconnects, c.named(switchTable, port)...)
		}
	}
	for _, sw := range interconnects {
		ops = append(ops, deleteOp(switchTable, sw))
	}
	c.transact(ops...)
}

// SNAT makes connections from logical, a prefix or an address, appear to come from external.
func (c *Cloud) SNAT(router, external, logical string) {
	c.t.Helper()
	c.nat(router, "snat", external, logical)
}

// FloatingIP maps the address external to internal, in both directions.
func (c *Cloud) FloatingIP(router, external, internal string) {
	c.t.Helper()
	c.nat(router, "dnat_and_snat", external, internal)
}

func (c *Cloud) nat(router, kind, external, logical string) {
	c.t.Helper()
	for _, s := range []string{external, logical} {
		if _, ok := parsePrefix(s); !ok {
			c.t.Fatalf("ovnfake: NAT on router %q: %q is not an address or a prefix", router, s)
		}
	}
	c.transact(adopt(routerTable, c.find(routerTable, router), "nat", natTable,
		ovsdb.Row{"type": kind, "external_ip": external, "logical_ip": logical})...)
}

// Route adds a static route with no marks and no output port, as an operator
// would. The next hop may be "discard". Like OVN, it stores any text.
func (c *Cloud) Route(router, prefix, nexthop string) {
	c.t.Helper()
	c.transact(adopt(routerTable, c.find(routerTable, router), "static_routes", routeTable,
		ovsdb.Row{"ip_prefix": prefix, "nexthop": nexthop})...)
}

// WipeRoutes removes all of a router's static routes, as Neutron's full sync does.
func (c *Cloud) WipeRoutes(router string) {
	c.t.Helper()
	c.transact(updateOp(routerTable, c.find(routerTable, router), ovsdb.Row{"static_routes": wireSet(nil)}))
}
