package ovnfake

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// A Path is the fate of one packet. Exactly one of Port and Drop is set.
type Path struct {
	// Hops names the routers and switches that it enters, in order.
	Hops []string

	// Port is the switch port that receives it. A packet for a router's own
	// address is received by the router port that holds that address.
	Port string

	// Drop says why it is dropped. The wording may change between releases.
	Drop string
}

// String returns the path on one line, such as "r1 -> net1 -> vm1" or
// "r1 -> dropped: no route to 10.0.2.5".
func (p Path) String() string {
	end := p.Port
	if end == "" {
		end = "dropped: " + p.Drop
	}
	return strings.Join(append(slices.Clip(p.Hops), end), " -> ")
}

// Trace returns where a packet for dst ends up, once the fabric has handed it to
// the router of that name. Whether the fabric would do so is a question for
// [DB.Routes].
//
// The packet is a ping from an address outside the cloud, and enters the first
// router by none of its ports. Each router applies destination NAT, takes the
// longest match among its connected and static routes, and then applies its
// policies. The next hop is sought on the outgoing switch, then on the switches
// that share a physical network with it.
//
// Routers on several of those switches can hold the next hop with one MAC
// address, as the gateway routers of an ovn-kubernetes node do. Trace takes the
// node's bridge to pick the router that can deliver the packet.
//
// Where the model cannot foresee the path, Drop says so. That happens when
// several such routers can deliver the packet, and when a policy's match depends
// on more than IP addresses, address sets, the protocol, inport, pkt.mark and
// where a router port is resident.
//
// Trace knows no chassis, as if the whole cloud ran on one. See [DB.TraceFrom].
func (db *DB) Trace(router string, dst netip.Addr) Path {
	t := tracer{network: db.network(), dst: dst}
	return t.run(router)
}

// TraceFrom is like [DB.Trace], for a packet that the fabric hands to the router
// on the given chassis. It predicts what is lost in a cloud of several chassis.
//
// A router port with gateway chassis or an HA_Chassis_Group is bound: it lives
// only on its active chassis, the one with the highest priority. So is every
// port of a router with options:chassis.
//
//   - A packet that leaves by a bound port is tunnelled to that port's chassis.
//   - A packet for a bound port on another chassis is lost if the port's switch
//     has a localnet port. OVN hands it to the physical network, which is taken
//     to be a separate bridge inside each chassis, as with Neutron's BGP plugin.
//   - Without a localnet port the switch tunnels that packet, unless the router
//     has gateway chassis on several ports.
func (db *DB) TraceFrom(chassis, router string, dst netip.Addr) Path {
	t := tracer{network: db.network(), dst: dst, followsChassis: true, chassis: chassis}
	return t.run(router)
}

// run carries the packet from the router of that name to its end.
func (t *tracer) run(router string) Path {
	t.seen = map[visit]bool{}
	switch starts := t.routers[router]; len(starts) {
	case 0:
		t.drop("router %q is missing or disabled", router)
	case 1:
		t.carry(starts[0])
	default:
		t.drop("%d routers are named %q", len(starts), router)
	}
	return t.path
}

// carry takes the packet through lr and the routers after it.
func (t *tracer) carry(lr *router) {
	for lr != nil {
		lr = t.route(lr)
	}
}

// A tracer carries a packet. Its steps return the next router, or nil once the
// path has ended.
type tracer struct {
	*network
	dst  netip.Addr
	mark uint64      // pkt.mark, which policies set and test
	in   *routerPort // by which it entered the present router; nil for the first
	path Path
	seen map[visit]bool

	followsChassis bool
	chassis        string // where the packet is now
}

type visit struct {
	router *router
	dst    netip.Addr
}

func (t *tracer) drop(format string, args ...any) *router {
	t.path.Drop = fmt.Sprintf(format, args...)
	return nil
}

func (t *tracer) deliver(port string) *router {
	t.path.Port = port
	return nil
}

func (t *tracer) route(lr *router) *router {
	t.path.Hops = append(t.path.Hops, lr.name)
	if t.seen[visit{lr, t.dst}] {
		return t.drop("routing loop")
	}
	t.seen[visit{lr, t.dst}] = true

	if i := slices.IndexFunc(lr.nats, func(n nat) bool { return n.external == t.dst && n.internal.IsValid() }); i >= 0 {
		t.dst = lr.nats[i].internal
	}
	if i := slices.IndexFunc(lr.ports, func(p *routerPort) bool { return p.holds(t.dst) }); i >= 0 {
		return t.deliver(lr.ports[i].name)
	}
	i := slices.IndexFunc(lr.routes, t.takes)
	switch {
	case i < 0:
		return t.drop("no route to %v", t.dst)
	case lr.routes[i].out == nil:
		return t.drop("the route to %v discards", lr.routes[i].prefix)
	}
	switch rt, ok := t.applyPolicies(lr, lr.routes[i]); {
	case !ok:
		return nil
	case !rt.out.enabled:
		return t.drop("port %s is disabled", rt.out.name)
	case rt.nextHop.IsValid() && !rt.out.reaches(rt.nextHop) && !rt.out.facesWorkload(rt.nextHop):
		return t.drop("next hop %v is on no network of port %s", rt.nextHop, rt.out.name)
	default:
		return t.send(rt.out, cmp.Or(rt.nextHop, t.dst))
	}
}

// takes reports whether a route applies to the packet. A static route applies
// only in the table that the port of entry names.
func (t *tracer) takes(rt route) bool {
	var table string
	if t.in != nil {
		table = t.in.options.get("route_table")
	}
	if rt.static && rt.table != table || rt.bySource && rt.prefix.Bits() > 0 {
		return false
	}
	return rt.prefix.Contains(t.dst)
}

// facesWorkload reports whether a VM on the port's switch holds addr. The switch
// answers for such an address even if the port has no network that holds it.
func (p *routerPort) facesWorkload(addr netip.Addr) bool {
	return slices.ContainsFunc(p.switchPorts(), func(sp *switchPort) bool { return sp.router == nil && sp.answers(addr) })
}

// send passes the packet out of a router port, to whoever answers for next.
func (t *tracer) send(out *routerPort, next netip.Addr) *router {
	if !t.moveTo(out, true) {
		return nil
	}
	switch {
	case out.peer != nil && out.peer.answers(next):
		return t.enter(out.peer)
	case out.peer != nil:
		return t.drop("no port holds %v", next)
	case out.link == nil:
		return t.drop("port %s is connected to nothing", out.name)
	case !out.link.enabled:
		return t.drop("port %s is disabled", out.link.name)
	}
	t.path.Hops = append(t.path.Hops, out.link.sw.name)
	switch ports := t.resolve(out.link, next); len(ports) {
	case 0:
		return t.drop("no port holds %v", next)
	case 1:
		return t.arrive(out.link.sw, ports[0])
	default:
		return t.fork(out.link.sw, ports)
	}
}

// fork follows the packet through each of several ports that share an address.
// It keeps the path that delivers the packet, or else the one that gets furthest.
func (t *tracer) fork(from *logicalSwitch, ports []*switchPort) *router {
	var furthest Path
	var delivered []Path
	for _, p := range ports {
		branch := *t
		branch.path.Hops, branch.seen = slices.Clone(t.path.Hops), maps.Clone(t.seen)
		// The frame is not handed back and forth among the routers that share the address.
		for _, other := range ports {
			if other != p {
				branch.seen[visit{other.router.router, t.dst}] = true
			}
		}
		branch.carry(branch.arrive(from, p))
		if branch.path.Port != "" {
			delivered = append(delivered, branch.path)
		} else if len(branch.path.Hops) > len(furthest.Hops) {
			furthest = branch.path
		}
	}
	switch {
	case len(delivered) == 0:
		t.path = furthest
	case len(delivered) == 1 || ports[0].router.holds(t.dst):
		t.path = delivered[0]
	default:
		t.drop("ovnfake cannot tell whether %s or %s receives it", delivered[0].Port, delivered[1].Port)
	}
	return nil
}

// arrive hands the packet to a port of the switch that it is on, or of another on the same segment.
func (t *tracer) arrive(from *logicalSwitch, p *switchPort) *router {
	if p.sw != from {
		t.path.Hops = append(t.path.Hops, p.sw.name)
	}
	switch {
	case !p.enabled:
		return t.drop("port %s is disabled", p.name)
	case p.virtual:
		return t.drop("virtual port %s is not claimed", p.name)
	case p.router != nil:
		return t.enter(p.router)
	default:
		return t.deliver(p.name)
	}
}

func (t *tracer) enter(p *routerPort) *router {
	if !p.enabled {
		return t.drop("port %s is disabled", p.name)
	}
	if !t.moveTo(p, p.reachedByTunnel()) {
		return nil
	}
	t.in = p
	return p.router
}

// resolve returns the port that answers ARP or neighbour discovery from a switch
// port. If that is a router's port across a physical network, it also returns
// those on other switches there that give the same answer.
func (n *network) resolve(from *switchPort, addr netip.Addr) []*switchPort {
	answers := func(p *switchPort) bool { return p != from && p.answers(addr) }
	if i := slices.IndexFunc(from.sw.ports, answers); i >= 0 {
		return from.sw.ports[i : i+1]
	}
	var ports []*switchPort
	for _, segment := range from.sw.physnets {
		for _, sw := range n.physnets[segment] {
			if i := slices.IndexFunc(sw.ports, answers); i >= 0 && (len(ports) == 0 || sw.ports[i].isTwinOf(ports[0])) {
				ports = append(ports, sw.ports[i])
			}
		}
	}
	return ports
}

// isTwinOf reports whether two switch ports lead to different routers with one MAC address.
func (p *switchPort) isTwinOf(other *switchPort) bool {
	return p.router != nil && other.router != nil && p.router.router != other.router.router && p.router.mac == other.router.mac
}

func (p *switchPort) answers(addr netip.Addr) bool {
	if p.router != nil {
		return p.router.answers(addr)
	}
	return slices.Contains(p.addrs, addr)
}

// answers reports whether addr is the port's own, or a NAT address on its network.
func (p *routerPort) answers(addr netip.Addr) bool {
	return p.holds(addr) || p.reaches(addr) && slices.ContainsFunc(p.router.nats, func(n nat) bool { return n.external == addr })
}
