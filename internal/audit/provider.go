package audit

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// MissingProvider returns the address that would let the BGP router reach a
// subnet's router, and the port for it. candidates are the subnet as it would be
// leaked through each of its routers. Either answer is empty if the rows leave it
// open, since a guess could take an address that is in use. It returns false if no
// address would help.
func MissingProvider(rows *nb.Snapshot, candidates []leak.Subnet) (port string, addr netip.Prefix, lacking bool) {
	for _, s := range candidates {
		router := rows.TenantRouter(leak.Leak{RouterID: s.Router.ID}, nb.Switch{})
		for _, hop := range s.Router.Gateways {
			gateway := rows.Gateway(router, hop)
			if hop.Is4() != s.CIDR.Addr().Is4() || reachable(rows, hop) || rows.CutOff(gateway) {
				continue
			}
			port, addr, lacking = providerPort(rows, rows.SwitchOf(gateway)), defaultGateway(rows, router, gateway, hop), true
			if port != "" && addr.IsValid() {
				return port, addr, true
			}
		}
	}
	return port, addr, lacking
}

func reachable(rows *nb.Snapshot, hop netip.Addr) bool {
	return slices.ContainsFunc(rows.BGPRouter().Ports, func(p nb.RouterPort) bool {
		return slices.ContainsFunc(p.Networks(), func(network netip.Prefix) bool { return network.Contains(hop) })
	})
}

// defaultGateway returns where Neutron has told a router to send by default, on
// the network of its address hop. A tenant can add a default route too, but not
// with Neutron's mark.
func defaultGateway(rows *nb.Snapshot, router nb.Router, gateway nb.RouterPort, hop netip.Addr) netip.Prefix {
	for _, route := range nb.As[nb.Route](rows.Children(router.Row, "static_routes")) {
		for _, network := range gateway.Networks() {
			if network.Addr() == hop && network.Contains(route.NextHop()) && strings.EqualFold(route.ExternalID("neutron:is_ext_gw"), "true") {
				return netip.PrefixFrom(route.NextHop(), network.Bits())
			}
		}
	}
	return netip.Prefix{}
}

// providerPort returns the one port of the BGP router that carries traffic to
// an external network's switch, or "".
//
// Neutron joins the BGP router to that network twice. Traffic takes the port on
// another switch of the same segment. The port on the switch itself only
// advertises, and must stay without an address.
func providerPort(rows *nb.Snapshot, external nb.Switch) string {
	var numbered, beside []string
	for _, p := range rows.BGPRouter().Ports {
		switch sw := rows.SwitchOf(p); {
		case sw.Row == nil || rows.Segment(sw) != rows.Segment(external):
		case slices.ContainsFunc(rows.Addresses(rows.Peer(p)), netip.Addr.IsGlobalUnicast):
			numbered = append(numbered, p.Name())
		case sw != external:
			beside = append(beside, p.Name())
		}
	}
	switch {
	case len(numbered) == 1:
		return numbered[0]
	case len(numbered) == 0 && len(beside) == 1:
		return beside[0]
	}
	return ""
}
