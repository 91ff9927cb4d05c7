package evpnlab_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// The yardsticks are provider networks that no agent serves.
var (
	// wired is a plain provider network: a wire joins the leaf to every chassis.
	wired = provider{"br-wire", subnet{"198.18.1.", "2001:db8:1::"}}
	// bridged is a layer-2 VNI between the leaf and the gateway's chassis. Its packets
	// take the same way as those of an agent that speaks BGP, but for the hop.
	bridged = provider{"br-l2", subnet{"198.18.2.", "2001:db8:2::"}}
	// direct is cabled straight to FRR's VRF on the gateway's chassis. Its packets take
	// the same way as those of an agent beside FRR, but for the hop.
	direct = provider{"br-vrf", subnet{"198.18.3.", "2001:db8:3::"}}
)

// bootWired starts a VM with floating IPs on the network [wired].
func (s *site) bootWired(b *testing.B, on *node) *vm {
	b.Helper()
	s.addProvider(b, wired)
	s.wire(b, wired)
	v := s.bootFloating(b, s.addRouter(b, "wired", wired, 5), 60, on)
	s.awaitFlows(b, s.both(v)...)
	return v
}

// bootBridged starts a VM with floating IPs on the network [bridged].
func (s *site) bootBridged(b *testing.B) *vm {
	b.Helper()
	n, leaf := s.gateway(), s.leaves[0]
	const vxlan = "link add vxlan-200 netns %s mtu %d type vxlan id 200 local %v remote %v dstport %d nolearning"
	leaf.machine.IP(b, vxlan, leaf.Path(), vniMTU, leaf.vtep, n.vtep, vxlanPort)
	leaf.IP(b, "link add br-200 up type bridge") // as FRR needs for any VNI, and as the agents' has
	leaf.IP(b, "link set vxlan-200 master br-200 up")
	addAddresses(b, leaf.Namespace, "br-200", bridged.host(1))
	n.IP(b, vxlan, n.Path(), vniMTU, n.vtep, leaf.vtep, vxlanPort)
	n.IP(b, "link set vxlan-200 arp off up")
	n.VSCtl(b, "add-port", bridged.name, "vxlan-200")
	s.addProvider(b, bridged)
	v := s.bootFloating(b, s.addRouter(b, "bridged", bridged, 6), 61, n)
	s.awaitFlows(b, s.both(v)...)
	return v
}

// bootDirect starts a VM with floating IPs on the network [direct].
func (s *site) bootDirect(b *testing.B) *vm {
	b.Helper()
	n := s.gateway()
	n.Cable(b, direct.name, n.vrf.Namespace, "direct")
	addAddresses(b, n.vrf.Namespace, "direct", direct.host(1))
	s.addProvider(b, direct)
	v := s.bootFloating(b, s.addRouter(b, "direct", direct, 7), 62, n)
	for _, addr := range v.floating {
		n.vrf.IP(b, "route add %v dev direct", addr) // which FRR announces
	}
	s.awaitTraffic(b, v)
	return v
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// A probe is one ping of a stream.
type probe struct {
	packetlab.Ping
	sent time.Time
}

// answered reports whether a reply came, and from the address that was asked.
func (p probe) answered() bool { return p.Fate().ReplyFrom == p.To }

// every calls f at an interval until stop is called.
func every(interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			f()
		}
	})
	return func() { cancel(); running.Wait() }
}

// BenchmarkBindingToReply moves a VM cold, and times from the Southbound database
// showing its new chassis to the client's first reply from its floating IP. The
// yardstick is a VM on a plain provider network, which moves by turns with it.
func BenchmarkBindingToReply(b *testing.B) {
	for name, mode := range modes {
		b.Run(name, func(b *testing.B) {
			mode.more = []provider{wired}
			s := start(b, mode)
			sb := s.ovn.SBClient(b)
			v, yardstick := s.residents[0], s.bootWired(b, s.nodes[0])
			var times, plainTimes []float64
			for move := 1; b.Loop(); move++ {
				times = append(times, s.bindingToReply(b, sb, v, s.nodes[move%3]))
				plainTimes = append(plainTimes, s.bindingToReply(b, sb, yardstick, s.nodes[move%3]))
			}
			b.ReportMetric(0, "ns/op") // it would count the unplugging
			b.ReportMetric(median(times), "median-ms")
			b.ReportMetric(slices.Max(times), "worst-ms")
			b.ReportMetric(median(plainTimes), "wire-median-ms")
			b.ReportMetric(slices.Max(plainTimes), "wire-worst-ms")
		})
	}
}

// bindingToReply moves a VM, pings it every 5 ms, and returns milliseconds.
func (s *site) bindingToReply(b *testing.B, sb lab.Transactor, v *vm, to *node) float64 {
	b.Helper()
	v.node.Unplug(b, v.Name)
	s.awaitRoutes(b, v.floating)
	s.nb(b, "set Logical_Switch_Port %s options:requested-chassis=%s", v.Name, to.Name)
	v.cable(b, to)
	v.runOn(b, to)
	s.sync(b)

	bound := wire.Exists("Port_Binding", s.ovn.SBCtl(b, "get", "Port_Binding", v.Name, "_uuid"),
		wire.Equal("chassis", ovsdb.UUID{GoUUID: s.ovn.SBCtl(b, "get", "Chassis", to.Name, "_uuid")}))
	bound.Timeout = nil // the server answers as soon as it holds
	var plugging sync.WaitGroup
	defer plugging.Wait()
	plugging.Go(func() { v.addPort(b, to) })
	lab.Transact(b, sb, bound)
	start := time.Now()

	var probes []probe
	for !slices.ContainsFunc(probes, probe.answered) {
		require.Less(b, time.Since(start), patience, "no reply")
		if len(probes) == 0 || time.Since(probes[len(probes)-1].sent) >= 5*time.Millisecond {
			probes = append(probes, s.probe(b, v))
		}
		time.Sleep(time.Millisecond)
	}
	return time.Since(start).Seconds() * 1000
}

// probe pings a VM's IPv4 floating IP from the client.
func (s *site) probe(b *testing.B, v *vm) probe {
	p := probe{s.client.Ping(s.client.Addrs[0], v.floating[0]), time.Now()}
	p.Send(b)
	return p
}

// BenchmarkThroughput sends over one TCP connection to a floating IP and back, by
// turns through an agent's hop and through each yardstick, to VMs on one chassis.
// It reports the median rate, and the median of each turn's ratio to the yardsticks.
func BenchmarkThroughput(b *testing.B) {
	const size = 16 << 20
	for name, mode := range modes {
		b.Run(name, func(b *testing.B) {
			mode.more = []provider{wired, bridged, direct}
			s := start(b, mode)
			vms := []*vm{s.residents[2], s.bootWired(b, s.gateway()), s.bootBridged(b)}
			units := []string{"Mbit/s", "x-wire", "x-no-hop"}
			if s.frr {
				vms, units = append(vms, s.bootDirect(b)), []string{"Mbit/s", "x-wire", "x-no-hop-or-vrf", "x-no-hop"}
			}
			s.sync(b)
			figures := make([][]float64, len(vms))
			for turn := 0; b.Loop(); turn++ {
				rates := make([]float64, len(vms))
				for i := range vms {
					i = (i + turn) % len(vms) // none is always first
					client, server := connect(b, s.inbound(vms[i])[0], vms[i].Host)
					start := time.Now()
					require.NoError(b, transfer(client, server, size))
					require.NoError(b, transfer(server, client, size))
					rates[i] = 2 * size * 8 / 1e6 / time.Since(start).Seconds()
				}
				figures[0] = append(figures[0], rates[0])
				for i := 1; i < len(vms); i++ {
					figures[i] = append(figures[i], rates[0]/rates[i])
				}
			}
			b.ReportMetric(0, "ns/op")
			for i, unit := range units {
				b.ReportMetric(median(figures[i]), unit)
			}
		})
	}
}

// BenchmarkLiveMigration moves a running VM as Nova and Neutron do, between the two
// chassis that lack the gateway. It reports the median number of pings lost, at one
// every 10 ms, and the share of moves that reset a busy TCP connection. The yardstick
// is a VM on a plain provider network, which moves by turns with it.
func BenchmarkLiveMigration(b *testing.B) {
	for _, rebindAfter := range []time.Duration{0, 2 * time.Second} {
		b.Run(fmt.Sprint("rebound after ", rebindAfter), func(b *testing.B) {
			s := start(b, options{more: []provider{wired}})
			vms := []*vm{s.residents[0], s.bootWired(b, s.nodes[0])}
			var lost [2][]float64
			var resets [2]float64
			for move := 1; b.Loop(); move++ {
				for i, v := range vms {
					pings, reset := s.disturbance(b, v, func() { s.moveLive(b, v, s.nodes[move%2], rebindAfter) })
					lost[i] = append(lost[i], float64(pings))
					if reset {
						resets[i]++
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			for i, prefix := range []string{"", "wire-"} {
				b.ReportMetric(median(lost[i]), prefix+"pings-lost")
				b.ReportMetric(slices.Max(lost[i]), prefix+"most-lost")
				b.ReportMetric(resets[i]/float64(len(lost[i])), prefix+"resets/move")
			}
		})
	}
}

// moveLive binds a VM's port on a second node, resumes the VM there, and after a
// pause makes that node the only one. In a cloud the pause is the time that Nova
// and Neutron take to learn that the migration is over.
func (s *site) moveLive(b *testing.B, v *vm, to *node, pause time.Duration) {
	b.Helper()
	from := v.node
	s.nb(b, "set Logical_Switch_Port %s options:requested-chassis=%s,%s options:activation-strategy=rarp", v.Name, from.Name, to.Name)
	v.cable(b, to)
	v.addPort(b, to)
	s.ovn.SBCtl(b, "wait-until", "Port_Binding", v.Name, "additional_chassis!=[]")
	s.sync(b)

	tap := v.Tap(b, to.Name)
	v.runOn(b, to)
	v.IP(b, "link set %s nomaster", from.Name)
	tap.Send(b, rarp(b, lab.MAC(v.Name)))

	time.Sleep(pause)
	s.nb(b, "set Logical_Switch_Port %s options:requested-chassis=%s -- remove Logical_Switch_Port %[1]s options activation-strategy", v.Name, to.Name)
	from.Unplug(b, v.Name)
}

// rarp returns the frame with which QEMU announces a VM that it has resumed.
func rarp(b *testing.B, address string) []byte {
	mac, err := net.ParseMAC(address)
	require.NoError(b, err)
	broadcast, noIP := slices.Repeat([]byte{0xff}, 6), make([]byte, 4)
	return slices.Concat(broadcast, mac, []byte{0x80, 0x35, 0, 1, 0x08, 0, 6, 4, 0, 3}, mac, noIP, mac, noIP, make([]byte, 18))
}

// disturbance pings a VM and talks to it over one TCP connection, during an event
// and until new connections work again. It returns how many pings got no reply from
// the floating IP, and whether the connection was reset.
func (s *site) disturbance(b *testing.B, v *vm, event func()) (lost int, reset bool) {
	b.Helper()
	const interval = 10 * time.Millisecond
	client, server := connect(b, s.inbound(v)[0], v.Host)
	var probes []probe
	var broken error
	stopPings := every(interval, func() { probes = append(probes, s.probe(b, v)) })
	defer stopPings()
	stopTalk := every(interval, func() {
		if broken == nil {
			broken = exchange(client, server)
		}
	})
	defer stopTalk()

	event()
	s.awaitFlows(b, s.both(v)...)
	time.Sleep(time.Second) // the old chassis's route may go late
	stopPings()
	stopTalk()
	carry(b, s.both(v)...) // these follow the last ping

	reset = errors.Is(broken, syscall.ECONNRESET) || errors.Is(broken, syscall.EPIPE)
	require.True(b, broken == nil || reset, "the connection failed otherwise: %v", broken)
	return len(slices.DeleteFunc(probes, probe.answered)), reset
}

// exchange sends a byte each way at once.
func exchange(a, b net.Conn) error {
	back := make(chan error, 1)
	go func() { back <- transfer(b, a, 1) }()
	return errors.Join(transfer(a, b, 1), <-back)
}
