package planner

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// bgpRouter is what others own around our rows. States share its slices.
type bgpRouter struct {
	uuid         string // empty exactly when fault is set
	fault        error
	dynamic      string // its option, as written
	redistribute string
	ports        []port // by name
	routes       []foreignRoute

	// watched is every route in the database that could be in a leak's way if
	// it were on this router. No guard can ask which router a route is on
	// without listing ours too.
	watched []string

	global, version string // NB_Global's UUID, and what northd wrote there
	globalOptions   map[string]string
}

const default4, default6 = "0.0.0.0/0", "::/0"

type foreignRoute struct {
	uuid string
	text string // the prefix, as written
	path
}

// port is someone else's port on the BGP router.
type port struct {
	uuid, name   string
	networks     []string
	redistribute redistribute
	otherOptions map[string]string
}

func (p port) options() map[string]string {
	options := maps.Clone(p.otherOptions)
	if p.redistribute.set {
		options[optRedistribute] = p.redistribute.list
	}
	return options
}

func (b *bgpRouter) hasPort(name string) bool {
	return slices.ContainsFunc(b.ports, func(p port) bool { return p.name == name })
}

// rules returns the router as admission sees it: with the provider addresses
// that the settings ask for, since every plan puts those in place.
func (b *bgpRouter) rules(name string, s leak.Settings, added map[string]ledger.Added) *leak.BGPRouter {
	r := &leak.BGPRouter{Name: name, DynamicRouting: strings.EqualFold(b.dynamic, "true"), OVNVersion: b.version}
	for _, p := range b.ports {
		if networks, _ := p.withNetworks(s.Providers[p.name], added[p.name].Networks); len(networks) > 0 {
			r.Ports = append(r.Ports, leak.Port{Name: p.name, Networks: wire.ParsePrefixes(networks)})
		}
	}
	for _, route := range b.routes {
		r.Routes = append(r.Routes, leak.Route{ID: route.uuid, Prefix: route.prefix})
	}
	return r
}

// exit returns the port that someone else's route leaves by, if any.
func (s *State) exit(r foreignRoute) string {
	hop, err := netip.ParseAddr(r.nextHop)
	if err != nil {
		return ""
	}
	if r.port == "" {
		r.port, _ = s.domain.Provider(leak.Leak{NextHop: hop})
	}
	return r.port
}

// alsoAdvertised reports the routes of others that "static" on a port takes along.
func (s *State) alsoAdvertised(port string) (findings []leak.Finding) {
	for _, r := range s.router.routes {
		switch hop, _ := netip.ParseAddr(r.nextHop); {
		case s.exit(r) == port:
			findings = append(findings, finding(leak.ForeignRoute, leak.Warning, "",
				"someone else's %v leaves by provider port %q, so it is advertised with the leaks; delete it, or filter it in the BGP daemon", r.path, port))
		case r.port == "" && hop.Is6() && hop.IsLinkLocalUnicast():
			// Every port has that network, and northd takes the first in hash
			// order. Neutron's default route is like this.
			findings = append(findings, finding(leak.ForeignRoute, leak.Warning, "",
				"someone else's %v has no output port, so OVN may pick provider port %q and advertise it with the leaks; set its output_port, or filter it in the BGP daemon", r.path, port))
		}
	}
	return findings
}

// staticIsSafe reports whether a port may redistribute static routes. Before
// 25.03.2, northd writes a prefix once for each route that has it, breaks an
// index of the Southbound database, and retries for ever: the whole cloud stops
// converging.
func (s *State) staticIsSafe(port string) error {
	settings := s.domain.Settings
	ovn := leak.BGPRouter{DynamicRouting: true, OVNVersion: s.router.version}
	if settings.Advertise != leak.Prefixes || ovn.Ready(leak.Settings{SkipVersionCheck: settings.SkipVersionCheck}) == nil {
		return nil
	}
	seen := map[netip.Prefix]bool{}
	for _, r := range s.router.routes {
		if s.exit(r) != port {
			continue
		}
		if seen[r.prefix] {
			return &leak.Error{
				Cause:   leak.ErrOldOVN,
				Problem: fmt.Sprintf("several static routes to %v leave by provider port %q, and advertising them would stall northd", r.prefix, port),
				Remedy:  "keep only one of them, or upgrade to OVN 25.03.2 or later",
			}
		}
		seen[r.prefix] = true
	}
	return nil
}

// withNetworks returns the port's networks once it holds want, and which of
// them are then ours to take back.
func (p port) withNetworks(want, added []netip.Prefix) (networks []string, ours []netip.Prefix) {
	networks = slices.DeleteFunc(slices.Clone(p.networks), func(text string) bool {
		n, _ := wire.ParsePrefix(text)
		return slices.Contains(added, n) && !slices.Contains(want, n)
	})
	present := wire.ParsePrefixes(networks)
	for _, n := range want {
		missing := !slices.Contains(present, n)
		if missing {
			networks = append(networks, n.String())
		}
		if missing || slices.Contains(added, n) {
			ours = append(ours, n)
		}
	}
	return networks, ours
}

// redistribute is a port's own list of what to advertise. When set, even to
// nothing, it replaces the router's.
type redistribute struct {
	list string
	set  bool
}

const static = "static"

func hasStatic(list string) bool { return slices.Contains(strings.Split(list, ","), static) }

func (r redistribute) or(inherited string) string {
	if r.set {
		return r.list
	}
	return inherited
}

// withStatic returns the port's list with "static" in effect, or without what
// we added to it, and notes in added what to take back later.
func (r redistribute) withStatic(want bool, inherited string, added *ledger.Added) redistribute {
	theirs := r
	switch {
	case added.Redistribute == "" || !hasStatic(r.list):
	case added.Inherited && r.list == added.Redistribute:
		theirs = redistribute{}
	case want:
		added.Redistribute, added.Inherited = r.list, false
		return r
	default:
		rest := slices.DeleteFunc(strings.Split(r.list, ","), func(s string) bool { return s == static })
		theirs.list = strings.Join(rest, ",")
	}
	added.Redistribute, added.Inherited = "", false
	if !want || hasStatic(theirs.or(inherited)) {
		return theirs
	}
	added.Redistribute, added.Inherited = strings.TrimPrefix(theirs.or(inherited)+","+static, ","), !theirs.set
	return redistribute{added.Redistribute, true}
}
