package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// WithDetails runs a walk again and again, and between runs reads the details that it has asked
// for, until it wants no more. sb may be nil if the options have no Southbound details.
func WithDetails[T any](ctx context.Context, c *Call, sb live.Transactor, options walk.Options, run func() T) (T, error) {
	querySouthbound := func(ctx context.Context, ops []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		results, err := sb.Transact(ctx, ops...)
		if err = cmp.Or(err, wire.Check(len(ops), results)); err != nil {
			return nil, fmt.Errorf("reading the Southbound database: %w", err)
		}
		return results, nil
	}
	for {
		result := run()
		if len(options.Northbound.Wanted())+len(options.Southbound.Wanted()) == 0 {
			return result, nil
		}
		if len(options.Northbound.Wanted()) > 0 {
			c.detailReads.Add(1)
		}
		if err := cmp.Or(answer(ctx, options.Northbound, c.query), answer(ctx, options.Southbound, querySouthbound)); err != nil {
			var none T
			return none, err
		}
	}
}

func answer(ctx context.Context, details *walk.Details, query live.Querying) error {
	if len(details.Wanted()) == 0 {
		return nil
	}
	results, err := query(ctx, details.Wanted())
	if err != nil {
		return err
	}
	return details.Answer(results)
}

// Focused reports whether states have only the rows around a few networks: see [Engine.Focus].
func (e Engine) Focused() bool { return e.focus.Load() != nil }

// DetailReads counts the walks' reads of Northbound rows that no live view follows.
func (e Engine) DetailReads() int64 { return e.detailReads.Load() }
