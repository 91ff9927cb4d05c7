package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// These are the names of the hop's two links, inside its namespace.
const gatewayName, uplinkName = "gateway", "uplink"

const (
	vxlanPort      = 4789
	deliveredTable = 100 // the hop's routes to the provider bridge; the main table has the way back
)

// links is the hop's namespace, and what the kernel has been told there.
type links struct {
	cfg         Config
	underlayMTU int

	host, hop             *namespace
	port, gateway, uplink netlink.Link // the first is in the host's namespace
	vrf                   *vrf         // nil without FRR

	delivered, proxied, blocked addresses
	routes                      map[netip.Prefix][]netip.Addr
	macs                        map[netip.Addr][6]byte

	probed, silent netip.Addr // see probe
}

// underlayMTU returns [Config.UnderlayMTU] or its default. It fails if the VTEP is not the host's.
func underlayMTU(cfg Config) (int, error) {
	vtep := cfg.Agent.Template.VTEP
	if !vtep.IsValid() {
		return cmp.Or(cfg.UnderlayMTU, ethernetMTU), nil
	}
	found, err := netlink.RouteGetWithOptions(vtep.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	if err != nil || len(found) == 0 || found[0].Type != unix.RTN_LOCAL {
		return 0, fmt.Errorf("no interface of this host has the VTEP's address, %v", vtep)
	}
	link, err := netlink.LinkByIndex(found[0].LinkIndex)
	if err != nil {
		return 0, fmt.Errorf("the VTEP's interface: %w", err)
	}
	if link.Attrs().Flags&net.FlagLoopback != 0 || link.Type() == "dummy" {
		return cmp.Or(cfg.UnderlayMTU, ethernetMTU), nil
	}
	return cmp.Or(cfg.UnderlayMTU, link.Attrs().MTU), nil
}

// makeLinks makes the namespace, with its links and rules, and no routes yet.
func makeLinks(cfg Config, underlayMTU int) (*links, error) {
	l := &links{
		cfg: cfg, underlayMTU: underlayMTU,
		delivered: addresses{}, proxied: addresses{}, blocked: addresses{},
		routes: map[netip.Prefix][]netip.Addr{}, macs: map[netip.Addr][6]byte{},
	}
	makeUplink := l.makeVXLAN
	if cfg.hasVRF() {
		makeUplink = l.makeVeth
	}
	for _, step := range []func() error{l.openPort, l.makeNamespace, l.addRules, l.makeGateway, makeUplink} {
		if err := step(); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

// openPort has the host drop all that arrives on the internal port, and brings that up. Otherwise the host
// would take the provider network's broadcasts there, and all of its frames while there is no hop.
func (l *links) openPort() (err error) {
	if l.host, err = openNamespace(netns.Get); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	name := l.cfg.portName()
	if _, err := l.host.LinkByName(name); err != nil {
		return fmt.Errorf("ovs-vswitchd has not made interface %s: %w", name, err)
	}
	err = l.host.sysctl(
		"ipv4/conf/"+name+"/rp_filter=1", // on an interface with no address, that drops every packet
		"ipv4/conf/"+name+"/arp_ignore=8", "ipv4/conf/"+name+"/forwarding=0", "ipv6/conf/"+name+"/disable_ipv6=1")
	if err == nil {
		l.port, err = l.host.raise(name)
	}
	return err
}

func (l *links) makeNamespace() (err error) {
	if l.hop, err = openNamespace(netns.New); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	// A new namespace copies some of the host's settings, so these are spelt out.
	settings := []string{"ipv4/ip_forward=1"}
	for _, scope := range []string{"all", "default"} {
		for _, setting := range []string{"rp_filter=0", "send_redirects=0", "accept_redirects=0", "proxy_arp=0", "arp_ignore=0", "arp_filter=0"} {
			settings = append(settings, "ipv4/conf/"+scope+"/"+setting)
		}
		for _, setting := range []string{"disable_ipv6=0", "forwarding=1", "accept_dad=0", "accept_ra=0", "proxy_ndp=1"} {
			settings = append(settings, "ipv6/conf/"+scope+"/"+setting)
		}
	}
	if err = l.hop.sysctl(settings...); err == nil {
		_, err = l.hop.raise("lo")
	}
	return err
}

// addRules says what may go where. The provider network's own addresses may reach anything. Other sources
// there are private ones, which OVN lets out while a VM moves. The fabric may reach only what is delivered here.
func (l *links) addRules() error {
	// The kernel tries rules in the order of these priorities, and then the main table, which has the way back.
	const providerSources, otherSources, delivery, undelivered = 100, 101, 102, 103
	for _, family := range l.families() {
		var failed error
		add := func(priority int, from string, edit func(*netlink.Rule)) {
			r := netlink.NewRule()
			r.Family, r.Priority, r.IifName = nl.GetIPFamily(family.AsSlice()), priority, from
			edit(r)
			failed = cmp.Or(failed, l.hop.RuleAdd(r))
		}
		drop := func(r *netlink.Rule) { r.Type = nl.FR_ACT_BLACKHOLE }
		for _, g := range l.cfg.Gateways {
			if g.Addr().Is4() == family.Is4() {
				add(providerSources, gatewayName, func(r *netlink.Rule) { r.Src, r.Goto = netipx.PrefixIPNet(g.Masked()), delivery })
			}
		}
		add(otherSources, gatewayName, drop)
		add(delivery, "", func(r *netlink.Rule) { r.Table = deliveredTable })
		add(undelivered, uplinkName, drop)
		if failed != nil {
			return fmt.Errorf("adding the hop's routing rules: %w", failed)
		}
	}
	return nil
}

// families returns the unspecified address of each family that the hop carries.
func (l *links) families() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}, func(a netip.Addr) bool { return !l.cfg.carries(a) })
}

// inHop returns the attributes of a link that the host asks for, and that appears in the hop.
func (l *links) inHop(name string, mtu int) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.Namespace = name, mtu, netlink.NsFd(l.hop.file)
	return attrs
}

// makeGateway joins the hop to the internal port. A veth will not do: in user space,
// Open vSwitch never attaches to one that has been made again.
func (l *links) makeGateway() (err error) {
	// OVN sends to another chassis's floating IP at that address's own MAC, and passthru takes frames for any.
	macvlan := &netlink.Macvlan{LinkAttrs: l.inHop(gatewayName, 0), Mode: netlink.MACVLAN_MODE_PASSTHRU}
	if macvlan.ParentIndex = l.port.Attrs().Index; l.cfg.InboundOnly {
		macvlan.Mode = netlink.MACVLAN_MODE_BRIDGE
	}
	if err := l.host.LinkAdd(macvlan); err != nil {
		return fmt.Errorf("attaching to interface %s, which another agent for this VNI may hold: %w", l.cfg.portName(), err)
	}
	var settings []string
	for _, family := range []string{"ipv4", "ipv6"} {
		// Ask again soon, since OVN may answer for an address a moment after its port is up. And doubt a MAC
		// soon, since an address gets another when it is given to another VM.
		for _, setting := range []string{"proxy_delay=0", "retrans_time_ms=50", "mcast_solicit=20", "base_reachable_time_ms=2000", "delay_first_probe_time=1"} {
			settings = append(settings, family+"/neigh/"+gatewayName+"/"+setting)
		}
	}
	if err := l.hop.sysctl(settings...); err != nil {
		return err
	}
	if l.gateway, err = l.hop.raise(gatewayName); err != nil {
		return err
	}
	for _, g := range l.cfg.Gateways {
		// Most of the subnet is on other chassis, so it gets no route to this link.
		address := &netlink.Addr{IPNet: &net.IPNet{IP: g.Addr().AsSlice(), Mask: net.CIDRMask(g.Bits(), g.Addr().BitLen())}, Flags: unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_NODAD}
		if err := l.hop.AddrAdd(l.gateway, address); err != nil {
			return fmt.Errorf("adding gateway address %v: %w", g, err)
		}
	}
	return nil
}

// makeVXLAN asks for the device from the host's namespace, so that its UDP socket stays in the underlay.
func (l *links) makeVXLAN() (err error) {
	t := l.cfg.Agent.Template
	vxlan := &netlink.Vxlan{LinkAttrs: l.inHop(uplinkName, l.underlayMTU-vxlanOverhead), VxlanId: int(t.VNI), SrcAddr: t.VTEP.AsSlice(), Port: vxlanPort}
	vxlan.HardwareAddr = t.RouterMAC[:]
	switch err := l.host.LinkAdd(vxlan); {
	case errors.Is(err, unix.EEXIST):
		return fmt.Errorf("this host has another VXLAN device for VNI %d; remove it, or if it is FRR's, give FRR's VRF", t.VNI)
	case err != nil:
		return fmt.Errorf("making the VXLAN device: %w", err)
	}
	if l.uplink, err = l.hop.raise(uplinkName); errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("UDP port %d is taken by another kind of VXLAN device, such as an OVN tunnel; give OVN Geneve tunnels: %w", vxlanPort, err)
	}
	return err
}

// damage returns why the links must be made again, or nil.
func (l *links) damage(underlayMTU int) error {
	if underlayMTU != l.underlayMTU {
		return fmt.Errorf("the underlay's MTU is now %d", underlayMTU)
	}
	port, portErr := l.host.stillUp(l.port)
	gateway, gatewayErr := l.hop.stillUp(l.gateway)
	_, uplinkErr := l.hop.stillUp(l.uplink)
	if err := cmp.Or(portErr, gatewayErr, uplinkErr); err != nil {
		return err
	}
	if port.MTU != gateway.MTU {
		return fmt.Errorf("the MTU of interface %s is now %d", port.Name, port.MTU)
	}
	if l.vrf != nil {
		return l.vrf.damage()
	}
	return nil
}

// stillUp returns a link as it is now, or an error if it is gone or has been turned off.
func (n *namespace) stillUp(link netlink.Link) (*netlink.LinkAttrs, error) {
	now, err := n.LinkByIndex(link.Attrs().Index)
	if err != nil {
		return nil, fmt.Errorf("interface %s: %w", link.Attrs().Name, err)
	}
	if now.Attrs().Flags&net.FlagUp == 0 {
		return nil, fmt.Errorf("interface %s is down", link.Attrs().Name)
	}
	return now.Attrs(), nil
}

// carrier returns an error unless Open vSwitch is at the other end of the port. In user space it is not while ovs-vswitchd is away.
func (l *links) carrier() error {
	port, err := l.host.stillUp(l.port)
	if err == nil && port.RawFlags&unix.IFF_LOWER_UP == 0 {
		err = fmt.Errorf("interface %s has no carrier; check that ovs-vswitchd runs", port.Name)
	}
	return err
}

// close removes the links itself. The kernel would too, but only a while after the namespace
// is closed, and until then they would be in the way of new ones.
func (l *links) close() {
	if l.hop != nil {
		for _, name := range []string{uplinkName, gatewayName} {
			if link, err := l.hop.LinkByName(name); err == nil {
				_ = l.hop.LinkDel(link)
			}
		}
	}
	if l.vrf != nil {
		l.vrf.close()
	}
	l.hop.close()
	l.host.close()
}
