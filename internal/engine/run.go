package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Pass is one turn of [Run], about the leaks that changes have concerned since the last.
// It reports whether some leak is waiting for a switch or router to change.
type Pass[T any] func(context.Context, planner.Concern) (result T, waiting bool, err error)

// Run makes passes until ctx is done, and returns its error. Meanwhile e follows the
// database if it can, and keeps a copy of the ledger. Run sets the loop's Pass and Changed.
func Run[T any](ctx context.Context, e Engine, loop pace.Loop[T], pass Pass[T]) error {
	if len(e.hostOps) > 0 {
		return &leak.Error{Cause: leak.ErrBadInput, Problem: "a loop would commit the operations of With at every pass", Remedy: "run it on the manager itself"}
	}
	defer e.keeper.start()()
	defer e.Follow(live.VMAddresses)()
	l := e.listeners.add()
	defer e.listeners.remove(l)
	if loop.Changed = l.changed; e.Live() && loop.Interval <= 0 {
		loop.Interval = pace.WokenInterval
	}
	loop.Pass = func(ctx context.Context, everything bool) (T, error) {
		concern := e.listeners.take(l)
		concern.Add(planner.Concern{All: everything})
		result, waiting, err := pass(ctx, concern)
		e.listeners.setWaiting(l, waiting)
		if errors.Is(err, leak.ErrLedgerLost) {
			err = cmp.Or(e.keeper.explain(), err)
		}
		return result, cmp.Or(err, e.keeper.flush(ctx, e.cfg.Logger))
	}
	return loop.Run(ctx)
}

// Notify wakes the loops for a change to a row, unless the change is taken for e's own.
func (e Engine) Notify(uuid string) {
	if !e.Live() && !e.listeners.expected(uuid) {
		e.listeners.tell(planner.Concern{All: true})
	}
}

// listeners are the running loops.
type listeners struct {
	mu  sync.Mutex
	all map[*listener]bool
	// own counts, by UUID, our changes to rows that [Engine.Notify] has yet to hear of.
	own map[string]int
}

type listener struct {
	changed chan struct{}
	pending planner.Concern
	waiting bool // a change of topology wakes it too
}

func (ls *listeners) add() *listener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.all == nil {
		ls.all, ls.own = map[*listener]bool{}, map[string]int{}
	}
	l := &listener{changed: make(chan struct{}, 1)}
	ls.all[l] = true
	return l
}

func (ls *listeners) remove(l *listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.all, l)
}

func (ls *listeners) tell(concern planner.Concern) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.all {
		l.pending.Add(concern)
		l.wakeIfConcerned()
	}
}

func (ls *listeners) setWaiting(l *listener, waiting bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.waiting = waiting
	l.wakeIfConcerned()
}

func (l *listener) wakeIfConcerned() {
	if !l.pending.None() || l.pending.Topology && l.waiting {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

// take returns what has concerned a listener since the last call.
func (ls *listeners) take(l *listener) (concern planner.Concern) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	select {
	case <-l.changed:
	default:
	}
	clear(ls.own) // or the counts of rows that the host does not monitor would grow for ever
	concern, l.pending = l.pending, planner.Concern{}
	return concern
}

// expect notes rows that we are about to write. The host may hear of them before we
// have the answer. Call undo if the write fails.
func (ls *listeners) expect(uuids iter.Seq[string]) (undo func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.all) == 0 {
		return func() {}
	}
	for uuid := range uuids {
		ls.own[uuid]++
	}
	return func() {
		for uuid := range uuids {
			if !ls.expected(uuid) { // someone else's change was taken for ours
				ls.tell(planner.Concern{All: true})
			}
		}
	}
}

// expected reports whether a change of ours to a row was still to be heard of, and notes that it has been.
func (ls *listeners) expected(uuid string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.own[uuid] == 0 {
		return false
	}
	ls.own[uuid]--
	return true
}
