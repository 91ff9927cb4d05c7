package neutron_test

import (
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// These tests take rows away from under running followers, on synctest's clock.

// Three subnets that can be leaked. The first two share a router.
const kept, ended, reserved = "10.1.0.0/24", "10.5.0.0/24", "10.2.0.0/24"

// newIntentRig has leaked kept and ended, and reserved a range.
func newIntentRig(t *testing.T) rig {
	r := newRig(t, nil)
	_, err := r.m.Configure(t.Context(), func(s *leak.Settings) {
		s.Advertise, s.SkipVersionCheck, s.Reserved = leak.Prefixes, true, []netip.Prefix{netip.MustParsePrefix(reserved)}
	})
	require.NoError(t, err)
	r.enable(kept)
	r.enable(ended)
	return r
}

// replica is a running follower, as in serve.
type replica struct {
	m       *lifecycle.Manager
	file    atomic.Pointer[engine.Kept] // its state file
	aside   atomic.Pointer[engine.Kept] // the latest that it set aside
	lastErr atomic.Pointer[error]
	stop    func()
}

func (p *replica) Save(k engine.Kept) error {
	p.file.Store(&k)
	return nil
}

func (p *replica) SetAside(k engine.Kept) (string, error) {
	p.aside.Store(&k)
	return "aside", nil
}

func (p *replica) err() error {
	synctest.Wait()
	return *p.lastErr.Load()
}

// start runs a replica that has found this state file, or with nil none.
func (r rig) start(file *engine.Kept) *replica {
	m, err := lifecycle.New(r.db, lifecycle.Config{})
	require.NoError(r, err)
	p := &replica{m: m}
	p.file.Store(file)
	engine.Of(m).Keep(p, file)
	ctx, cancel := context.WithCancel(r.Context())
	var done sync.WaitGroup
	done.Go(func() {
		_ = neutron.NewFollower(r.db, m, neutron.FollowerConfig{Observe: func(_ neutron.Pass, err error) { p.lastErr.Store(&err) }}).Run(ctx)
	})
	p.stop = func() { cancel(); done.Wait() }
	r.Cleanup(p.stop)
	synctest.Wait()
	return p
}

// fileOfNow returns the state file of a replica that stops now.
func (r rig) fileOfNow() *engine.Kept {
	p := r.start(nil)
	p.stop()
	return p.file.Load()
}

// routed lets every follower settle, and returns the CIDRs of our routes.
func (r rig) routed() (cidrs []string) {
	time.Sleep(5 * time.Second)
	synctest.Wait()
	ours := wire.Select(wire.StaticRoute, []string{"ip_prefix"}, wire.Includes("external_ids", wire.Pair(ledger.MarkRouter, lifecycle.DefaultRouter)))
	for _, route := range wire.Rows(lab.Transact(r, r.db, ours)[0]) {
		cidrs = append(cidrs, route.String("ip_prefix"))
	}
	slices.Sort(cidrs)
	return cidrs
}

func (r rig) end(cidr string) {
	_, err := r.m.Disable(r.Context(), r.choose(cidr).Subnet.ID)
	require.NoError(r, err)
}

func (r rig) deleteLedger() { r.delete(wire.AddressSet, ledger.Name(lifecycle.DefaultRouter)) }

func deleteAll(table string) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: []ovsdb.Condition{wire.NotEqual("name", "")}}
}

// empty deletes every switch, router and ledger at once.
func (r rig) empty() {
	lab.Transact(r, r.db, deleteAll(wire.Switch), deleteAll(wire.Router), deleteAll(wire.AddressSet))
}

// refill makes again, with new UUIDs, the cloud's switches or routers whose names pass a
// test, and all that they hold.
func (r rig) refill(table string, wanted func(name string) bool) {
	children := []string{wire.SwitchPort, wire.RouterPort, wire.StaticRoute, wire.NAT, wire.GatewayChassis, "Logical_Router_Policy"}
	var ops []ovsdb.Operation
	var renames []string
	for _, op := range lab.NeutronCloud(r) {
		if op.Table == table && wanted(wire.Row(op.Row).String("name")) || slices.Contains(children, op.Table) {
			ops, renames = append(ops, op), append(renames, op.UUID, wire.NewUUID()) // the database drops the children that nothing holds
		}
	}
	text, err := json.Marshal(ops)
	require.NoError(r, err)
	ops = nil
	require.NoError(r, json.Unmarshal([]byte(strings.NewReplacer(renames...).Replace(string(text))), &ops))
	lab.Transact(r, r.db, ops...)
}

// refills returns the three steps that fill an emptied database.
func (r rig) refills() []func() {
	isBGP := func(name string) bool { return strings.HasPrefix(name, "bgp-") }
	return []func(){
		func() { r.refill(wire.Switch, func(string) bool { return true }) },
		func() { r.refill(wire.Router, func(name string) bool { return !isBGP(name) }) },
		func() { r.refill(wire.Router, isBGP) },
	}
}

func (r rig) refillAll() {
	for _, step := range r.refills() {
		step()
	}
}

func TestLeaksReturnWithTheirRouter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		r.start(nil)
		router := "neutron-" + r.choose(kept).Leak.RouterID
		r.delete(wire.Router, router)
		require.Empty(t, r.routed())

		// A router that is back before its ports has removed no interface.
		lab.Transact(t, r.db, wire.Insert(wire.Router, wire.NewUUID(), ovsdb.Row{"name": router}))
		require.Empty(t, r.routed())
		r.delete(wire.Router, router)
		r.refill(wire.Router, func(name string) bool { return name == router })
		assert.Equal(t, []string{kept, ended}, r.routed())
	})
}

func TestARouterThatIsReplacedBetweenPassesEndsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		router := "neutron-" + r.choose(kept).Leak.RouterID
		r.delete(wire.Router, router)
		lab.Transact(t, r.db, wire.Insert(wire.Router, wire.NewUUID(), ovsdb.Row{"name": router}))
		follower := neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{})
		pass, err := follower.RunOnce(t.Context())
		require.NoError(t, err)
		require.Len(t, pass.Suspended, 2)

		r.delete(wire.Router, router)
		r.refill(wire.Router, func(name string) bool { return name == router })
		pass, err = follower.RunOnce(t.Context())
		require.NoError(t, err)
		assert.Len(t, pass.Result.Added, 2)
		assert.Empty(t, pass.Suspended)
	})
}

func TestRemovingAnInterfaceEndsALeakForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		r.start(nil)
		r.removePort(r.choose(ended).Leak.RouterID, ended)
		require.Equal(t, []string{kept}, r.routed())
		r.empty()
		r.refillAll() // with that interface
		assert.Equal(t, []string{kept}, r.routed())
	})
}

// Two replicas watch the tables go and return, in every order that the seeds give.
func TestAnEmptiedDatabaseGetsItsLeaksBack(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newIntentRig(t)
			forbidden := r.choose(reserved).Subnet
			replicas := []*replica{r.start(nil), r.start(nil)}
			r.end(ended)

			tables, refills := []string{wire.Switch, wire.Router, wire.AddressSet}, r.refills()
			step := func(do func()) {
				do()
				if random.IntN(3) > 0 {
					require.NotContains(t, r.routed(), ended, "seed %d", seed)
				}
				_, err := replicas[random.IntN(2)].m.Enable(t.Context(), forbidden)
				require.Error(t, err, "seed %d", seed)
			}
			for _, i := range random.Perm(3) {
				step(func() { lab.Transact(t, r.db, deleteAll(tables[i])) })
			}
			require.Empty(t, r.routed())
			for _, p := range replicas {
				require.Error(t, p.err(), "seed %d: it must not be ready", seed)
			}
			for _, i := range random.Perm(3) {
				step(refills[i])
			}

			assert.Equal(t, []string{kept}, r.routed(), "seed %d", seed)
			for _, p := range replicas {
				require.NoError(t, p.err())
				_, err := p.m.Enable(t.Context(), forbidden)
				require.ErrorIs(t, err, leak.ErrOverlap)
			}
		})
	}
}

func TestAStateFileRestoresAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		p := r.start(nil)
		_, err := p.m.Disable(t.Context(), r.choose(ended).Subnet.ID)
		require.NoError(t, err)
		file := p.file.Load() // as after a crash at this very moment
		p.stop()
		r.empty()
		r.refillAll()

		p = r.start(file)
		require.ErrorIs(t, p.err(), leak.ErrLedgerLost)
		_, err = p.m.Enable(t.Context(), r.choose(reserved).Subnet)
		require.ErrorIs(t, err, leak.ErrLedgerLost)
		assert.Equal(t, []string{kept}, r.routed())
		require.NoError(t, p.err())
	})
}

func TestSurvivingRowsOutrankAStaleFile(t *testing.T) {
	for name, endAlso := range map[string][]string{"some routes are left": nil, "none is": {kept}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newIntentRig(t)
				stale := r.fileOfNow()
				for _, cidr := range append(endAlso, ended) {
					r.end(cidr)
				}
				before := r.routed()
				r.deleteLedger()
				p := r.start(stale)
				assert.Equal(t, before, r.routed())
				require.NoError(t, p.err())
				settings, err := p.m.Settings(t.Context())
				require.NoError(t, err)
				assert.Equal(t, leak.Prefixes, settings.Advertise)
				assert.Equal(t, stale, p.aside.Load(), "what was left out is not lost")
			})
		})
	}
}

func TestAStaleFileYieldsToALedgerThatIsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		stale := r.fileOfNow()
		r.end(ended)
		r.start(stale)
		r.empty()
		r.refillAll()
		assert.Equal(t, []string{kept}, r.routed())
	})
}

func TestAReplicaWithAStaleFileLetsARunningOneRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		stale := r.fileOfNow()
		r.end(ended)
		r.start(nil)
		r.empty()
		r.start(stale)
		r.refillAll()
		assert.Equal(t, []string{kept}, r.routed())
	})
}

func TestALaterCopyEndsWhatAnEarlierOneBroughtBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		stale := r.fileOfNow()
		r.end(ended)
		later := r.fileOfNow()
		r.empty()
		first := r.start(stale)
		require.Empty(t, r.routed())
		r.refillAll()
		require.Equal(t, []string{kept, ended}, r.routed(), "nothing that runs can know better")

		second := r.start(later)
		assert.Equal(t, []string{kept}, r.routed())
		require.NoError(t, second.err())

		// Both copies have caught up.
		second.stop()
		r.empty()
		r.refillAll()
		assert.Equal(t, []string{kept}, r.routed())
		first.stop()
		r.empty()
		r.refillAll()
		r.start(second.file.Load())
		assert.Equal(t, []string{kept}, r.routed())
	})
}

func TestAnOldFileRestoresNothingAndAdmitsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		p := r.start(nil)
		time.Sleep(2 * time.Hour)
		p.stop()
		file := p.file.Load()
		require.Less(t, time.Since(file.Confirmed), 6*time.Minute, "an idle replica confirms its file")
		r.empty()
		r.refillAll()
		time.Sleep(time.Hour)

		p = r.start(file)
		assert.Empty(t, r.routed())
		require.ErrorIs(t, p.err(), leak.ErrLedgerLost)
		require.ErrorContains(t, p.err(), "over an hour old")
		_, err := p.m.Enable(t.Context(), r.choose(reserved).Subnet)
		require.ErrorIs(t, err, leak.ErrLedgerLost)
		assert.Equal(t, file.Keys, p.file.Load().Keys, "the file is kept for apply")
	})
}

func TestACopyThatAnotherLedgerDisplacesIsSetAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		file := r.fileOfNow()
		r.empty()
		r.refillAll()
		_, err := r.m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise, s.SkipVersionCheck = leak.Prefixes, true })
		require.NoError(t, err)
		r.enable(kept)
		p := r.start(file)
		require.NoError(t, p.err())
		assert.Equal(t, []string{kept}, r.routed())
		assert.Equal(t, file, p.aside.Load())

		// From now on it is the new ledger that is kept.
		r.empty()
		r.refillAll()
		assert.Equal(t, []string{kept}, r.routed())
	})
}

func TestEndingALeakInAnEmptiedDatabaseIsNoFreshStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		file := r.fileOfNow()
		r.empty()
		r.refillAll()
		r.end(ended)
		p := r.start(file)
		require.ErrorIs(t, p.err(), leak.ErrLedgerLost)
		assert.NotContains(t, r.routed(), ended)
		_, err := p.m.Enable(t.Context(), r.choose(reserved).Subnet)
		require.ErrorIs(t, err, leak.ErrOverlap)
		assert.Equal(t, file, p.aside.Load())
	})
}

func TestARunningReplicaKnowsThatRoutesWentWithTheLedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		p := r.start(nil)
		lab.Transact(t, r.db, deleteAll(wire.AddressSet), ovsdb.Operation{
			Op: ovsdb.OperationUpdate, Table: wire.Router, Where: []ovsdb.Condition{wire.Equal("name", lifecycle.DefaultRouter)},
			Row: ovsdb.Row{"static_routes": wire.Refs()},
		})
		assert.Equal(t, []string{kept, ended}, r.routed())
		assert.Nil(t, p.aside.Load())
	})
}

// So it is after a restore of a ledger that does not note its own UUID.
func TestLeaksWhoseSwitchesWereReplacedResumeInOnePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIntentRig(t)
		lab.Transact(t, r.db, deleteAll(wire.Switch))
		r.refill(wire.Switch, func(string) bool { return true })
		pass, err := neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{}).RunOnce(t.Context())
		require.NoError(t, err)
		assert.Len(t, pass.Leaks, 2)
		assert.Empty(t, pass.Suspended)
		assert.Equal(t, []string{kept, ended}, r.routed())
	})
}

func TestALiveResolverAnswersAsOneThatReadsEverything(t *testing.T) {
	for name, edit := range map[string]func(string, map[string]string){
		"today's rows": nil,
		"DHCP options without their network": func(table string, ids map[string]string) {
			if table == wire.DHCP {
				delete(ids, "neutron:network_id")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, edit)
			resolver, cloud := neutron.NewResolver(r.db, r.m), r.cloud()
			want, err := resolver.Subnets(t.Context())
			require.NoError(t, err)
			require.Len(t, want, len(cloud.Subnets))

			defer engine.Of(r.m).Follow(live.VMAddresses)()
			for i, id := range slices.Sorted(maps.Keys(cloud.Subnets)) {
				got, exists, err := resolver.Subnet(t.Context(), id)
				require.NoError(t, err)
				assert.True(t, exists)
				assert.Equal(t, want[i], got)
			}
			_, exists, err := resolver.Subnet(t.Context(), "nothing")
			require.NoError(t, err)
			assert.False(t, exists)
		})
	}
}
