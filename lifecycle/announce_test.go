package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovsclient"
)

var external = leak.Settings{Advertise: leak.External}

func TestExternalModeWorksOnAnOVNWithoutDynamicRouting(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Old: true})
	require.Regexp(t, `^23\.03\.`, ovn.Version)
	conn, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: ovn.NB})
	require.NoError(t, err)
	defer conn.Close()
	s := newSite(t, ovn.Client(t))
	before := s.dump()
	s.ok(s.m.Apply(t.Context(), external, []leak.Subnet{siteSubnet}))
	assert.Equal(t, before, s.dump())
	assert.Equal(t, ledger.Version2, s.row(wire.AddressSet, ledger.Name(mainRouter)).Key("external_ids", ledger.KeyVersion))
	assert.Empty(t, s.audit())
	s.refuses(leak.ErrOverlap, `leaked subnet "S"`, func() (lifecycle.Result, error) {
		return s.m.Enable(t.Context(), geneveSubnet("T", "10.0.0.0/16", "N", "R", "203.0.113.10"))
	})

	// Its server streams too.
	watcher, err := lifecycle.New(conn, lifecycle.Config{})
	require.NoError(t, err)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var heard []string
	err = watcher.WatchAnnouncements(ctx, func(_ context.Context, routes []leak.Announcement) error {
		if heard = append(heard, fmt.Sprint(routes)); len(heard) == 1 {
			s.cloud.SetGateway("R")
		} else {
			stop()
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []string{"[{S 10.0.1.0/24 203.0.113.10}]", "[]"}, heard)
}

func TestAWatcherHearsEachChangeOnceAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := ovnfake.New()
		s, ctx := newSite(t, db), t.Context()
		s.ok(s.m.Apply(ctx, external, nil))
		watcher, err := lifecycle.New(db, lifecycle.Config{})
		require.NoError(t, err)
		heard, failure := make(chan string, 10), make(chan error, 1)
		go func() {
			_ = watcher.WatchAnnouncements(ctx, func(_ context.Context, routes []leak.Announcement) (err error) {
				heard <- fmt.Sprint(routes)
				select {
				case err = <-failure:
				default:
				}
				return err
			})
		}()
		hears := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(heard) > 0 {
				got = append(got, <-heard)
			}
			require.Equal(t, want, got)
		}
		hears("[]")
		s.ok(s.m.Enable(ctx, siteSubnet))
		hears("[{S 10.0.1.0/24 203.0.113.10}]")
		s.cloud.Port("N", "vm", "10.0.1.9")
		hears()

		// The old address is withdrawn before anyone has told the ledger.
		s.cloud.SetGateway("R", "203.0.113.11/24")
		hears("[]")
		failure <- errors.New("the BGP daemon is away")
		s.ok(s.m.Enable(ctx, geneveSubnet("S", "10.0.1.0/24", "N", "R", "203.0.113.11")))
		hears("[{S 10.0.1.0/24 203.0.113.11}]")
		time.Sleep(time.Second)
		hears("[{S 10.0.1.0/24 203.0.113.11}]")

		s.deleteAll(wire.AddressSet)
		time.Sleep(time.Minute)
		hears()
		assert.Empty(t, s.rows(wire.AddressSet))
	})
}

func TestRunRestoresAVanishedLedgerInExternalMode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, ovnfake.New())
		s.ok(s.m.Apply(t.Context(), external, []leak.Subnet{siteSubnet}))
		s.run()
		s.deleteAll(wire.AddressSet)
		synctest.Wait()
		routes, err := s.m.Announcements(t.Context())
		require.NoError(t, err)
		assert.Len(t, routes, 1)
	})
}

// watch follows m's announcements, and returns a function that gives the latest.
func watch(t *testing.T, m *lifecycle.Manager) func() string {
	var latest atomic.Pointer[[]leak.Announcement]
	go func() {
		_ = m.WatchAnnouncements(t.Context(), func(_ context.Context, routes []leak.Announcement) error { latest.Store(&routes); return nil })
	}()
	return func() string {
		time.Sleep(time.Second) // on synctest's clock, for the loop's rest between passes
		return fmt.Sprint(*latest.Load())
	}
}

func TestAWatcherThatPollsHearsItsOwnManagersCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, transactFunc(ovnfake.New().Transact))
		s.ok(s.m.Apply(t.Context(), external, nil))
		latest := watch(t, s.m)
		require.Equal(t, "[]", latest())
		s.ok(s.m.Enable(t.Context(), siteSubnet))
		require.Equal(t, "[{S 10.0.1.0/24 203.0.113.10}]", latest())
		s.ok(s.m.Disable(t.Context(), "S"))
		require.Equal(t, "[]", latest())
	})
}

func TestAWatcherHearsOfAGatewayBehindAnotherRouter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := ovnKubernetes.start(t, false, leak.External)
		subnet := c.discover(ovnKubernetes.subnets[1])
		subnet.ID, subnet.Router.ID = "S", "blue"
		_, err := c.Enable(t.Context(), subnet)
		require.NoError(t, err)
		latest := watch(t, c.Manager)
		require.Equal(t, "[{S 10.20.0.0/24 172.18.0.2}]", latest())
		c.fakeCloud().WipeRoutes("GR_blue_node1")
		require.Equal(t, "[]", latest())
		c.fakeCloud().Route("GR_blue_node1", "10.20.0.0/16", "100.65.0.1")
		require.Equal(t, "[{S 10.20.0.0/24 172.18.0.2}]", latest())
	})
}

func (c hostCloud) fakeCloud() *ovnfake.Cloud { return ovnfake.NewCloud(c.t, c.db) }

func TestOnlyALeakWhoseRouterHasItsNextHopIsAnnounced(t *testing.T) {
	s, ctx := newSite(t, ovnfake.New()), t.Context()
	announced := func() []leak.Announcement {
		routes, err := s.m.Announcements(ctx)
		require.NoError(t, err)
		return routes
	}
	s.ok(s.m.Apply(ctx, external, nil))
	s.refuses(leak.ErrOverlap, "its own gateway", func() (lifecycle.Result, error) {
		return s.m.Enable(ctx, geneveSubnet("T", "198.51.100.0/24", "N", "unseen", "198.51.100.7"))
	})
	assert.Equal(t, []leak.Code{leak.GatewayLost}, s.warnings(s.m.Enable(ctx, geneveSubnet("S", "10.0.1.0/24", "N", "R", "203.0.113.99"))))
	assert.Empty(t, announced())

	s.ok(s.m.Enable(ctx, siteSubnet))
	require.Len(t, announced(), 1)
	s.cloud.DeleteRouter("R")
	s.cloud.Router("another tenant's", "203.0.113.10/24")
	assert.Empty(t, announced())
	s.ok(s.m.Enable(ctx, siteSubnet))
	assert.Empty(t, announced(), "asking again does not bring the router back")
}
