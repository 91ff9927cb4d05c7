package ovnfake

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovsclient"
)

type streamer interface {
	Stream(context.Context, []ovsdb.Operation, func(bool, iter.Seq[ovsdb.TableUpdates2])) error
}

// A heard is one batch, with its pieces joined.
type heard struct {
	whole bool
	rows  map[rowKey]ovsdb.RowUpdate2
}

// A recorder keeps the batches of a stream.
type recorder struct {
	mu      sync.Mutex
	batches []heard
	stop    func() error
}

// record starts a stream, and returns after its first batch or with its error.
func record(t *testing.T, db streamer, selects ...op) (*recorder, error) {
	ctx, cancel := context.WithCancel(t.Context())
	started, ended := make(chan struct{}), make(chan error, 1)
	r := &recorder{stop: func() error { cancel(); return <-ended }}
	start := sync.OnceFunc(func() { close(started) })
	go func() {
		ended <- db.Stream(ctx, selects, func(whole bool, changes iter.Seq[ovsdb.TableUpdates2]) {
			defer start()
			batch := heard{whole, map[rowKey]ovsdb.RowUpdate2{}}
			for piece := range changes {
				for table, updates := range piece {
					for uuid, update := range updates {
						batch.rows[rowKey{table, uuid}] = *update
					}
				}
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.batches = append(r.batches, batch)
		})
	}()
	select {
	case <-started:
		return r, nil
	case err := <-ended:
		return nil, err
	}
}

// take returns the batches since it was last called.
func (r *recorder) take() []heard {
	r.mu.Lock()
	defer r.mu.Unlock()
	batches := r.batches
	r.batches = nil
	return batches
}

// selects returns a few selects, with at most one condition each.
func (g *generator) selects() (selects ops) {
	table := pick(g, g.tables...)
	for range 1 + g.IntN(8) {
		if g.oneIn(2) {
			table = pick(g, g.tables...)
		}
		s := selectOp(table, []string{g.column(table), g.column(table)})
		if !g.oneIn(4) {
			s.Where = g.where(table)[:1]
		}
		selects = append(selects, s)
	}
	return selects
}

// TestStreamsAgreeWithOVSDBServer sends the same random transactions to both
// databases, and compares every batch of a stream of everything and of random
// streams that come and go.
func TestStreamsAgreeWithOVSDBServer(t *testing.T) {
	const seeds, transactions, streams = 3, 1000, 8
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		ovn := lab.Start(t, lab.Options{NoNorthd: true})
		server, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: ovn.NB})
		require.NoError(t, err)
		t.Cleanup(server.Close)
		g, db := newGenerator(seed, ovn.Client(t).Schema()), NewEmpty()
		lab.Transact(t, server, op{Op: ovsdb.OperationDelete, Table: globalTable, Where: []ovsdb.Condition{cond("nb_cfg", ">=", 0)}})

		type pair struct {
			selects    ops
			real, fake *recorder
		}
		var pairs []pair
		for i := range transactions {
			if i%10 == 0 {
				p := pair{selects: g.selects()}
				if i == 0 {
					p.selects = g.selectAll()
				}
				var want, got error
				p.real, want = record(t, server, p.selects...)
				p.fake, got = record(t, db, p.selects...)
				require.Equal(t, want == nil, got == nil, "seed %d, %+v: the server said %v, and the fake %v", seed, p.selects, want, got)
				if want == nil {
					pairs = append(pairs, p)
				} else {
					seen["refusal"]++
				}
			}
			if len(pairs) > streams {
				require.Equal(t, pairs[1].real.stop(), pairs[1].fake.stop())
				pairs = slices.Delete(pairs, 1, 2)
			}

			txn := g.transaction()
			require.Equal(t, outcome(t, server, txn), outcome(t, db, txn))
			for _, p := range pairs {
				want := p.real.take()
				require.Equal(t, want, p.fake.take(), "seed %d, transaction %d, stream of %+v", seed, i, p.selects)
				tally(seen, want)
			}
		}
	}
	t.Log(seen)
	assert.ElementsMatch(t, []string{"refusal", "initial", "insert", "modify", "empty modify", "delete"}, slices.Collect(maps.Keys(seen)))
}

func tally(seen map[string]int, batches []heard) {
	for _, batch := range batches {
		for _, u := range batch.rows {
			switch {
			case u.Initial != nil:
				seen["initial"]++
			case u.Insert != nil:
				seen["insert"]++
			case u.Delete != nil:
				seen["delete"]++
			case len(*u.Modify) == 0:
				seen["empty modify"]++
			default:
				seen["modify"]++
			}
		}
	}
}

func TestAStreamHearsOfWhatIsCommittedAndNothingElse(t *testing.T) {
	db := New()
	r, err := record(t, db, selectOp(globalTable, []string{"options"}), selectOp(switchTable, []string{"name"}))
	require.NoError(t, err)
	require.Len(t, r.take(), 1)
	insert := func(n int) error {
		_, err := db.Transact(t.Context(), insertAs(switchTable, id(n), obj{"name": "sw"}))
		return err
	}

	db.SetVersion("25.03.0")
	assert.Equal(t, []heard{{rows: map[rowKey]ovsdb.RowUpdate2{
		{globalTable, db.store.global().uuid()}: {Modify: &obj{"options": wireMap(kv{versionOption: "25.03.0" + versionSuffix})}},
	}}}, r.take())

	db.SetVersion("25.03.0")
	lab.Transact(t, db)
	db.FailBeforeCommit(assert.AnError)
	require.Error(t, insert(1))
	assert.Empty(t, r.take())

	db.LoseReply(assert.AnError)
	require.Error(t, insert(2))
	assert.Len(t, r.take(), 1, "only the reply was lost")

	assert.Equal(t, context.Canceled, r.stop())
	require.NoError(t, insert(3))
	assert.Empty(t, r.take())
}

func TestAStreamRefusesWhatAMonitorCannotDo(t *testing.T) {
	twice := selectOp(switchTable, nil)
	twice.Where = []ovsdb.Condition{cond("name", "!=", "a"), cond("name", "!=", "b")}
	for want, selects := range map[string]ops{
		"at least one select": nil,
		"only selects":        {insertAs(switchTable, id(1), obj{"name": "sw"})},
		"may have only one":   {twice},
		`no column "colour"`:  {selectOp(switchTable, []string{"colour"})},
		"no table named Hub":  {selectOp("Hub", nil)},
	} {
		_, err := record(t, New(), selects...)
		assert.ErrorContains(t, err, want)
	}
}
