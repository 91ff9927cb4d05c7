package recipes

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovnfake/nbserver"
	"github.com/ovnleak/ovnleak/topology"
)

// These stand for a host's generated model.
type (
	LogicalSwitch struct {
		UUID        string            `ovsdb:"_uuid"`
		Name        string            `ovsdb:"name"`
		ExternalIDs map[string]string `ovsdb:"external_ids"`
	}
	AddressSet struct {
		UUID string `ovsdb:"_uuid"`
		Name string `ovsdb:"name"`
		// The ledger changes this column. If a model lacks it, libovsdb's cache can miss other rows of that commit.
		ExternalIDs map[string]string `ovsdb:"external_ids"`
	}
)

// connect returns a fake that has a host's rows, and the host's typed client of it.
func connect(t *testing.T, rows []ovsdb.Operation) (*ovnfake.DB, client.Client) {
	t.Helper()
	db := ovnfake.New()
	lab.Transact(t, db, rows...)
	server, err := nbserver.Start(db)
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	dbModel, err := model.NewClientDBModel("OVN_Northbound", map[string]model.Model{"Logical_Switch": &LogicalSwitch{}, "Address_Set": &AddressSet{}})
	require.NoError(t, err)
	nb, err := client.NewOVSDBClient(dbModel, client.WithEndpoint(server.Endpoint()))
	require.NoError(t, err)
	require.NoError(t, nb.Connect(t.Context()))
	t.Cleanup(nb.Close)
	return db, nb
}

func TestOVNKubernetes(t *testing.T) {
	_, nb := connect(t, lab.OVNKubernetes())
	ctx := t.Context()

	var sw LogicalSwitch
	var set AddressSet
	notLedger := model.Condition{Field: &set.Name, Function: ovsdb.ConditionNotEqual, Value: "ovnleak_bgp_lr_main"}
	_, err := nb.Monitor(ctx, nb.NewMonitor(client.WithTable(&sw), client.WithConditionalTable(&set, []model.Condition{notLedger})))
	require.NoError(t, err)

	m, err := lifecycle.New(nb, lifecycle.Config{Owner: "ovn-kubernetes"})
	require.NoError(t, err)
	_, err = m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.External })
	require.NoError(t, err)

	green := leak.Subnet{
		ID:      "green/node1",
		CIDR:    netip.MustParsePrefix("10.40.0.0/24"),
		Network: leak.Network{ID: "green", Type: leak.Geneve, Switch: "green_node1"},
		Router:  leak.Router{ID: "green", Gateways: []netip.Addr{netip.MustParseAddr("172.18.0.2")}},
	}
	create, err := nb.Create(&LogicalSwitch{UUID: "new", Name: "green_node1"})
	require.NoError(t, err)
	result, err := m.With(create...).Enable(ctx, green) // both commit, or neither
	require.NoError(t, err)

	routes, err := m.Announcements(ctx)
	require.NoError(t, err)
	require.Equal(t, []leak.Announcement{{SubnetID: green.ID, CIDR: green.CIDR, NextHop: green.Router.Gateways[0]}}, routes)

	remove, err := nb.Where(&LogicalSwitch{UUID: result.OperationResults[0].UUID.GoUUID}).Delete()
	require.NoError(t, err)
	_, err = m.With(remove...).Handle(ctx, lifecycle.NetworkDeleted{NetworkID: "green"})
	require.NoError(t, err)

	routes, err = m.Announcements(ctx)
	require.NoError(t, err)
	require.Empty(t, routes)
	var sets []AddressSet
	require.NoError(t, nb.List(ctx, &sets))
	require.Len(t, sets, 1, "only the host's own is in its cache")
}

func TestKubeOVN(t *testing.T) {
	db, nb := connect(t, lab.KubeOVN())
	ctx := t.Context()
	_, err := nb.MonitorAll(ctx)
	require.NoError(t, err)

	m, err := lifecycle.New(nb, lifecycle.Config{Owner: "kube-ovn"})
	require.NoError(t, err)
	_, err = m.Init(ctx, topology.Base{PhysicalNetwork: "external", VLAN: 204, Addresses: []netip.Prefix{netip.MustParsePrefix("10.5.204.254/24")}})
	require.NoError(t, err)
	_, err = m.Configure(ctx, func(s *leak.Settings) {
		s.Advertise, s.ExternalIDs = leak.Prefixes, map[string]string{"managed-by": "kube-ovn-bgp"}
	})
	require.NoError(t, err)

	subnets, err := m.Discover(ctx, lifecycle.Search{Switch: "net1", CIDR: netip.MustParsePrefix("192.168.0.0/24")})
	require.NoError(t, err)
	_, err = m.Enable(ctx, subnets...)
	require.NoError(t, err)
	require.Equal(t, "web.ns1", db.Trace(lifecycle.DefaultRouter, netip.MustParseAddr("192.168.0.2")).Port)

	var strays []LogicalSwitch
	err = nb.WhereCache(func(sw *LogicalSwitch) bool {
		return sw.ExternalIDs["vendor"] != "kube-ovn" && !topology.Owns(sw.ExternalIDs)
	}).List(ctx, &strays)
	require.NoError(t, err)

	require.Empty(t, strays)
	var all []LogicalSwitch
	require.NoError(t, nb.List(ctx, &all))
	require.True(t, slices.ContainsFunc(all, func(sw LogicalSwitch) bool { return sw.ExternalIDs["managed-by"] != "" }), "its switch was there to be spared")
}

// bgpServer stands for a host's own BGP.
type bgpServer struct{ paths []leak.Announcement }

func (b *bgpServer) setPaths(_ context.Context, paths []leak.Announcement) error {
	b.paths = paths
	return nil
}

func TestIncus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nb, bgp, ctx := ovnfake.New(), new(bgpServer), t.Context()
		lab.Transact(t, nb, lab.Incus()...)

		m, err := lifecycle.New(nb, lifecycle.Config{Owner: "incus"})
		require.NoError(t, err)
		_, err = m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.External })
		require.NoError(t, err)
		go func() { _ = m.WatchAnnouncements(ctx, bgp.setPaths) }() // on each member that speaks BGP

		for _, search := range []lifecycle.Search{
			{Switch: "incus-net1-ls-int"},                    // the network's own subnets
			{CIDR: netip.MustParsePrefix("198.51.100.0/28")}, // and a prefix that is routed to an instance
		} {
			subnets, err := m.Discover(ctx, search)
			require.NoError(t, err)
			_, err = m.Enable(ctx, subnets...)
			require.NoError(t, err)
		}

		synctest.Wait()
		require.Len(t, bgp.paths, 3)
		require.Equal(t, netip.MustParseAddr("192.0.2.11"), bgp.paths[0].NextHop)

		_, err = m.Handle(ctx, lifecycle.GatewayRemoved{RouterID: "incus-net1-lr"})
		require.NoError(t, err)
		synctest.Wait()
		require.Empty(t, bgp.paths)
	})
}
