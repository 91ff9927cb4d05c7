package packetlab

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// initialTTL is what every ping starts with.
const initialTTL = 64

// family is what differs between IPv4 and IPv6.
type family struct {
	flag           string // for ip
	everywhere     string // the default route
	network        string // for a raw socket
	request, reply icmp.Type
}

// families is in the order of a [Pair].
var families = [2]family{
	{"-4", "0.0.0.0/0", "ip4:1", ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply},
	{"-6", "::/0", "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply},
}

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return families[0]
	}
	return families[1]
}

// echo is an echo request or reply as it arrived.
type echo struct {
	id    int
	reply bool
	from  netip.Addr
	ttl   int
}

// sendEcho sends a request from the calling thread's namespace.
func sendEcho(id int, from, to netip.Addr) error {
	f := familyOf(to)
	conn, err := icmp.ListenPacket(f.network, from.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if to.Is4() {
		err = conn.IPv4PacketConn().SetTTL(initialTTL)
	} else {
		err = conn.IPv6PacketConn().SetHopLimit(initialTTL)
	}
	if err != nil {
		return err
	}
	packet, err := (&icmp.Message{Type: f.request, Body: &icmp.Echo{ID: id}}).Marshal(nil)
	if err != nil {
		return err
	}
	_, err = conn.WriteTo(packet, &net.IPAddr{IP: to.AsSlice()})
	return err
}

// echoSocket sees every echo of one family that reaches its namespace.
type echoSocket struct {
	*icmp.PacketConn
	family family
}

func (f family) listen() (echoSocket, error) {
	conn, err := icmp.ListenPacket(f.network, "")
	if err != nil {
		return echoSocket{}, err
	}
	if v4 := conn.IPv4PacketConn(); v4 != nil {
		err = v4.SetControlMessage(ipv4.FlagTTL, true)
	} else {
		err = conn.IPv6PacketConn().SetControlMessage(ipv6.FlagHopLimit, true)
	}
	if err != nil {
		err = errors.Join(err, conn.Close())
	}
	return echoSocket{conn, f}, err
}

// next waits for an echo, and skips other messages.
func (s echoSocket) next() (echo, error) {
	packet := make([]byte, 1500)
	for {
		n, ttl, from, err := s.read(packet)
		if err != nil {
			return echo{}, err
		}
		m, err := icmp.ParseMessage(s.family.request.Protocol(), packet[:n])
		if err != nil {
			continue
		}
		if body, ok := m.Body.(*icmp.Echo); ok {
			return echo{body.ID, m.Type == s.family.reply, netip.MustParseAddr(from.String()), ttl}, nil
		}
	}
}

func (s echoSocket) read(packet []byte) (n, ttl int, from net.Addr, err error) {
	if v4 := s.IPv4PacketConn(); v4 != nil {
		n, control, from, err := v4.ReadFrom(packet)
		if err != nil {
			return 0, 0, nil, err
		}
		return n, control.TTL, from, nil
	}
	n, control, from, err := s.IPv6PacketConn().ReadFrom(packet)
	if err != nil {
		return 0, 0, nil, err
	}
	return n, control.HopLimit, from, nil
}
