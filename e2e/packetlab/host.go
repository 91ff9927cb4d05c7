package packetlab

import (
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// Host is the leaf or a VM. It answers pings and TCP connections, and tells the
// lab what it saw of them.
type Host struct {
	*lab.Namespace
	Name  string // a VM's is that of its switch port
	Addrs Pair

	pings *pings
}

const (
	tcpPort    = 7
	tcpTimeout = 20 * time.Second
)

// newHost gives addresses to the eth0 of ns, and listens there until the test ends.
func (l *Lab) newHost(t testing.TB, name string, ns *lab.Namespace, addrs Pair) *Host {
	t.Helper()
	h := &Host{Namespace: ns, Name: name, Addrs: addrs, pings: &l.pings}
	var listeners sync.WaitGroup
	t.Cleanup(listeners.Wait)
	for i, family := range families {
		ns.IP(t, "address add %s dev eth0", addrs.OnLink()[i])
		require.NoError(t, ns.Do(func() error {
			echoes, err := family.listen()
			if err != nil {
				return err
			}
			t.Cleanup(func() { echoes.Close() })
			listeners.Go(func() { h.watch(echoes) })

			tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addrs[i], tcpPort)))
			if err != nil {
				return err
			}
			t.Cleanup(func() { tcp.Close() })
			listeners.Go(func() { h.greet(tcp) })
			return nil
		}))
	}
	return h
}

// Greeting is the far end's account of a TCP connection.
type Greeting struct {
	Host     string
	From, To netip.Addr
}

func (h *Host) greet(l net.Listener) {
	addr := func(a net.Addr) netip.Addr { return netip.MustParseAddrPort(a.String()).Addr() }
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		// If this fails, so does the caller's read.
		_ = json.NewEncoder(conn).Encode(Greeting{h.Name, addr(conn.RemoteAddr()), addr(conn.LocalAddr())})
		conn.Close()
	}
}

// Dial opens a TCP connection to another host, and returns its greeting.
func (h *Host) Dial(from, to netip.Addr) (g Greeting, err error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Timeout: tcpTimeout}
	err = h.Do(func() error {
		conn, err := dialer.Dial("tcp", netip.AddrPortFrom(to, tcpPort).String())
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(tcpTimeout)); err != nil {
			return err
		}
		return json.NewDecoder(conn).Decode(&g)
	})
	return g, err
}

// HasRoute reports whether the host's kernel has a route between two addresses.
// It sends nothing, and is quick enough to time a route's arrival with.
func (h *Host) HasRoute(t testing.TB, from, to netip.Addr) bool {
	t.Helper()
	err := h.Do(func() error {
		conn, err := net.DialUDP("udp", &net.UDPAddr{IP: from.AsSlice()}, &net.UDPAddr{IP: to.AsSlice(), Port: tcpPort})
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if errors.Is(err, syscall.ENETUNREACH) {
		return false
	}
	require.NoError(t, err)
	return true
}
