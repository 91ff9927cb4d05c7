package evpn

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// routerRows are the Southbound rows that say what one router advertises.
type routerRows struct {
	routes   []wire.Row
	ports    map[string]wire.Row       // the router's own, by UUID
	floating map[netip.Addr][]Workload // see floatingIPs
	virtual  map[string]wire.Row       // the claimed virtual ports, by name
	tracked  map[string]trackedPort    // by the UUID of a host route
}

// trackedPort is the port that a host route tracks, outside the router.
type trackedPort struct {
	uuid, name string
	behindNAT  bool   // it is a workload, and the route's address is not its own
	gateway    string // if it is another router's port, the one whose binding places it
}

// floatingIPs returns the distributed floating IPs in these ports' nat_addresses,
// which only has IPv4 ones, and only by an option. An entry has the form
//
//	MAC IP is_chassis_resident("PORT")
//
// Centralised addresses are listed likewise, with a chassis-redirect port.
func floatingIPs(ports []wire.Row) map[netip.Addr][]Workload {
	found := map[netip.Addr][]Workload{}
	for _, p := range ports {
		for _, entry := range p.Strings("nat_addresses") {
			addresses, port, resident := strings.Cut(entry, ` is_chassis_resident("`)
			macText, ipText, _ := strings.Cut(addresses, " ")
			mac, _ := net.ParseMAC(macText)
			if ip, err := netip.ParseAddr(ipText); resident && err == nil && len(mac) == 6 {
				found[ip] = append(found[ip], Workload{Port: strings.TrimSuffix(port, `")`), MAC: [6]byte(mac)})
			}
		}
	}
	return found
}

// host returns the address of a host route.
func host(route wire.Row) (netip.Addr, bool) {
	p, ok := wire.ParsePrefix(route.String("ip_prefix"))
	return p.Addr(), ok && p.IsSingleIP()
}

// holds reports whether ip may be one of a port's own addresses. The Southbound
// database does not show dynamic ones.
func holds(port wire.Row, ip netip.Addr) bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(port.Strings("mac"), " ")), func(text string) bool {
		p, ok := wire.ParsePrefix(text)
		return ok && p.Addr() == ip || text == "dynamic"
	})
}

// track tells a floating IP from a route of connected-as-host. Both track a VM,
// and neither has a mark, but only the latter is the VM's own address, or that of
// a virtual port which it has claimed.
func (r routerRows) track(route, port wire.Row) trackedPort {
	ip, _ := host(route)
	t := trackedPort{uuid: port.UUID(), name: port.String("logical_port")}
	kind := port.String("type")
	switch kind {
	case "patch":
		// The port's options name its chassis-redirect port only once it has one, and
		// this result is kept for as long as the route. northd always names it so.
		t.gateway = "cr-" + t.name
	case "l3gateway":
		t.gateway = t.name
	}
	if kind != "" && kind != "virtual" || holds(port, ip) {
		return t
	}
	for _, v := range r.virtual {
		if v.String("virtual_parent") == t.name && holds(v, ip) {
			return t
		}
	}
	t.behindNAT = true
	return t
}

// workload returns the port behind a route, if it is a distributed floating IP.
func (r routerRows) workload(route wire.Row) (Workload, bool) {
	ip, isHost := host(route)
	if !isHost {
		return Workload{}, false
	}
	port, exists := r.tracked[route.UUID()]
	found := Workload{Port: port.name, Parent: r.virtual[port.name].String("virtual_parent")}
	for _, w := range r.floating[ip] { // routers in other VRFs can use the same address
		switch {
		case exists && w.Port == port.name:
			found.MAC = w.MAC
			return found, true
		case !exists && r.ports[route.String("tracked_port")] == nil && !strings.HasPrefix(w.Port, "cr-"):
			return Workload{}, true // northd advertises it even without its port
		}
	}
	return found, port.behindNAT
}

// gateway returns the port whose binding places one of the router's ports, or ""
// for a port that is on every chassis.
func gateway(port wire.Row) string {
	if port.String("type") == "l3gateway" {
		return port.String("logical_port")
	}
	return port.Key("options", "chassis-redirect-port")
}

// advertisements merges the routes, of which each advertising port has its own,
// and orders them by destination.
func (r routerRows) advertisements() []Advertisement {
	var all []string
	for _, port := range r.ports {
		if g := gateway(port); g != "" {
			all = append(all, g)
		}
	}
	routes := map[netip.Prefix][]wire.Row{}
	for _, route := range r.routes {
		if p, ok := wire.ParsePrefix(route.String("ip_prefix")); ok && !p.Addr().Is4In6() { // which BGP cannot carry
			routes[p.Masked()] = append(routes[p.Masked()], route)
		}
	}
	list := make([]Advertisement, 0, len(routes))
	for _, p := range slices.SortedFunc(maps.Keys(routes), wire.ComparePrefixes) {
		list = append(list, r.merge(p, routes[p], all))
	}
	return list
}

// merge must not depend on the order of rows, or two agents could disagree.
func (r routerRows) merge(destination netip.Prefix, routes []wire.Row, allGateways []string) Advertisement {
	a := Advertisement{Destination: destination}
	var tracked, others, foreign []string
	for _, route := range routes {
		if g := r.tracked[route.UUID()].gateway; g != "" {
			foreign = append(foreign, g)
		}
		if w, ok := r.workload(route); ok && !slices.Contains(a.Workloads, w) {
			a.Workloads = append(a.Workloads, w)
		}
		gateways := allGateways
		if g := gateway(r.ports[route.String("logical_port")]); g != "" {
			gateways = []string{g}
		}
		for _, g := range gateways {
			if g == gateway(r.ports[route.String("tracked_port")]) {
				tracked = append(tracked, g) // where the address is translated
			} else {
				others = append(others, g)
			}
		}
	}
	slices.SortFunc(a.Workloads, func(a, b Workload) int { return cmp.Compare(a.Port, b.Port) })
	if len(tracked) == 0 && len(foreign) > 0 {
		a.OtherGateway = slices.Min(foreign)
	}
	slices.Sort(tracked)
	slices.Sort(others)
	for _, g := range slices.Concat(tracked, others) {
		if !slices.Contains(a.Gateways, g) {
			a.Gateways = append(a.Gateways, g)
		}
	}
	return a
}

// bindings reads ports. A chassis that is not among chassis goes by its UUID.
func bindings(ports []wire.Row, chassis map[string]wire.Row) map[string]Binding {
	found := make(map[string]Binding, len(ports))
	for _, p := range ports {
		uuid := p.String("chassis")
		found[p.String("logical_port")] = Binding{
			Chassis: cmp.Or(chassis[uuid].String("name"), uuid),
			Up:      p.Bool("up", false),
			Virtual: p.String("type") == "virtual",
		}
	}
	return found
}
