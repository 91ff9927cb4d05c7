package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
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
