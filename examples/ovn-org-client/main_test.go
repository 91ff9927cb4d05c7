package main

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

const bgpRouter = lifecycle.DefaultRouter

var web, wide, db = subnet("web", "10.0.1.0/24"), subnet("wide", "10.0.0.0/16"), subnet("db", "10.1.0.0/24")

func subnet(id, cidr string) leak.Subnet {
	return leak.Subnet{
		ID:      id,
		CIDR:    netip.MustParsePrefix(cidr),
		Network: leak.Network{ID: id, Type: leak.Geneve, Switch: id},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
}

func newManager(t *testing.T, nb lifecycle.Transactor) *lifecycle.Manager {
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	return m
}

// newCloud starts real OVN, and builds a cloud on it through the adapter.
func newCloud(t *testing.T) (*lab.OVN, *lifecycle.Manager) {
	t.Parallel()
	ovn := lab.Start(t, lab.Options{})
	nb := newAdapter(t, ovn.NB)
	cloud, m := ovnfake.NewCloud(t, nb), newManager(t, nb)
	cloud.Router("r1", "203.0.113.10/24")
	for _, s := range []leak.Subnet{web, wide, db} {
		cloud.Switch(s.ID)
		cloud.Attach("r1", s.ID, netip.PrefixFrom(s.CIDR.Addr().Next(), s.CIDR.Bits()).String())
	}
	cloud.Port("web", "vm1", "10.0.1.5")
	_, err := m.Init(t.Context(), topology.Base{PhysicalNetwork: "physnet1", Addresses: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")}})
	require.NoError(t, err)
	_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.Prefixes })
	require.NoError(t, err)
	return ovn, m
}

func TestLeakConflictAndTeardown(t *testing.T) {
	ovn, m := newCloud(t)
	_, err := run(t.Context(), ovn.NB, web, false)
	require.NoError(t, err)
	assert.Equal(t, []netip.Prefix{web.CIDR}, ovn.Advertised(t, bgpRouter))

	again, err := run(t.Context(), ovn.NB, web, false)
	require.NoError(t, err)
	assert.True(t, again.Plan.Empty(), "the rows were not read back as written: %v", again.Plan)

	_, err = run(t.Context(), ovn.NB, wide, false)
	var overlap *leak.OverlapError
	require.ErrorAs(t, err, &overlap)
	assert.Equal(t, "web", overlap.OtherID)

	if ovn.AdvertisesHosts() {
		_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.Hosts })
		require.NoError(t, err)
		assert.Contains(t, ovn.Advertised(t, bgpRouter), netip.MustParsePrefix("10.0.1.5/32"))
	}

	_, err = run(t.Context(), ovn.NB, web, true)
	require.NoError(t, err)
	assert.Empty(t, ovn.Advertised(t, bgpRouter))
	assert.Empty(t, ovn.NBCtl(t, "lr-route-list", bgpRouter))
}

// loser lets a rival go just before its first insert, and keeps the answer to that.
type loser struct {
	adapter
	rival  func()
	answer []ovsdb.OperationResult
}

func (l *loser) Transact(ctx context.Context, ops ...ovsdb.Operation) (_ []ovsdb.OperationResult, err error) {
	if l.answer != nil || !slices.ContainsFunc(ops, func(op ovsdb.Operation) bool { return op.Op == ovsdb.OperationInsert }) {
		return l.adapter.Transact(ctx, ops...)
	}
	l.rival()
	l.answer, err = l.adapter.Transact(ctx, ops...)
	return l.answer, err
}

func TestALostRaceIsSeenAndPlannedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		late       leak.Subnet
		err        error
		advertised []netip.Prefix
	}{
		"for another range":        {db, nil, []netip.Prefix{web.CIDR, db.CIDR}},
		"for an overlapping range": {wide, leak.ErrOverlap, []netip.Prefix{web.CIDR}},
	} {
		t.Run(name, func(t *testing.T) {
			ovn, winner := newCloud(t)
			nb := &loser{adapter: newAdapter(t, ovn.NB), rival: func() {
				_, err := winner.Enable(t.Context(), web)
				require.NoError(t, err)
			}}
			_, err := newManager(t, nb).Enable(t.Context(), c.late)
			require.ErrorIs(t, err, c.err)
			assert.True(t, slices.ContainsFunc(nb.answer, func(r ovsdb.OperationResult) bool { return r.Error == "timed out" }),
				"no guard failed: %v", nb.answer)
			assert.Equal(t, c.advertised, ovn.Advertised(t, bgpRouter))
		})
	}
}
