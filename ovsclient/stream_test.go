package ovsclient

import (
	"context"
	"iter"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestAStreamHearsOfAWriteBeforeItReturns(t *testing.T) {
	for _, db := range []interface {
		lab.Transactor
		Stream(context.Context, []ovsdb.Operation, func(bool, iter.Seq[ovsdb.TableUpdates2])) error
	}{ovnfake.New(), connect(t, Options{Address: lab.StartServer(t).Address})} {
		batches := make(chan []ovsdb.TableUpdates2, 2)
		go func() {
			_ = db.Stream(t.Context(), []ovsdb.Operation{wire.Select(wire.Switch, []string{"name"})}, func(_ bool, changes iter.Seq[ovsdb.TableUpdates2]) {
				var pieces []ovsdb.TableUpdates2
				for piece := range changes {
					pieces = append(pieces, piece)
				}
				batches <- pieces
			})
		}()
		require.Empty(t, <-batches)
		id := wire.NewUUID()
		lab.Transact(t, db, wire.Insert(wire.Switch, id, ovsdb.Row{"name": "a"}))
		require.Len(t, batches, 1)
		require.Equal(t, []ovsdb.TableUpdates2{{wire.Switch: {id: {Insert: &ovsdb.Row{"name": "a"}}}}}, <-batches)
		lab.Transact(t, db)
	}
}
