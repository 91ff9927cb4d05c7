package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-org/libovsdb/client"
	oldovsdb "github.com/ovn-org/libovsdb/ovsdb"
)

// adapter makes a lifecycle.Transactor of a github.com/ovn-org/libovsdb client.
type adapter struct{ client client.Client }

// Transact passes on the results unjudged. The manager needs to see which
// operation failed, and the extra result of a failed commit: it retries a lost
// race, but must take any Go error for a write whose outcome is unknown.
func (a adapter) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	oldOps, err := convert[[]oldovsdb.Operation](ops)
	if err != nil {
		return nil, err
	}
	oldResults, err := a.client.Transact(ctx, oldOps...)
	if err != nil {
		return nil, err
	}
	results, err := convert[[]ovsdb.OperationResult](oldResults)
	for i := range results {
		if oldResults[i].Rows != nil && results[i].Rows == nil {
			results[i].Rows = []ovsdb.Row{} // a select that found nothing, which omitempty drops
		}
	}
	return results, err
}

// convert goes by way of the wire format. To copy the fields would not do: rows
// hold sets, maps and UUIDs as values of type any, and the two libraries' types
// for those are different.
func convert[To any](from any) (to To, err error) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, &to)
	}
	if err != nil {
		return to, fmt.Errorf("converting %T between versions of libovsdb: %w", from, err)
	}
	return to, nil
}
