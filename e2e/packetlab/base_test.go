package packetlab_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestThePageLeadsFromNoBGPToARedundantFabric(t *testing.T) {
	p := openPage(t, false)
	gateway, standby, plain := p.Nodes[0], p.Nodes[1], p.Nodes[2]
	links := []link{p.wire(t, gateway, "fabric", 1), p.wire(t, standby, "fabric", 2), p.wire(t, plain, "fabric", 3), p.wire(t, gateway, "fabric2", 11)}
	before := p.rows(t)

	p.follow(t, "Make the BGP router")
	p.follow(t, "Prepare the leaf", links...)
	p.follow(t, "Join each chassis", links...)
	nat := []netip.Prefix{netip.PrefixFrom(packetlab.Gateway[0], 32), netip.PrefixFrom(packetlab.FloatingIP, 32)}
	leaks, stray := packetlab.Interface.Networks(), netip.MustParsePrefix("10.9.9.0/24")
	gateway.IP(t, "route add blackhole %v table 42 protocol static", stray)
	p.awaitHeard(t, nat, leaks)
	p.follow(t, "Leak a subnet")
	assert.ElementsMatch(t, slices.Concat(nat, leaks), p.awaitHeard(t, slices.Concat(nat, leaks), nil), "the filter lets out the leaks, and no more")
	p.awaitStates(t, "Up Up Up Up")
	for _, node := range p.Nodes {
		p.awaitSixty(t, "the fabric is new", node)
	}
	p.awaitFloatingIP(t)
	p.follow(t, "Check it")
	p.assertEgressStaysAt(t, gateway, links)

	gateway.Freeze(t)
	p.awaitSixty(t, "the gateway's chassis is frozen", standby, plain)
	gateway.Thaw(t)
	p.AwaitGateway(t, gateway)
	p.awaitStates(t, "Up Up Up Up")

	for _, cut := range []struct {
		link
		states string
	}{{links[0], "PeerDown Up Up Up"}, {links[2], "Up Up Up PeerDown"}} {
		cut.node.VSCtl(t, "del-port", cut.nic)
		p.awaitStates(t, cut.states)
		p.awaitSixty(t, "an uplink of "+cut.node.Name+" is cut", p.Nodes...)
		cut.node.VSCtl(t, "add-port", "br-"+cut.network, cut.nic)
	}
	p.awaitStates(t, "Up Up Up Up")

	// Its BFD rows go with it. Left alone, they crash a northd that is quicker than serve.
	p.OVN.NBCtl(t, "--wait=hv", "lr-del", packetlab.BGPRouter, "--", "--all", "destroy", "BFD")
	p.awaitStates(t, "Up Up Up Up")
	p.awaitSixty(t, "the BGP router was deleted", p.Nodes...)
	p.awaitFloatingIP(t)

	_, stderr, code := p.try(t, "chassis", "leave", gateway.Name)
	assert.Equal(t, 4, code, "the gateway's chassis left: %s", stderr)
	silence := p.outage(t, p.routed(p.Nodes...), hopeless, func() { p.follow(t, "Take a chassis out", links[2]) })
	t.Logf("%s left by the page, with an outage of %v", plain.Name, silence)
	p.awaitSixty(t, "a chassis has left", p.Nodes...)

	// This one's operator forgets its FRR, which on 25.03.0 would go on drawing traffic.
	p.ovnleak(t, "chassis", "leave", standby.Name)
	p.awaitSixty(t, "a chassis has left with its FRR running", p.Nodes...)
	for _, prefix := range leaks {
		assert.Subset(t, []string{"ch1-1", "ch1-11"}, p.Via(t, prefix))
	}

	p.follow(t, "Remove it all")
	p.awaitHeard(t, nil, slices.Concat(nat, leaks))
	p.ovnleak(t, "repair")
	assert.Equal(t, before, p.rows(t))
	assert.ElementsMatch(t, slices.Collect(maps.Keys(p.sections)), slices.Collect(maps.Keys(p.followed)), "a section was not followed")
}

func TestAnOverlayProviderSurvivesTheLossOfTheGatewaysOnlyUplink(t *testing.T) {
	p := openPage(t, true)
	var links []link
	for i, node := range p.Nodes {
		links = append(links, p.wire(t, node, "fabric", i+1))
	}
	first := &p.sections["Make the BGP router"][0]
	first.text = strings.Replace(first.text, "--physical-network physnet1", "--switch "+packetlab.ExternalSwitch, 1)
	p.follow(t, "Make the BGP router")
	p.follow(t, "Prepare the leaf", links...)
	p.follow(t, "Join each chassis", links...)
	p.follow(t, "Leak a subnet")
	p.awaitStates(t, "Up Up Up")
	p.awaitSixty(t, "the fabric is new", p.Nodes...)
	p.awaitFloatingIP(t)
	p.follow(t, "Check it")

	links[0].node.VSCtl(t, "del-port", links[0].nic)
	p.awaitStates(t, "PeerDown Up Up")
	p.awaitSixty(t, "the gateway's uplink is cut", p.Nodes...)
	p.awaitFloatingIP(t)
}

// rows returns the Northbound database, but for the ledger and northd's counters.
func (p *page) rows(t *testing.T) map[string]string {
	t.Helper()
	p.OVN.Sync(t)
	rows := lab.Dump(t, p.OVN.Client(t))
	maps.DeleteFunc(rows, func(_, row string) bool { return strings.Contains(row, "ovnleak_bgp_lr_main") })
	return rows
}

func (p *page) awaitStates(t *testing.T, want string) {
	t.Helper()
	p.Await(t, "the uplinks' states", func() error {
		if got := strings.Join(strings.Fields(p.ovnleak(t, "chassis", "list", "-f", "value", "-c", "state")), " "); got != want {
			return fmt.Errorf("they are %q, want %q", got, want)
		}
		return nil
	})
}

// awaitSixty waits until 60 of 60 connections succeed at once in each direction and
// family, spread over the VMs of some nodes.
func (p *page) awaitSixty(t *testing.T, when string, nodes ...*packetlab.Node) {
	t.Helper()
	started := time.Now()
	p.Await(t, "60 of 60 connections, when "+when, func() error {
		for family, client := range p.Client.Addrs {
			err := sixtyTimes(func(i int) error {
				vm := nodes[i%len(nodes)].VM
				return p.dial(flow{vm: vm, from: client, to: vm.Addrs[family]}, hopeless)
			})
			if err != nil {
				return fmt.Errorf("from %v: %w", client, err)
			}
			err = sixtyTimes(func(i int) error {
				vm := nodes[i%len(nodes)].VM
				return p.dialOut(vm, family, packetlab.Pair{packetlab.Gateway[0], vm.Addrs[1]}[family]) // only IPv4 has SNAT
			})
			if err != nil {
				return fmt.Errorf("to %v: %w", client, err)
			}
		}
		return nil
	})
	t.Logf("when %s, all succeeded within %v", when, time.Since(started).Round(100*time.Millisecond))
}

func (p *page) awaitFloatingIP(t *testing.T) {
	t.Helper()
	p.Await(t, "the floating IP's connections", func() error {
		return sixtyTimes(func(int) error {
			_, err := p.Client.Dial(p.Client.Addrs[0], packetlab.FloatingIP, hopeless)
			return errors.Join(err, p.dialOut(p.Floating, 0, packetlab.FloatingIP))
		})
	})
}

// dialOut makes a connection from a VM to the client, who must see it come from an address.
func (p *page) dialOut(vm *packetlab.Host, family int, seen netip.Addr) error {
	got, err := vm.Dial(vm.Addrs[family], p.Client.Addrs[family], hopeless)
	if err == nil && got.From != seen {
		return fmt.Errorf("the client saw %v, want %v", got.From, seen)
	}
	return err
}

func sixtyTimes(dial func(i int) error) error {
	errs := make([]error, 60)
	var dialling sync.WaitGroup
	for i := range errs {
		dialling.Go(func() { errs[i] = dial(i) })
	}
	dialling.Wait()
	if failed := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(failed) > 0 {
		return fmt.Errorf("%d of 60 failed, such as: %w", len(failed), failed[0])
	}
	return nil
}

// assertEgressStaysAt checks that what VMs send leaves by every link of their gateway's
// node, and by no other.
func (p *page) assertEgressStaysAt(t *testing.T, gateway *packetlab.Node, links []link) {
	t.Helper()
	sent := func(l link) int {
		var interfaces []struct {
			Stats64 struct{ TX struct{ Bytes int } }
		}
		require.NoError(t, json.Unmarshal([]byte(l.node.IP(t, "-json -stats link show %s", l.nic)), &interfaces))
		return interfaces[0].Stats64.TX.Bytes
	}
	before := map[link]int{}
	for _, l := range links {
		before[l] = sent(l)
	}
	p.awaitSixty(t, "egress is counted", p.Nodes...)
	const share = 240 * 2048 / 8 // of all the payload that VMs send; BGP and BFD send far less
	for _, l := range links {
		assert.Equal(t, l.node == gateway, sent(l)-before[l] > share, "link %d sent %d bytes", l.number, sent(l)-before[l])
	}
}
