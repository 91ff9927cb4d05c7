package bench

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// restSite is a cloud that has serve running, behind a proxy.
type restSite struct {
	*bigCloud
	proxy *proxy
	serve daemon
}

func newRESTSite(t testing.TB, c *bigCloud) restSite {
	t.Helper()
	p := newProxy(t, c.address)
	return restSite{c, p, startServe(t, p.address)}
}

// restCost is the cost of some requests.
type restCost struct {
	took, serverCPU laps
	received        float64
}

func (cost *restCost) add(t testing.TB, site restSite, request func() error) {
	t.Helper()
	var err error
	cost.serverCPU = append(cost.serverCPU, site.serverCPU(t, func() {
		cost.received += site.proxy.during(func() { cost.took.timeHot(func() { err = request() }) }).received
	}))
	require.NoError(t, err)
}

// BenchmarkTargetREST measures a GET and a PUT, which should cost at most 1.5 times what
// they do in a cloud of a tenth the size. Then 100 clients ask at once, and all should
// be answered.
func BenchmarkTargetREST(b *testing.B) {
	largeCloud, smallCloud := usualCloud(b, *networks), usualCloud(b, *networks/10)
	inEachDelivery(b, func(b *testing.B) {
		large, small := newRESTSite(b, largeCloud), newRESTSite(b, smallCloud)
		compare := func(name string, request func(site restSite, turn int) error, undo func(site restSite, turn int) error) {
			b.Run(name, func(b *testing.B) {
				var inLarge, inSmall restCost
				for b.Loop() {
					repeat(100, func(turn int) {
						inLarge.add(b, large, func() error { return request(large, turn) })
						inSmall.add(b, small, func() error { return request(small, turn) })
						require.NoError(b, errors.Join(undo(large, turn), undo(small, turn)))
					})
				}
				figures(b, map[string]float64{
					"ms": inLarge.took.ms(), "x-tenth": inLarge.took.ms() / inSmall.took.ms(),
					"server-ms": inLarge.serverCPU.ms(), "read-B": inLarge.received / float64(len(inLarge.took)),
				})
			})
		}
		get := func(site restSite, turn int) error { return site.serve.get(site.subnets[turn%len(site.subnets)].ID) }
		put := func(leaked bool) func(restSite, int) error {
			return func(site restSite, turn int) error {
				return site.serve.put(site.unleaked[turn%len(site.unleaked)].ID, leaked)
			}
		}
		compare("GET", get, func(restSite, int) error { return nil })
		compare("PUT", put(true), put(false))
		b.Run("100-clients", large.benchmarkClients)
	}, largeCloud, smallCloud)
}

// benchmarkClients has each client read a subnet of its own, leak it, and end the leak.
func (site restSite) benchmarkClients(b *testing.B) {
	const clients = 100
	worst := map[string]float64{}
	for b.Loop() {
		var all sync.WaitGroup
		failures, start := make([]error, clients), time.Now()
		for i, s := range site.unleaked[:clients] {
			all.Go(func() {
				failures[i] = errors.Join(site.serve.get(s.ID), site.serve.put(s.ID, true), site.serve.put(s.ID, false))
			})
		}
		all.Wait()
		took := time.Since(start)
		if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) > 0 {
			b.Log(failures[0])
		}
		raise(worst, map[string]float64{"failed-clients": float64(len(failures)), "all-done-ms": ms(took)})
	}
	figures(b, worst)
}
