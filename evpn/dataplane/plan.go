package dataplane

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// addresses is a set.
type addresses map[netip.Addr]bool

// has reports whether the set has any address of a family.
func (s addresses) has(family netip.Addr) bool {
	for a := range s {
		if a.Is4() == family.Is4() {
			return true
		}
	}
	return false
}

// sample returns a member, and not always the same one. It is invalid if the set is empty.
func (s addresses) sample() netip.Addr {
	for a := range s {
		return a
	}
	return netip.Addr{}
}

// familyIndex is 0 for IPv4, and 1 for IPv6.
func familyIndex(a netip.Addr) int {
	if a.Is4() {
		return 0
	}
	return 1
}

// wayBack is how the hop sends packets into the fabric.
type wayBack struct {
	routes map[netip.Prefix][]netip.Addr // the VTEPs that share each destination, in order
	macs   map[netip.Addr][6]byte        // each of those VTEPs' Router's MAC

	overLimit int // destinations that are left out because of the limit
	sharedMAC int // routes that are left out because another VTEP has their MAC
}

// planWayBack chooses among the fabric's routes. A VXLAN device finds a frame's VTEP by
// its destination MAC, so VTEPs and MACs must pair off. The first pair wins.
func (c Config) planWayBack(routes []evpn.Route) wayBack {
	routes = slices.Clone(routes)
	slices.SortFunc(routes, func(a, b evpn.Route) int {
		return cmp.Or(cmp.Compare(a.Destination.Bits(), b.Destination.Bits()), wire.ComparePrefixes(a.Destination, b.Destination),
			a.VTEP.Compare(b.VTEP), slices.Compare(a.RouterMAC[:], b.RouterMAC[:]))
	})
	w := wayBack{routes: map[netip.Prefix][]netip.Addr{}, macs: map[netip.Addr][6]byte{}}
	taken := map[[6]byte]bool{}
	var destinations [2]int // of each family
	for i, r := range routes {
		count := &destinations[familyIndex(r.Destination.Addr())]
		vteps, installed := w.routes[r.Destination]
		_, paired := w.macs[r.VTEP]
		switch {
		case r.VTEP == c.Agent.Template.VTEP, !r.VTEP.Is4(), !c.carries(r.Destination.Addr()), slices.Contains(vteps, r.VTEP):
		case !installed && *count >= c.MaxRoutes:
			if routes[i-1].Destination != r.Destination {
				w.overLimit++
			}
		case !paired && taken[r.RouterMAC]:
			w.sharedMAC++
		default:
			if !paired {
				w.macs[r.VTEP], taken[r.RouterMAC] = r.RouterMAC, true
			}
			if !installed {
				*count++
			}
			w.routes[r.Destination] = append(vteps, r.VTEP)
		}
	}
	return w
}

// elsewhere returns the provider network's addresses that this chassis does not own. The hop answers
// ARP and neighbour discovery for them, since no wire leads to the chassis that would.
func (c Config) elsewhere(verdicts []evpn.Verdict) addresses {
	found := addresses{}
	for _, v := range verdicts {
		if !c.InboundOnly && v.Reason == evpn.NotLocal && c.reaches(v.Destination) {
			found[v.Destination.Addr()] = true
		}
	}
	return found
}
