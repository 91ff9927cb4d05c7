package nb

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// The options of OVN's that several packages read or write.
const (
	OptDynamicRouting = "dynamic-routing"
	OptRedistribute   = "dynamic-routing-redistribute"
	OptRouterPort     = "router-port"
	OptMACAge         = "mac_binding_age_threshold"
	OptTunnelKey      = "requested-tnl-key"
	OptVersion        = "northd_internal_version"
)

// Discard is the next hop of a route that drops its traffic.
const Discard = "discard"

// The rows of each table. Each wraps a nil row where there is none.
type (
	// Router is a Logical_Router.
	Router struct{ *Row }
	// RouterPort is a Logical_Router_Port.
	RouterPort struct{ *Row }
	// Route is a Logical_Router_Static_Route.
	Route struct{ *Row }
	// NAT is a router's rule for translating addresses.
	NAT struct{ *Row }
	// Switch is a Logical_Switch.
	Switch struct{ *Row }
	// SwitchPort is a Logical_Switch_Port.
	SwitchPort struct{ *Row }
)

// As wraps rows in the type of their table.
func As[T ~struct{ *Row }](rows []*Row) []T {
	wrapped := make([]T, len(rows))
	for i, row := range rows {
		wrapped[i] = T{row}
	}
	return wrapped
}

// Networks returns the port's addresses, each with the length of its network.
func (p RouterPort) Networks() []netip.Prefix { return wire.ParsePrefixes(p.Get("networks").Keys()) }

// Prefix returns the destinations that the route is for.
func (r Route) Prefix() netip.Prefix {
	prefix, _ := wire.ParsePrefix(r.Text("ip_prefix"))
	return prefix.Masked()
}

// NextHop returns the route's next hop. It is invalid if the route discards, or
// treats its destinations as neighbours.
func (r Route) NextHop() netip.Addr {
	hop, _ := wire.ParsePrefix(r.Text("nexthop"))
	return hop.Addr()
}

// OutputPort returns the name of the port that the route must leave by, or ""
// if northd chooses one.
func (r Route) OutputPort() string { return r.Text("output_port") }

// Ordinary reports whether the route is in the main table and goes by
// destination, so that it competes with a leak's route for traffic.
func (r Route) Ordinary() bool {
	return r.Prefix().IsValid() && r.Text("route_table") == "" && r.Text("policy") != "src-ip"
}

// Type returns "snat", "dnat" or "dnat_and_snat", which is a floating IP.
func (n NAT) Type() string { return n.Text("type") }

// External returns the address that the outside sees.
func (n NAT) External() netip.Addr {
	addr, _ := netip.ParseAddr(n.Text("external_ip"))
	return addr
}

// Logical returns the addresses inside.
func (n NAT) Logical() netip.Prefix {
	prefix, _ := wire.ParsePrefix(n.Text("logical_ip"))
	return prefix
}

// Distributed reports whether the rule is applied on the chassis of its port,
// and not on that of the router's gateway.
func (n NAT) Distributed() bool { return n.Text("external_mac") != "" && n.Text("logical_port") != "" }

// Type returns the port's type, which is "" for a VM's.
func (p SwitchPort) Type() string { return p.Text("type") }

// VLAN returns the tag of a localnet port, or "" if it has none.
func (p SwitchPort) VLAN() string {
	if requested := p.Text("tag_request"); requested != "" && requested != "0" {
		return requested
	}
	return p.Text("tag")
}

// TakesUnknown reports whether the port gets traffic for addresses that OVN does not know.
func (p SwitchPort) TakesUnknown() bool { return p.Get("addresses").Includes(Set("unknown")) }

// Addresses returns the addresses that OVN knows at a switch port, repeats
// included. For a port that faces a router, they are those of the router's port.
// Like northd's host routes, they leave out link-local addresses only in IPv6.
func (s *Snapshot) Addresses(p SwitchPort) (addrs []netip.Addr) {
	prefixes := s.Faces(p).Networks()
	if p.Type() != "router" {
		// An entry such as "dynamic 10.0.0.5" is a request, which northd answers in dynamic_addresses.
		isRequest := func(entry string) bool { return strings.Contains(entry, "dynamic") }
		entries := append(slices.DeleteFunc(p.Get("addresses").Keys(), isRequest), p.Text("dynamic_addresses"))
		prefixes = wire.ParsePrefixes(strings.Fields(strings.Join(entries, " ")))
	}
	for _, prefix := range prefixes {
		if addr := prefix.Addr(); addr.Is4() || !addr.IsLinkLocalUnicast() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
