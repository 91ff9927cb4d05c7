package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// callTimeout is short, because a manager waits half of it for a place in the
// queue that a cut left taken. A call that runs out of time is one more fault.
const callTimeout = 2 * time.Second

// replica is a manager with a connection of its own. It makes one call at a time.
type replica struct {
	*lifecycle.Manager
	world   *world
	index   int
	owner   string
	network *proxy
	doubts  []doubt
	fences  int
}

// doubt is a write whose outcome is unknown. It takes effect once or never, at
// any time before its manager's next successful write call.
type doubt struct {
	began time.Time
	step
}

var errNetwork = errors.New("the network failed")

func (w *world) newReplica(index int, tamper sabotage) *replica {
	r := &replica{world: w, index: index, owner: []string{"red", "blue"}[index%2], network: w.newProxy()}
	conn := w.dial(r.network.address)
	var err error
	r.Manager, err = lifecycle.New(transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		results, err := tamper(conn).Transact(ctx, ops...)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errNetwork, err)
		}
		return results, nil
	}), lifecycle.Config{Owner: r.owner, Observe: func(c lifecycle.Call) {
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
		w.history.add(began, steps...)
	case refused(err):
		w.history.add(began, steps...)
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

	if err == nil && c.writes && r.network.release(cutAndHold) > 0 {
		w.violate(lateCommit, "a write committed after its manager's next %s had succeeded", c.method)
	}
	r.network.release(cutAndLag)
	return err
}

// fence records the doubts that a successful write call has ended, and returns
// that call's steps, which no doubt may follow.
func (r *replica) fence(steps []step) (fencing []step) {
	r.fences++
	n := r.fences
	for _, d := range r.doubts {
		r.world.history.add(d.began, step{d.group, d.text, func(s state) []state {
			if s.fences[r.index] >= n {
				return []state{s}
			}
			return append(d.next(s), s)
		}})
	}
	r.doubts = nil
	for _, st := range steps {
		fencing = append(fencing, step{st.group, st.text, func(s state) []state {
			s.fences[r.index] = n
			return st.next(s)
		}})
	}
	return fencing
}

// insist repeats a call while it fails in a way that is safe to retry.
func (r *replica) insist(c call) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		err = r.run(c, noCut, time.Until(deadline))
		if !errors.Is(err, errNetwork) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, lifecycle.ErrContended) {
			break
		}
	}
	return err
}
