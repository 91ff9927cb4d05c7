package frr

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// Chassis is what one chassis's FRR needs to know.
type Chassis struct {
	// Name is that of a chassis with uplinks in Base.
	Name string
	Base topology.Base
	// LocalAS should be the same on every chassis. A leaf then spreads traffic over them,
	// and prefers the chassis that has a floating IP or gateway, by its lower MED.
	LocalAS, PeerAS uint32
	Filter          Filter
}

// Config returns the chassis's whole configuration, for frr.conf or vtysh -f. Comments
// at its top say what Open vSwitch and the peers need.
//
// FRR only speaks for OVN. It has an address of its own on each uplink, announces the
// routes of the base's table with the BGP router as their next hop, and accepts none.
func (c Chassis) Config() (string, error) {
	base := desired.Base(c.Base).Declared()
	uplinks := base.UplinksOf(c.Name)
	switch err := base.Validate(); {
	case err != nil:
		return "", err
	case len(uplinks) == 0:
		return "", finding.Refusal(leak.ErrBadInput, "join it first, or correct the name", "chassis %.255q has no uplink", c.Name)
	case c.LocalAS == 0 || c.PeerAS == 0:
		return "", finding.Refusal(leak.ErrBadInput, "give the chassis's and its peers'", "an AS number is missing")
	case base.VRF == 0 || base.VRF > math.MaxUint16:
		return "", finding.Refusal(leak.ErrBadInput, "choose one with init --replace --vrf", "the base's kernel table is %d, and FRR needs one from 1 to 65535", base.VRF)
	}
	lists, err := c.Filter.changes("")
	if err != nil {
		return "", err
	}
	var b strings.Builder
	if err := writeNeeds(&b, base.Providers, uplinks); err != nil {
		return "", err
	}
	b.WriteString(lists)
	c.writeBGP(&b, uplinks, base.VRF)
	return b.String(), nil
}

// writeNeeds writes the comments on what the chassis and its peers need.
func writeNeeds(b *strings.Builder, providers []leak.ProviderNetwork, uplinks []leak.Uplink) error {
	var mappings []string
	for _, p := range providers {
		if mapping := plain(p.PhysicalNetwork) + ":BRIDGE"; p.Switch == "" && !slices.Contains(mappings, mapping) {
			mappings = append(mappings, mapping)
		}
	}
	b.WriteString("! Open vSwitch needs these settings. Fill in the words in capitals, and keep any\n! other mappings. The addresses are FRR's; any free one of each network will do.\n")
	for _, u := range uplinks {
		bridge := "br-" + plain(u.PhysicalNetwork)
		bridge = bridge[:min(len(bridge), 15)] // the longest name of an interface
		mappings = append(mappings, plain(u.PhysicalNetwork)+":"+bridge)
		fmt.Fprintf(b, "!   ovs-vsctl --may-exist add-br %s -- --may-exist add-port %[1]s NIC\n", bridge)
		if u.VLAN != 0 {
			fmt.Fprintf(b, "!   ovs-vsctl set Port %s tag=%d\n", bridge, u.VLAN)
		}
		fmt.Fprintf(b, "!   ip link set %s up\n", bridge)
		for _, own := range u.Addresses {
			free, found := freeAddress(own, u.Peers)
			if !found {
				return finding.Refusal(leak.ErrBadInput, "join it again with a larger network, such as a /29", "%v has no third address, for FRR", own.Masked())
			}
			fmt.Fprintf(b, "!   ip address add %v dev %s\n", free, bridge)
		}
	}
	fmt.Fprintf(b, "!   ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings=%s\n", strings.Join(mappings, ","))
	for _, u := range uplinks {
		for _, peer := range u.Peers {
			if u.BFD {
				fmt.Fprintf(b, "! Peer %v needs BFD on its BGP session, and a static BFD session with %v. Run bfdd here.\n", peer, ownAddress(u, peer))
			}
		}
	}
	return nil
}

// plain returns a name that is safe in a shell's command, or else a word to fill in.
func plain(name string) string {
	if plainID.MatchString(name) {
		return name
	}
	return "NETWORK"
}

// freeAddress returns the lowest address of a network that neither we nor a peer has.
func freeAddress(own netip.Prefix, peers []netip.Addr) (netip.Prefix, bool) {
	for a := own.Masked().Addr().Next(); own.Contains(a.Next()); a = a.Next() {
		if a != own.Addr() && !slices.Contains(peers, a) {
			return netip.PrefixFrom(a, own.Bits()), true
		}
	}
	return netip.Prefix{}, false
}

func ownAddress(u leak.Uplink, peer netip.Addr) netip.Addr {
	return u.Addresses[slices.IndexFunc(u.Addresses, func(p netip.Prefix) bool { return p.Contains(peer) })].Addr()
}

// writeBGP writes a session with each peer, which carries that peer's family. The lists
// act where routes enter BGP. On the sessions, each change to them would send every route again.
func (c Chassis) writeBGP(b *strings.Builder, uplinks []leak.Uplink, table int) {
	list := cmp.Or(c.Filter.Name, DefaultName)
	for i, family := range families {
		fmt.Fprintf(b, "route-map %s-from-ovn permit %d\n match %s address prefix-list %[1]s\nexit\n", list, 10*(i+1), family.keyword)
	}
	fmt.Fprintf(b, "route-map %s-in deny 10\nexit\n", list)
	var neighbours string
	sections := map[int]string{} // by the length of an address
	for _, u := range uplinks {
		for _, peer := range u.Peers {
			routeMap, own := fmt.Sprintf("%s-to-%v", list, peer), ownAddress(u, peer)
			fmt.Fprintf(b, "route-map %s permit 10\n", routeMap)
			if own.Is4() {
				fmt.Fprintf(b, " set ip next-hop %v\n", own)
			} else {
				fmt.Fprintf(b, " set ipv6 next-hop global %v\n", own)
				if local := nb.LinkLocal(u.MAC); local.IsValid() { // which a peer prefers, and would otherwise be FRR's own
					fmt.Fprintf(b, " set ipv6 next-hop local %v\n", local)
				}
			}
			b.WriteString("exit\n")
			neighbours += fmt.Sprintf(" neighbor %v remote-as %d\n neighbor %[1]v timers connect 5\n", peer, c.PeerAS)
			if u.BFD {
				neighbours += fmt.Sprintf(" neighbor %v bfd\n", peer)
			}
			sections[own.BitLen()] += fmt.Sprintf("  neighbor %v route-map %s-in in\n  neighbor %[1]v route-map %[3]s out\n  neighbor %[1]v activate\n", peer, list, routeMap)
		}
	}
	fmt.Fprintf(b, "bgp route-map delay-timer 1\nrouter bgp %d\n bgp router-id %v\n no bgp default ipv4-unicast\n%s", c.LocalAS, routerID(uplinks), neighbours)
	for _, family := range families {
		if section := sections[family.bits]; section != "" {
			fmt.Fprintf(b, " address-family %s unicast\n  redistribute table-direct %d route-map %s-from-ovn\n%s exit-address-family\n", family.section, table, list, section)
		}
	}
	b.WriteString("exit\n")
}

// routerID returns the BGP router's IPv4 address on a chassis. With only IPv6, it makes
// one up from that address, in 10.0.0.0/8.
func routerID(uplinks []leak.Uplink) netip.Addr {
	for _, u := range uplinks {
		for _, own := range u.Addresses {
			if own.Addr().Is4() {
				return own.Addr()
			}
		}
	}
	sum := sha256.Sum256(uplinks[0].Addresses[0].Addr().AsSlice())
	return netip.AddrFrom4([4]byte{10, sum[0], sum[1], sum[2]})
}
