package packetlab

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// Host is a VM, or a machine outside the cloud. It answers pings and TCP connections, and tells the
// lab what it saw of them.
type Host struct {
	*lab.Namespace
	Name  string // a VM's is that of its switch port
	Addrs Pair

	pings *Pings
}

// boot plugs a VM into the switch port of the same name.
func (s *Site) boot(t testing.TB, chassis *lab.Chassis, name, mac string, addrs, gateway Pair) *Host {
	t.Helper()
	ns := lab.NewNamespace(t)
	chassis.Plug(t, name, ns)
	ns.IP(t, "link set eth0 address %s mtu %d", mac, tenantMTU)
	vm := NewHost(t, name, ns, addrs, &s.pings)
	for _, via := range gateway {
		ns.IP(t, "route add default via %v", via)
	}
	return vm
}

// NewHost gives addresses to the eth0 of ns, and listens there until the test ends.
// Hosts that can reach each other must share pings.
func NewHost(t testing.TB, name string, ns *lab.Namespace, addrs Pair, pings *Pings) *Host {
	t.Helper()
	h := &Host{Namespace: ns, Name: name, Addrs: addrs, pings: pings}
	var listeners sync.WaitGroup
	t.Cleanup(listeners.Wait)
	for i, family := range families {
		ns.AddAddress(t, "eth0", addrs.OnLink()[i])
		require.NoError(t, ns.Do(func() error {
			echoes, err := family.listen()
			if err != nil {
				return err
			}
			t.Cleanup(func() { echoes.Close() })
			listeners.Go(func() { h.watch(echoes) })

			tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addrs[i], TCPPort)))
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

// HasRoute reports whether the host's kernel has a route between two addresses.
// It sends nothing, and is quick enough to time a route's arrival with.
func (h *Host) HasRoute(t testing.TB, from, to netip.Addr) bool {
	t.Helper()
	err := h.Do(func() error {
		conn, err := net.DialUDP("udp", &net.UDPAddr{IP: from.AsSlice()}, &net.UDPAddr{IP: to.AsSlice(), Port: TCPPort})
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
