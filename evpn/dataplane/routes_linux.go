package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// Of two routes to one destination in the hop's main table, the one with the lower metric is used.
const blockedMetric, fabricMetric = 1, 20

// Each method here makes one of the kernel's tables hold what is wanted. It sends only the difference from what
// it sent before, since nobody else writes in the hop. It goes on after a failure, and returns one such error.

// deliver routes addresses to the provider bridge, where OVN answers for them with their MACs.
func (l *links) deliver(want addresses) error {
	route := func(a netip.Addr) *netlink.Route {
		r := routeTo(only(a), deliveredTable)
		if r.LinkIndex = l.gateway.Attrs().Index; a.Is4() {
			r.Scope = netlink.SCOPE_LINK
		}
		return r
	}
	return converge(l.delivered, want, "the route to",
		func(a netip.Addr) error { return l.hop.RouteReplace(route(a)) },
		func(a netip.Addr) error {
			_ = l.hop.NeighDel(neighbour(l.gateway, a.AsSlice(), nil)) // if it returns, it may have another MAC
			return l.hop.RouteDel(route(a))
		})
}

// probe asks OVN for the MAC of one delivered address after another, without waiting for
// the answer. It returns the latest address whose asking has ended, if that went unanswered.
func (l *links) probe() netip.Addr {
	if len(l.delivered) == 0 {
		l.probed, l.silent = netip.Addr{}, netip.Addr{}
		return l.silent
	}
	if l.delivered[l.probed] {
		known, _ := l.hop.NeighList(l.gateway.Attrs().Index, nl.GetIPFamily(l.probed.AsSlice())) // after a failure, go on to the next address
		for _, n := range known {
			switch {
			case !n.IP.Equal(l.probed.AsSlice()):
			case n.State&(netlink.NUD_INCOMPLETE|netlink.NUD_DELAY|netlink.NUD_PROBE) != 0:
				return l.silent // the kernel is still asking
			case n.State == netlink.NUD_FAILED:
				l.silent = l.probed
			default:
				l.silent = netip.Addr{}
			}
		}
	}
	l.probed = l.delivered.sample()
	_ = l.hop.NeighSet(&netlink.Neigh{LinkIndex: l.gateway.Attrs().Index, IP: l.probed.AsSlice(), Flags: netlink.NTF_USE}) // as if a packet were waiting
	return l.silent
}

// proxy has the hop answer ARP and neighbour discovery for addresses.
func (l *links) proxy(want addresses) error {
	entry := func(a netip.Addr) *netlink.Neigh {
		return &netlink.Neigh{LinkIndex: l.gateway.Attrs().Index, IP: a.AsSlice(), Flags: netlink.NTF_PROXY}
	}
	return converge(l.proxied, want, "the proxy entry for",
		func(a netip.Addr) error { return l.hop.NeighSet(entry(a)) },
		func(a netip.Addr) error { return l.hop.NeighDel(entry(a)) })
}

// blockChassis drops what tenants send to this chassis's own addresses. The fabric may have a route to
// them, and with a VRF device the kernel needs none: it looks for a local address before it looks in a VRF.
func (l *links) blockChassis() error {
	spaces := []*namespace{l.host}
	if l.cfg.VRFNamespace != "" {
		spaces = append(spaces, l.vrf.namespace)
	}
	want := addresses{}
	for _, n := range spaces {
		all, err := n.AddrList(nil, netlink.FAMILY_ALL)
		if errors.Is(err, netlink.ErrDumpInterrupted) {
			maps.Copy(want, l.blocked) // it may have missed some
		} else if err != nil {
			return fmt.Errorf("listing this host's addresses: %w", err)
		}
		for _, address := range all {
			own, _ := netipx.FromStdIPNet(address.IPNet)
			if !own.Addr().IsGlobalUnicast() || !l.cfg.carries(own.Addr()) {
				continue
			}
			if want[own.Addr()] = true; own.Addr().Is4() && own.Bits() < 31 {
				want[netipx.PrefixLastIP(own)] = true // the host takes its subnet's broadcasts too
			}
		}
	}
	route := func(a netip.Addr) *netlink.Route {
		r := routeTo(only(a), unix.RT_TABLE_MAIN)
		r.Type, r.Priority = unix.RTN_BLACKHOLE, blockedMetric
		return r
	}
	return converge(l.blocked, want, "the block on",
		func(a netip.Addr) error { return l.hop.RouteReplace(route(a)) },
		func(a netip.Addr) error { return l.hop.RouteDel(route(a)) })
}

// routeBack writes the way back. A route's next hop stands for a VTEP, that next hop's neighbour entry gives
// the VTEP's MAC, and the VXLAN device's forwarding entry for the MAC gives the VTEP.
func (l *links) routeBack(w wayBack) (err error) {
	// A MAC can pass from one VTEP to another, so old entries go before new ones come.
	for vtep, mac := range l.macs {
		if w.macs[vtep] != mac {
			_ = l.eachEntry(vtep, mac, l.hop.NeighDel) // they may be there only in part
			delete(l.macs, vtep)
		}
	}
	for vtep, mac := range w.macs {
		if l.macs[vtep] == mac {
			continue
		}
		if failed := l.eachEntry(vtep, mac, l.hop.NeighSet); failed != nil {
			err = fmt.Errorf("the entries for VTEP %v: %w", vtep, failed)
		} else {
			l.macs[vtep] = mac
		}
	}
	for destination, vteps := range w.routes {
		if slices.Equal(l.routes[destination], vteps) {
			continue
		}
		if failed := l.hop.RouteReplace(l.routeVia(destination, vteps)); failed != nil {
			err = fmt.Errorf("the route to %v: %w", destination, failed)
		} else {
			l.routes[destination] = vteps
		}
	}
	for destination := range l.routes {
		if w.routes[destination] != nil {
			continue
		}
		if failed := unlessGone(l.hop.RouteDel(l.routeVia(destination, nil))); failed != nil {
			err = fmt.Errorf("removing the route to %v: %w", destination, failed)
		} else {
			delete(l.routes, destination)
		}
	}
	return err
}

// eachEntry calls do with a VTEP's forwarding entry, and with its neighbour entry in each family.
func (l *links) eachEntry(vtep netip.Addr, mac [6]byte, do func(*netlink.Neigh) error) error {
	forwarding := neighbour(l.uplink, vtep.AsSlice(), mac[:])
	forwarding.Family, forwarding.Flags = unix.AF_BRIDGE, netlink.NTF_SELF
	err := do(forwarding)
	for _, family := range l.families() {
		err = cmp.Or(err, do(neighbour(l.uplink, nextHop(vtep, family), mac[:])))
	}
	return err
}

func (l *links) routeVia(destination netip.Prefix, vteps []netip.Addr) *netlink.Route {
	r := routeTo(destination, unix.RT_TABLE_MAIN)
	r.Priority = fabricMetric
	for _, vtep := range vteps {
		r.MultiPath = append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: l.uplink.Attrs().Index, Gw: nextHop(vtep, destination.Addr()), Flags: int(netlink.FLAG_ONLINK)})
	}
	return r
}

// nextHop stands for an IPv4 VTEP in routes of some family. For IPv6 it is fe80::, ending in the VTEP's address.
func nextHop(vtep, family netip.Addr) net.IP {
	if family.Is4() {
		return vtep.AsSlice()
	}
	return slices.Concat([]byte{0: 0xfe, 1: 0x80, 11: 0}, vtep.AsSlice())
}

func only(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func routeTo(destination netip.Prefix, table int) *netlink.Route {
	return &netlink.Route{Dst: netipx.PrefixIPNet(destination), Table: table}
}

func neighbour(link netlink.Link, ip net.IP, mac net.HardwareAddr) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: link.Attrs().Index, IP: ip, HardwareAddr: mac, State: netlink.NUD_PERMANENT}
}

// converge adds and removes addresses until have equals want. what names an address's entry in an error.
func converge(have, want addresses, what string, add, remove func(netip.Addr) error) (err error) {
	for a := range want {
		if have[a] {
			continue
		}
		if failed := add(a); failed != nil {
			err = fmt.Errorf("adding %s %v: %w", what, a, failed)
		} else {
			have[a] = true
		}
	}
	for a := range have {
		if want[a] {
			continue
		}
		if failed := unlessGone(remove(a)); failed != nil {
			err = fmt.Errorf("removing %s %v: %w", what, a, failed)
		} else {
			delete(have, a)
		}
	}
	return err
}

// unlessGone drops the error of removing what is already gone.
func unlessGone(err error) error {
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
