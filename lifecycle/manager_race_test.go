package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func TestWantIsCalledOnEachAttempt(t *testing.T) {
	// The host stops wanting S just as the first attempt loses to another writer.
	for name, call := range map[string]func(wanted *bool) managerCall{
		"Reconcile": func(wanted *bool) managerCall {
			return reconciling("S", func(context.Context) (leak.Subnet, bool, error) { return rigS, *wanted, nil })
		},
		"Sync": func(wanted *bool) managerCall {
			return syncing(func(context.Context) ([]leak.Subnet, error) {
				if *wanted {
					return []leak.Subnet{rigS}, nil
				}
				return nil, nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, wanted := newRig(t), true
			r.db.BeforeCommit(func() {
				wanted = false
				r.ok(r.manager().Disable(t.Context(), "S"))
			})
			require.Empty(t, r.ok(call(&wanted)(t.Context(), r.manager())).Added)
			require.False(t, wanted, "nothing was committed")
			require.Empty(t, r.leaked())
		})
	}
}

func TestWantMayCallTheManager(t *testing.T) {
	r := newRig(t)
	m := r.manager(rigS)
	r.ok(m.Sync(t.Context(), func(ctx context.Context) ([]leak.Subnet, error) {
		leaks, err := m.Leaks(ctx)
		return append(mapEach(leaks, leak.Leak.Subnet), rigS2), err
	}))
	require.Equal(t, []string{"S", "S2"}, r.leaked())
}

func TestALostReplyIsSafeToRetry(t *testing.T) {
	for name, call := range changingCalls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			m := r.manager(rigS)
			r.db.LoseReply(errReplyLost)
			_, err := call(t.Context(), m)
			require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)
			require.ErrorIs(t, err, errReplyLost)
			committed := r.leaked()

			require.True(t, r.ok(call(t.Context(), m)).Plan.Empty())
			require.Equal(t, committed, r.leaked())
		})
	}
}

func TestLateCommitsAreFenced(t *testing.T) {
	// In each case Enable(S2) times out, and its transaction arrives after a call
	// that finds nothing to change.
	for name, fence := range map[string]func(r *rig, same, warm *lifecycle.Manager) (lifecycle.Result, error){
		"by the next call of its manager": func(r *rig, same, _ *lifecycle.Manager) (lifecycle.Result, error) {
			return same.Sync(r.test.Context(), wanting(rigS))
		},
		"by the first call of a new manager": func(r *rig, _, _ *lifecycle.Manager) (lifecycle.Result, error) {
			return r.manager().Sync(r.test.Context(), wanting(rigS))
		},
		"by any manager's Disable": func(r *rig, _, warm *lifecycle.Manager) (lifecycle.Result, error) {
			return warm.Disable(r.test.Context(), "S2")
		},
		"by any manager's Reconcile to unleaked": func(r *rig, _, warm *lifecycle.Manager) (lifecycle.Result, error) {
			return warm.Reconcile(r.test.Context(), "S2", wantingOne(rigS2, false))
		},
		"by any manager's removal event": func(r *rig, _, warm *lifecycle.Manager) (lifecycle.Result, error) {
			return warm.Handle(r.test.Context(), lifecycle.InterfaceRemoved{RouterID: "R", SubnetIDs: []string{"S2"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var late []ovsdb.Operation
			stalled := false
			warm := r.manager(rigS)
			m := r.managerOn(transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
				if stalled && changesRows(ops) {
					late, stalled = ops, false
					return nil, context.DeadlineExceeded
				}
				return r.db.Transact(ctx, ops...)
			}), lifecycle.Config{})
			r.ok(m.Repair(t.Context()))

			stalled = true
			_, err := m.Enable(t.Context(), rigS2)
			require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)
			require.True(t, r.ok(fence(r, m, warm)).Plan.Empty())

			results, err := r.db.Transact(t.Context(), late...)
			require.NoError(t, err)
			var rejected *wire.OpError
			require.ErrorAs(t, wire.Check(len(late), results), &rejected)
			require.True(t, rejected.Guard, "%v", rejected)
			require.Equal(t, []string{"S"}, r.leaked())
		})
	}
}

func TestAManagerThatAlwaysLosesGivesUp(t *testing.T) {
	r := newRig(t)
	r.manager(rigS)
	synctest.Test(t, func(t *testing.T) {
		m := r.managerOn(transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
			if changesRows(ops) {
				r.setLedgerKey(ledger.KeyRevision, wire.NewUUID())
			}
			return r.db.Transact(ctx, ops...)
		}), lifecycle.Config{})
		_, err := m.Enable(t.Context(), rigS2)
		require.ErrorIs(t, err, lifecycle.ErrContended)
	})
	require.Equal(t, []string{"S"}, r.leaked())
}

// inParallel makes n calls at once through a few managers, and returns their errors.
func (r *rig) inParallel(n int, call func(i int, m *lifecycle.Manager) error) []error {
	managers := []*lifecycle.Manager{r.manager(), r.manager(), r.manager(), r.manager()}
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i, managers[i%len(managers)]) })
	}
	wg.Wait()
	return errs
}

func TestConcurrentCallsAllComplete(t *testing.T) {
	r := newRig(t)
	const n = 32
	// The subnets share two switches, so calls also race to add and remove links.
	subnet := func(i int) leak.Subnet {
		return subnetViaR(fmt.Sprintf("s%02d", i), fmt.Sprintf("10.1.%d.0/24", i), []string{"N", "N2"}[i/4%2])
	}
	errs := r.inParallel(n, func(i int, m *lifecycle.Manager) error {
		s := subnet(i)
		_, enableErr := m.Enable(t.Context(), s)
		_, leaked, lookupErr := m.Lookup(t.Context(), s.ID)
		assert.True(t, leaked, "%s is leaked", s.ID)
		_, auditErr := m.Audit(t.Context())
		_, reconcileErr := m.Reconcile(t.Context(), s.ID, wantingOne(s, i < n/2))
		return errors.Join(enableErr, lookupErr, auditErr, reconcileErr)
	})
	require.NoError(t, errors.Join(errs...))

	var want []string
	for i := range n / 2 {
		want = append(want, subnet(i).ID)
	}
	require.Equal(t, want, r.leaked())
}

func TestConcurrentOverlapsHaveOneWinner(t *testing.T) {
	r := newRig(t)
	errs := r.inParallel(16, func(i int, m *lifecycle.Manager) error {
		_, err := m.Enable(t.Context(), subnetViaR(fmt.Sprint(i), fmt.Sprintf("10.0.0.0/%d", 8+i), "N"))
		return err
	})
	winners := r.leaked()
	require.Len(t, winners, 1)
	for i, err := range errs {
		if fmt.Sprint(i) == winners[0] {
			require.NoError(t, err)
			continue
		}
		var overlap *leak.OverlapError
		require.ErrorAs(t, err, &overlap)
		require.Equal(t, winners[0], overlap.OtherID)
	}
}

func TestConcurrentEditsOfTheSettingsAllCount(t *testing.T) {
	r := newRig(t)
	errs := r.inParallel(12, func(i int, m *lifecycle.Manager) error {
		_, err := m.Configure(t.Context(), func(s *leak.Settings) {
			s.Reserved = append(s.Reserved, netip.MustParsePrefix(fmt.Sprintf("172.16.%d.0/24", i)))
		})
		return err
	})
	require.NoError(t, errors.Join(errs...))
	settings, err := r.manager().Settings(t.Context())
	require.NoError(t, err)
	require.Len(t, settings.Reserved, len(errs))
}
