package nbserver_test

import (
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovnfake/nbserver"
)

// docs/testing.md quotes this file.

func TestAManagerLeaksThroughATypedClient(t *testing.T) {
	dbModel, err := model.NewClientDBModel("OVN_Northbound", generatedModel(ovnfake.Schema()))
	require.NoError(t, err)

	db := ovnfake.New()
	server, err := nbserver.Start(db)
	require.NoError(t, err)
	defer server.Close()

	nb, err := client.NewOVSDBClient(dbModel, client.WithEndpoint(server.Endpoint()))
	require.NoError(t, err)
	require.NoError(t, nb.Connect(t.Context()))
	defer nb.Close()
	_, err = nb.MonitorAll(t.Context())
	require.NoError(t, err)

	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter("bgp", "203.0.113.1/24")
	dmz := cloud.Provider("dmz", "physnet2", 204)
	dmz.Connect("bgp", "198.51.100.1/24") // one more port for the BGP router
	dmz.Router("r2", "198.51.100.10/24")
	cloud.Switch("blue")
	cloud.Attach("r2", "blue", "10.0.1.1/24")
	cloud.Port("blue", "vm1", "10.0.1.5")

	m, err := lifecycle.New(nb, lifecycle.Config{Router: "bgp"})
	require.NoError(t, err)
	_, err = m.Enable(t.Context(), leak.Subnet{
		ID:      "web",
		CIDR:    netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
		Router:  leak.Router{ID: "r2", Gateways: []netip.Addr{netip.MustParseAddr("198.51.100.10")}},
	})
	require.NoError(t, err)
	require.Equal(t, 1, nb.Cache().Table("Logical_Router_Static_Route").Len())
	requireReachable(t, nb, netip.MustParseAddr("10.0.1.5"))
}

func requireReachable(t *testing.T, nb client.Client, vm netip.Addr) {
	t.Helper()
	db, err := ovnfake.Copy(t.Context(), nb)
	require.NoError(t, err)
	require.Contains(t, db.Routes("bgp"), netip.PrefixFrom(vm, 32))
	require.Equal(t, "vm1", db.Trace("bgp", vm).Port)
}
