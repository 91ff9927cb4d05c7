package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const bgpRouter = lifecycle.DefaultRouter

var errDown = errors.New("connection reset")

// endings are the requests that end web's leak, with their status when OVN
// follows and when it fails.
var endings = []struct {
	request, body string
	done, behind  int
}{
	{"PUT subnets/web", off, 200, 503},
	{"DELETE routers/web/interfaces/web", "", 204, 202},
	{"DELETE subnets/web", "", 204, 202},
	{"DELETE networks/web", "", 204, 202},
}

func TestEachEndingClearsTheFlagAndTheRoute(t *testing.T) {
	for _, e := range endings {
		t.Run(e.request, func(t *testing.T) {
			h, nb, _ := onFake(t)
			h.expect(200, "PUT subnets/web", on)
			h.expect(200, "PUT subnets/db", on)
			assert.JSONEq(t, `{"subnets": [{"id": "db"}, {"id": "web"}]}`, h.expect(200, "GET subnets?leak_routes=true&fields=id", ""))
			assert.Equal(t, "10.0.1.0/24 10.1.0.0/24", advertised(nb))
			assert.Equal(t, "vm1", nb.Trace(bgpRouter, vm).Port)

			h.expect(e.done, e.request, e.body)
			assert.Equal(t, "db", h.flags())
			assert.Equal(t, "10.1.0.0/24", advertised(nb))
			h.expect(200, "PUT subnets/wide", on) // the range is free again
		})
	}
}

func TestTheRulesRefuseWithoutAskingOVN(t *testing.T) {
	h, _, _ := onFake(t)
	h.expect(200, "PUT subnets/web", on)
	h.expect(204, "DELETE routers/web/gateway", "") // web holds its range all the same
	h.expect(204, "POST networks", `{"network": {"id": "flat", "provider:network_type": "flat"}}`)
	for _, s := range [][4]string{
		{"flat", "flat", "10.2.0.0/24", "db"},
		{"alone", "db", "10.3.0.0/24", ""},
		{"inside", "db", "10.4.0.0/24", "web"},
		{"provider", "db", "203.0.113.0/25", "db"},
	} {
		h.expect(204, "POST subnets", fmt.Sprintf(`{"subnet": {"id": %q, "network_id": %q, "cidr": %q}}`, s[0], s[1], s[2]))
		if s[3] != "" {
			h.expect(204, "PUT routers/"+s[3]+"/interfaces/"+s[0], "")
		}
	}

	h.onOVN = func() { t.Error("OVN was asked") }
	assert.Contains(t, h.expect(400, "PUT subnets/flat", on), "NotGeneve")
	assert.Contains(t, h.expect(400, "PUT subnets/alone", on), "NoRouter")
	assert.Contains(t, h.expect(400, "PUT subnets/inside", on), "NoGateway")
	assert.Contains(t, h.expect(409, "PUT subnets/provider", on), "bgp-lr-main-provider")
	assert.Contains(t, h.expect(409, "PUT subnets/wide", on), `leaked subnet \"web\"`)
	h.expect(404, "PUT subnets/nothing", on)
	assert.Equal(t, "web", h.flags())
}

func TestTwoOverlappingRequestsAtOnceGiveOne200AndOne409(t *testing.T) {
	h, nb, _ := onFake(t)
	replicas := map[string]*host{"web": h, "wide": startHost(t, h.path, nb)}

	// OVN answers nobody until one request is over, so the refusal is SQL's.
	ready, oneIsOver := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(oneIsOver) })
	var atOVN atomic.Int32
	var requests sync.WaitGroup
	var answers sync.Map
	for id, replica := range replicas {
		replica.onOVN = sync.OnceFunc(func() {
			if atOVN.Add(1) == 2 {
				t.Error("SQL let both through")
				release()
			}
			<-oneIsOver
		})
		requests.Go(func() {
			<-ready
			answers.Store(replica.send("secret", "PUT subnets/"+id, on).Code, id)
			release()
		})
	}
	close(ready)
	requests.Wait()

	winner, won := answers.Load(200)
	_, lost := answers.Load(409)
	require.True(t, won, "no 200")
	require.True(t, lost, "no 409")
	assert.Equal(t, winner, h.flags())
	assert.Equal(t, map[any]string{"web": "10.0.1.0/24", "wide": "10.0.0.0/16"}[winner], advertised(nb))
}

func TestASlowRequestDoesNotUndoALaterOne(t *testing.T) {
	t.Run("enable", func(t *testing.T) {
		h, nb, _ := onFake(t)
		other := startHost(t, h.path, nb)
		nb.BeforeCommit(func() { other.expect(200, "PUT subnets/web", off) })
		h.expect(200, "PUT subnets/web", on)
		assert.Empty(t, h.flags())
		assert.Empty(t, advertised(nb))
	})
	t.Run("remove the interface", func(t *testing.T) {
		h, nb, _ := onFake(t)
		other := startHost(t, h.path, nb)
		h.expect(200, "PUT subnets/web", on)
		nb.BeforeCommit(func() {
			other.expect(204, "PUT routers/web/interfaces/web", "")
			other.expect(200, "PUT subnets/web", on)
		})
		h.expect(204, "DELETE routers/web/interfaces/web", "")
		assert.Equal(t, "web", h.flags())
		assert.Equal(t, "10.0.1.0/24", advertised(nb))
	})
	t.Run("move the gateway", func(t *testing.T) {
		h, nb, _ := onFake(t)
		other := startHost(t, h.path, nb)
		h.expect(200, "PUT subnets/web", on)
		nb.BeforeCommit(func() { other.expect(204, "PUT routers/web/gateway", gateway("203.0.113.10")) })
		h.expect(204, "PUT routers/web/gateway", gateway("203.0.113.11"))
		assert.Equal(t, "vm1", nb.Trace(bgpRouter, vm).Port)
	})
}

// crash stops a request dead at its first word to OVN.
func (h *host) crash(request, body string) {
	h.onOVN = func() { panic("crash") }
	require.PanicsWithValue(h.t, "crash", func() { h.send("secret", request, body) })
}

func TestACrashBetweenTheCommitAndOVNHealsAtStart(t *testing.T) {
	for _, e := range endings {
		t.Run(e.request, func(t *testing.T) {
			h, nb, _ := onFake(t)
			h.crash("PUT subnets/web", on)
			require.Equal(t, "web", h.flags())
			require.Empty(t, advertised(nb))
			h = h.restart(nb)
			require.Equal(t, "10.0.1.0/24", advertised(nb))

			h.crash(e.request, e.body)
			require.Empty(t, h.flags())
			require.Equal(t, "10.0.1.0/24", advertised(nb))
			h.restart(nb)
			assert.Empty(t, advertised(nb))
		})
	}
}

func TestAnEmptiedNorthboundDatabaseHealsAtStart(t *testing.T) {
	h, _, _ := onFake(t)
	h.expect(200, "PUT subnets/web", on)

	nb := ovnfake.New()
	makeTenantRows(t, nb)
	h = h.restart(nb)
	assert.Equal(t, "10.0.1.0/24", advertised(nb)) // a prefix, so the settings are back too
	assert.Equal(t, "vm1", nb.Trace(bgpRouter, vm).Port)

	healthy := nb.Stats().Writes
	require.NoError(t, h.heal(t.Context()))
	assert.Equal(t, healthy, nb.Stats().Writes)
}

func TestAnEmptiedRealOVNHealsAtStart(t *testing.T) {
	t.Parallel()
	before, after := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{})
	want := []netip.Prefix{netip.MustParsePrefix("10.0.1.0/24")}
	makeTenantRows(t, before.Client(t))
	h := newHost(t, before.Client(t))
	h.expect(200, "PUT subnets/web", on)
	h.expect(409, "PUT subnets/wide", on)
	require.Equal(t, want, before.Advertised(t, bgpRouter))

	makeTenantRows(t, after.Client(t))
	h = h.restart(after.Client(t))
	assert.Equal(t, want, after.Advertised(t, bgpRouter))
	h.expect(204, "DELETE subnets/web", "")
	assert.Empty(t, after.Advertised(t, bgpRouter))
}

func TestALeakWaitsForItsSwitchAndReturnsWithATick(t *testing.T) {
	h, _, _ := onFake(t)
	h.expect(200, "PUT subnets/web", on)

	nb := ovnfake.New()
	h = h.restart(nb)
	h.expect(503, "PUT subnets/web", on) // it is not in OVN, so no 200
	require.Equal(t, "web", h.flags())
	require.Empty(t, advertised(nb))

	makeTenantRows(t, nb)
	ticks := make(chan time.Time)
	ctx, cancel := context.WithCancel(t.Context())
	var healer sync.WaitGroup
	healer.Go(func() { h.keepHealing(ctx, ticks) })
	ticks <- time.Time{}
	ticks <- time.Time{} // taken once the first is done
	cancel()
	healer.Wait()
	assert.Equal(t, "10.0.1.0/24", advertised(nb))
}

func TestWhenOVNFailsTheCommitStands(t *testing.T) {
	for _, e := range endings {
		t.Run(e.request, func(t *testing.T) {
			h, nb, _ := onFake(t)
			nb.FailBeforeCommit(errDown)
			assert.Contains(t, h.expect(503, "PUT subnets/web", on), "try again")
			require.Equal(t, "web", h.flags())
			require.Empty(t, advertised(nb))
			h.expect(200, "PUT subnets/web", on)

			nb.FailBeforeCommit(errDown)
			h.expect(e.behind, e.request, e.body)
			require.Empty(t, h.flags())
			require.Equal(t, "10.0.1.0/24", advertised(nb))
			require.NoError(t, h.heal(t.Context()))
			assert.Empty(t, advertised(nb))
		})
	}
}

func TestWhenOVNRefusesTheFlagIsTakenBack(t *testing.T) {
	h, _, cloud := onFake(t)
	cloud.Route(bgpRouter, "10.0.1.128/25", "203.0.113.99")
	cloud.DeleteSwitch("neutron-db")
	require.NoError(t, h.heal(t.Context()))

	assert.Contains(t, h.expect(409, "PUT subnets/web", on), "static route to 10.0.1.128/25")
	assert.Contains(t, h.expect(503, "PUT subnets/db", on), "NoSwitch")
	assert.Empty(t, h.flags())
}

func TestALeakFollowsItsGateway(t *testing.T) {
	h, nb, cloud := onFake(t)
	h.expect(200, "PUT subnets/web", on)

	cloud.SetGateway("web")
	h.expect(204, "DELETE routers/web/gateway", "")
	h.expect(200, "PUT subnets/web", on)
	assert.Equal(t, "10.0.1.0/24", advertised(nb))
	assert.NotEmpty(t, nb.Trace(bgpRouter, vm).Drop)

	cloud.SetGateway("web", "203.0.113.11/24")
	h.expect(204, "PUT routers/web/gateway", gateway("203.0.113.11"))
	assert.Equal(t, "vm1", nb.Trace(bgpRouter, vm).Port)
}
