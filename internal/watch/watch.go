// Package watch turns a stream of changes into a signal, for a loop that reads
// the database again whenever something may have changed.
package watch

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A Streamer follows rows, as an ovsclient.Conn does.
type Streamer interface {
	Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])) error
}

// retryAfter is the pause before a stream that the server refused is asked for
// again. An upgrade of the schema may have brought what it lacked.
const retryAfter = 5 * time.Second

// Func returns an evpn.WatchFunc over db. Its channel signals at each batch,
// the first included, and signals coalesce. A stream takes one condition from a
// select, so it follows each select's first, and may signal more often than needed.
func Func(db Streamer, log *slog.Logger) func(context.Context, ...ovsdb.Operation) (<-chan struct{}, error) {
	return func(ctx context.Context, selects ...ovsdb.Operation) (<-chan struct{}, error) {
		selects = slices.Clone(selects)
		for i, op := range selects {
			selects[i].Where = op.Where[:min(len(op.Where), 1)]
		}
		signals := make(chan struct{}, 1)
		go follow(ctx, db, selects, signals, log)
		return signals, nil
	}
}

func follow(ctx context.Context, db Streamer, selects []ovsdb.Operation, signals chan<- struct{}, log *slog.Logger) {
	for logged := ""; ctx.Err() == nil; {
		err := db.Stream(ctx, selects, func(bool, iter.Seq[ovsdb.TableUpdates2]) {
			select {
			case signals <- struct{}{}:
			default:
			}
		})
		if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot follow the database; still trying", "error", err)
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
		}
	}
}
