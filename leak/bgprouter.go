package leak

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// BGPRouter is what the rules need to know about the router that faces the
// fabric. It leaves out the ports and routes that belong to leaks.
type BGPRouter struct {
	Name           string
	DynamicRouting bool   // its option dynamic-routing
	OVNVersion     string // such as "25.03.2", with any suffix; empty passes
	Ports          []Port
	Routes         []Route
}

// Port is a port of the BGP router.
type Port struct {
	Name     string
	Networks []netip.Prefix // its addresses, with their prefix lengths
}

// Route is someone else's static route on the BGP router.
type Route struct {
	ID     string
	Prefix netip.Prefix
}

// Ready reports whether r can advertise leaks under the given settings.
func (r *BGPRouter) Ready(s Settings) error {
	if err := r.ready(s); err != nil {
		return err
	}
	return nil
}

func (r *BGPRouter) ready(s Settings) *Error {
	if s.Advertise == External {
		return nil
	}
	if !r.DynamicRouting {
		return &Error{
			Cause:   ErrNoDynamicRouting,
			Problem: fmt.Sprintf("BGP router %q does not have dynamic routing on", r.Name),
			Remedy:  "set options:dynamic-routing=true on it",
		}
	}
	year, month, patch, known := parseVersion(r.OVNVersion)
	if !known {
		return nil
	}
	version := func() string { return fmt.Sprintf("%d.%02d.%d", year, month, patch) }
	switch release := year*100 + month; {
	case release < 2503:
		return &Error{
			Cause:   ErrOldOVN,
			Problem: fmt.Sprintf("OVN %s has no dynamic routing", version()),
			Remedy:  "upgrade to OVN 25.03 or later",
		}
	case s.Advertise == Hosts && !s.SkipVersionCheck && release == 2503 && (patch < 2 || patch >= 90): // .90 is the branch that became 25.09
		return &Error{
			Cause:   ErrOldOVN,
			Problem: fmt.Sprintf("OVN %s advertises no host routes through an unnumbered link", version()),
			Remedy:  "set advertise to prefixes, or upgrade to OVN 25.03.2, 25.09.0 or later",
		}
	}
	return nil
}

// parseVersion reads the start of "25.03.0-20.41.0-77.6".
func parseVersion(text string) (year, month, patch int, ok bool) {
	for _, number := range [...]*int{&year, &month, &patch} {
		rest := strings.TrimLeft(text, "0123456789")
		var err error
		if *number, err = strconv.Atoi(text[:len(text)-len(rest)]); err != nil {
			return 0, 0, 0, false
		}
		text = strings.TrimPrefix(rest, ".")
	}
	return year, month, patch, true
}

// provider returns the port whose networks contain hop, by longest match.
func (r *BGPRouter) provider(hop netip.Addr) (string, *Error) {
	best, rival, bits := "", "", -1
	for _, port := range r.Ports {
		for _, network := range port.Networks {
			switch {
			case network.Addr() == hop:
				return "", &Error{
					Cause:   ErrNoProvider,
					Problem: fmt.Sprintf("the next hop %v is the address of the BGP router's own port %q", hop, port.Name),
					Remedy:  "give the two routers different addresses",
				}
			case !network.Contains(hop):
			case network.Bits() > bits:
				best, rival, bits = port.Name, "", network.Bits()
			case network.Bits() == bits && port.Name != best:
				rival = port.Name
			}
		}
	}
	switch {
	case best == "":
		return "", &Error{
			Cause:   ErrNoProvider,
			Problem: fmt.Sprintf("no port of BGP router %q reaches the next hop %v", r.Name, hop),
			Remedy:  fmt.Sprintf("give the provider port the external network's %s gateway address, through the providers setting", familyOf(hop)),
		}
	case rival != "":
		return "", &Error{
			Cause:   ErrAmbiguous,
			Problem: fmt.Sprintf("ports %q and %q of the BGP router both reach the next hop %v", best, rival, hop),
			Remedy:  "take that network off one of them",
		}
	}
	return best, nil
}

// overlap returns the first of r's own networks and routes that p overlaps.
func (r *BGPRouter) overlap(p netip.Prefix) *OverlapError {
	for _, port := range r.Ports {
		for _, network := range port.Networks {
			if network.Overlaps(p) {
				return &OverlapError{CIDR: p, Other: network.Masked(), Kind: OverlapConnected, OtherID: port.Name}
			}
		}
	}
	for _, route := range r.Routes {
		if route.Prefix.Bits() > 0 && route.Prefix.Overlaps(p) {
			return &OverlapError{CIDR: p, Other: route.Prefix, Kind: OverlapRoute, OtherID: route.ID}
		}
	}
	return nil
}
