package ledger

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
)

func bad(remedy, format string, args ...any) error {
	return &leak.Error{Cause: leak.ErrBadInput, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}

// Validate refuses a base that cannot work, whatever the rows are.
func (b Base) Validate() error {
	switch {
	case len(b.Providers) == 0:
		return bad("give the network of the tenants' gateways, and an address on it", "the BGP router would have no address")
	case b.VRF < 0 || b.VRF >= 1<<24-1<<16 || 253 <= b.VRF && b.VRF <= 255:
		return bad("give 1 to 16711679, but not the kernel's own 253 to 255", "%d cannot be the VRF's table", b.VRF)
	}
	var links []link
	for _, p := range b.Providers {
		if err := ValidateProvider(p); err != nil {
			return err
		}
		links = append(links, link{fmt.Sprintf("provider network %q", cmp.Or(p.Switch, p.PhysicalNetwork)) + onVLAN(p.VLAN), p.Addresses})
	}
	for _, u := range b.Uplinks {
		if err := ValidateUplink(u); err != nil {
			return err
		}
		links = append(links, link{fmt.Sprintf("the uplink of chassis %q on %q", u.Chassis, u.PhysicalNetwork), u.Addresses})
	}
	return apart(links)
}

func onVLAN(vlan int) string {
	if vlan == 0 {
		return ""
	}
	return fmt.Sprintf(" on VLAN %d", vlan)
}

// A link is a port of the BGP router, in words that no other port has, and its addresses.
type link struct {
	what      string
	addresses []netip.Prefix
}

// apart refuses two links that are the same, or whose networks overlap.
func apart(links []link) error {
	type network struct {
		netip.Prefix
		on string
	}
	var networks []network
	seen := map[string]bool{}
	for _, l := range links {
		if seen[l.what] {
			return bad("give it once, with all of its addresses", "%s is given twice", l.what)
		}
		seen[l.what] = true
		for _, p := range l.addresses {
			networks = append(networks, network{p.Masked(), l.what})
		}
	}
	slices.SortStableFunc(networks, func(a, b network) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	var widest network // of those that can still overlap a later one
	for _, n := range networks {
		if !widest.Overlaps(n.Prefix) {
			widest = n
		} else if widest.on != n.on {
			return bad("give each a network of its own, such as a /29: OVN picks a port by its network",
				"%v of %s overlaps %v of %s", n.Prefix, n.on, widest.Prefix, widest.on)
		}
	}
	return nil
}

// ValidateProvider is [Base.Validate] for one provider network.
func ValidateProvider(p leak.ProviderNetwork) error {
	if err := cmp.Or(validateAddresses(p.Addresses, "203.0.113.1/24"), validateMAC(p.MAC)); err != nil {
		return err
	}
	if p.Switch == "" {
		return validatePhysical(p.PhysicalNetwork, p.VLAN)
	}
	if p.PhysicalNetwork != "" || p.VLAN != 0 {
		return bad("give only one of them", "a provider network has both the switch %.255q and a physical network or VLAN", p.Switch)
	}
	return leak.ValidateName("the switch's name", p.Switch)
}

// ValidateUplink is [Base.Validate] for one uplink.
func ValidateUplink(u leak.Uplink) error {
	err := cmp.Or(leak.ValidateName("the chassis's name", u.Chassis), validatePhysical(u.PhysicalNetwork, u.VLAN),
		validateAddresses(u.Addresses, "192.0.2.3/29"), validateMAC(u.MAC))
	if err != nil {
		return err
	}
	for _, peer := range u.Peers {
		switch i := slices.IndexFunc(u.Addresses, func(p netip.Prefix) bool { return p.Contains(peer) }); {
		case i < 0:
			return bad("give the BGP router an address on the peer's network", "peer %v is on none of the uplink's networks %v", peer, u.Addresses)
		case u.Addresses[i].Addr() == peer:
			return bad("give the BGP router an address of its own", "%v is both the peer's address and the uplink's", peer)
		default:
			if err := validateHost(netip.PrefixFrom(peer, u.Addresses[i].Bits()), "give the address of the fabric's router"); err != nil {
				return err
			}
		}
	}
	for i, p := range u.Addresses {
		if slices.ContainsFunc(u.Addresses[:i], func(q netip.Prefix) bool { return q != p && q.Addr().Is4() == p.Addr().Is4() }) {
			return bad("give one of each family, or make another uplink", "the uplink has a second address of one family, %v", p)
		}
		if !slices.ContainsFunc(u.Peers, p.Contains) {
			return bad("give the address of the fabric's router there", "the uplink has no peer on %v", p.Masked())
		}
	}
	return nil
}

func validatePhysical(name string, vlan int) error {
	switch {
	case vlan < 0 || vlan > 4094:
		return bad("give 1 to 4094, or 0 for none", "%d is not a VLAN", vlan)
	case strings.ContainsAny(name, ":,"):
		return bad("give only the part of its bridge mapping before the colon", "%.255q is not a physical network's name", name)
	}
	return leak.ValidateName("the physical network's name", name)
}

func validateMAC(text string) error {
	if mac, err := net.ParseMAC(text); text != "" && (err != nil || len(mac) != 6 || mac[0]&1 != 0 || slices.Max(mac) == 0) {
		return bad("write it like 02:00:5e:10:00:01, with an even first byte", "%.60q is not a unicast MAC address", text)
	}
	return nil
}

func validateAddresses(addresses []netip.Prefix, example string) error {
	remedy := "give the router's own address and the network's length, like " + example
	if len(addresses) == 0 {
		return bad(remedy, "the BGP router would have no address")
	}
	for i, p := range addresses {
		if err := validateHost(p, remedy); err != nil {
			return err
		}
		if slices.ContainsFunc(addresses[:i], func(q netip.Prefix) bool { return q.Addr() == p.Addr() && q != p }) {
			return bad(remedy, "%v is given with two lengths", p.Addr())
		}
	}
	return nil
}

// validateHost refuses what cannot be one machine's address on a network that has others.
func validateHost(p netip.Prefix, remedy string) error {
	switch a, roomy := p.Addr(), p.Addr().BitLen()-p.Bits() > 1; {
	case !p.IsValid():
		return bad(remedy, "an address is not a prefix")
	case p.IsSingleIP():
		return bad(remedy, "%v reaches no other router", p)
	case roomy && p == p.Masked():
		return bad(remedy, "%v is a network, not an address", p)
	case roomy && a.Is4() && !p.Contains(a.Next()):
		return bad(remedy, "%v is a broadcast address", p)
	case (leak.Settings{Providers: map[string][]netip.Prefix{"provider": {p}}}).Validate() != nil:
		return bad(remedy, "%v is on no unicast network", p)
	}
	return nil
}

// Completed returns a valid base with its lists in order, and a MAC address for each
// port. A port that has none keeps the one that it has in previous, which may be nil,
// so that its neighbours' caches stay right.
func (b Base) Completed(previous *Base) Base {
	b, previous = b.Clone(), cmp.Or(previous, &Base{})
	for i := range b.Providers {
		p := &b.Providers[i]
		p.Addresses = tidy(p.Addresses, byAddress)
		for _, old := range previous.Providers {
			if SameNetwork(old, *p) || slices.ContainsFunc(old.Addresses, func(a netip.Prefix) bool { return slices.Contains(p.Addresses, a) }) {
				p.MAC = cmp.Or(p.MAC, old.MAC)
			}
		}
		p.MAC = canonicalMAC(p.MAC)
	}
	slices.SortFunc(b.Uplinks, CompareUplinks)
	for i := range b.Uplinks {
		u := &b.Uplinks[i]
		u.Addresses, u.Peers = tidy(u.Addresses, byAddress), tidy(u.Peers, netip.Addr.Compare)
		if at, found := slices.BinarySearchFunc(previous.Uplinks, *u, CompareUplinks); found {
			u.MAC = cmp.Or(u.MAC, previous.Uplinks[at].MAC)
		}
		u.MAC = canonicalMAC(u.MAC)
	}
	return b
}

// SameNetwork reports whether two provider networks are one, whatever their ports' addresses.
func SameNetwork(a, b leak.ProviderNetwork) bool {
	return a.PhysicalNetwork == b.PhysicalNetwork && a.VLAN == b.VLAN && a.Switch == b.Switch
}

// CompareUplinks orders uplinks by what tells them apart: their chassis and physical network.
func CompareUplinks(a, b leak.Uplink) int {
	return cmp.Or(cmp.Compare(a.Chassis, b.Chassis), cmp.Compare(a.PhysicalNetwork, b.PhysicalNetwork))
}

func byAddress(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) }

func tidy[T comparable](list []T, compare func(a, b T) int) []T {
	slices.SortFunc(list, compare)
	return slices.Compact(list)
}

// canonicalMAC returns a MAC address as OVN writes it, or for "" a random one that is
// locally administered. Two clouds on one physical network must not share one.
func canonicalMAC(text string) string {
	mac, err := net.ParseMAC(text)
	if err != nil {
		mac = make(net.HardwareAddr, 6)
		_, _ = rand.Read(mac) // it never fails
		mac[0] = mac[0]&^1 | 2
	}
	return mac.String()
}
