package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/topology"
)

// Call is one method call, and all of its I/O.
type Call struct {
	Engine
	Report
	started time.Time
	place   string // the value of our key in the ledger's queue, once we have joined it

	hostResults []ovsdb.OperationResult // of the host's operations, once they have committed
	changeLog   *slog.Logger            // that of the latest [Intent]
}

// Begin starts a call of a method.
func (e Engine) Begin(method string) *Call {
	return &Call{Engine: e, Report: Report{Method: method}, started: time.Now()}
}

// End reports the call, with the error that it returns.
func (c *Call) End(err *error) {
	if c.cfg.Observe != nil {
		c.Duration, c.Err = time.Since(c.started), *err
		c.cfg.Observe(c.Report)
	}
}

// errStale means that a transaction failed because the rows had changed.
var errStale = errors.New("the rows changed")

// send runs a transaction. libovsdb sends one even when its context is done, so
// callers check that first.
func (c *Call) send(ctx context.Context, ops []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	c.Transactions++
	results, err := c.db.Transact(ctx, ops...)
	if err != nil {
		return nil, err
	}
	err = wire.Check(len(ops), results)
	if op := (*wire.OpError)(nil); errors.As(err, &op) {
		switch {
		case op.Guard && op.Index < len(ops):
			err = fmt.Errorf("%w in %s", errStale, ops[op.Index].Table)
		case op.Err == "constraint violation", op.Err == "referential integrity violation":
			err = fmt.Errorf("%w: %w", errStale, err)
		}
	}
	return results, err
}

// query runs a transaction whose loss would do no harm.
func (c *Call) query(ctx context.Context, ops []ovsdb.Operation) (results []ovsdb.OperationResult, err error) {
	if err = ctx.Err(); err == nil {
		results, err = c.send(ctx, ops)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	return results, nil
}

// commit runs a plan that replaces the ledger's revision, after some more guards. It
// returns the state that follows.
func (c *Call) commit(ctx context.Context, plan planner.Plan, guards []ovsdb.Operation) (*planner.State, error) {
	if err := c.write(ctx, plan, guards...); err != nil {
		c.fenced = c.fenced && !errors.Is(err, ErrOutcomeUnknown)
		return nil, err
	}
	c.fenced = true
	next := c.following.state.Load() // the view has had the commit before we get the answer
	if next == nil {
		next = plan.Next()
		c.keeper.see(next, false)
		if c.focus.Load() == nil {
			c.cache.Store(next)
		}
	}
	if !c.Live() {
		// Notify will ignore this commit, so tell the loops here. Our own writes leave nothing
		// to repair, but a host's operations may concern any leak.
		c.listeners.tell(planner.Concern{All: len(c.hostOps) > 0, Topology: !plan.Empty()})
	}
	// Save before the caller hears that a leak has ended. A loop reports any failure.
	_ = c.keeper.flush(ctx, c.cfg.Logger)
	return next, nil
}

// write runs a plan that changes the database, after some more guards.
func (c *Call) write(ctx context.Context, plan planner.Plan, guards ...ovsdb.Operation) (err error) {
	defer c.refocus()
	if !c.Live() {
		undo := c.listeners.expect(plan.ChangedRows())
		defer func() {
			if err != nil {
				undo()
			}
		}()
	}
	ops := slices.Concat(guards, plan.Operations())
	if err := ctx.Err(); err != nil {
		return err
	}
	results, err := c.send(c.commenting(ctx, summary(plan)), ops)
	results = results[min(len(guards), len(results)):]
	var rejected *wire.OpError
	var hosts *topology.OperationError
	switch ownGuards, _, hostOps := plan.Split(); {
	case err == nil:
		if c.Wrote = true; hostOps > 0 {
			c.hostResults = results[len(ownGuards):][:hostOps]
		}
		return nil
	case errors.As(topology.Plan(plan).Check(results), &hosts):
		return hosts
	case errors.Is(err, errStale):
		return err
	case errors.As(err, &rejected) && rejected.Index < len(ops):
		return fmt.Errorf("writing to the Northbound database: %w", err)
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// snapshot runs a query, and returns its rows.
func (c *Call) snapshot(ctx context.Context, query []ovsdb.Operation) (*nb.Snapshot, error) {
	results, err := c.query(ctx, query)
	if err != nil {
		return nil, err
	}
	return nb.Load(c.cfg.Router, query, results)
}

// Read returns a state that was current at some moment of the call.
func (c *Call) Read(ctx context.Context) (*planner.State, error) {
	state, err := c.read(ctx, nb.Query)
	if err != nil {
		return nil, err
	}
	return c.keeper.judge(state), nil
}

// ReadForAudit is [Call.Read], with what tenants' routers do with a packet.
func (c *Call) ReadForAudit(ctx context.Context) (*planner.State, error) {
	if c.focus.Load() != nil {
		return nil, ErrOutOfFocus
	}
	state, err := c.read(ctx, nb.AuditQuery)
	if err != nil {
		return nil, err
	}
	return c.keeper.judge(state), nil
}

// read returns a new state, from the query if there is no cheaper way.
func (c *Call) read(ctx context.Context, query func(router string) []ovsdb.Operation) (*planner.State, error) {
	if f := c.focus.Load(); f != nil {
		return c.readAround(ctx, f)
	}
	if state, err := c.readLive(ctx); state != nil || err != nil {
		return state, err
	}
	before := c.cache.Load()
	rows, err := c.snapshot(ctx, query(c.cfg.Router))
	if err != nil {
		return nil, err
	}
	state := planner.Load(rows)
	c.cache.CompareAndSwap(before, state) // a commit since then knows better
	return state, nil
}

// cached returns the cached state, or nil if there is none or a new one is as cheap.
func (c *Call) cached() *planner.State {
	if c.Live() || c.focus.Load() != nil {
		return nil
	}
	return c.cache.Load()
}

// Present returns an error unless the database answers, and has the BGP router or its ledger.
func (c *Call) Present(ctx context.Context) error {
	if c.following.state.Load() != nil {
		state, err := c.Read(ctx)
		if err != nil {
			return err
		}
		return state.Present()
	}
	rows, err := c.snapshot(ctx, []ovsdb.Operation{nb.SelectNamed(wire.Router, c.cfg.Router), nb.SelectNamed(wire.AddressSet, ledger.Name(c.cfg.Router))})
	if err != nil {
		return err
	}
	return planner.Load(rows).Present()
}

// extend returns a cached state with the rows of a small query. Each select may
// scan a table, so it leaves a longer query to the next full read.
func (c *Call) extend(ctx context.Context, state *planner.State, query []ovsdb.Operation) (*planner.State, error) {
	if len(query) == 0 || len(query) > planner.MaxNarrow {
		return state, nil
	}
	rows, err := live.Extend(ctx, state.Rows(), query, c.query)
	if err != nil {
		return nil, err
	}
	next := state.WithRows(rows)
	c.cache.CompareAndSwap(state, next)
	return next, nil
}

// Current returns a state that is right about the settings and these subnets.
func (c *Call) Current(ctx context.Context, subnetIDs ...string) (*planner.State, error) {
	if state := c.cached(); state != nil {
		if ok, err := c.confirm(ctx, state, subnetIDs...); ok || err != nil {
			return state, err
		}
	}
	return c.Read(ctx)
}

func (c *Call) confirm(ctx context.Context, state *planner.State, subnetIDs ...string) (bool, error) {
	guards := state.Confirm(subnetIDs...)
	if guards == nil {
		return false, nil
	}
	_, err := c.query(ctx, guards)
	if errors.Is(err, errStale) {
		return false, nil
	}
	return err == nil, err
}
