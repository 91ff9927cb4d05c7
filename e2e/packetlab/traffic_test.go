package packetlab_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
)

// hopeless is how long a connection that should fail is given. It covers two
// repeats of the SYN.
const hopeless = 3500 * time.Millisecond

// flow is a way for the client to reach a VM.
type flow struct {
	entry    *packetlab.Node // where the leaf is made to send it; nil leaves that to its routes
	vm       *packetlab.Host
	from, to netip.Addr
}

func (f flow) String() string {
	if f.entry == nil {
		return fmt.Sprintf("to %v by the leaf's routes", f.to)
	}
	return fmt.Sprintf("to %v entering at %s", f.to, f.entry.Name)
}

// routed returns a flow of each family to the VM of each of these nodes.
func (c cloud) routed(nodes ...*packetlab.Node) (flows []flow) {
	for _, node := range nodes {
		for i, to := range node.VM.Addrs {
			flows = append(flows, flow{vm: node.VM, from: c.Client.Addrs[i], to: to})
		}
	}
	return flows
}

// forced is routed for each of these nodes as the one where the flow enters.
// The leaf's routes may name one node only, and so leave the others untried.
func (c cloud) forced(nodes ...*packetlab.Node) (flows []flow) {
	for _, entry := range nodes {
		for _, node := range nodes {
			for i, to := range node.VM.Addrs {
				flows = append(flows, flow{entry, node.VM, entry.Entry[i], to})
			}
		}
	}
	return flows
}

// dial makes one connection. It counts only if data goes both ways, and the
// right VM sees the client's own address.
func (c cloud) dial(f flow, limit time.Duration) error {
	got, err := c.Client.Dial(f.from, f.to, limit)
	if want := (packetlab.Greeting{Host: f.vm.Name, From: f.from, To: f.to}); err == nil && got != want {
		return fmt.Errorf("the far end saw %+v, want %+v", got, want)
	}
	return err
}

// dialAll makes a connection for each flow, all at once, and returns how each went.
func (c cloud) dialAll(flows []flow, limit time.Duration) []error {
	errs := make([]error, len(flows))
	var dialling sync.WaitGroup
	for i, f := range flows {
		dialling.Go(func() { errs[i] = c.dial(f, limit) })
	}
	dialling.Wait()
	return errs
}

// sixty makes 60 connections, each from a port of its own, and returns the errors
// of those that failed.
func (c cloud) sixty(f flow, limit time.Duration) []error {
	return slices.DeleteFunc(c.dialAll(slices.Repeat([]flow{f}, 60), limit), func(err error) bool { return err == nil })
}

// assertCarried checks that a connection succeeds for each flow.
func (c cloud) assertCarried(t testing.TB, flows ...flow) {
	t.Helper()
	for i, err := range c.dialAll(flows, patience) {
		assert.NoError(t, err, "%v", flows[i])
	}
}

// assertLost checks that a connection times out for each flow.
func (c cloud) assertLost(t testing.TB, flows ...flow) {
	t.Helper()
	for i, err := range c.dialAll(flows, hopeless) {
		assert.ErrorContains(t, err, "i/o timeout", "%v", flows[i])
	}
}
