package dataplane

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The routes in FRR's VRF have a protocol that no routing daemon claims, so zebra takes them for the kernel's.
const vrfProtocol, vrfMetric = 201, 10

// vrf is FRR's end of the veth that is the hop's uplink. The announced routes lead into
// that veth, so they go when the hop does, and FRR withdraws them.
type vrf struct {
	*namespace        // the host's, unless the VRF is a namespace
	path       string // of that namespace, or ""
	master     int    // the index of the VRF device, or zero
	table      int
	veth       netlink.Link
	announced  addresses
}

// otherEnd is what each end of the veth calls the other. Neither has the address: a permanent neighbour entry gives its MAC.
func otherEnd(family netip.Addr) net.IP {
	if family.Is4() {
		return net.IPv4(169, 254, 0, 1)
	}
	return net.ParseIP("fe80::1")
}

// acrossVeth returns a route to a destination through the other end.
func acrossVeth(veth netlink.Link, destination netip.Prefix, table int) *netlink.Route {
	r := routeTo(destination, table)
	r.LinkIndex, r.Gw, r.Flags = veth.Attrs().Index, otherEnd(destination.Addr()), int(netlink.FLAG_ONLINK)
	r.Protocol, r.Priority = vrfProtocol, vrfMetric
	return r
}

func openVRF(cfg Config) (v *vrf, err error) {
	v = &vrf{path: cfg.VRFNamespace, table: unix.RT_TABLE_MAIN, announced: addresses{}}
	if v.path != "" {
		if v.namespace, err = openNamespace(func() (netns.NsHandle, error) { return netns.GetFromPath(v.path) }); err != nil {
			return nil, fmt.Errorf("FRR's VRF, the network namespace %q: %w", v.path, err)
		}
		_, err = v.raise("lo") // until a namespace has a local address, the kernel refuses its on-link next hops
		return v, err
	}
	link, err := netlink.LinkByName(cfg.VRF)
	if err != nil {
		return nil, fmt.Errorf("FRR's VRF, the device %q: %w", cfg.VRF, err)
	}
	device, isVRF := link.(*netlink.Vrf)
	if !isVRF {
		return nil, fmt.Errorf("%w: %q is a %s device, and not a VRF", ErrRefused, cfg.VRF, link.Type())
	}
	v.master, v.table = device.Index, int(device.Table)
	v.namespace, err = openNamespace(netns.Get)
	return v, err
}

// makeVeth joins the hop to FRR's VRF, and sends there all that is bound for the fabric.
func (l *links) makeVeth() (err error) {
	if l.vrf, err = openVRF(l.cfg); err != nil {
		return err
	}
	v, name := l.vrf, fmt.Sprint("leakvrf", l.cfg.Agent.Template.VNI)
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: uplinkName, PeerNamespace: netlink.NsFd(l.hop.file), PeerTxQLen: -1}
	veth.Name, veth.MTU, veth.MasterIndex = name, l.underlayMTU-vxlanOverhead, v.master
	// With a MAC that was asked for, udev leaves it alone. One that it changed later would be unknown to the hop.
	veth.HardwareAddr = net.HardwareAddr{0x0e, 0x6f, 0x76, 0, 0, 1}
	if err := v.LinkAdd(veth); err != nil {
		return fmt.Errorf("making interface %s in FRR's VRF: %w", name, err)
	}
	err = v.sysctl("ipv4/conf/"+name+"/forwarding=1", "ipv6/conf/"+name+"/disable_ipv6=0", "ipv6/conf/"+name+"/accept_ra=0", "ipv6/conf/"+name+"/accept_dad=0")
	if err != nil {
		return err
	}
	if l.uplink, err = l.hop.raise(uplinkName); err != nil {
		return err
	}
	if v.veth, err = v.raise(name); err != nil {
		return err
	}
	for _, family := range l.families() {
		err := errors.Join(
			v.NeighSet(neighbour(v.veth, otherEnd(family), l.uplink.Attrs().HardwareAddr)),
			l.hop.NeighSet(neighbour(l.uplink, otherEnd(family), v.veth.Attrs().HardwareAddr)),
			l.hop.RouteReplace(acrossVeth(l.uplink, netip.PrefixFrom(family, 0), unix.RT_TABLE_MAIN)))
		if err != nil {
			return fmt.Errorf("routing across interface %s: %w", name, err)
		}
	}
	return nil
}

// damage returns why the veth must be made again, or nil.
func (v *vrf) damage() error {
	if v.path != "" {
		now, err := netns.GetFromPath(v.path)
		if err != nil {
			return fmt.Errorf("%q: %w", v.path, err)
		}
		defer now.Close()
		if !now.Equal(v.file) {
			return fmt.Errorf("%q is now another namespace", v.path)
		}
	}
	veth, err := v.stillUp(v.veth)
	if err != nil {
		return err
	}
	if veth.MasterIndex != v.master {
		return fmt.Errorf("interface %s has left FRR's VRF", veth.Name)
	}
	// Turning a link off and on again silently drops its routes, and its neighbours with them.
	neighbours, err := v.NeighList(veth.Index, netlink.FAMILY_ALL)
	if err == nil && !slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool { return n.State == netlink.NUD_PERMANENT }) {
		return fmt.Errorf("interface %s has been turned off and on", veth.Name)
	}
	return nil
}

// announceInVRF makes these the addresses that FRR's VRF routes to the hop. Without FRR it does nothing.
func (l *links) announceInVRF(want addresses) error {
	v := l.vrf
	if v == nil {
		return nil
	}
	route := func(a netip.Addr) *netlink.Route { return acrossVeth(v.veth, only(a), v.table) }
	return converge(v.announced, want, "FRR's route to",
		func(a netip.Addr) error { return v.RouteReplace(route(a)) },
		func(a netip.Addr) error { return v.RouteDel(route(a)) })
}

// checkVRF notices that someone has removed our routes from FRR's VRF, and has the next announceInVRF
// write them all again. That table can be large, so it tries one route each time, by adding it.
func (l *links) checkVRF() {
	if v := l.vrf; v != nil && len(v.announced) > 0 {
		if missing := v.RouteAdd(acrossVeth(v.veth, only(v.announced.sample()), v.table)) == nil; missing {
			clear(v.announced)
		}
	}
}
