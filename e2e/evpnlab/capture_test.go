package evpnlab_test

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovnleak/ovnleak/internal/lab"
)

const (
	tcp, udp   = 6, 17
	genevePort = 6081
)

// A packet is what the tests need of an IP packet.
type packet struct {
	from, to netip.Addr
	protocol byte
	size     int
	fragment bool // only of IPv4
	payload  []byte
}

// parseFrame returns the IP packet in an Ethernet frame, or the zero packet.
func parseFrame(frame []byte) packet {
	if len(frame) < 14 {
		return packet{}
	}
	switch etherType, ip := binary.BigEndian.Uint16(frame[12:]), frame[14:]; {
	case etherType == 0x0800 && len(ip) >= 20:
		const moreFragmentsAndOffset = 0x3fff
		return packet{
			from: netip.AddrFrom4([4]byte(ip[12:])), to: netip.AddrFrom4([4]byte(ip[16:])), protocol: ip[9], size: len(ip),
			fragment: binary.BigEndian.Uint16(ip[6:])&moreFragmentsAndOffset != 0, payload: ip[4*(ip[0]&0xf):],
		}
	case etherType == 0x86dd && len(ip) >= 40:
		return packet{from: netip.AddrFrom16([16]byte(ip[8:])), to: netip.AddrFrom16([16]byte(ip[24:])), protocol: ip[6], size: len(ip), payload: ip[40:]}
	}
	return packet{}
}

// inner returns the packet that p carries by VXLAN or Geneve, and that tunnel's name.
func (p packet) inner() (inner packet, tunnel string) {
	const headers = 16 // UDP's, and the tunnel's without options
	if p.protocol != udp || p.fragment || len(p.payload) < headers {
		return packet{}, ""
	}
	switch binary.BigEndian.Uint16(p.payload[2:]) {
	case vxlanPort:
		return parseFrame(p.payload[headers:]), "VXLAN"
	case genevePort:
		options := 4 * int(p.payload[8]&0x3f)
		return parseFrame(p.payload[headers+options:]), "Geneve"
	}
	return packet{}, ""
}

// packets returns the IP packets that a tap has seen since the last call.
func packets(t testing.TB, tap *lab.Tap) (all []packet) {
	t.Helper()
	for _, frame := range tap.Frames(t) {
		if p := parseFrame(frame); p.from.IsValid() {
			all = append(all, p)
		}
	}
	return all
}

// crossings makes the flows' connections, and returns each way by which one of
// their packets crossed the underlay, such as "leaf1 to ch2 by VXLAN".
func (s *site) crossings(t *testing.T, flows ...flow) (ways []string) {
	t.Helper()
	names := map[netip.Addr]string{}
	for _, l := range s.leaves {
		names[l.vtep] = l.name
	}
	for _, n := range s.nodes {
		names[n.vtep] = n.Name
	}
	tap := s.switches.Tap(t, "underlay")
	carry(t, flows...)

	// An earlier connection may still be sending, so one counts only from its SYN.
	const flags, syn, ack = 13, 0x02, 0x10
	opened := map[[2]netip.AddrPort]bool{}
	for _, outer := range packets(t, tap) {
		p, tunnel := outer.inner()
		if p.protocol != tcp {
			continue
		}
		from := netip.AddrPortFrom(p.from, binary.BigEndian.Uint16(p.payload))
		to := netip.AddrPortFrom(p.to, binary.BigEndian.Uint16(p.payload[2:]))
		if p.payload[flags]&(syn|ack) == syn {
			opened[[2]netip.AddrPort{from, to}], opened[[2]netip.AddrPort{to, from}] = true, true
		}
		if opened[[2]netip.AddrPort{from, to}] {
			ways = append(ways, names[outer.from]+" to "+names[outer.to]+" by "+tunnel)
		}
	}
	slices.Sort(ways)
	return slices.Compact(ways)
}

// thereAndBack returns the crossings of a connection that goes straight between two machines.
func thereAndBack(a, b, tunnel string) []string {
	return []string{a + " to " + b + " by " + tunnel, b + " to " + a + " by " + tunnel}
}
