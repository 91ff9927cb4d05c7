package ovnfake

import (
	"cmp"
	"fmt"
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
// Each router applies destination NAT, then takes the longest match among its
// connected and static routes. The next hop is sought on the outgoing switch,
// then on the switches that share a physical network with it.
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
		for lr := starts[0]; lr != nil; {
			lr = t.route(lr)
		}
	default:
		t.drop("%d routers are named %q", len(starts), router)
	}
	return t.path
}

// A tracer carries a packet. Its steps return the next router, or nil once the
// path has ended.
type tracer struct {
	*network
	dst  netip.Addr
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
	i := slices.IndexFunc(lr.routes, func(rt route) bool { return !rt.special && rt.prefix.Contains(t.dst) })
	if i < 0 {
		return t.drop("no route to %v", t.dst)
	}
	switch rt := lr.routes[i]; {
	case rt.out == nil:
		return t.drop("the route to %v discards", rt.prefix)
	case !rt.out.enabled:
		return t.drop("port %s is disabled", rt.out.name)
	case rt.nextHop.IsValid() && !rt.out.reaches(rt.nextHop):
		return t.drop("next hop %v is on no network of port %s", rt.nextHop, rt.out.name)
	default:
		return t.send(rt.out, cmp.Or(rt.nextHop, t.dst))
	}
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
	p := t.resolve(out.link, next)
	if p == nil {
		return t.drop("no port holds %v", next)
	}
	if p.sw != out.link.sw {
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
	return p.router
}

// resolve returns the port that answers ARP or neighbour discovery from a switch port, or nil.
func (n *network) resolve(from *switchPort, addr netip.Addr) *switchPort {
	switches := []*logicalSwitch{from.sw}
	for _, segment := range from.sw.physnets {
		switches = append(switches, n.physnets[segment]...)
	}
	for _, sw := range switches {
		for _, p := range sw.ports {
			if p != from && p.answers(addr) {
				return p
			}
		}
	}
	return nil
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
