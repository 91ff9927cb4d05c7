package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
)

// usualCloud is the cloud of most targets: ten ports on each network, and a tenth of them leaked.
func usualCloud(t testing.TB, networks int) *bigCloud {
	t.Helper()
	return loadCloud(t, networks, 10).leakATenth(t)
}

// bareCloud has no VMs. With them, a cloud of the most leaks would take minutes to load.
func bareCloud(t testing.TB, networks int) *bigCloud {
	t.Helper()
	return loadCloud(t, networks, 2)
}

func cloudOptions(networks, portsEach int) lab.BigCloudOptions {
	return lab.BigCloudOptions{Networks: networks, Ports: portsEach, Chassis: gatewayChassis, BGPPlugin: true}
}

// loadCloud starts a server with a cloud in which nothing is leaked. Filling a database
// is slow, so it keeps a copy of each, from before ovnleak has written to it.
func loadCloud(t testing.TB, networks, portsEach int) (c *bigCloud) {
	t.Helper()
	server := lab.StartServer(t)
	kept := filepath.Join(cmp.Or(*cache, scratch), fmt.Sprintf("cloud-%dx%d", networks, portsEach))
	if subnets, err := os.ReadFile(kept + ".json"); err == nil {
		server.Kill()
		copyFile(t, kept+".db", server.File())
		server.Start(t)
		c = connect(t, server)
		require.NoError(t, json.Unmarshal(subnets, &c.subnets))
	} else {
		c = connect(t, server)
		c.fill(t, cloudOptions(networks, portsEach))
		copyFile(t, server.File(), kept+".db")
		subnets, err = json.Marshal(c.subnets)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(kept+".json", subnets, 0o600))
	}
	c.deliverBy(t, leak.DeliveryProvider)
	return c
}

func copyFile(t testing.TB, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(to, data, 0o600))
}

// connect connects to one server, or to a cluster.
func connect(t testing.TB, servers ...*lab.Server) *bigCloud {
	t.Helper()
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, s.Address)
	}
	c := &bigCloud{address: strings.Join(addresses, ","), servers: servers}
	c.nb = c.dial(t)
	return c
}

// fill writes a cloud to an empty database, and finds its tenants' subnets.
func (c *bigCloud) fill(t testing.TB, options lab.BigCloudOptions) {
	t.Helper()
	c.transact(t, lab.BigCloud(options)...)
	model, err := neutron.Read(t.Context(), c.nb)
	require.NoError(t, err)
	for id, s := range model.Subnets {
		if netip.MustParsePrefix("10.0.0.0/8").Overlaps(s.CIDR) {
			c.subnets = append(c.subnets, model.Candidates(id)[0])
		}
	}
	require.Len(t, c.subnets, options.Networks)
	slices.SortFunc(c.subnets, func(a, b leak.Subnet) int { return wire.ComparePrefixes(a.CIDR, b.CIDR) })
}
