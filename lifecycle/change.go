package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

const (
	maxLosses   = 12 // transactions that may fail their guards in one call
	queueLosses = 2  // after this many, a writer waits for its turn; an old cache alone can cost one
)

// intent is what one attempt wants.
type intent struct {
	subnets []leak.Subnet // whose switches the state must know
	draft   func(*planner.Draft) error
}

// wanting returns the intent. It is called anew for each attempt, with the
// state that the attempt plans from.
type wanting func(context.Context, *planner.State) (intent, error)

func fixed(i intent) wanting {
	return func(context.Context, *planner.State) (intent, error) { return i, nil }
}

// start says where a call's first attempt gets its state.
type start bool

const fromCache, fromDatabase start = true, false

var (
	errUnconfirmed = errors.New("the cached state cannot settle it")
	errOthersWait  = errors.New("other writers are waiting")
)

// change is the loop behind every method that plans.
func (m *Manager) change(ctx context.Context, method string, from start, want wanting) (_ Result, err error) {
	c := m.begin(method)
	defer c.end(&err)
	if !m.dryRun {
		select {
		case m.writer <- struct{}{}:
			defer func() { <-m.writer }()
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
		defer c.leaveQueue(ctx)
	}
	var cached *planner.State
	if from == fromCache {
		cached = m.cache.Load()
	}
	for losses := 0; ; {
		plan, err := c.attempt(ctx, cached, want)
		switch {
		case err == nil:
			return c.result(ctx, plan), nil
		case errors.Is(err, errStale):
			if losses++; losses == maxLosses {
				return Result{}, fmt.Errorf("%w (%s)", ErrContended, err.Error())
			}
		case !errors.Is(err, errUnconfirmed) && !errors.Is(err, errOthersWait):
			return Result{}, err
		}
		m.cfg.Logger.DebugContext(ctx, "reading again", "method", method, "because", err)
		if !m.dryRun && (losses >= queueLosses || errors.Is(err, errOthersWait)) {
			if err := c.waitForTurn(ctx); err != nil {
				return Result{}, err
			}
		}
		cached = nil
	}
}

// attempt plans once, from the cached state or else a new one, and commits or
// confirms the plan.
func (c *call) attempt(ctx context.Context, cached *planner.State, want wanting) (plan planner.Plan, err error) {
	state, fresh := cached, cached == nil
	if fresh {
		if state, err = c.read(ctx); err != nil {
			return plan, err
		}
	}
	c.Attempts++
	intent, err := want(ctx, state)
	if err != nil {
		return plan, err
	}
	if !fresh {
		if state, err = c.findSwitches(ctx, state, intent.subnets); err != nil {
			return plan, err
		}
	}
	draft := state.Draft(c.cfg.Owner)
	if !c.dryRun && !c.fenced {
		draft.Fence()
	}
	if err := intent.draft(draft); err != nil {
		if fresh {
			return plan, err
		}
		return plan, c.confirmRefusal(ctx, state, err)
	}

	plan = draft.Plan()
	var rechecks []ovsdb.Operation
	if !fresh {
		var vouched bool
		if rechecks, vouched = plan.Rechecks(); !vouched {
			return plan, errUnconfirmed
		}
	}
	switch writes := plan.Writes() && !c.dryRun; {
	case writes && c.place == "" && slices.ContainsFunc(state.Waiting(), func(id string) bool { return id != c.id }):
		err = errOthersWait
	case writes:
		err = c.commit(ctx, plan, rechecks)
	default:
		_, err = c.query(ctx, append(rechecks, plan.Guards()...))
	}
	return plan, err
}

// findSwitches adds to a cached state the subnets' switches that are newer than it,
// and in hosts mode their ports. That costs far less than a new state.
func (c *call) findSwitches(ctx context.Context, state *planner.State, subnets []leak.Subnet) (*planner.State, error) {
	var names []string
	for _, s := range subnets {
		if s.Validate() == nil {
			names = append(names, s.Network.Switch)
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	state, err := c.extend(ctx, state, state.Rows().QuerySwitches(names...))
	if err != nil || state.Domain().Settings.Advertise != leak.Hosts {
		return state, err
	}
	return c.extend(ctx, state, state.Rows().QueryPorts(names...))
}

// confirmRefusal returns a refusal that came from a cached state if it is sure
// to hold, and otherwise errUnconfirmed.
func (c *call) confirmRefusal(ctx context.Context, state *planner.State, refusal error) error {
	for _, stateless := range []error{leak.ErrBadInput, leak.ErrBadPrefix, leak.ErrNotGeneve, leak.ErrNoRouter} {
		if errors.Is(refusal, stateless) {
			return refusal
		}
	}
	var others []string
	if overlap := (*leak.OverlapError)(nil); errors.As(refusal, &overlap) && overlap.Kind == leak.OverlapLeak {
		others = append(others, overlap.OtherID)
	} else if !errors.Is(refusal, leak.ErrNoGateway) {
		return errUnconfirmed
	}
	switch ok, err := c.confirm(ctx, state, others...); {
	case err != nil:
		return err
	case ok:
		return refusal
	}
	return errUnconfirmed
}

func (c *call) result(ctx context.Context, plan planner.Plan) Result {
	o := plan.Outcome()
	if c.Wrote && !plan.Empty() {
		c.cfg.Logger.InfoContext(ctx, "committed", "method", c.Method,
			"added", len(o.Added), "changed", len(o.Changed), "removed", len(o.Removed))
	}
	return Result{Plan: topology.Plan(plan), Added: o.Added, Changed: o.Changed, Removed: o.Removed, Warnings: o.Warnings}
}
