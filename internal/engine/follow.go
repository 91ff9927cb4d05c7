package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
)

// following is an engine's live view, and the state that goes with it.
type following struct {
	mu      sync.Mutex
	users   int
	vmPorts live.VMPorts
	view    *live.View // opened by the first read

	next atomic.Pointer[chan struct{}] // see [Engine.NextChange]; nil while nobody waits

	state atomic.Pointer[planner.State]
}

// Follow makes every call plan from a live view until stop is called, if the database
// can stream. All who follow at once share one view, with the first one's vmPorts.
func (e Engine) Follow(vmPorts live.VMPorts) (stop func()) {
	if _, streams := e.db.(live.Streamer); !streams {
		return func() {}
	}
	f := &e.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users++; f.users == 1 {
		f.vmPorts = vmPorts
		e.cache.Store(nil)
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.users--; f.users == 0 && f.view != nil {
			f.view.Close()
			f.view = nil
			f.state.Store(nil)
		}
	}
}

// Live reports whether calls plan from a live view.
func (e Engine) Live() bool {
	e.following.mu.Lock()
	defer e.following.mu.Unlock()
	return e.following.users > 0 && e.focus.Load() == nil
}

// view returns the live view, or nil if nobody follows.
func (e Engine) view() *live.View {
	f := &e.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if streamer, streams := e.db.(live.Streamer); streams && f.users > 0 && f.view == nil {
		f.view = live.Open(streamer, live.Config{Router: e.cfg.Router, VMPorts: f.vmPorts, Changed: e.changed})
	}
	return f.view
}

// changed takes in a snapshot of the live view.
func (e Engine) changed(rows *nb.Snapshot, changes []nb.Change) {
	var after *planner.State
	concern := planner.Concern{All: true}
	if before := e.following.state.Load(); changes == nil {
		after = planner.Load(rows)
	} else {
		after = before.Follow(rows, changes)
		concern = planner.Concerned(before, after, changes)
	}
	e.keeper.see(after, changes != nil)
	e.following.state.Store(after)
	e.listeners.tell(concern)
	if next := e.following.next.Swap(nil); next != nil {
		close(*next)
	}
}

// NextChange returns a channel that is closed when any row of the live view next
// changes, whether or not that concerns a leak.
func (e Engine) NextChange() <-chan struct{} {
	for {
		if next := e.following.next.Load(); next != nil {
			return *next
		}
		if next := make(chan struct{}); e.following.next.CompareAndSwap(nil, &next) {
			return next
		}
	}
}

// readLive returns the live state, or nil if nobody follows any more.
func (c *Call) readLive(ctx context.Context) (*planner.State, error) {
	view := c.view()
	if view == nil {
		return nil, nil //nolint:nilnil // the caller then queries
	}
	c.Transactions++
	if _, err := view.Rows(ctx); err != nil && c.view() == view {
		return nil, err
	}
	return c.following.state.Load(), nil
}
