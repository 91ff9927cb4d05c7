package speaker

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/osrg/gobgp/v4/pkg/config/oc"
	"github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"github.com/osrg/gobgp/v4/pkg/server"
)

const (
	bfdInterval = 300 * time.Millisecond
	bfdMisses   = 3

	bfdPort         = 3784 // RFC 5881
	multihopBFDPort = 4784 // RFC 5883
)

// claimBFDPort fails if the port is taken. GoBGP would share it, and miss packets.
func claimBFDPort(port int) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: port})
	if err != nil {
		return nil, fmt.Errorf("BFD needs its port to itself; stop the host's other BFD daemon, or do without: %w", err)
	}
	return conn, nil
}

// checkBFDPort fails if GoBGP could not have its port.
func checkBFDPort() error {
	conn, err := claimBFDPort(bfdPort)
	if err != nil {
		return err
	}
	return conn.Close()
}

// needsMultihopBFD reports whether a peer may send BFD to the multihop port. FRR does
// once a neighbour with an address has TTL security, even of one hop.
func (p Peer) needsMultihopBFD() bool { return p.BFD && p.TTLSecurity > 0 && p.Interface == "" }

// multihopBFD runs GoBGP's BFD sessions on the multihop port, where GoBGP does not listen.
// A peer keeps its single-hop session too, and answers whichever it prefers. A session that
// never comes up has no effect. The zero value has no port and no sessions.
type multihopBFD struct {
	conn    *net.UDPConn
	reading sync.WaitGroup

	mu       sync.Mutex
	sessions map[netip.Addr]*bfdSession
}

type bfdSession struct {
	machine interface { // GoBGP does not export its type, nor show its state
		Rx(*bfd.BFDHeader) bool
		Stop()
	}
	upUntil time.Time // when the peer's latest word that the session is up expires
}

func (m *multihopBFD) open() (err error) {
	if m.conn, err = claimBFDPort(multihopBFDPort); err == nil {
		m.sessions = map[netip.Addr]*bfdSession{}
		m.reading.Go(m.read)
	}
	return err
}

// add starts a session, whose failure ends the engine's BGP session with that peer.
func (m *multihopBFD) add(e *engine, peer netip.Addr) {
	interval := uint32(bfdInterval.Microseconds())
	config := oc.BfdConfig{Port: multihopBFDPort, DesiredMinimumTxInterval: interval, RequiredMinimumReceive: interval, DetectionMultiplier: bfdMisses}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sessions[peer] = &bfdSession{machine: server.NewBfdPeer(e.bgp, e.journal.forGoBGP, peer, config, "")}
}

// read hands each packet to its sender's session, until the port is closed.
func (m *multihopBFD) read() {
	buffer := make([]byte, 256) // a packet gives its length in one byte
	for {
		n, from, err := m.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if packet := new(bfd.BFDHeader); err == nil && packet.UnmarshalBinary(buffer[:n]) == nil {
			m.deliver(from.Addr().Unmap(), packet)
		}
	}
}

func (m *multihopBFD) deliver(from netip.Addr, packet *bfd.BFDHeader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	session := m.sessions[from]
	if session == nil {
		return
	}
	session.machine.Rx(packet)
	if session.upUntil = (time.Time{}); packet.State == bfd.StateUp {
		interval := max(bfdInterval, time.Duration(packet.DesiredMinTxInterval)*time.Microsecond)
		session.upUntil = time.Now().Add(time.Duration(packet.DetectTimeMultiplier) * interval)
	}
}

// up reports whether there is a session with a peer, and it is up.
func (m *multihopBFD) up(peer netip.Addr) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sessions[peer] != nil && time.Now().Before(m.sessions[peer].upUntil)
}

// close must come before the engine stops, since a session may be calling it.
func (m *multihopBFD) close() error {
	if m.conn == nil {
		return nil
	}
	err := m.conn.Close()
	m.reading.Wait()
	for _, session := range m.sessions {
		session.machine.Stop()
	}
	return err
}
