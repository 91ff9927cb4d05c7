package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// A manager whose cache is current commits in a millisecond, while one that
// lost must read again. Left alone, a busy writer would win for ever. So a
// manager that keeps losing puts a key in the ledger, and each writer that
// sees such a key lines up behind it.
//
// The queue is for fairness alone. The revision keeps writes safe whatever
// happens here, so a waiter that seems dead can simply be struck off.

const (
	patience     = 5 * time.Second // with each waiter ahead
	maxPoll      = 50 * time.Millisecond
	leaveTimeout = time.Second
)

// waitForTurn returns once those that were waiting earlier are done, and every
// cached state is out of date, so that its holder will see us waiting.
func (c *Call) waitForTurn(ctx context.Context) error {
	ctx = c.commenting(ctx, "waits for its turn")
	if c.place == "" {
		c.place = wire.NewUUID()
		if err := c.joinQueue(ctx); err != nil {
			return err
		}
	}
	_, err := c.query(ctx, c.editLedger(
		wire.Remove("external_ids", wire.Set(ledger.KeyRevision, ledger.QueuePrefix+c.id)),
		wire.Add("external_ids", wire.Map(map[string]string{ledger.KeyRevision: wire.NewUUID(), ledger.QueuePrefix + c.id: c.place})),
	))
	return err
}

func (c *Call) joinQueue(ctx context.Context) error {
	key := ledger.QueuePrefix + c.id
	join := c.editLedger(wire.Remove("external_ids", wire.Set(key)), wire.Add("external_ids", wire.Pair(key, c.place)))
	results, err := c.query(ctx, append(join, wire.Select(wire.AddressSet, []string{"external_ids"}, c.isLedger()...)))
	joined := slices.ContainsFunc(results, func(r ovsdb.OperationResult) bool { return r.Count > 0 })
	if err != nil || !joined || len(results[len(join)].Rows) == 0 {
		return err // without a ledger there is no queue
	}
	row := wire.Rows(results[len(join)])[0]
	ahead := row.Map("external_ids")
	maps.DeleteFunc(ahead, func(k, _ string) bool { return k == key || !strings.HasPrefix(k, ledger.QueuePrefix) })
	return c.outwait(ctx, row.UUID(), ahead)
}

// outwait returns once these entries have left the queue, or been struck off.
func (c *Call) outwait(ctx context.Context, ledgerUUID string, ahead map[string]string) error {
	if len(ahead) == 0 {
		return nil
	}
	limit := patience * time.Duration(len(ahead))
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2) // or short calls would never get past a dead waiter
	}
	var gone []ovsdb.Operation
	for _, key := range slices.Sorted(maps.Keys(ahead)) {
		gone = append(gone, wire.Exists(wire.AddressSet, ledgerUUID, wire.Excludes("external_ids", wire.Pair(key, ahead[key]))))
	}
	for start := time.Now(); time.Since(start) < limit; {
		select {
		case <-time.After(min(time.Millisecond+time.Since(start)/32, maxPoll)): // everyone behind us waits out this pause too
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, err := c.query(ctx, gone); !errors.Is(err, errStale) {
			return err
		}
	}
	_, err := c.query(ctx, c.editLedger(wire.Remove("external_ids", wire.Map(ahead))))
	return err
}

func (c *Call) leaveQueue(ctx context.Context) {
	if c.place == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.commenting(ctx, "has had its turn")), leaveTimeout)
	defer cancel()
	if _, err := c.query(ctx, c.editLedger(wire.Remove("external_ids", wire.Set(ledger.QueuePrefix+c.id)))); err != nil {
		c.cfg.Logger.DebugContext(ctx, "could not leave the queue; the next writer will strike us off", "error", err)
	}
}

// editLedger changes the ledger if it exists, and has a format that we know.
func (c *Call) editLedger(mutations ...ovsdb.Mutation) (ops []ovsdb.Operation) {
	for _, version := range []string{ledger.Version1, ledger.Version2} {
		op := wire.Mutate(wire.AddressSet, wire.Includes("external_ids", wire.Pair(ledger.KeyVersion, version)), mutations...)
		op.Where = append(c.isLedger(), op.Where...)
		ops = append(ops, op)
	}
	return ops
}
