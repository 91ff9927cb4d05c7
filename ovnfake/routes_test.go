package ovnfake

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// routeCases start from smallCloud. Each wants what OVN 26.03 advertises from "bgp".
var routeCases = map[string]struct {
	change func(*Cloud)
	want   []string
}{
	"the provider port's own address": {func(*Cloud) {}, []string{"203.0.113.1"}},
	"every address behind a link": {func(c *Cloud) {
		link(c, "bgp", "net1")
		c.Port("net1", "stray", "192.0.2.9", "fe80::9")
		c.Port("net1", "off", "10.0.1.6")
		edit(c, switchPortTable, "off", obj{"enabled": false})
		c.Port("net1", "unknown")
		c.SNAT("r1", "203.0.113.10", "10.0.1.0/24")
	}, []string{"10.0.1.1", "10.0.1.5", "10.0.1.6", "192.0.2.9", "203.0.113.1", "2001:db8:1::1", "2001:db8:1::5"}},
	"no NAT address behind a numbered link": {func(c *Cloud) {
		c.Attach("bgp", "net1", "192.0.2.1/32")
		edit(c, routerPortTable, "bgp-net1", obj{"options": redistribute("connected-as-host")})
		c.SNAT("r1", "203.0.113.10", "10.0.1.0/24")
		c.SNAT("r1", "2001:db8::10", "2001:db8:1::/64")
		c.FloatingIP("r1", "203.0.113.50", "10.0.1.5")
	}, []string{"10.0.1.1", "10.0.1.5", "192.0.2.1", "203.0.113.1", "2001:db8:1::1", "2001:db8:1::5"}},
	"no unclaimed virtual port": {func(c *Cloud) {
		link(c, "bgp", "net1")
		edit(c, switchPortTable, "vm1", obj{"type": "virtual"})
	}, []string{"10.0.1.1", "203.0.113.1", "2001:db8:1::1"}},
	"no address of a disabled router": {func(c *Cloud) {
		link(c, "bgp", "net1")
		edit(c, routerTable, "r1", obj{"enabled": false})
	}, []string{"10.0.1.5", "203.0.113.1", "2001:db8:1::5"}},
	"a neighbour's NAT addresses": {func(c *Cloud) {
		c.SNAT("r1", "203.0.113.10", "10.0.1.0/24")
		c.FloatingIP("r1", "203.0.113.50", "10.0.1.5")
		link(c, "bgp", "net1")
		edit(c, routerPortTable, "bgp-net1", obj{"options": redistribute("nat")})
	}, []string{"203.0.113.1", "203.0.113.10", "203.0.113.50"}},
	"connected networks": {func(c *Cloud) {
		edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("connected")})
	}, []string{"203.0.113.0/24"}},
	"static routes that have a way out": {func(c *Cloud) {
		edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("static")})
		c.Route("bgp", "10.0.1.0/24", "203.0.113.10")
		c.Route("bgp", "10.0.2.7/24", "203.0.113.10")
		c.Route("bgp", "10.0.3.0/24", "discard")
		c.Route("bgp", "10.0.4.0/24", "198.51.100.1")
		c.Route("bgp", "2001:db8:1::/64", "2001:db8::10")
		c.Route("bgp", "nonsense", "203.0.113.10")
	}, []string{"10.0.1.0/24", "10.0.2.0/24"}},
	"an output port stands in for a network": {func(c *Cloud) {
		edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("static")})
		routeOut(c, "10.0.4.0/24", "198.51.100.1", "bgp-provider")
		routeOut(c, "2001:db8:1::/64", "2001:db8::10", "bgp-provider")
		routeOut(c, "10.0.5.0/24", "203.0.113.10", "missing")
	}, []string{"10.0.4.0/24", "2001:db8:1::/64"}},
	"a link-local next hop with an output port": {func(c *Cloud) {
		viaHandoff(c, "a")
		edit(c, routerPortTable, "bgp-public", obj{"options": redistribute("static")})
		routeOut(c, "0.0.0.0/0", "fe80::1", "bgp-provider")
	}, []string{"10.0.1.0/24", "203.0.113.1", "2001:db8:1::/64"}},
	"nothing from an uplink": {func(c *Cloud) {
		edit(c, routerTable, "bgp", obj{"options": wireMap(kv{"dynamic-routing": "true", "dynamic-routing-redistribute": "connected,static"})})
		c.Uplink("bgp", "a", "b")
		routeOut(c, "0.0.0.0/0", "fe80::1", "bgp-uplink-a")
	}, []string{"203.0.113.0/24"}},
	"the list is not trimmed": {func(c *Cloud) {
		edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("connected, static")})
		c.Route("bgp", "10.0.1.0/24", "203.0.113.10")
	}, []string{"203.0.113.0/24"}},
	"an empty list on the port wins": {func(c *Cloud) {
		edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("")})
	}, nil},
	"dynamic routing is off": {func(c *Cloud) {
		edit(c, routerTable, "bgp", obj{"options": redistribute("connected")})
	}, nil},
	"the router is disabled": {func(c *Cloud) { edit(c, routerTable, "bgp", obj{"enabled": false}) }, nil},
	"the router is gone":     {func(c *Cloud) { c.DeleteRouter("bgp") }, nil},
}

// routeOut gives "bgp" a static route with an output port.
func routeOut(c *Cloud, prefix, nextHop, port string) {
	c.t.Helper()
	c.transact(adopt(routerTable, c.find(routerTable, "bgp"), "static_routes", routeTable,
		obj{"ip_prefix": prefix, "nexthop": nextHop, "output_port": port})...)
}

func TestRoutes(t *testing.T) {
	for name, tc := range routeCases {
		t.Run(name, func(t *testing.T) {
			db := New()
			tc.change(smallCloud(t, db))
			assert.Equal(t, prefixes(t, tc.want...), db.Routes("bgp"))
		})
	}
}

func TestRoutesAgreeWithNorthd(t *testing.T) {
	for name, tc := range routeCases {
		t.Run(name, func(t *testing.T) {
			ovn := lab.Start(t, lab.Options{})
			db := New()
			db.SetVersion(ovn.Version)
			tc.change(smallCloud(t, db))
			tc.change(smallCloud(t, ovn.Client(t)))
			assert.Equal(t, fmt.Sprint(ovn.Advertised(t, "bgp")), fmt.Sprint(db.Routes("bgp")))
		})
	}
}

// This is no case for real OVN: on 25.03.0 it leaves northd retrying a failed commit.
func TestEqualRoutesAreAdvertisedOnce(t *testing.T) {
	db := New()
	c := smallCloud(t, db)
	edit(c, routerPortTable, "bgp-provider", obj{"options": redistribute("static")})
	c.Route("bgp", "10.0.1.0/24", "203.0.113.10")
	c.Route("bgp", "10.0.1.0/24", "203.0.113.11")
	assert.Equal(t, prefixes(t, "10.0.1.0/24"), db.Routes("bgp"))
}

// This is no case for real OVN, whose choice of port cannot be foreseen.
func TestAnUnpinnedRouteIsAdvertisedIfAnyPortCould(t *testing.T) {
	ports := []string{"bgp-provider", "bgp-uplink-a", "bgp-uplink-b"}
	for _, port := range ports {
		db := New()
		c := smallCloud(t, db)
		c.Uplink("bgp", "a", "b")
		c.Route("bgp", "0.0.0.0/0", "fe80::1")
		assert.NotContains(t, db.Routes("bgp"), netip.MustParsePrefix("0.0.0.0/0"))
		edit(c, routerPortTable, port, obj{"options": redistribute("static")})
		assert.Contains(t, db.Routes("bgp"), netip.MustParsePrefix("0.0.0.0/0"), port)
	}
}

func TestRoutesFollowTheVersion(t *testing.T) {
	db := New()
	link(smallCloud(t, db), "bgp", "net1")
	for version, want := range map[string]int{"24.09.3": 0, "25.03.0": 1, "25.03.1": 1, "25.03.2": 5, "25.09.0": 5, "": 5} {
		db.SetVersion(version)
		assert.Len(t, db.Routes("bgp"), want, version)
	}
}

func TestRowsOptOutOnlyAfter2603(t *testing.T) {
	for _, tc := range []struct {
		table    string
		row      ovsdb.Condition
		withheld []string
	}{
		{routeTable, cond("ip_prefix", "==", "10.0.2.0/24"), []string{"10.0.2.0/24"}},
		{natTable, cond("type", "==", "snat"), []string{"203.0.113.10"}},
		{natTable, cond("type", "==", "dnat_and_snat"), []string{"203.0.113.50"}},
		{switchPortTable, cond("name", "==", "vm1"), []string{"10.0.1.5", "2001:db8:1::5"}},
		{switchPortTable, cond("name", "==", "r1-net1-peer"), []string{"10.0.1.1", "2001:db8:1::1"}},
		{routerPortTable, cond("name", "==", "r1-net1"), []string{"10.0.1.1", "2001:db8:1::1"}},
	} {
		db := New()
		c := smallCloud(t, db)
		link(c, "bgp", "net1")
		edit(c, routerPortTable, "bgp-net1", obj{"options": redistribute("connected-as-host,nat,static")})
		routeOut(c, "10.0.2.0/24", "fe80::1", "bgp-net1")
		c.SNAT("r1", "203.0.113.10", "10.0.1.0/24")
		c.FloatingIP("r1", "203.0.113.50", "10.0.1.5")
		before := db.Routes("bgp")

		target := uuidsIn(c.query(tc.table, "options", tc.row)[0][uuidColumn])[0]
		c.transact(mutateOp(tc.table, target, "options", ovsdb.MutateOperationInsert, wireMap(kv{"dynamic-routing-advertise": "false"})))
		assert.Equal(t, before, db.Routes("bgp"), tc.row)
		db.SetVersion("26.09.0")
		assert.ElementsMatch(t, before, append(db.Routes("bgp"), prefixes(t, tc.withheld...)...), tc.row)
	}
}

func neutronCloud(t *testing.T) (*DB, *Cloud) {
	t.Helper()
	db := NewEmpty()
	lab.Transact(t, db, lab.NeutronCloud(t)...)
	return db, NewCloud(t, db)
}

func TestLinksToANeutronCloudAdvertiseWhatRealOVNDid(t *testing.T) {
	var recorded map[string][]string
	require.NoError(t, json.Unmarshal(lab.NeutronFile(t, "host-routes.json"), &recorded))
	require.NotEmpty(t, recorded)

	db, c := neutronCloud(t)
	base := db.Routes("bgp-lr-main")
	for _, network := range slices.Sorted(maps.Keys(recorded)) {
		link(c, "bgp-lr-main", "neutron-"+network)
		added := slices.DeleteFunc(db.Routes("bgp-lr-main"), func(p netip.Prefix) bool { return slices.Contains(base, p) })
		assert.ElementsMatch(t, prefixes(t, recorded[network]...), added, network)
		c.Detach("bgp-lr-main", "neutron-"+network)
	}
}

func TestNeutronCloudAgreesWithNorthd(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	db, _ := neutronCloud(t)
	db.SetVersion(ovn.Version)
	want, got := ovn.Advertised(t, "bgp-lr-main"), db.Routes("bgp-lr-main")
	require.NotEmpty(t, want)
	if !ovn.AdvertisesHosts() {
		// On this cloud, 25.03.0 also leaves out the tenant routers' NAT addresses.
		assert.Subset(t, got, want)
		return
	}
	assert.Equal(t, fmt.Sprint(want), fmt.Sprint(got))
}
