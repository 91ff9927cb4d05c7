package engine

import (
	"context"
	"errors"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
)

// ErrOutOfFocus means that a focused call needs more rows than it has. Nothing was written.
var ErrOutOfFocus = errors.New("the rows of a few networks cannot settle it")

// maxScans is the most selects in one round that each look at a whole table. For more,
// a live view is cheaper.
const maxScans = 64

// focus is the networks whose rows an engine reads, and the state that they gave.
type focus struct {
	networkIDs []string
	state      *planner.State // nil until it is read, and after a write or a lost race
}

// Focus makes calls read only the ledger, our rows, and the rows around these Neutron
// networks, until [Engine.Unfocus]. Calls share one reading until one of them tries
// to write, so it suits a command that is about to exit.
func (e Engine) Focus(networkIDs []string) { e.focus.Store(&focus{networkIDs: networkIDs}) }

// Unfocus undoes [Engine.Focus].
func (e Engine) Unfocus() { e.focus.Store(nil) }

// refocus has the next call read the rows again.
func (e Engine) refocus() {
	if f := e.focus.Load(); f != nil {
		e.Focus(f.networkIDs)
	}
}

func (c *Call) readAround(ctx context.Context, f *focus) (*planner.State, error) {
	if f.state != nil {
		return f.state, nil
	}
	around, rows := nb.Around{NetworkIDs: f.networkIDs}, nb.Empty(c.cfg.Router)
	for round := around.Next(rows); len(round) > 0; round = around.Next(rows) {
		if scans(round) > maxScans {
			return nil, ErrOutOfFocus
		}
		var err error
		if rows, err = live.Extend(ctx, rows, round, c.query); err != nil {
			return nil, err
		}
	}
	state := planner.Load(rows)
	if state.NeedsEveryRow() {
		return nil, ErrOutOfFocus
	}
	c.focus.Store(&focus{f.networkIDs, state})
	return state, nil
}

// scans counts the selects that do not ask for a row by its UUID.
func scans(query []ovsdb.Operation) (n int) {
	for _, op := range query {
		if len(op.Where) == 0 || op.Where[0].Column != "_uuid" {
			n++
		}
	}
	return n
}

// inFocus reports whether the rows that were read can vouch for a plan.
func (e Engine) inFocus(plan planner.Plan) bool {
	f := e.focus.Load()
	return f == nil || plan.StaysWithin((&nb.Around{NetworkIDs: f.networkIDs}).Covers)
}
