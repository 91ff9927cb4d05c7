package openstack

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// ourRows returns the Northbound rows that ovnleak wrote. Each key has the row's UUID, so a row
// that Neutron deleted and serve made again would show.
func (c *cloud) ourRows(t testing.TB) map[string]string {
	rows := lab.Dump(t, c.ovn.Client(t))
	maps.DeleteFunc(rows, func(_, row string) bool {
		return !strings.Contains(row, "ovnleak") && !strings.Contains(row, bgpRouter)
	})
	return rows
}

// testSurvival has Neutron go over the Northbound database, in both of the ways that it can.
func (c *cloud) testSurvival(t *testing.T) {
	s := c.addLeak(t, "survivor", "10.8.0.0/24")
	port := c.addPort(t, s, "10.8.0.5")
	require.Contains(t, c.ovnleak(t, "explain 10.8.0.5 --sb="), s.id)
	ports := c.ovn.NBCtl(t, "lrp-list", bgpRouter)
	for _, name := range []string{"ovnleak-handoff-", "-provider", "-uplink-node1-", "-uplink-node2-", "-nat-"} {
		require.Contains(t, ports, name)
	}
	c.setUpEVPN(t)
	rows, routes, history := c.ourRows(t), c.ovn.Advertised(t, bgpRouter), c.ovnleak(t, "history")

	survived := func(log string) {
		t.Helper()
		require.Equal(t, rows, c.ourRows(t))
		require.Equal(t, routes, c.ovn.Advertised(t, bgpRouter))
		require.Equal(t, history, c.ovnleak(t, "history"))
		require.True(t, c.admin.api.leaked(t, s.id))
		c.requireEVPNSetUp(t)
		complaints := regexp.MustCompile(`(?m)^.*( ERROR |ovnleak|`+bgpRouter+`).*$`).FindAllString(log, -1)
		// A starting Neutron may note the state of each switch port in OVN. It then passes over those that are not its own.
		complaints = slices.DeleteFunc(complaints, regexp.MustCompile(` INFO .*OVN reports status (up|down) for port`).MatchString)
		require.Zero(t, len(complaints), "Neutron was disturbed:\n%s", strings.Join(complaints, "\n"))
	}

	// The repair is seen to work, since it deletes a switch that claims to be Neutron's.
	c.ovn.NBCtl(t, "create", "Logical_Switch", "name=neutron-stray", `external_ids:"neutron:network_name"=stray`)
	out, err := c.stack.Command(t, "neutron-ovn-db-sync-util", "--config-file=neutron.conf", "--ovn-neutron_sync_mode=repair").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NotContains(t, c.ovn.NBCtl(t, "ls-list"), "neutron-stray")
	survived(string(out))

	// At each start, Neutron gives every router its own setting for the age of neighbours. That
	// is the one change to our rows, and it shows that Neutron's maintenance has run.
	const age = "options:mac_binding_age_threshold"
	before := c.ovn.NBCtl(t, "get", "Logical_Router", bgpRouter, age)
	c.stack.KillNeutron()
	c.stack.StartNeutron(t)
	c.awaitNeutron(t)
	eventually(t, func(collect *assert.CollectT) {
		require.Equal(collect, `"0"`, c.ovn.NBCtl(t, "get", "Logical_Router", bgpRouter, age))
	})
	c.ovn.NBCtl(t, "set", "Logical_Router", bgpRouter, age+"="+before)
	survived(c.stack.NeutronLog(t))

	// Neutron can still take apart what a leak rests on.
	c.owner.must(t, http.MethodPut, "/routers/"+c.router+"/remove_router_interface", `{"subnet_id": %q}`, s.id)
	c.owner.must(t, http.MethodDelete, "/ports/"+port, "")
	c.owner.must(t, http.MethodDelete, "/networks/"+s.network, "")
	require.NotContains(t, c.ovn.NBCtl(t, "ls-list"), s.network)
	eventually(t, func(collect *assert.CollectT) { require.Empty(collect, c.advertised(t, s)) })
}
