package evpnlab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
)

// patience is how long a connection that should succeed is given.
const patience = 30 * time.Second

// A flow is a TCP connection that a host can open, and what its far end should see.
type flow struct {
	host     *packetlab.Host
	from, to netip.Addr
	want     packetlab.Greeting
}

// inbound returns a flow of each family from the client to a VM's floating IP.
func (s *site) inbound(v *vm) (flows []flow) {
	for i, from := range s.client.Addrs {
		flows = append(flows, flow{s.client, from, v.floating[i], packetlab.Greeting{Host: v.Name, From: from, To: v.Addrs[i]}})
	}
	return flows
}

// outbound returns a flow of each family from a VM to the client.
func (s *site) outbound(v *vm) (flows []flow) {
	for i, to := range s.client.Addrs {
		flows = append(flows, flow{v.Host, v.Addrs[i], to, packetlab.Greeting{Host: s.client.Name, From: v.outside()[i], To: to}})
	}
	return flows
}

// both returns the flows of both directions between the client and some VMs.
func (s *site) both(vms ...*vm) (flows []flow) {
	for _, v := range vms {
		flows = append(append(flows, s.inbound(v)...), s.outbound(v)...)
	}
	return flows
}

// between returns a flow of each family from a VM to another's floating IP.
func between(from, to *vm) (flows []flow) {
	for i, addr := range to.floating {
		flows = append(flows, flow{from.Host, from.Addrs[i], addr, packetlab.Greeting{Host: to.Name, From: from.outside()[i], To: to.Addrs[i]}})
	}
	return flows
}

// dial makes a connection for each flow, all at once. One counts only if data goes
// both ways, and the right host sees the right addresses.
func dial(limit time.Duration, flows []flow) error {
	errs := make([]error, len(flows))
	var dialling sync.WaitGroup
	for i, f := range flows {
		dialling.Go(func() {
			got, err := f.host.Dial(f.from, f.to, limit)
			if err == nil && got != f.want {
				err = fmt.Errorf("the far end saw %+v, want %+v", got, f.want)
			}
			if err != nil {
				errs[i] = fmt.Errorf("from %s to %v: %w", f.host.Name, f.to, err)
			}
		})
	}
	dialling.Wait()
	return errors.Join(errs...)
}

// carry checks that each flow's first connection succeeds.
func carry(t testing.TB, flows ...flow) {
	t.Helper()
	require.NoError(t, dial(patience, flows))
}

// awaitFlows waits until the flows succeed, all in one attempt. A new attempt is
// quicker than a repeated SYN, but a busy machine needs them to grow longer.
func (s *site) awaitFlows(t testing.TB, flows ...flow) {
	t.Helper()
	limit := 100 * time.Millisecond
	s.await(t, "traffic", func() error {
		limit = min(limit*3/2, 3*time.Second)
		return dial(limit, flows)
	})
}

// awaitTraffic waits until the VMs' floating IPs are routed to their nodes alone,
// and carry connections in both directions.
func (s *site) awaitTraffic(t testing.TB, vms ...*vm) {
	t.Helper()
	for _, v := range vms {
		s.awaitRoutes(t, v.floating, v.node)
	}
	s.awaitFlows(t, s.both(vms...)...)
}
