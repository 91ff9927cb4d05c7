package nb

import (
	"fmt"
	"net/netip"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// PhysicalSegment returns the segment of a physical network and a VLAN, where 0 is none.
func PhysicalSegment(network string, vlan int) Segment {
	return Segment{Physical: network, VLAN: Number(vlan).Only()}
}

// SwitchesOn returns the switches of a segment.
func (s *Snapshot) SwitchesOn(segment Segment) (switches []Switch) {
	if sw := s.Switch(segment.isolated); sw.Row != nil {
		return []Switch{sw}
	}
	seen := map[Switch]bool{}
	for _, localnet := range s.find(wire.SwitchPort, byPhysical, segment.Physical) {
		for _, sw := range As[Switch](s.Parents(localnet)) {
			if s.Segment(sw) == segment && !seen[sw] {
				switches, seen[sw] = append(switches, sw), true
			}
		}
	}
	return switches
}

// GatewaysOn returns the ports that routers other than the BGP router have on a segment.
func (s *Snapshot) GatewaysOn(segment Segment) (gateways []RouterPort) {
	for _, sw := range s.SwitchesOn(segment) {
		for _, p := range s.Ports(sw) {
			if port := s.Faces(p); port.Row != nil && s.RouterOf(port).Row != s.bgp.Row {
				gateways = append(gateways, port)
			}
		}
	}
	return gateways
}

// An Occupant is something that answers for an address.
type Occupant struct {
	Name   string // for people
	Router Router // set if the address is a router's own, or the source that it gives its tenants' traffic
	SNAT   bool   // only a rule has the address, and no port

	Port   SwitchPort // that gets the address's frames
	Switch Switch
}

// Occupants returns the ports and NAT rules of a segment, by address.
func (s *Snapshot) Occupants(segment Segment) map[netip.Addr][]Occupant {
	found := map[netip.Addr][]Occupant{}
	for _, sw := range s.SwitchesOn(segment) {
		for _, p := range s.Ports(sw) {
			router := s.RouterOf(s.Faces(p))
			port := Occupant{Name: fmt.Sprintf("port %q", p.Name()), Router: router, Port: p, Switch: sw}
			if router.Row != nil {
				port.Name = fmt.Sprintf("router %q", router.Name())
			}
			for _, addr := range s.Addresses(p) {
				found[addr] = append(found[addr], port)
			}
			if addr := s.Faces(p).LinkLocal(); addr.IsValid() {
				found[addr] = append(found[addr], port)
			}
			for _, nat := range As[NAT](s.Children(router.Row, "nat")) {
				rule := Occupant{Name: "a floating IP of " + port.Name, Port: p, Switch: sw}
				if nat.Type() == "snat" {
					rule.Name, rule.Router, rule.SNAT = "an SNAT rule of "+port.Name, router, true
				}
				found[nat.External()] = append(found[nat.External()], rule)
			}
		}
	}
	return found
}
