package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Route is a unicast route. One destination may have several.
type Route struct {
	Destination netip.Prefix
	NextHop     netip.Addr // of the destination's family
}

const maxNextHops = 255 // GoBGP counts a destination's paths in a byte

func (r Route) validate() error {
	if err := validateDestination(r.Destination); err != nil {
		return err
	}
	if err := validateNextHop("next hop", r.NextHop); err != nil {
		return fmt.Errorf("route to %v: %w", r.Destination, err)
	}
	if r.NextHop.Is4() != r.Destination.Addr().Is4() {
		return fmt.Errorf("route to %v: next hop %v is of the other family", r.Destination, r.NextHop)
	}
	return nil
}

func validateDestination(p netip.Prefix) error {
	switch {
	case !p.IsValid():
		return errors.New("a route has no destination")
	case p.Addr().Is4In6():
		return fmt.Errorf("destination %v is IPv4 written as IPv6; write it as IPv4", p)
	case p != p.Masked():
		return fmt.Errorf("destination %v has host bits; its network is %v", p, p.Masked())
	}
	return nil
}

// validateNextHop refuses what a peer would. GoBGP would also replace 0.0.0.0
// with our own address, and so draw the traffic here.
func validateNextHop(what string, a netip.Addr) error {
	switch {
	case !a.IsValid():
		return fmt.Errorf("it has no %s", what)
	case !a.IsGlobalUnicast() || a.Is4In6() || a.Zone() != "":
		return fmt.Errorf("%s %q is not an address that a peer can forward to", what, a)
	}
	return nil
}

func compareDestinations(a, b Route) int { return wire.ComparePrefixes(a.Destination, b.Destination) }

// sortRoutes returns a checked copy, by destination and next hop, with each route once.
func sortRoutes(routes []Route) ([]Route, error) {
	for _, r := range routes {
		if err := r.validate(); err != nil {
			return nil, err
		}
	}
	routes = slices.Clone(routes)
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Or(compareDestinations(a, b), a.NextHop.Compare(b.NextHop)) })
	routes = slices.Compact(routes)
	for i := maxNextHops; i < len(routes); i++ {
		if d := routes[i].Destination; d == routes[i-maxNextHops].Destination {
			return nil, fmt.Errorf("%v has too many next hops; the most is %d", d, maxNextHops)
		}
	}
	return routes, nil
}
