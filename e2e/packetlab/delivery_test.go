package packetlab_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/leak"
)

// The tests with three chassis do not run in parallel. Each has twenty daemons,
// and BFD takes one that is starved of the CPU for dead.

// exitRefused is the command's exit code when the rules refuse a change.
const exitRefused = 3

func TestEveryVMIsReachedThroughEveryEvent(t *testing.T) {
	for _, mode := range []leak.Advertise{leak.Prefixes, leak.Hosts} {
		t.Run(mode.String(), func(t *testing.T) {
			c := startCloud(t)
			if mode == leak.Hosts && !c.OVN.AdvertisesHosts() {
				c.assertHostsModeIsRefused(t)
				return
			}
			s := c.serve(t, mode)
			ch2, ch3 := s.Nodes[1], s.Nodes[2]
			s.after(t, "leaking", s.Nodes, func() {})
			s.after(t, "rescheduling", s.Nodes, func() { s.reschedule(t, ch2, ch3) })
			s.after(t, "the gateway's chassis froze", s.without(ch2), func() { s.freeze(t, ch2, ch3) })
			s.after(t, "it thawed", s.Nodes, func() { s.thaw(t, ch2) })
			s.after(t, "a full sync", s.Nodes, func() { s.fullSync(t, ch2) })
			s.after(t, "the gateway got a new MAC address", s.Nodes, func() { s.changeMAC(t, ch2) })
		})
	}
}

// after waits for an event's outage to end. Then 60 of 60 connections must reach
// the VM of each live node in each family, and one must from each live node.
func (s serving) after(t *testing.T, what string, live []*packetlab.Node, event func()) {
	t.Helper()
	s.outage(t, s.routed(live...), hopeless, event)
	for _, f := range s.routed(live...) {
		failed := s.sixty(f, patience)
		require.Empty(t, failed, "after %s, %d of 60 connections %v failed", what, len(failed), f)
	}
	s.assertCarried(t, s.forced(live...)...)
	s.assertTraces(t, s.forced(live...), true)

	// OVN's own list comes before FRR's filter, which would hide a default route.
	for _, route := range slices.Concat(s.OVN.Advertised(t, packetlab.BGPRouter), s.Heard(t)) {
		assert.NotZero(t, route.Bits(), "after %s, %v is advertised", what, route)
	}
	for _, f := range s.doctor(t, "") {
		assert.Contains(t, []string{"SNAT", "DistributedFloatingIP"}, f.Code, "after %s, doctor says: %s", what, f.Message)
	}
	require.False(t, t.Failed(), "after %s", what)
	t.Logf("after %s, 60 of 60 connections reach each of %d addresses", what, len(s.routed(live...)))
}

// assertTraces checks that the fake, given the same rows, says that these forced
// flows reach their VMs, or that they are dropped.
func (c cloud) assertTraces(t *testing.T, flows []flow, arrive bool) {
	t.Helper()
	fake := c.Fake(t)
	for _, f := range flows {
		if path := fake.TraceFrom(f.entry.Name, packetlab.BGPRouter, f.to); arrive {
			assert.Equal(t, f.vm.Name, path.Port, "%v, the fake says %v", f, path)
		} else {
			assert.NotEmpty(t, path.Drop, "%v, the fake says %v", f, path)
		}
	}
}

func (c cloud) assertHostsModeIsRefused(t *testing.T) {
	t.Helper()
	before := c.OVN.Advertised(t, packetlab.BGPRouter)
	_, stderr, exit := c.try(t, "subnet", "set", "--leak-routes", packetlab.Interface.Networks()[0].String())
	assert.Equal(t, exitRefused, exit, stderr)
	assert.Contains(t, stderr, c.OVN.Version)
	assert.Contains(t, stderr, "--advertise prefixes")
	assert.Equal(t, before, c.OVN.Advertised(t, packetlab.BGPRouter))
}

func TestProviderDeliveryLosesWhatEntersAwayFromTheGateway(t *testing.T) {
	c := startCloud(t)
	c.leak(t, leak.Prefixes, "--delivery", "provider")
	c.followTheManual(t)
	for _, gateway := range c.Nodes[:2] {
		c.Schedule(t, gateway, c.Nodes[2])
		c.AwaitGateway(t, gateway)
		c.Sync(t)
		carried, lost := c.forced(c.Nodes...), c.forced(c.Nodes...)
		carried = slices.DeleteFunc(carried, func(f flow) bool { return f.entry != gateway })
		lost = slices.DeleteFunc(lost, func(f flow) bool { return f.entry == gateway })
		c.assertCarried(t, carried...)
		c.assertTraces(t, carried, true)
		c.assertLost(t, lost...)
		c.assertTraces(t, lost, false)
	}

	// The leaf cannot know better: it hears the prefix from every node.
	c.Await(t, "the leaf's routes", func() error {
		if via := c.Via(t, packetlab.Interface.Networks()[0]); len(via) != len(c.Nodes) {
			return fmt.Errorf("they go to %q", via)
		}
		return nil
	})
	failed := len(c.sixty(c.routed(c.Nodes[2])[0], hopeless))
	t.Logf("%d of 60 connections succeed", 60-failed)
	assert.True(t, 0 < failed && failed < 60, "%d of 60 connections failed; about two thirds should", failed)

	assert.Len(t, c.doctor(t, "ProviderDelivery"), 1)
	assert.Len(t, c.doctor(t, "NeighbourAgeing"), 1)

	c.ovnleak(t, "settings", "set", "--delivery", "auto")
	s := serving{c, leak.Prefixes}
	s.after(t, "the remedy", c.Nodes, func() { s.settle(t, c.Nodes[1], c.Nodes) })
}

// Away from the gateway's chassis, OVN gives the data that such a VM sends the
// floating IP as its source, though the handshake had the fixed address.
func TestADistributedFloatingIPBreaksTCPToTheFixedAddress(t *testing.T) {
	s := startCloud(t).serve(t, leak.Prefixes)
	vm, home := s.Floating, s.Nodes[2]
	fixed := flow{home, vm, home.Entry[0], vm.Addrs[0]}

	// Its neighbour, its IPv6 address and its floating IP all work.
	s.assertCarried(t, append(s.forced(home), flow{home, vm, home.Entry[1], vm.Addrs[1]})...)
	greeting, err := s.Client.Dial(home.Entry[0], packetlab.FloatingIP, patience)
	require.NoError(t, err)
	assert.Equal(t, packetlab.Greeting{Host: vm.Name, From: home.Entry[0], To: vm.Addrs[0]}, greeting)

	assert.ErrorIs(t, s.dial(fixed, hopeless), packetlab.ErrAfterHandshake)
	findings := s.doctor(t, "DistributedFloatingIP")
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, vm.Addrs[0].String())

	// Without a MAC of its own, the floating IP is translated at the gateway.
	nat := s.OVN.NBCtl(t, "--bare", "--columns=_uuid", "find", "NAT", "type=dnat_and_snat")
	s.OVN.NBCtl(t, "clear", "NAT", nat, "external_mac")
	s.Sync(t)
	s.assertCarried(t, fixed)
	assert.Empty(t, s.doctor(t, "DistributedFloatingIP"))
}

// This also shows that the other tests run with both in force.
func TestALeakLeavesSNATAndTheSecurityGroupInForce(t *testing.T) {
	s := startCloud(t).serve(t, leak.Prefixes)
	s.outage(t, s.routed(s.Nodes...), hopeless, func() {})
	strangers := s.routed(s.Nodes...)
	for i := range strangers {
		strangers[i].from = packetlab.Stranger[i%2]
	}
	s.assertLost(t, strangers...)

	for _, node := range s.Nodes {
		ping := node.VM.Ping(node.VM.Addrs[0], s.Client.Addrs[0])
		s.Await(t, "a ping from "+node.VM.Name, func() error {
			if ping.Send(t); ping.Fate().Host == "" {
				return errors.New("it has not arrived")
			}
			return nil
		})
		assert.Equal(t, packetlab.Gateway[0], ping.Fate().From)
	}
}
