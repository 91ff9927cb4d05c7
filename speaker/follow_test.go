package speaker_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/speaker"
)

// announcements records the size of each set that it is given.
type announcements []int

func (a *announcements) Announce(_ context.Context, routes []speaker.Route) (speaker.Changes, error) {
	*a = append(*a, len(routes))
	return speaker.Changes{}, nil
}

// databases answers from each in turn; nil is one that cannot be reached.
type databases []lifecycle.Transactor

func (d *databases) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	db := (*d)[0]
	if *d = (*d)[1:]; db == nil {
		return nil, errors.New("connection lost")
	}
	return db.Transact(ctx, ops...)
}

func TestALostOrEmptiedDatabaseWithdrawsNothing(t *testing.T) {
	cloud := neutronDatabase(t)
	nb := &databases{cloud, nil, ovnfake.New(), cloud}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var sent announcements
	var failed []bool
	err := speaker.NewFollower(nb, &sent, speaker.FollowerConfig{
		Rules: speaker.Rules{GatewayNetworks: []string{publicNetwork}}, Interval: time.Millisecond,
		Observe: func(_ speaker.Choice, err error) {
			failed = append(failed, err != nil)
			if len(*nb) == 0 {
				*nb = databases{nil}
				cancel()
			}
		},
	}).Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []bool{false, true, true, false}, failed)
	require.Equal(t, announcements{3, 3}, sent)
}

func TestOnADatabaseThatStreamsOnlyWhatAltersRoutesWakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := neutronDatabase(t)
		var sent announcements
		var done sync.WaitGroup
		t.Cleanup(done.Wait)
		done.Go(func() {
			_ = speaker.NewFollower(db, &sent, speaker.FollowerConfig{Rules: speaker.Rules{GatewayNetworks: []string{publicNetwork}}}).Run(t.Context())
		})
		synctest.Wait()
		require.Equal(t, 3, sent[len(sent)-1])
		passes := len(sent)

		ovnfake.NewCloud(t, db).Port("neutron-"+publicNetwork, "vm", "203.0.113.200")
		time.Sleep(10 * time.Second)
		synctest.Wait()
		require.Len(t, sent, passes)

		lab.Transact(t, db, ovsdb.Operation{
			Op: ovsdb.OperationUpdate, Table: wire.Router, Where: []ovsdb.Condition{wire.NotEqual("name", "")}, Row: ovsdb.Row{"enabled": false},
		})
		synctest.Wait()
		require.Equal(t, announcements{0}, sent[passes:])
	})
}

func TestAFloatingIPThatForwardsPortsIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := neutronDatabase(t)
		before, err := neutron.Read(t.Context(), db)
		require.NoError(t, err)
		attached := before.FloatingIPs[0]
		rules := speaker.Rules{GatewayNetworks: []string{publicNetwork}, FloatingIPs: true}
		var all, subnetsOnly announcements
		var done sync.WaitGroup
		t.Cleanup(done.Wait)
		done.Go(func() { _ = speaker.NewFollower(db, &all, speaker.FollowerConfig{Rules: rules}).Run(t.Context()) })
		done.Go(func() {
			_ = speaker.NewFollower(db, &subnetsOnly, speaker.FollowerConfig{Rules: speaker.Rules{GatewayNetworks: rules.GatewayNetworks}}).Run(t.Context())
		})
		synctest.Wait()
		routes := all[len(all)-1]
		all, subnetsOnly = nil, nil
		add := func(owner, router, vip string) (uuid string) {
			uuid = wire.NewUUID()
			lab.Transact(t, db, wire.Insert("Load_Balancer", uuid, ovsdb.Row{
				"vips": wire.Pair(vip, "10.0.0.5:80"),
				"external_ids": ovsdb.OvsMap{GoMap: map[any]any{
					"neutron:device_owner": owner, "neutron:fip_id": "forwarding", "neutron:router_name": "neutron-" + router,
				}},
			}))
			synctest.Wait()
			return uuid
		}
		const plugin = "port_forwarding_plugin"
		add("octavia", attached.RouterID, "203.0.113.241:80")
		require.Empty(t, all, "no other load balancer wakes it")

		first := add(plugin, attached.RouterID, "203.0.113.240:80")
		second := add(plugin, attached.RouterID, "203.0.113.240:53")
		add(plugin, attached.RouterID, attached.Addr.String()+":80") // and not yet rid of its NAT row
		add(plugin, "deleted", "203.0.113.242:80")
		add(plugin, attached.RouterID, "not an address")
		require.Equal(t, announcements(slices.Repeat([]int{routes + 1}, 5)), all)

		cloud, err := neutron.Read(t.Context(), db) // as a host does whose client does not stream
		require.NoError(t, err)
		require.Equal(t, before.FloatingIPs, cloud.FloatingIPs)
		require.Equal(t, []neutron.FloatingIP{{
			ID: "forwarding", Addr: ip("203.0.113.240"), NetworkID: publicNetwork, RouterID: attached.RouterID,
		}}, cloud.Forwarding)

		all = nil
		for _, uuid := range []string{first, second} {
			lab.Transact(t, db, ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: "Load_Balancer", Where: []ovsdb.Condition{wire.Is(uuid)}, Row: ovsdb.Row{"vips": ovsdb.OvsMap{}}})
			synctest.Wait()
		}
		require.Equal(t, announcements{routes + 1, routes}, all)
		require.Empty(t, subnetsOnly)
	})
}
