package chaos

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// callTimeout is short, because a manager waits half of it for a place in the
// queue that a cut left taken. A call that runs out of time is one more fault.
const callTimeout = 2 * time.Second

// The replicas from firstRelayed on connect through the relay. The first of those, and
// the direct ones from firstLive on, follow the database in a live round.
const (
	firstLive    = 4
	firstRelayed = 6
)

// replica is a manager with a connection of its own. It makes one call at a time.
type replica struct {
	*lifecycle.Manager
	world   *world
	index   int
	owner   string
	network *proxy
	doubts  []doubt
	fences  int
	live    bool
}

// doubt is a write whose outcome is unknown. It takes effect once or never, at
// any time before its manager's next successful write call.
type doubt struct {
	began time.Time
	step
}

var errNetwork = errors.New("the network failed")

// link is a manager's connection: transactions that a test can tamper with, and streams.
type link struct {
	transactFunc
	conn *ovsclient.Conn
}

func (l link) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(bool, iter.Seq[ovsdb.TableUpdates2])) error {
	return l.conn.Stream(ctx, selects, deliver)
}

func (r *replica) relayed() bool { return r.index >= firstRelayed }

func (w *world) newReplica(index int, tamper sabotage) *replica {
	r := &replica{world: w, index: index, owner: []string{"red", "blue"}[index%2]}
	servers := w.members
	if r.relayed() {
		servers = []*lab.Server{w.relay.Server}
	}
	r.network = w.newProxy(servers)
	conn := w.dial(r.network.address)
	var err error
	r.Manager, err = lifecycle.New(link{conn: conn, transactFunc: func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		results, err := tamper(conn).Transact(ctx, ops...)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errNetwork, err)
		}
		return results, nil
	}}, lifecycle.Config{Owner: r.owner, Observe: func(c lifecycle.Call) {
		if c.Attempts > 1 {
			w.tally.count("outcome", "planned again")
		}
	}})
	require.NoError(w.t, err)
	return r
}

// run makes a call that may meet a cut, and records it.
func (r *replica) run(c call, fault cut, timeout time.Duration) error {
	w := r.world
	ctx, cancel := context.WithTimeout(w.t.Context(), timeout)
	defer cancel()
	held := r.network.count(cutAndHold) // a loop's write that is held later may follow this call
	r.network.arm(fault)
	began := time.Now()
	steps, err := c.do(ctx, r)
	r.network.arm(noCut)

	outcome := leak.Reason(err)
	switch {
	case err == nil:
		outcome = "success"
		if c.writes && len(r.doubts) > 0 {
			steps = r.fence(steps)
		}
		r.record(began, steps)
	case refused(err):
		r.record(began, steps)
	case unknown(err):
		for _, s := range steps {
			r.doubts = append(r.doubts, doubt{began, s})
		}
	// The other errors promise that nothing was written, so they have no step.
	case errors.Is(err, lifecycle.ErrContended):
	case errors.Is(err, errNetwork), errors.Is(err, context.DeadlineExceeded):
		outcome = "no answer, nothing written"
	default:
		w.violate(oddError, "%s: %v", c.method, err)
	}
	w.tally.count("call", c.method)
	w.tally.count("outcome", outcome)

	if err == nil && c.writes && r.network.release(cutAndHold, held) > 0 {
		w.violate(lateCommit, "a write committed after its manager's next %s had succeeded", c.method)
	}
	r.network.release(cutAndLag, r.network.count(cutAndLag))
	return err
}

// record adds the steps of a call that was answered.
func (r *replica) record(began time.Time, steps []step) {
	for _, s := range steps {
		if s.mayLag && r.relayed() {
			r.world.history.add(r.world.relay.current, s)
		} else {
			r.world.history.add(began, s)
		}
		if s.changes && r.relayed() {
			r.world.tally.count("relay", "call that changed a leak")
		}
		if s.changes && r.live {
			r.world.tally.count("live", "call that changed a leak")
		}
	}
}

// fence records the doubts that a successful write call has ended, and returns
// that call's steps, which no doubt may follow.
func (r *replica) fence(steps []step) (fencing []step) {
	r.fences++
	n := r.fences
	for _, d := range r.doubts {
		r.world.history.add(d.began, step{group: d.group, text: d.text, next: func(s state) []state {
			if s.fences[r.index] >= n {
				return []state{s}
			}
			return append(d.next(s), s)
		}})
	}
	r.doubts = nil
	for _, st := range steps {
		fencing = append(fencing, step{group: st.group, text: st.text, mayLag: st.mayLag, changes: st.changes, next: func(s state) []state {
			s.fences[r.index] = n
			return st.next(s)
		}})
	}
	return fencing
}

func retryable(err error) bool {
	return unknown(err) || errors.Is(err, errNetwork) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, lifecycle.ErrContended)
}

// insist repeats a call while it fails in a way that is safe to retry.
func (r *replica) insist(c call) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		err = r.run(c, noCut, time.Until(deadline))
		if !retryable(err) {
			break
		}
	}
	return err
}
