package chaos

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/lifecycle"
)

// startLoops has the replicas that can follow the database do so, until stop is called.
func (w *world) startLoops() (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	for _, r := range w.replicas {
		if r.live = r.index >= firstLive && r.index <= firstRelayed; r.live {
			running.Go(func() { r.loop(ctx) })
		}
	}
	return func() {
		cancel()
		running.Wait()
		for _, r := range w.replicas {
			r.live = false
		}
	}
}

// loop runs the manager, and records each pass as a repair. Only a change wakes it.
func (r *replica) loop(ctx context.Context) {
	w, began := r.world, time.Now()
	err := r.Run(ctx, lifecycle.RunConfig{Interval: 24 * time.Hour, Observe: func(res lifecycle.Result, err error) {
		switch {
		case err == nil && !res.Plan.Empty():
			w.history.add(began, upkeepSteps("Run", res)...)
			w.tally.count("live", "pass that wrote")
		case err != nil && !retryable(err):
			w.violate(oddError, "a pass of Run: %v", err)
		}
		began = time.Now()
	}})
	if !errors.Is(err, context.Canceled) {
		w.violate(oddError, "Run: %v", err)
	}
}

// awaitRepaired waits for the loops to put the rows right. No call may be under way.
func (w *world) awaitRepaired() {
	w.await(unrepaired, func() string {
		for _, how := range w.snapshot().faults() {
			return how
		}
		return ""
	})
}
