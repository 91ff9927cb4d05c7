package watch

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// reluctant refuses its first few streams.
type reluctant struct {
	*ovnfake.DB
	refusals int
}

func (r *reluctant) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(bool, iter.Seq[ovsdb.TableUpdates2])) error {
	if r.refusals--; r.refusals >= 0 {
		return errors.New("no such table")
	}
	return r.DB.Stream(ctx, selects, deliver)
}

func TestAWatchOutlastsRefusalsAndSignalsForItsFirstCondition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &reluctant{ovnfake.New(), 3}
		var log strings.Builder
		selects := []ovsdb.Operation{wire.Select(wire.Switch, nil, wire.Equal("name", "a"), wire.Equal("name", "never"))}
		start := time.Now()
		signals, err := Func(db, slog.New(slog.NewTextHandler(&log, nil)))(t.Context(), selects...)
		require.NoError(t, err)
		<-signals
		assert.Equal(t, 3*retryAfter, time.Since(start))
		assert.Equal(t, 1, strings.Count(log.String(), "no such table"))
		assert.Len(t, selects[0].Where, 2, "the caller's selects are left alone")

		add := func(name string) {
			lab.Transact(t, db, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": name}))
		}
		add("b")
		assert.Empty(t, signals)
		add("a")
		add("a")
		assert.Len(t, signals, 1)
	})
}
