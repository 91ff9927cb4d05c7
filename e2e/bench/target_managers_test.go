package bench

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// BenchmarkTargetManagers has four live managers, each on its own connection, write as
// fast as they can among 10,000 leaks. Together they should make at least half the calls
// that one does when it is the only manager.
func BenchmarkTargetManagers(b *testing.B) {
	const managers = 4
	leaks := 2 * *networks
	c := bareCloud(b, leaks+managers)
	syncTo(b, manager(b, c.nb), c.subnets[:leaks])
	inEachDelivery(b, func(b *testing.B) {
		var alone, together writing
		for b.Loop() {
			alone.run(b, c, c.subnets[leaks:leaks+1])
			together.run(b, c, c.subnets[leaks:])
		}
		every := slices.Concat(together.calls...)
		fewest := slices.MinFunc(together.calls, func(a, b laps) int { return len(a) - len(b) })
		figures(b, map[string]float64{
			"calls/s": together.rate(), "one-writer-calls/s": alone.rate(), "x-one-writer": together.rate() / alone.rate(),
			"slowest-call-ms": ms(slices.Max(every)), "least-share-%": 100 * float64(len(fewest)) / float64(len(every)),
		})
	}, c)
}

// writing is the record of some managers that wrote at once.
type writing struct {
	calls []laps // by manager
	took  time.Duration
}

func (w *writing) rate() float64 { return float64(len(slices.Concat(w.calls...))) / w.took.Seconds() }

// run gives each subnet a live manager, which starts and ends its leak for one window.
func (w *writing) run(b *testing.B, c *bigCloud, subnets []leak.Subnet) {
	var running, writers sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var managers []*lifecycle.Manager
	for range subnets {
		conn, firstPass := c.dial(b), make(chan error, 1)
		m := manager(b, conn)
		report := func(err error) {
			select {
			case firstPass <- err:
			default:
			}
		}
		running.Go(func() {
			defer conn.Close()
			report(m.Run(ctx, lifecycle.RunConfig{Observe: func(_ lifecycle.Result, err error) { report(err) }}))
		})
		require.NoError(b, <-firstPass)
		managers = append(managers, m)
	}

	if w.calls == nil {
		w.calls = make([]laps, len(subnets))
	}
	start := time.Now()
	for i, m := range managers {
		writers.Go(func() {
			for time.Since(start) < *window {
				var errOn, errOff error
				w.calls[i].timeHot(func() { _, errOn = m.Enable(ctx, subnets[i]) })
				w.calls[i].timeHot(func() { _, errOff = m.Disable(ctx, subnets[i].ID) })
				if !assert.NoError(b, errors.Join(errOn, errOff)) {
					return
				}
			}
		})
	}
	writers.Wait()
	w.took += time.Since(start)
}
