package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// sabotage comes between a manager and its connection.
type sabotage func(lifecycle.Transactor) lifecycle.Transactor

func intact(nb lifecycle.Transactor) lifecycle.Transactor { return nb }

// rewriting edits each operation of every transaction.
func rewriting(edit func(op ovsdb.Operation) ovsdb.Operation) sabotage {
	return func(nb lifecycle.Transactor) lifecycle.Transactor {
		return transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
			edited := make([]ovsdb.Operation, len(ops))
			for i, op := range ops {
				edited[i] = edit(op)
			}
			return nb.Transact(ctx, edited...)
		})
	}
}

// dropping replaces operations with a harmless one, so that the results line up.
func dropping(match func(op ovsdb.Operation) bool) sabotage {
	return rewriting(func(op ovsdb.Operation) ovsdb.Operation {
		if match(op) {
			return wire.Select(wire.Global, nil)
		}
		return op
	})
}

func withoutGuardsOn(tables ...string) sabotage {
	return dropping(func(op ovsdb.Operation) bool {
		return op.Op == ovsdb.OperationWait && slices.Contains(tables, op.Table)
	})
}

func withoutMutations(table string, mutator ovsdb.Mutator) sabotage {
	return dropping(func(op ovsdb.Operation) bool {
		return op.Table == table && slices.ContainsFunc(op.Mutations, func(m ovsdb.Mutation) bool { return m.Mutator == mutator })
	})
}

// withoutFence drops a new revision that comes with no new record.
var withoutFence = dropping(func(op ovsdb.Operation) bool {
	return op.Table == wire.AddressSet && len(op.Mutations) > 0 && !strings.Contains(fmt.Sprint(op.Mutations), ledger.LeakPrefix)
})

// withoutKeys writes no key of the ledger that has a prefix.
func withoutKeys(prefix string) sabotage {
	return rewriting(func(op ovsdb.Operation) ovsdb.Operation { return dropKeys(op, prefix) })
}

// withoutNewPins writes no record along with the ledger's new UUID.
var withoutNewPins = rewriting(func(op ovsdb.Operation) ovsdb.Operation {
	if !strings.Contains(fmt.Sprint(op.Mutations), ledger.KeyUUID+":") {
		return op
	}
	return dropKeys(op, ledger.LeakPrefix)
})

func dropKeys(op ovsdb.Operation, prefix string) ovsdb.Operation {
	op.Mutations = slices.Clone(op.Mutations)
	for i, m := range op.Mutations {
		if pairs, isMap := m.Value.(ovsdb.OvsMap); isMap && m.Mutator == ovsdb.MutateOperationInsert {
			kept := maps.Clone(pairs.GoMap)
			maps.DeleteFunc(kept, func(key, _ any) bool { return strings.HasPrefix(key.(string), prefix) })
			op.Mutations[i].Value = ovsdb.OvsMap{GoMap: kept}
		}
	}
	return op
}

// overwritingRoutes sets the router's routes where it should add to them.
var overwritingRoutes = rewriting(func(op ovsdb.Operation) ovsdb.Operation {
	if len(op.Mutations) == 1 && op.Mutations[0].Column == "static_routes" && op.Mutations[0].Mutator == ovsdb.MutateOperationInsert {
		op.Op, op.Row, op.Mutations = ovsdb.OperationUpdate, ovsdb.Row{"static_routes": op.Mutations[0].Value}, nil
	}
	return op
})

// Each story is told twice: sound managers must pass it, and sabotaged ones must
// be caught.
func TestTheChecksCanFail(t *testing.T) {
	wide, narrow := enable(0, placement{0: 1}), enable(0, placement{1: 2})
	for name, tt := range map[string]struct {
		sabotage sabotage
		story    func(w *world, a, b *replica)
		want     []rule
	}{
		// A plan from a cached state has two guards against each of these mistakes.
		"no revision or router guard admits an overlap": {withoutGuardsOn(wire.AddressSet, wire.Router), func(w *world, a, b *replica) {
			w.succeed(a, enable(0, placement{3: 1}))
			w.succeed(b, enable(0, placement{1: 1}))
			_ = a.insist(wide) // the checks judge the answer
		}, []rule{overlapping, notLinearizable}},

		"no switch or port guard admits a leak to nowhere": {withoutGuardsOn(wire.Switch, wire.SwitchPort), func(w *world, a, _ *replica) {
			w.succeed(a, repair)
			w.outsider.deleteSwitch(0, 1)
			_ = a.insist(wide) // the checks judge the answer
		}, []rule{notLinearizable}},

		"no fence loses a leak": {withoutFence, func(w *world, a, _ *replica) {
			w.succeed(a, narrow)
			require.ErrorIs(w.t, a.run(disable(0, 1), cutAndHold, patience), lifecycle.ErrOutcomeUnknown)
			w.succeed(a, narrow)
		}, []rule{lateCommit, notLinearizable}},

		"no fence resurrects a leak": {withoutFence, func(w *world, a, _ *replica) {
			w.succeed(a, repair)
			require.ErrorIs(w.t, a.run(narrow, cutAndHold, patience), lifecycle.ErrOutcomeUnknown)
			w.succeed(a, disable(0, 1))
		}, []rule{lateCommit, notLinearizable}},

		"a restore's new pins are not stored": {withoutNewPins, func(w *world, a, _ *replica) {
			w.succeed(a, enable(0, placement{1: 1}))
			w.outsider.restore(w.outsider.backUp())
			w.succeed(a, repair)
		}, []rule{notLinearizable}},

		"a suspended leak is forgotten": {withoutKeys(ledger.SuspendedPrefix), func(w *world, a, _ *replica) {
			w.succeed(a, narrow)
			w.outsider.rebuildSwitch(0, 2)
		}, []rule{notLinearizable}},

		"a link is not made": {withoutMutations(wire.Switch, ovsdb.MutateOperationInsert), func(w *world, a, _ *replica) {
			w.succeed(a, narrow)
		}, []rule{missingRow}},

		"a link is not removed": {withoutMutations(wire.Switch, ovsdb.MutateOperationDelete), func(w *world, a, _ *replica) {
			w.succeed(a, narrow, disable(0, 1))
		}, []rule{strayRow}},

		"others' routes are overwritten": {overwritingRoutes, func(w *world, a, _ *replica) {
			w.succeed(a, narrow)
		}, []rule{foreignRow}},
	} {
		tell := func(t *testing.T, tamper sabotage) map[rule]string {
			w := newWorld(t, 1, 2, tamper)
			tt.story(w, w.replicas[0], w.replicas[1])
			w.settle()
			return w.verdict()
		}
		t.Run(name+"/intact", func(t *testing.T) { assert.Empty(t, tell(t, intact)) })
		t.Run(name+"/sabotaged", func(t *testing.T) {
			caught := tell(t, tt.sabotage)
			assert.Subset(t, slices.Collect(maps.Keys(caught)), tt.want)
			for broken, how := range caught {
				t.Logf("%s: %s", broken, how)
			}
		})
	}
}

func (w *world) succeed(r *replica, calls ...call) {
	w.t.Helper()
	for _, c := range calls {
		require.NoError(w.t, r.insist(c), c.method)
	}
}

// The random calls collide often enough to need the guard, with no story to help.
func TestRandomCallsNeedTheRevisionGuard(t *testing.T) {
	w := newWorld(t, 1, firstRelayed, withoutGuardsOn(wire.AddressSet))
	rng := rand.New(rand.NewPCG(*seed, 0))
	for calls := 0; calls < spareCalls && w.verdict()[notLinearizable] == ""; calls += fewCalls {
		w.storm(rng, round{replicas: w.replicas[:firstRelayed], atOnce: 2, calls: fewCalls})
	}
	assert.Contains(t, w.violations[notLinearizable], "no order explains")
}

func TestAnOpenConnectionIsAStrayGoroutine(t *testing.T) {
	w := newWorld(t, 1, 0, intact)
	before := goleak.IgnoreCurrent()
	_, err := w.dial(w.members[0].Address).Transact(t.Context())
	require.NoError(t, err)
	assert.ErrorContains(t, goleak.Find(before), "ovsclient")
}
