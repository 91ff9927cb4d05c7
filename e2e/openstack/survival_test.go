package openstack

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// testSurvival has Neutron go over the Northbound database, in both of the ways that it can.
// Rows are compared by UUID, so one that Neutron deleted and serve made again would show.
func (c *cloud) testSurvival(t *testing.T) {
	s := c.addLeak(t, "survivor", "10.8.0.0/24")
	c.addPort(t, s, "10.8.0.5")
	require.Contains(t, c.ovn.NBCtl(t, "lrp-list", bgpRouter), "ovnleak-handoff-")
	nb := c.ovn.Client(t)
	rows, routes := lab.Dump(t, nb), c.ovn.Advertised(t, bgpRouter)
	history := c.ovnleak(t, "history")

	survived := func(t *testing.T) {
		t.Helper()
		eventually(t, func(collect *assert.CollectT) { require.Empty(collect, cmp.Diff(rows, lab.Dump(t, nb))) })
		require.Equal(t, routes, c.ovn.Advertised(t, bgpRouter))
		require.Equal(t, history, c.ovnleak(t, "history"))
		require.True(t, c.admin.api.leaked(t, s.id))
	}

	out, err := c.stack.Command(t, "neutron-ovn-db-sync-util", "--config-file=neutron.conf", "--ovn-neutron_sync_mode=repair").CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Log(string(out))
	survived(t)

	c.stack.KillNeutron()
	c.stack.StartNeutron(t)
	c.awaitNeutron(t)
	survived(t)
	t.Log(c.stack.NeutronLog(t))
_ = maps.Clone(rows); _ = strings.Cut; _ = http.MethodGet
}
