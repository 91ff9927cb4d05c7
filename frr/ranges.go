package frr

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
)

// providerRanges returns ranges that hold every gateway address and floating IP that the
// BGP router may advertise, and nothing of an uplink's network.
//
// The BGP router need not have an address on each subnet of a provider network, so the
// gateways' own networks count too. No row shows a subnet that has only floating IPs,
// so those count one by one.
func providerRanges(state *planner.State) []netip.Prefix {
	rows := state.Rows()
	var ranges, uplinks netipx.IPSetBuilder
	add := func(to *netipx.IPSetBuilder, networks []netip.Prefix) {
		for _, network := range networks {
			if network.Addr().IsGlobalUnicast() && network.Bits() > 0 {
				to.AddPrefix(network)
			}
		}
	}
	// The providers setting counts even while Neutron has taken its addresses off a port.
	for _, networks := range state.Domain().Settings.Providers {
		add(&ranges, networks)
	}
	seen := map[nb.Segment]bool{}
	for _, port := range rows.BGPRouter().Ports {
		if isUplink(rows, port) {
			add(&uplinks, port.Networks())
			continue
		}
		add(&ranges, port.Networks())
		if segment := rows.SegmentOf(port); !seen[segment] {
			seen[segment] = true
			for _, gateway := range rows.GatewaysOn(segment) {
				add(&ranges, gateway.Networks())
				add(&ranges, natAddresses(rows, gateway))
			}
		}
	}
	excluded, _ := uplinks.IPSet() // only an invalid prefix is an error
	ranges.RemoveSet(excluded)
	set, _ := ranges.IPSet()
	return set.Prefixes()
}

// isUplink reports whether a port of the BGP router leads to the fabric. Of someone
// else's port, the signs are that it is on no switch, or that it is bound to chassis or
// has a default route, and yet no tenant's gateway is beside it.
func isUplink(rows *nb.Snapshot, port nb.RouterPort) bool {
	bound := len(port.Get("gateway_chassis"))+len(port.Get("ha_chassis_group")) > 0
	if rows.InBase(port.Row) {
		return bound
	}
	onLink := func(addr netip.Addr) bool {
		return slices.ContainsFunc(port.Networks(), func(network netip.Prefix) bool { return network.Contains(addr) })
	}
	leadsOut := bound || slices.ContainsFunc(rows.BGPRouter().Routes, func(route nb.Route) bool {
		return route.Prefix().Bits() == 0 && (route.OutputPort() == port.Name() || onLink(route.NextHop()))
	})
	return rows.SwitchOf(port).Row == nil || leadsOut && !slices.ContainsFunc(rows.GatewaysOn(rows.SegmentOf(port)), func(gateway nb.RouterPort) bool {
		return slices.ContainsFunc(gateway.Networks(), func(network netip.Prefix) bool { return onLink(network.Addr()) })
	})
}

// natAddresses returns the external addresses of a gateway's router, but for those on
// the networks of its other ports.
func natAddresses(rows *nb.Snapshot, gateway nb.RouterPort) (hosts []netip.Prefix) {
	router := rows.RouterOf(gateway)
	var elsewhere []netip.Prefix
	for _, port := range nb.As[nb.RouterPort](rows.Children(router.Row, "ports")) {
		if port != gateway {
			elsewhere = append(elsewhere, port.Networks()...)
		}
	}
	for _, nat := range nb.As[nb.NAT](rows.Children(router.Row, "nat")) {
		if host := netip.PrefixFrom(nat.External(), nat.External().BitLen()); !slices.ContainsFunc(elsewhere, host.Overlaps) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
