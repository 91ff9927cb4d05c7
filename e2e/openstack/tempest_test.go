package openstack

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestOpenStack starts one cloud for all of its parts, since that takes long.
// Each part has its own addresses, and can run alone.
func TestOpenStack(t *testing.T) {
	c := startCloud(t)
	t.Run("Tempest", c.testTempest)
	t.Run("Roles", c.testRoles)
	t.Run("Extension", c.testExtension)
	t.Run("Updates", c.testUpdates)
	t.Run("Reads", c.testReads)
	t.Run("Pages", c.testPages)
	t.Run("NorthboundDown", c.testNorthboundDown)
	t.Run("WithoutTheProxy", c.testWithoutTheProxy)
	t.Run("Announcing", c.testAnnouncing)
	t.Run("Survival", c.testSurvival) // last, as the Neutron that it starts ends with it
}

// testTempest has the cases of the specification's "Tempest Tests", under their names there.
// In prefixes mode the subnet's one route stands for its host routes.
func (c *cloud) testTempest(t *testing.T) {
	s := c.addSubnet(t, "my-subnet", "10.1.0.0/24", c.router)

	t.Run("enable leak_routes on a subnet, create a port, verify host route appears", func(t *testing.T) {
		require.Equal(t, "False", c.admin.client.leaked(t, "my-subnet"))
		require.Empty(t, c.advertised(t, s))
		c.admin.run(t, "subnet set "+leakRoutes+" my-subnet")
		require.Equal(t, "True", c.admin.client.leaked(t, "my-subnet"))
		c.addPort(t, s, "10.1.0.5")
		c.requireAdvertised(t, s, "10.1.0.5")
	})

	t.Run("disable leak_routes, verify host routes are withdrawn", func(t *testing.T) {
		requireStatus(t, http.StatusOK, c.admin.update(t, s.id, `"leak_routes": true`))
		require.NotEmpty(t, c.advertised(t, s))
		c.admin.run(t, "subnet set "+noLeakRoutes+" my-subnet")
		require.Equal(t, "False", c.admin.client.leaked(t, "my-subnet"))
		require.Empty(t, c.advertised(t, s))
	})

	t.Run("add and remove ports on a leaked network, verify dynamic host route advertisement and withdrawal", func(t *testing.T) {
		s := c.addLeak(t, "ports", "10.1.1.0/24")
		first := c.addPort(t, s, "10.1.1.5")
		c.addPort(t, s, "10.1.1.6")
		c.requireAdvertised(t, s, "10.1.1.5", "10.1.1.6")
		c.owner.must(t, http.MethodDelete, "/ports/"+first, "")
		c.requireAdvertised(t, s, "10.1.1.6")
	})

	t.Run("remove router interface on a leaked subnet, verify automatic teardown", func(t *testing.T) {
		s := c.addLeak(t, "detached", "10.1.2.0/24")
		c.addPort(t, s, "10.1.2.5")
		c.requireAdvertised(t, s, "10.1.2.5")
		c.owner.run(t, "router remove subnet "+c.router+" detached")
		eventually(t, func(t *assert.CollectT) { require.False(t, c.admin.api.leaked(t, s.id)) })
		require.Empty(t, c.advertised(t, s))
		require.NotContains(t, c.ovn.NBCtl(t, "lr-route-list", bgpRouter), "10.1.2.0/24")
		require.NotContains(t, c.ovn.NBCtl(t, "lrp-list", bgpRouter), s.network)
	})

	refused := func(t *testing.T, name string, s tenantSubnet, says ...string) {
		t.Helper()
		before := c.advertised(t, s)
		c.admin.refused(t, "subnet set "+leakRoutes+" "+name, says...)
		require.False(t, c.admin.api.leaked(t, s.id))
		require.Equal(t, before, c.advertised(t, s))
	}

	t.Run("attempt --leak-routes on subnet not attached to a router", func(t *testing.T) {
		refused(t, "alone", c.addSubnet(t, "alone", "10.1.3.0/24", ""), "BadRequestException: 400", "router")
	})

	t.Run("attempt --leak-routes on subnet attached to router without external gateway", func(t *testing.T) {
		router := c.owner.create(t, "router", "")
		refused(t, "inland", c.addSubnet(t, "inland", "10.1.4.0/24", router), "BadRequestException: 400", "gateway")
	})

	t.Run("attempt overlapping subnets across two leaked subnets", func(t *testing.T) {
		first := c.addLeak(t, "narrow", "10.1.6.0/24")
		router := c.owner.create(t, "router", `"external_gateway_info": {"network_id": %q}`, c.public)
		refused(t, "wide", c.addSubnet(t, "wide", "10.1.6.0/23", router), "ConflictException: 409", first.id)
		c.requireAdvertised(t, first)
	})
}

// addLeak makes a subnet on the owner's router, and has the admin leak it.
func (c *cloud) addLeak(t testing.TB, name, cidr string) tenantSubnet {
	t.Helper()
	s := c.addSubnet(t, name, cidr, c.router)
	requireStatus(t, http.StatusOK, c.admin.update(t, s.id, `"leak_routes": true`))
	return s
}

func (c *cloud) testRoles(t *testing.T) {
	s := c.addSubnet(t, "roles", "10.2.0.0/24", c.router)
	for _, step := range []struct {
		flag, attribute, before string
	}{
		{leakRoutes, `"leak_routes": true`, "False"},
		{noLeakRoutes, `"leak_routes": false`, "True"},
	} {
		before := c.advertised(t, s)
		c.owner.refused(t, "subnet set "+step.flag+" roles", "ForbiddenException: 403")
		requireStatus(t, http.StatusNotFound, c.stranger.update(t, s.id, step.attribute))
		requireStatus(t, http.StatusUnauthorized, api{url: c.admin.url}.update(t, s.id, step.attribute))
		requireStatus(t, http.StatusUnauthorized, api{url: c.admin.url, token: "wrong"}.update(t, s.id, step.attribute))
		require.Equal(t, step.before, c.owner.client.leaked(t, "roles"))
		require.Equal(t, before, c.advertised(t, s))

		requireStatus(t, http.StatusOK, c.admin.update(t, s.id, step.attribute))
		require.NotEqual(t, before, c.advertised(t, s))
	}

	c.stranger.refused(t, "subnet set "+leakRoutes+" roles", "No Subnet found for roles")
	requireStatus(t, http.StatusNotFound, c.stranger.send(t, http.MethodGet, "/subnets/"+s.id, ""))
	require.NotContains(t, c.stranger.get(t, "/subnets?leak_routes=false").body, s.id)
	requireStatus(t, http.StatusOK, c.owner.update(t, s.id, `"description": "still the owner's to change"`))

	history := decode[[]struct{ Actor string }](t, c.ovnleak(t, "history -f json "+s.id))
	require.Len(t, history, 2)
	for _, change := range history {
		require.Equal(t, "admin", change.Actor)
	}
}

func (c *cloud) testExtension(t *testing.T) {
	require.Equal(t, "ovn-bgp", c.owner.run(t, "extension show ovn-bgp -c alias -f value"))
	want := []string{"ovn-bgp"}
	for _, e := range member[[]struct{ Alias string }](t, c.direct.get(t, "/extensions"), "extensions") {
		want = append(want, e.Alias)
	}
	require.Contains(t, want, "router")
	require.ElementsMatch(t, want, strings.Fields(c.owner.run(t, "extension list --network -c Alias -f value")))
}
