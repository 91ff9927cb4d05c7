package nb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// BGPRouter is the router that faces the fabric, and what others have put on it.
// Its row is nil unless exactly one router has its name.
type BGPRouter struct {
	Router
	Name   string
	Ports  []RouterPort // theirs, by name
	Routes []Route      // theirs, by prefix

	// SpansChassis says that their ports are bound to two or more chassis in all, so
	// that traffic from the fabric can enter at any of those.
	SpansChassis bool

	// Global is the NB_Global row, in which northd reports its version.
	Global *Row

	namesakes int
}

// BGPRouter returns the router that the snapshot was taken for.
func (s *Snapshot) BGPRouter() *BGPRouter { return &s.bgp }

func (s *Snapshot) findBGPRouter() BGPRouter {
	named := s.Named(wire.Router, s.bgp.Name)
	b := BGPRouter{Name: s.bgp.Name, Global: first(s.find(wire.Global, inTable, wire.Global)), namesakes: len(named)}
	if len(named) != 1 {
		return b
	}
	b.Row = named[0]
	b.Ports = As[RouterPort](s.find(wire.RouterPort, theirsOn, b.UUID()))
	b.Routes = As[Route](s.find(wire.StaticRoute, theirsOn, b.UUID()))
	slices.SortFunc(b.Ports, func(p, q RouterPort) int { return strings.Compare(p.Name(), q.Name()) })
	slices.SortStableFunc(b.Routes, func(p, q Route) int { return strings.Compare(p.Text("ip_prefix"), q.Text("ip_prefix")) })
	b.SpansChassis = s.spanChassis(b.Ports)
	return b
}

// Fault returns why the router has no row, or nil if it has one.
func (b *BGPRouter) Fault() error {
	switch b.namesakes {
	case 1:
		return nil
	case 0:
		return &leak.Error{
			Cause: leak.ErrNoBGPRouter, Problem: fmt.Sprintf("there is no logical router %q", b.Name),
			Remedy: "name the one that exists, create it with init, or set advertise to external",
		}
	}
	return &leak.Error{
		Cause: leak.ErrAmbiguous, Problem: fmt.Sprintf("%d logical routers are named %q", b.namesakes, b.Name),
		Remedy: "rename or delete all but the BGP router",
	}
}

// Port returns their port of this name.
func (b *BGPRouter) Port(name string) RouterPort {
	if i, found := slices.BinarySearchFunc(b.Ports, name, func(p RouterPort, name string) int { return strings.Compare(p.Name(), name) }); found {
		return b.Ports[i]
	}
	return RouterPort{}
}

// Version returns what northd reports as its version, such as
// "25.03.0-20.41.0-77.6", or "" if it has never run.
func (b *BGPRouter) Version() string { return b.Global.Option(OptVersion) }

// Redistributes returns the list of what a port advertises, with commas between.
// A port's own list replaces the router's, even when it is empty.
func (b *BGPRouter) Redistributes(p RouterPort) string {
	if list, own := p.Get("options").Lookup(OptRedistribute); own {
		return list
	}
	return b.Option(OptRedistribute)
}
