package discover

import (
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Subnet is a prefix on a tenant's switch.
type Subnet struct {
	Switch  nb.Switch
	CIDR    netip.Prefix
	Routed  bool // it is routed to a workload, and is no network of the switch itself
	Network leak.Network
	routers []nb.Router // those that put its traffic on the switch
}

// ID returns the subnet's [ID].
func (s Subnet) ID() string { return ID(s.Switch.Name(), s.CIDR) }

// All returns the subnets of every switch, but for those that only join routers.
func (f *Finder) All() (subnets []Subnet) {
	for _, sw := range nb.As[nb.Switch](f.rows.Table(wire.Switch)) {
		if on := f.On(sw); len(on) > 0 && !f.Transit(sw) {
			subnets = append(subnets, on...)
		}
	}
	return subnets
}

// Transit reports whether a switch only joins routers: it has no workload, and is some
// route's way to its next hop. A remote port there stands for another zone's router.
func (f *Finder) Transit(sw nb.Switch) bool {
	ports, isNextHop := f.rows.Ports(sw), false
	if len(ports) < len(sw.Get("ports")) { // the ports that a snapshot may lack are VMs'
		return false
	}
	for _, p := range ports {
		if p.Type() != "router" && p.Type() != "remote" {
			return false
		}
		isNextHop = isNextHop || len(f.routesBy(f.rows.Faces(p))) > 0
	}
	return isNextHop
}

// On returns the subnets of a switch, in order of address. Only a tenant's switch has any.
func (f *Finder) On(sw nb.Switch) (subnets []Subnet) {
	if sw.Name() == "" || nb.IsNeutrons(sw.Row) || f.external(sw) {
		return nil
	}
	add := func(port nb.RouterPort, cidr netip.Prefix, routed bool) {
		i := slices.IndexFunc(subnets, func(s Subnet) bool { return s.CIDR == cidr })
		if i < 0 {
			i, subnets = len(subnets), append(subnets, Subnet{Switch: sw, CIDR: cidr, Routed: routed})
		}
		subnets[i].routers = append(subnets[i].routers, f.rows.RouterOf(port))
	}
	interfaces := f.interfaces(sw)
	network := leak.Network{ID: sw.Name(), Type: leak.Geneve, Switch: sw.Name()}
	for _, port := range interfaces {
		for _, cidr := range f.networks(port) {
			add(port, cidr, false)
			network.CIDRs = append(network.CIDRs, cidr)
		}
	}
	for _, port := range interfaces {
		for _, route := range f.routesBy(port) {
			cidr := route.Prefix()
			if route.Ordinary() && cidr.Bits() > 0 && !slices.ContainsFunc(network.CIDRs, cidr.Overlaps) && f.endsAtWorkload(port, route) {
				add(port, cidr, true)
			}
		}
	}
	network.CIDRs = slices.Compact(slices.SortedFunc(slices.Values(network.CIDRs), wire.ComparePrefixes))
	for i := range subnets {
		subnets[i].Network = network
	}
	slices.SortFunc(subnets, func(a, b Subnet) int { return wire.ComparePrefixes(a.CIDR, b.CIDR) })
	return subnets
}

// Of returns the subnet with a CIDR on a switch, and whether there is one.
func (f *Finder) Of(sw nb.Switch, cidr netip.Prefix) (Subnet, bool) {
	for _, s := range f.On(sw) {
		if s.CIDR == cidr {
			return s, true
		}
	}
	return Subnet{}, false
}

// interfaces returns the ports that tenants' routers have on a switch.
func (f *Finder) interfaces(sw nb.Switch) (ports []nb.RouterPort) {
	for _, p := range f.rows.Ports(sw) {
		if port := f.rows.Faces(p); f.tenants(f.rows.RouterOf(port)) {
			ports = append(ports, port)
		}
	}
	return ports
}

// tenants reports whether a router exists, and is not the BGP router.
func (f *Finder) tenants(r nb.Router) bool {
	return r.Row != nil && r.Name() != f.rows.BGPRouter().Name
}

// networks returns the subnets that a router's port is on. A port that has a lone address,
// as on Incus's layer 3 networks, reaches each workload by a host route. Its subnet is
// then the range that the router otherwise discards.
func (f *Finder) networks(port nb.RouterPort) (cidrs []netip.Prefix) {
	for _, addr := range addresses(port) {
		if !addr.IsSingleIP() {
			cidrs = append(cidrs, addr.Masked())
			continue
		}
		var discarded netip.Prefix
		for _, route := range f.rows.Routes(f.rows.RouterOf(port)) {
			prefix := route.Prefix()
			if route.Ordinary() && route.Text("nexthop") == nb.Discard && prefix.Contains(addr.Addr()) && prefix.Bits() > max(0, discarded.Bits()) {
				discarded = prefix
			}
		}
		if discarded.IsValid() {
			cidrs = append(cidrs, discarded)
		}
	}
	return cidrs
}

// endsAtWorkload reports whether a route's next hop is no router, here or in another zone.
func (f *Finder) endsAtWorkload(exit nb.RouterPort, route nb.Route) bool {
	hop := route.NextHop()
	return hop.IsValid() && !slices.ContainsFunc(f.rows.Ports(f.rows.SwitchOf(exit)), func(p nb.SwitchPort) bool {
		return (p.Type() == "router" || p.Type() == "remote") && slices.Contains(f.rows.Addresses(p), hop)
	})
}

// addresses returns those of a port's addresses that can be routed.
func addresses(port nb.RouterPort) []netip.Prefix {
	return slices.DeleteFunc(port.Networks(), func(p netip.Prefix) bool { return p.Addr().IsLinkLocalUnicast() })
}
