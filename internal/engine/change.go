package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

const (
	maxLosses   = 12 // transactions that may fail their guards in one call
	queueLosses = 2  // after this many, a writer waits for its turn; an old cache alone can cost one
	// freeLosses is how many more a live writer may have before either of those. Its next
	// attempt is as quick as any rival's, so it seldom needs the queue, which slows everyone.
	freeLosses = 16
)

// Intent is what one attempt wants.
type Intent struct {
	Subnets []leak.Subnet // whose switches the state must know
	Draft   func(*planner.Draft) error
	Logger  *slog.Logger // if set, it hears of each change in place of the engine's own
}

// Wanting returns the intent. It is called anew for each attempt, with the
// state that the attempt plans from.
type Wanting func(context.Context, *planner.State) (Intent, error)

// Fixed wants the same at every attempt.
func Fixed(i Intent) Wanting {
	return func(context.Context, *planner.State) (Intent, error) { return i, nil }
}

// Manner says how a change starts and ends.
type Manner int

// The manners.
const (
	// FromCache plans first from the cached state, if there is one.
	FromCache Manner = iota
	// FromDatabase plans from a new state.
	FromDatabase
	// InLoop is FromDatabase for a pass of a loop. A plan that changes nothing then sends
	// nothing, not even a fence: whatever commits later, the next pass will see it.
	InLoop
	// OfBase is FromDatabase for a change to the base, which must also know the tenants'
	// NAT rules and routes. It fences only if its draft asks to.
	OfBase
)

var (
	errUnconfirmed = errors.New("the cached state cannot settle it")
	errOthersWait  = errors.New("other writers are waiting")
	errMended      = errors.New("the ledger had to be mended first")
)

// Change is the loop behind every method that plans. It also returns the state that
// the database is left in.
func (e Engine) Change(ctx context.Context, method string, manner Manner, want Wanting) (_ Result, _ *planner.State, err error) {
	c := e.Begin(method)
	defer c.End(&err)
	if !e.dryRun {
		select {
		case e.writer <- struct{}{}:
			defer func() { <-e.writer }()
		case <-ctx.Done():
			return Result{}, nil, ctx.Err()
		}
		defer c.leaveQueue(ctx)
	}
	var cached *planner.State
	if manner == FromCache {
		cached = c.cached()
	}
	losses := 0
	if e.Live() {
		losses = -freeLosses
	}
	for violations := 0; ; {
		plan, after, err := c.attempt(ctx, cached, manner, want)
		// A broken constraint names no operation. If ours broke it, they lost a race, and the next
		// attempt sees the winner's rows. So a second one is put down to the host's operations.
		if broken := (*wire.OpError)(nil); len(e.hostOps) > 0 && errors.Is(err, errStale) && errors.As(err, &broken) {
			if violations++; violations == 2 {
				return Result{}, nil, &topology.OperationError{Index: -1, Code: broken.Err, Details: broken.Details}
			}
		}
		switch {
		case err == nil:
			return c.result(ctx, plan), after, nil
		case errors.Is(err, errStale) && losses > 0 && e.focus.Load() != nil:
			return Result{}, nil, ErrOutOfFocus // a row that was not read may be what keeps failing a guard
		case errors.Is(err, errStale), errors.Is(err, errMended):
			if losses++; losses == maxLosses {
				return Result{}, nil, fmt.Errorf("%w (%s)", ErrContended, err.Error())
			}
		case !errors.Is(err, errUnconfirmed) && !errors.Is(err, errOthersWait):
			return Result{}, nil, err
		}
		e.cfg.Logger.DebugContext(ctx, "reading again", "method", method, "because", err)
		if !e.dryRun && (losses >= queueLosses || errors.Is(err, errOthersWait)) {
			if err := c.waitForTurn(ctx); err != nil {
				return Result{}, nil, err
			}
		}
		cached = nil
		e.refocus()
	}
}

// attempt plans once, from the cached state or else a new one, and commits or
// confirms the plan. It returns the state that follows.
func (c *Call) attempt(ctx context.Context, cached *planner.State, manner Manner, want Wanting) (plan planner.Plan, state *planner.State, err error) {
	state, fresh := cached, cached == nil
	if fresh {
		state, err = c.readToChange(ctx, manner)
	} else if c.keeper.judge(state) != state {
		err = errUnconfirmed
	}
	if err != nil {
		return plan, nil, err
	}
	c.Attempts++
	intent, err := want(ctx, state)
	if err == nil && !fresh {
		state, err = c.findSwitches(ctx, state, intent.Subnets)
	}
	if err != nil {
		return plan, nil, err
	}
	c.changeLog = intent.Logger
	draft := c.Draft(state)
	draft.As(c.actor(ctx))
	if !c.dryRun && !c.fenced && manner != InLoop && manner != OfBase {
		draft.Fence()
	}
	if err := intent.Draft(draft); err != nil {
		if !fresh {
			err = c.confirmRefusal(ctx, state, err)
		}
		return plan, nil, err
	}

	plan = draft.Plan()
	var rechecks []ovsdb.Operation
	if !fresh {
		var vouched bool
		if rechecks, vouched = plan.Rechecks(); !vouched {
			return plan, nil, errUnconfirmed
		}
	}
	switch writes := plan.Writes() && !c.dryRun; {
	case !c.inFocus(plan):
		err = ErrOutOfFocus
	case writes && c.place == "" && slices.ContainsFunc(state.Waiting(), func(id string) bool { return id != c.id }):
		err = errOthersWait
	case writes:
		state, err = c.commit(ctx, plan, rechecks)
	case manner != InLoop:
		_, err = c.query(ctx, append(rechecks, plan.Guards()...))
	}
	return plan, state, err
}

// Draft starts a change to a state, after the host's operations.
func (e Engine) Draft(state *planner.State) *planner.Draft {
	draft := state.Draft(e.cfg.Owner, time.Now())
	draft.After(e.hostOps)
	return draft
}

// readToChange returns a new state, unless the ledger in it had to be mended.
func (c *Call) readToChange(ctx context.Context, manner Manner) (*planner.State, error) {
	query := nb.Query
	if manner == OfBase {
		query = nb.AuditQuery
	}
	state, err := c.read(ctx, query)
	if err != nil {
		return nil, err
	}
	if !c.dryRun {
		// The keeper must see states in order. The live view shows it each one, and
		// otherwise only the holder of the writer's token does.
		if c.Live() {
			c.keeper.confirm(state)
		} else {
			c.keeper.see(state, false)
		}
		if mended, err := c.mendLedger(ctx, state); mended || err != nil {
			return nil, cmp.Or(err, errMended)
		}
	}
	return c.keeper.judge(state), nil
}

// Init declares a base, unless the BGP router exists. Hosts call it at each start, so it
// looks for the router before it reads the cloud.
func (e Engine) Init(ctx context.Context, base ledger.Base) (result Result, err error) {
	c := e.Begin("Init")
	var rows *nb.Snapshot
	if err = base.Validate(); err == nil {
		rows, err = c.snapshot(ctx, []ovsdb.Operation{nb.SelectNamed(wire.Router, e.cfg.Router)})
	}
	if err != nil || len(rows.Named(wire.Router, e.cfg.Router)) > 0 && len(e.hostOps) == 0 {
		c.End(&err)
		return Result{}, err
	}
	result, _, err = e.Change(ctx, "Init", OfBase, Fixed(Intent{Draft: func(d *planner.Draft) error { return d.Init(base) }}))
	return result, err
}

// findSwitches adds to a cached state the subnets' switches that are newer than it,
// and in hosts mode their ports. That costs far less than a new state.
func (c *Call) findSwitches(ctx context.Context, state *planner.State, subnets []leak.Subnet) (*planner.State, error) {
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
func (c *Call) confirmRefusal(ctx context.Context, state *planner.State, refusal error) error {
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

func (c *Call) result(ctx context.Context, plan planner.Plan) Result {
	o := plan.Outcome()
	if c.Wrote && !plan.Empty() {
		c.cfg.Logger.InfoContext(ctx, "committed", "method", c.Method,
			"added", len(o.Added), "changed", len(o.Changed), "removed", len(o.Removed))
		logPlan(ctx, cmp.Or(c.changeLog, c.cfg.Logger), plan)
	}
	return Result{Plan: topology.Plan(plan), Added: o.Added, Changed: o.Changed, Removed: o.Removed, Warnings: o.Warnings, OperationResults: c.hostResults}
}
