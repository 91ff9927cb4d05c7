package walk_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// These are corners of northd's behaviour. e2e/judge has ovn-trace's word for each kind.
func TestTheWalkDoesAsNorthdDoes(t *testing.T) {
	const router, c1, c2 = "incus-net1-lr", "incus-net1-instance-c1-eth0", "incus-net1-instance-c2-eth0"
	for name, tc := range map[string]struct {
		change func(*lab.Sketch)
		broken string // part of the broken hop's detail, or empty if the path to c2 works
	}{
		"a switch goes by the router port's own MAC address": {func(s *lab.Sketch) {
			s.Set(wire.SwitchPort, "incus-net1-ls-ext-lsp-router", ovsdb.Row{"addresses": "02:00:00:00:00:99"})
		}, ""},
		"a reply may leave by another workload": {func(s *lab.Sketch) {
			s.Route(router, "198.18.0.0/15", "10.10.1.2", "")
		}, ""},
		"but not past its port security": {func(s *lab.Sketch) {
			s.Route(router, "198.18.0.0/15", "10.10.1.2", "")
			s.Set(wire.SwitchPort, c1, ovsdb.Row{"port_security": "10:66:6a:00:01:01 10.10.1.2"})
		}, "does not allow 198.18.0.1"},
		"nor by the port that it came from": {func(s *lab.Sketch) {
			s.Route(router, "198.18.0.0/15", "10.10.1.50", "")
		}, "sent back to port \"" + c2},
	} {
		t.Run(name, func(t *testing.T) {
			sketch, db := lab.SketchOf(lab.Incus()), ovnfake.New()
			tc.change(sketch)
			lab.Transact(t, db, sketch.Operations()...)
			m, err := lifecycle.New(db, lifecycle.Config{})
			require.NoError(t, err)
			_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.External })
			require.NoError(t, err)
			_, err = m.Enable(t.Context(), leak.Subnet{
				ID: "S", CIDR: netip.MustParsePrefix("10.10.1.0/24"),
				Network: leak.Network{ID: "N", Type: leak.Geneve, Switch: "incus-net1-ls-int"},
				Router:  leak.Router{ID: router, Gateways: []netip.Addr{netip.MustParseAddr("192.0.2.11")}},
			})
			require.NoError(t, err)

			path, err := m.Explain(t.Context(), netip.MustParsePrefix("10.10.1.50/32"), lifecycle.ExplainOptions{})
			require.NoError(t, err)
			var broken []string
			for _, hop := range path.Hops {
				assert.NotEqual(t, leak.HopUnknown, hop.Verdict, hop.Detail)
				if hop.Verdict == leak.HopBroken {
					broken = append(broken, hop.Detail)
				}
			}
			assert.Equal(t, tc.broken == "", path.Works(), broken)
			assert.Contains(t, strings.Join(broken, "\n"), tc.broken)
		})
	}
}
