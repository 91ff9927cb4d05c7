package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// call is one method call, and all of its I/O.
type call struct {
	*Manager
	Call
	started time.Time
	place   string // the value of our key in the ledger's queue, once we have joined it
}

func (m *Manager) begin(method string) *call {
	return &call{Manager: m, Call: Call{Method: method}, started: time.Now()}
}

func (c *call) end(err *error) {
	if c.cfg.Observe != nil {
		c.Duration, c.Err = time.Since(c.started), *err
		c.cfg.Observe(c.Call)
	}
}

// errStale means that a transaction failed because the rows had changed.
var errStale = errors.New("the rows changed")

// send runs a transaction. libovsdb sends one even when its context is done, so
// callers check that first.
func (c *call) send(ctx context.Context, ops []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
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
func (c *call) query(ctx context.Context, ops []ovsdb.Operation) (results []ovsdb.OperationResult, err error) {
	if err = ctx.Err(); err == nil {
		results, err = c.send(ctx, ops)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	return results, nil
}

// commit runs a plan that replaces the ledger's revision, after some more guards.
func (c *call) commit(ctx context.Context, plan planner.Plan, guards []ovsdb.Operation) error {
	err := c.write(ctx, append(guards, plan.Operations()...))
	if err == nil {
		c.fenced = true
		c.cache.Store(plan.Next())
	} else if errors.Is(err, ErrOutcomeUnknown) {
		c.fenced = false
	}
	return err
}

// write runs a transaction that changes the database.
func (c *call) write(ctx context.Context, ops []ovsdb.Operation) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := c.send(ctx, ops)
	var rejected *wire.OpError
	switch {
	case err == nil:
		c.Wrote = true
		return nil
	case errors.Is(err, errStale):
		return err
	case errors.As(err, &rejected) && rejected.Index < len(ops):
		return fmt.Errorf("writing to the Northbound database: %w", err)
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// snapshot runs a query, and returns its rows.
func (c *call) snapshot(ctx context.Context, query []ovsdb.Operation) (*nb.Snapshot, error) {
	results, err := c.query(ctx, query)
	if err != nil {
		return nil, err
	}
	return nb.Load(c.cfg.Router, query, results)
}

// read returns a new state.
func (c *call) read(ctx context.Context) (*planner.State, error) {
	before := c.cache.Load()
	rows, err := c.snapshot(ctx, nb.Query(c.cfg.Router))
	if err != nil {
		return nil, err
	}
	state := planner.Load(rows)
	c.cache.CompareAndSwap(before, state) // a commit since then knows better
	return state, nil
}

// extend returns a cached state with the rows of a small query. Each select may
// scan a table, so it leaves a longer query to the next full read.
func (c *call) extend(ctx context.Context, state *planner.State, query []ovsdb.Operation) (*planner.State, error) {
	if len(query) == 0 || len(query) > planner.MaxNarrow {
		return state, nil
	}
	results, err := c.query(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := state.Rows().Extend(query, results)
	if err != nil {
		return nil, err
	}
	next := state.WithRows(rows)
	c.cache.CompareAndSwap(state, next)
	return next, nil
}

// current returns a state that is right about the settings and these subnets.
func (c *call) current(ctx context.Context, subnetIDs ...string) (*planner.State, error) {
	if state := c.cache.Load(); state != nil {
		if ok, err := c.confirm(ctx, state, subnetIDs...); ok || err != nil {
			return state, err
		}
	}
	return c.read(ctx)
}

func (c *call) confirm(ctx context.Context, state *planner.State, subnetIDs ...string) (bool, error) {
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
