package lifecycle_test

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// These tests run on synctest's clock, which moves only when every goroutine waits.

// watchedDB counts the selects that it is sent, and can refuse streams.
type watchedDB struct {
	*ovnfake.DB
	selects     atomic.Int64
	refuseFeeds atomic.Bool
}

func (db *watchedDB) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if slices.ContainsFunc(ops, func(op ovsdb.Operation) bool { return op.Op == ovsdb.OperationSelect }) {
		db.selects.Add(1)
	}
	return db.DB.Transact(ctx, ops...)
}

var errNoFeed = errors.New("no such table")

func (db *watchedDB) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(bool, iter.Seq[ovsdb.TableUpdates2])) error {
	if db.refuseFeeds.Load() {
		return errNoFeed
	}
	return db.DB.Stream(ctx, selects, deliver)
}

// running is a cloud with the tenants "web" and "db", and a manager that may be running.
type running struct {
	*testing.T
	db      *watchedDB
	cloud   *ovnfake.Cloud
	m       *lifecycle.Manager
	passes  atomic.Int64
	lastErr atomic.Pointer[error]
}

var (
	webSubnet = geneveSubnet("web", "10.0.1.0/24", "blue", "r1", "203.0.113.10")
	dbSubnet  = geneveSubnet("db", "10.0.2.0/24", "red", "r1", "203.0.113.10")
)

// newRunning gives the manager a database that streams, or one that only transacts.
func newRunning(t *testing.T, streams bool) *running {
	r := &running{T: t, db: &watchedDB{DB: ovnfake.New()}}
	r.cloud = ovnfake.NewCloud(t, r.db.DB)
	r.cloud.BGPRouter(mainRouter, "203.0.113.1/24")
	r.cloud.Router("r1", "203.0.113.10/24")
	for sw, addr := range map[string]string{"blue": "10.0.1.1/24", "red": "10.0.2.1/24"} {
		r.cloud.Switch(sw)
		r.cloud.Attach("r1", sw, addr)
	}
	var db lifecycle.Transactor = r.db
	if !streams {
		db = struct{ lifecycle.Transactor }{db}
	}
	var err error
	r.m, err = lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	_, err = r.m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.Prefixes })
	require.NoError(t, err)
	return r
}

func (r *running) run(cfg lifecycle.RunConfig) {
	cfg.Observe = func(_ lifecycle.Result, err error) {
		r.passes.Add(1)
		r.lastErr.Store(&err)
	}
	var done sync.WaitGroup
	done.Go(func() { assert.ErrorIs(r, r.m.Run(r.Context(), cfg), context.Canceled) })
	r.Cleanup(done.Wait)
	synctest.Wait()
}

func (r *running) enable(subnets ...leak.Subnet) {
	_, err := r.m.Enable(r.Context(), subnets...)
	require.NoError(r, err)
}

func (r *running) reaches(addr string) bool {
	synctest.Wait()
	return slices.ContainsFunc(r.db.Routes(mainRouter), func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr(addr)) })
}

func TestALiveRunRepairsAtOnceAndNeverSelects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, true)
		r.run(lifecycle.RunConfig{})
		started, selects := time.Now(), r.db.selects.Load()

		r.enable(webSubnet, dbSubnet)
		r.cloud.WipeRoutes(mainRouter)
		assert.True(t, r.reaches("10.0.1.5"))
		assert.True(t, r.reaches("10.0.2.5"))

		r.cloud.DeleteSwitch("red")
		assert.False(t, r.reaches("10.0.2.5"))
		leaks, err := r.m.Leaks(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"web"}, subnetIDsOf(leaks))
		suspended, err := r.m.Suspended(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"db"}, subnetIDsOf(suspended))
		_, err = r.m.Audit(t.Context())
		require.NoError(t, err)
		require.NoError(t, r.m.Ping(t.Context()))

		// The name may now be another tenant's.
		r.cloud.Switch("red")
		assert.False(t, r.reaches("10.0.2.5"))

		assert.Zero(t, time.Since(started), "no timer was needed")
		assert.Equal(t, selects, r.db.selects.Load())
	})
}

func TestALiveRunSleepsThroughOtherNetworksChanges(t *testing.T) {
	for _, mode := range []leak.Advertise{leak.Hosts, leak.Prefixes} {
		synctest.Test(t, func(t *testing.T) {
			r := newRunning(t, true)
			_, err := r.m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = mode })
			require.NoError(t, err)
			r.enable(webSubnet)
			r.run(lifecycle.RunConfig{})
			passes := r.passes.Load()

			r.cloud.Port("red", "vm", "10.0.2.5")
			r.cloud.DeletePort("red", "vm")
			r.cloud.Switch("green")
			r.cloud.Router("r2", "203.0.113.20/24")
			synctest.Wait()
			assert.Equal(t, passes, r.passes.Load())

			writes := r.db.Stats().Writes
			time.Sleep(time.Minute + time.Second)
			assert.Equal(t, passes+2, r.passes.Load())
			assert.Equal(t, writes, r.db.Stats().Writes)
		})
	}
}

func TestALiveRunFollowsAGatewaysChassis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, true)
		r.cloud.Uplink(mainRouter, "ch1", "ch2", "ch3")
		r.cloud.Bind("r1-gw", "ch1")
		r.cloud.Port("blue", "vm", "10.0.1.5")
		r.enable(webSubnet)
		r.run(lifecycle.RunConfig{})
		before := r.db.Dump()

		r.cloud.Bind("r1-gw", "ch2")
		synctest.Wait()
		assert.NotEqual(t, before, r.db.Dump())
		for _, chassis := range []string{"ch1", "ch2", "ch3"} {
			assert.Equal(t, "vm", r.db.TraceFrom(chassis, mainRouter, netip.MustParseAddr("10.0.1.5")).Port, chassis)
		}
	})
}

func TestRunLeaksWhatIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, true)
		late := geneveSubnet("late", "10.0.3.0/24", "green", "r1", "203.0.113.10")
		var wanted atomic.Pointer[[]leak.Subnet]
		wanted.Store(&[]leak.Subnet{webSubnet, late})
		wake := make(chan struct{})
		r.run(lifecycle.RunConfig{Wake: wake, Want: func(context.Context) ([]leak.Subnet, error) { return *wanted.Load(), nil }})
		assert.True(t, r.reaches("10.0.1.5"))
		assert.False(t, r.reaches("10.0.3.5"))

		r.cloud.Switch("green")
		assert.True(t, r.reaches("10.0.3.5"), "the switch lifts the refusal")
		r.cloud.DeleteSwitch("green")
		assert.False(t, r.reaches("10.0.3.5"))
		r.cloud.Switch("green")
		assert.True(t, r.reaches("10.0.3.5"), "it is still wanted")

		wanted.Store(&[]leak.Subnet{dbSubnet})
		wake <- struct{}{}
		assert.False(t, r.reaches("10.0.1.5"))
		assert.True(t, r.reaches("10.0.2.5"))
	})
}

func TestRunReportsARefusedStreamAndAsksAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, true)
		r.enable(webSubnet)
		r.cloud.WipeRoutes(mainRouter)
		r.db.refuseFeeds.Store(true)
		r.run(lifecycle.RunConfig{})
		require.ErrorIs(t, *r.lastErr.Load(), errNoFeed)

		r.db.refuseFeeds.Store(false)
		time.Sleep(3 * time.Second)
		assert.True(t, r.reaches("10.0.1.5"))
		require.NoError(t, *r.lastErr.Load())
	})
}

func TestWithoutAStreamRunPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, false)
		r.enable(webSubnet)
		r.run(lifecycle.RunConfig{Interval: time.Minute})
		r.cloud.WipeRoutes(mainRouter)
		assert.False(t, r.reaches("10.0.1.5"))
		time.Sleep(time.Minute)
		assert.True(t, r.reaches("10.0.1.5"))
	})
}

func TestNotifyIgnoresOurOwnWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, false)
		r.run(lifecycle.RunConfig{})

		// This stands in for the cache of a host's libovsdb client.
		var cache sync.WaitGroup
		t.Cleanup(cache.Wait)
		cache.Go(func() {
			selects := []ovsdb.Operation{
				wire.Select(wire.Router, []string{"ports", "static_routes"}), wire.Select(wire.RouterPort, []string{"options"}),
				wire.Select(wire.StaticRoute, []string{"nexthop"}), wire.Select(wire.AddressSet, []string{"external_ids"}),
			}
			_ = r.db.DB.Stream(t.Context(), selects, func(whole bool, changes iter.Seq[ovsdb.TableUpdates2]) {
				for tables := range changes {
					for _, rows := range tables {
						for uuid := range rows {
							if !whole {
								r.m.Notify(uuid)
							}
						}
					}
				}
			})
		})
		synctest.Wait()
		passes := r.passes.Load()

		r.enable(webSubnet)
		r.enable(dbSubnet)
		_, err := r.m.Disable(t.Context(), "db")
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, passes, r.passes.Load())

		r.cloud.WipeRoutes(mainRouter)
		assert.True(t, r.reaches("10.0.1.5"))
	})
}

func TestASuspendedLeakIsForgotten(t *testing.T) {
	for name, end := range map[string]func(*running) error{
		"after seven days": func(r *running) error {
			time.Sleep(7*24*time.Hour + time.Second)
			_, err := r.m.Repair(r.Context())
			return err
		},
		"by Disable": func(r *running) error { _, err := r.m.Disable(r.Context(), "web"); return err },
		"by Sync":    func(r *running) error { _, err := r.m.Sync(r.Context(), wanting()); return err },
		"by Apply":   func(r *running) error { _, err := r.m.ApplyLeaks(r.Context(), nil); return err },
		"by an event": func(r *running) error {
			_, err := r.m.Handle(r.Context(), lifecycle.NetworkDeleted{NetworkID: "blue"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRunning(t, false)
				suspended := func() []string {
					leaks, err := r.m.Suspended(t.Context())
					require.NoError(t, err)
					return subnetIDsOf(leaks)
				}
				r.enable(webSubnet)
				r.cloud.DeleteSwitch("blue")
				for range 2 {
					_, err := r.m.Repair(t.Context())
					require.NoError(t, err)
					require.Equal(t, []string{"web"}, suspended())
					time.Sleep(3 * 24 * time.Hour)
				}
				require.NoError(t, end(r))
				assert.Empty(t, suspended())
			})
		})
	}
}
