package engine

import (
	"context"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
)

// ReadInRounds returns a snapshot of rows that no state has. next gives the selects of
// each round from the rows so far, and none at the end.
func (c *Call) ReadInRounds(ctx context.Context, next func(*nb.Snapshot) []ovsdb.Operation) (rows *nb.Snapshot, err error) {
	rows = nb.Empty(c.cfg.Router)
	for round := next(rows); len(round) > 0; round = next(rows) {
		if rows, err = live.Extend(ctx, rows, round, c.query); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Focused reports whether states have only the rows around a few networks: see [Engine.Focus].
func (e Engine) Focused() bool { return e.focus.Load() != nil }
