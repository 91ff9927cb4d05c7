package ovsclient

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Stream follows the rows and columns that the selects read. It blocks until ctx
// ends, and returns ctx's error, or until it cannot go on: the server refuses a
// table or a column, c is closed, or the connection is lost and
// [Options.Reconnect] is not set.
//
// Each select may have one condition. Several selects of one table stand for
// the union of their rows and of their columns. Rows come keyed by their UUIDs,
// so _uuid among the columns is ignored.
//
// Each call of deliver is one atomic batch of changes, in the notation of
// ovsdb-server's update2. Initial and Insert leave out the columns that hold
// their defaults. Modify holds the new value of a column that has at most one,
// and otherwise the members or pairs that came, went or got a new value; it can
// be empty. Delete points to an empty row.
//
// With whole set, the batch is every row, and replaces all earlier ones. That is
// the first batch, and the next one whenever the server cannot resume: after a
// schema conversion, or a reconnection to a server whose history lacks our last
// batch. A standalone server keeps no history.
//
// The server is asked for a whole batch one select at a time, so that it can attend
// to its cluster in between. Keep each select's rows under about 10 MB.
//
// changes decodes the batch a few hundred rows at a time. Apply the pieces in order:
// if a row changes while a whole batch is loading, a later piece modifies or deletes it.
// changes is valid only during the call, but the rows that it yields are the caller's to keep.
//
// From the first batch until Stream returns, no [Conn.Transact] on c succeeds
// before deliver has returned for every change that the server had when it ran
// the transaction, and for the transaction's own. That holds across
// reconnections too, so an empty transaction is a cheap way to catch up.
//
// In return, nothing else is read from the server while deliver runs. It must
// not call Transact, and should take less than the server's inactivity probe
// allows. It is never called after Stream has returned.
func (c *Conn) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	scope, err := scopeOf(selects)
	if err != nil {
		return err
	}
	st := &stream{scope: scope, since: noTransaction, deliver: deliver, stopped: make(chan struct{})}
	lasting := c.attach(st)
	defer c.detach(st)
	select {
	case <-ctx.Done():
		st.stop(ctx.Err())
		return ctx.Err()
	case <-lasting.Done():
		st.stop(context.Cause(lasting))
	case <-st.stopped:
	}
	return fmt.Errorf("following %s: %w", c.opts.Database, st.failure)
}

// attach has the present session and every later one serve st. It returns a
// context that ends when there can be no more.
func (c *Conn) attach(st *stream) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastStream++
	st.id = c.lastStream
	c.streams[st.id] = st
	if c.session != nil {
		c.session.startMonitor(st)
	}
	if c.opts.Reconnect {
		return c.alive
	}
	return c.session.alive
}

func (c *Conn) detach(st *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, st.id)
	if c.session != nil {
		c.session.cancelMonitor(st)
	}
}

// A stream is one running call of [Conn.Stream]. It outlasts sessions.
type stream struct {
	id    uint64
	scope scope

	// since is the ID of the latest transaction that was delivered. It needs no
	// lock, because a session's read loop returns before the next session opens.
	since string

	mu      sync.Mutex // held while deliver runs
	deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])
	failure error         // why the stream stopped
	stopped chan struct{} // closed when failure is set
}

// receive hands a batch to the caller.
func (st *stream) receive(whole bool, b batch) {
	st.since = b.last
	if !whole && len(b.updates) == 0 { // a resumption that missed nothing
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.failure != nil {
		return
	}
	var malformed error
	st.deliver(whole, func(yield func(ovsdb.TableUpdates2) bool) {
		more := true
		for _, updates := range b.updates {
			err := newDecoder(updates).updates(st.scope.hidden, func(piece ovsdb.TableUpdates2) bool {
				if whole {
					markInitial(piece)
				}
				more = yield(piece)
				return more
			})
			if malformed = cmp.Or(malformed, err); err != nil || !more {
				return
			}
		}
	})
	if malformed != nil {
		st.stopLocked(fmt.Errorf("the last batch was cut short by a malformed row: %w", malformed))
	}
}

// markInitial makes the rows that a step of loading added look as if they had come at once.
func markInitial(piece ovsdb.TableUpdates2) {
	for _, rows := range piece {
		for _, update := range rows {
			update.Initial, update.Insert = cmp.Or(update.Initial, update.Insert), nil
		}
	}
}

// stop waits for a call of deliver that is under way, and prevents any more.
func (st *stream) stop(why error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.stopLocked(why)
}

func (st *stream) stopLocked(why error) {
	if st.failure == nil {
		st.failure = why
		close(st.stopped)
	}
}
