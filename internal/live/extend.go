package live

import (
	"context"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
)

// maxSelects is the most selects in one transaction, so that none holds the server for long.
const maxSelects = 2000

// Querying runs selects as one transaction.
type Querying func(context.Context, []ovsdb.Operation) ([]ovsdb.OperationResult, error)

// Including returns a [Held] database with rows that its view does not follow. Each call
// of Rows reads those anew. Any other database is returned as it is.
func Including(db Transactor, selects ...ovsdb.Operation) Transactor {
	h, isHeld := db.(Held)
	if !isHeld {
		return db
	}
	held := h.Rows
	h.Rows = func(ctx context.Context) (*nb.Snapshot, error) {
		rows, err := held(ctx)
		if err != nil {
			return nil, err
		}
		return Extend(ctx, rows, selects, func(ctx context.Context, part []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
			return h.Transact(ctx, part...)
		})
	}
	return h
}

// Extend returns a snapshot with the rows that some further selects read. It sends a long
// list in parts, so those rows need not be of one moment.
func Extend(ctx context.Context, rows *nb.Snapshot, selects []ovsdb.Operation, query Querying) (*nb.Snapshot, error) {
	for part := range slices.Chunk(selects, maxSelects) {
		results, err := query(ctx, part)
		if err != nil {
			return nil, err
		}
		if rows, err = rows.Extend(part, results); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
