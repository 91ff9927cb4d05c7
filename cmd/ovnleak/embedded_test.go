package main

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestTheCommandKeepsALeakThatAHostMade(t *testing.T) {
	ovn := lab.Start(t, lab.Options{NoNorthd: true})
	nb := ovn.Client(t)
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter(lifecycle.DefaultRouter, "203.0.113.1/24")
	cloud.Switch("blue")
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.Enable(t.Context(), leak.Subnet{
		ID: "web", CIDR: netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	})
	require.NoError(t, err)
	ovnleak := func(stdin, line string) string {
		var stdout, stderr strings.Builder
		code := run(t.Context(), append(strings.Fields(line), "--nb", ovn.NB), strings.NewReader(stdin), &stdout, &stderr)
		require.Equal(t, exitDone, code, "%s: %s", line, &stderr)
		return stdout.String()
	}

	for _, event := range []lifecycle.Event{lifecycle.SubnetDeleted{SubnetID: "other"}, lifecycle.GatewayRemoved{RouterID: "r1"}} {
		_, err = m.Handle(t.Context(), event)
		require.NoError(t, err)
		backup := ovnleak("", "export")
		require.Equal(t, "True\nGatewayLost\n", ovnleak("", "subnet show web -f value -c leak_routes -c reason"), "no row has its gateway")
		ovnleak(backup, "apply -")
		ovnleak("", "subnet set --leak-routes web")
		ovnleak("", "repair")
		require.Equal(t, backup, ovnleak("", "export"))
	}
	ovnleak("", "subnet set --no-leak-routes web")
	require.NotContains(t, ovnleak("", "export"), "web")
}
