package nb

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Switch returns the switch with a UUID.
func (s *Snapshot) Switch(uuid string) Switch {
	if row := s.Row(uuid); row != nil && row.table == wire.Switch {
		return Switch{row}
	}
	return Switch{}
}

// Ports returns the ports of a switch.
func (s *Snapshot) Ports(sw Switch) []SwitchPort { return As[SwitchPort](s.Children(sw.Row, "ports")) }

// Faces returns the router port that a switch port is joined to.
func (s *Snapshot) Faces(p SwitchPort) RouterPort {
	if p.Type() != "router" {
		return RouterPort{}
	}
	return RouterPort{first(s.Named(wire.RouterPort, p.Option(OptRouterPort)))}
}

// Peer returns the switch port that a router port is joined to.
func (s *Snapshot) Peer(p RouterPort) SwitchPort {
	if p.Row == nil {
		return SwitchPort{}
	}
	return SwitchPort{first(s.Peers(p))}
}

// Peers returns the switch ports that face a router port. OVN expects at most one.
func (s *Snapshot) Peers(p RouterPort) []*Row { return s.find(wire.SwitchPort, byPeer, p.Name()) }

// SwitchOf returns the switch that a router port is on.
func (s *Snapshot) SwitchOf(p RouterPort) Switch { return Switch{first(s.Parents(s.Peer(p).Row))} }

// RouterOf returns the router that a port belongs to.
func (s *Snapshot) RouterOf(p RouterPort) Router { return Router{first(s.Parents(p.Row))} }

// Localnet returns the port that joins a switch to a physical network. Of several,
// it returns any one.
func (s *Snapshot) Localnet(sw Switch) SwitchPort {
	return SwitchPort{first(s.find(wire.SwitchPort, localnetOn, sw.UUID()))}
}

// Segment is a layer 2 domain: all the switches on one physical network and VLAN,
// or else one switch alone. Segments are comparable.
type Segment struct {
	Physical, VLAN string
	isolated       string // the switch's UUID
}

// SegmentOf returns the segment that a router port is on, or the zero value if
// it is on no switch.
func (s *Snapshot) SegmentOf(p RouterPort) Segment { return s.Segment(s.SwitchOf(p)) }

// Segment returns the segment of a switch.
func (s *Snapshot) Segment(sw Switch) Segment {
	if localnet := s.Localnet(sw); localnet.Row != nil {
		return Segment{Physical: localnet.Option("network_name"), VLAN: localnet.VLAN()}
	}
	return Segment{isolated: sw.UUID()}
}

// ApartFrom reports whether two segments are different VLANs of one physical network.
// Of two physical networks the rows prove nothing: one may be a VLAN of the other.
func (s Segment) ApartFrom(other Segment) bool {
	return s.Physical != "" && s.Physical == other.Physical && s.VLAN != other.VLAN
}

// Apart reports whether the rows prove that no frame passes between two router
// ports. They never do if a port's switch has several localnet ports.
func (s *Snapshot) Apart(p, q RouterPort) bool {
	oneLocalnet := func(port RouterPort) bool { return len(s.uuids(localnetOn, s.SwitchOf(port).UUID())) == 1 }
	return s.SegmentOf(p).ApartFrom(s.SegmentOf(q)) && oneLocalnet(p) && oneLocalnet(q)
}

// CutOff reports whether the BGP router has ports on physical networks, and all
// of them are apart from a gateway port.
func (s *Snapshot) CutOff(gateway RouterPort) bool {
	apart := false
	for _, port := range s.bgp.Ports {
		if s.SegmentOf(port).Physical != "" {
			if apart = s.Apart(port, gateway); !apart {
				break
			}
		}
	}
	return apart
}

func (s Segment) String() string {
	switch {
	case s.Physical == "":
		return "no physical network"
	case s.VLAN == "":
		return fmt.Sprintf("physical network %q", s.Physical)
	}
	return fmt.Sprintf("VLAN %s of physical network %q", s.VLAN, s.Physical)
}

// RouterNames returns the names that the row of a leak's router may have: its
// ID as it is, or as Neutron writes it.
func RouterNames(l leak.Leak) [2]string { return [...]string{l.RouterID, NeutronPrefix + l.RouterID} }

// OnNeutronsSwitch reports whether a leak's switch has the name that Neutron gives its network's.
func OnNeutronsSwitch(l leak.Leak) bool { return l.Switch == NeutronPrefix+l.NetworkID }

// HasInterface reports whether a router has a port on a switch, with an address on a subnet.
func (s *Snapshot) HasInterface(router Router, sw Switch, cidr netip.Prefix) bool {
	return router.Row != nil && slices.ContainsFunc(s.Ports(sw), func(p SwitchPort) bool {
		port := s.Faces(p)
		return slices.ContainsFunc(port.Networks(), cidr.Overlaps) && s.RouterOf(port) == router
	})
}

// TenantRouter returns the router that has a leak's gateway, or should have.
//
// A host's ID for a router need not be the name of its row, and may name a router
// that is further in than the gateway. So a router that has the leak's next hop counts
// if it carries the traffic to the leak's switch, by way of the named router if there
// is one. Failing both, it is any router with an interface on the subnet.
func (s *Snapshot) TenantRouter(l leak.Leak, sw Switch) Router {
	named := s.namedRouter(l)
	if IsNeutrons(named.Row) || s.Gateway(named, l.NextHop).Row != nil {
		return named
	}
	for _, holder := range s.RoutersWith(l.NextHop) {
		if way := s.Way(holder, sw, l.CIDR); len(way) > 0 && (named.Row == nil || slices.Contains(way, named)) {
			return holder
		}
	}
	if named.Row != nil {
		return named
	}
	for _, p := range s.Ports(sw) {
		if port := s.Faces(p); slices.ContainsFunc(port.Networks(), l.CIDR.Overlaps) {
			return s.RouterOf(port)
		}
	}
	return Router{}
}

// namedRouter returns the only router that has one of a leak's [RouterNames].
func (s *Snapshot) namedRouter(l leak.Leak) Router {
	for _, name := range RouterNames(l) {
		if named := s.Named(wire.Router, name); len(named) == 1 {
			return Router{named[0]}
		}
	}
	return Router{}
}

// RoutersWith returns the routers that have an address on a port of theirs.
func (s *Snapshot) RoutersWith(addr netip.Addr) (routers []Router) {
	for _, port := range s.find(wire.RouterPort, byAddress, addr.String()) {
		routers = append(routers, As[Router](s.Parents(port))...)
	}
	return routers
}

// GatewayOf returns the port of a leak's router that has its next hop.
func (s *Snapshot) GatewayOf(r ledger.Record) RouterPort {
	return s.Gateway(s.TenantRouter(r.Leak, s.Switch(r.SwitchUUID)), r.Leak.NextHop)
}

// Gateway returns the port on which a router has an address. It goes by the
// router, because an address that one tenant gives up is soon another's.
func (s *Snapshot) Gateway(r Router, addr netip.Addr) RouterPort {
	for _, port := range As[RouterPort](s.find(wire.RouterPort, byAddress, addr.String())) {
		if r.Row != nil && s.RouterOf(port) == r {
			return port
		}
	}
	return RouterPort{}
}
