package lab_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestBigCloudIsANeutronCloud(t *testing.T) {
	opts := lab.BigCloudOptions{Networks: 9, Ports: 4, Chassis: 3, BGPPlugin: true}
	require.Equal(t, lab.BigCloud(opts), lab.BigCloud(opts))

	ovn := lab.Start(t, lab.Options{Load: lab.BigCloud(opts)})
	cloud, err := neutron.Read(t.Context(), ovn.Client(t))
	require.NoError(t, err)
	assert.Len(t, cloud.Networks, 9+1, "the tenants' networks and the public one")
	assert.Len(t, cloud.Routers, 3)
	assert.Len(t, cloud.FloatingIPs, 5)
	assert.Contains(t, ovn.Advertised(t, "bgp-lr-main"), netip.MustParsePrefix("100.64.0.1/32"))
}

func TestBigCloudSpreadsItsGatewaysOverTheChassis(t *testing.T) {
	db := ovnfake.NewEmpty()
	lab.Transact(t, db, lab.BigCloud(lab.BigCloudOptions{Networks: 3, NetworksPerRouter: 1, Chassis: 3})...)
	cloud, err := neutron.Read(t.Context(), db)
	require.NoError(t, err)

	var active []string
	for id := range cloud.Subnets {
		for _, s := range cloud.Candidates(id) {
			if s.Network.Type != leak.Geneve {
				continue
			}
			for _, chassis := range []string{"gw-1", "gw-2", "gw-3"} {
				if db.TraceFrom(chassis, "bgp-lr-main", s.Router.Gateways[0]).Port != "" {
					active = append(active, chassis)
				}
			}
		}
	}
	assert.ElementsMatch(t, []string{"gw-1", "gw-2", "gw-3"}, active)
}
