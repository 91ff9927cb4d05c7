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
