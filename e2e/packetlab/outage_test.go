package packetlab_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	// probeInterval is the time between the starts of two probes, and so the
	// resolution of an outage.
	probeInterval = 20 * time.Millisecond

	// calmProbes is how many probes in a row must succeed for an outage to be over.
	calmProbes = 100
)

// probe is one TCP connection of a stream.
type probe struct {
	start time.Time
	done  bool
	err   error
}

// outage starts connections for each of the flows in turn, calls event, and
// returns once traffic has been calm since event returned. A connection fails if
// it takes longer than limit.
//
// The result is the time from the start of the first connection that failed to
// the start of the first one after which none did.
func (c cloud) outage(t testing.TB, flows []flow, limit time.Duration, event func()) time.Duration {
	t.Helper()
	var (
		mu      sync.Mutex
		probes  []probe
		running sync.WaitGroup
	)
	snapshot := func() []probe {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(probes)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	running.Go(func() {
		ticker := time.NewTicker(probeInterval)
		defer ticker.Stop()
		for i := 0; ctx.Err() == nil; i++ {
			mu.Lock()
			probes = append(probes, probe{start: time.Now()})
			mu.Unlock()
			running.Go(func() {
				err := c.dial(flows[i%len(flows)], limit)
				mu.Lock()
				defer mu.Unlock()
				probes[i].done, probes[i].err = true, err
			})
			<-ticker.C
		}
	})

	event()
	var length time.Duration
	duringEvent := len(snapshot())
	c.Await(t, "calm traffic", func() error {
		finished := snapshot()
		if open := slices.IndexFunc(finished, func(p probe) bool { return !p.done }); open >= 0 {
			finished = finished[:open]
		}
		first, last := slices.IndexFunc(finished, func(p probe) bool { return p.err != nil }), -1
		var lastErr error
		for i, p := range finished {
			if p.err != nil {
				last, lastErr = i, fmt.Errorf("%v: %w", flows[i%len(flows)], p.err)
			}
		}
		if calm := len(finished) - max(last+1, duringEvent); calm < calmProbes {
			return errors.Join(fmt.Errorf("only %d connections in a row have succeeded", max(calm, 0)), lastErr)
		}
		if first >= 0 {
			length = finished[last+1].start.Sub(finished[first].start)
		}
		return nil
	})
	return length
}
