package neutron

import (
	"net/netip"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
)

// DHCP is what a subnet's DHCP options show of it. Those of an IPv6 subnet show neither field.
type DHCP struct {
	Gateway    netip.Addr  // the subnet's gateway_ip
	HostRoutes []HostRoute // its host_routes
}

// HostRoute is a route that DHCP gives to a subnet's hosts.
type HostRoute struct {
	Destination netip.Prefix
	NextHop     netip.Addr
}

var metadataService = netip.MustParsePrefix("169.254.169.254/32")

// readDHCP reads a DHCP_Options row. Neutron puts a route to the metadata service before
// the subnet's own routes, and a default route through its gateway after them.
func readDHCP(r *nb.Row) *DHCP {
	var d DHCP
	d.Gateway, _ = netip.ParseAddr(r.Option("router"))
	words := strings.FieldsFunc(r.Option(nb.OptHostRoutes), func(c rune) bool { return strings.ContainsRune("{, }", c) })
	for i := 0; i+1 < len(words); i += 2 {
		destination, _ := netip.ParsePrefix(words[i])
		nextHop, _ := netip.ParseAddr(words[i+1])
		toMetadata := i == 0 && destination == metadataService
		toGateway := i+2 == len(words) && destination.Bits() == 0 && nextHop == d.Gateway
		if destination.IsValid() && nextHop.IsValid() && !toMetadata && !toGateway {
			d.HostRoutes = append(d.HostRoutes, HostRoute{destination, nextHop})
		}
	}
	return &d
}
