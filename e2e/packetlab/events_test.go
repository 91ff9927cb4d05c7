package packetlab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// serving is a cloud whose subnets are leaked with the default delivery, and
// whose FRRs are set up by the manual. Each of its events returns once OVN, serve
// and the leaf have all reacted.
type serving struct {
	cloud
	mode leak.Advertise
}

func (c cloud) serve(t testing.TB, mode leak.Advertise) serving {
	t.Helper()
	c.leak(t, mode)
	c.followTheManual(t)
	s := serving{c, mode}
	s.settle(t, c.Nodes[0], c.Nodes)
	return s
}

// reschedule gives the gateway other chassis, as Neutron's scheduler does.
func (s serving) reschedule(t testing.TB, nodes ...*packetlab.Node) {
	t.Helper()
	s.Schedule(t, nodes...)
	s.settle(t, nodes[0], s.Nodes)
}

// freeze hangs the gateway's node, so that its standby takes over.
func (s serving) freeze(t testing.TB, gateway, standby *packetlab.Node) {
	t.Helper()
	gateway.Freeze(t)
	s.settle(t, standby, s.without(gateway))
}

// thaw undoes freeze, and the gateway moves back.
func (s serving) thaw(t testing.TB, gateway *packetlab.Node) {
	t.Helper()
	gateway.Thaw(t)
	s.settle(t, gateway, s.Nodes)
}

// fullSync has the plugin wipe the BGP router's routes and options.
func (s serving) fullSync(t testing.TB, gateway *packetlab.Node) {
	t.Helper()
	routes := func() []string {
		return strings.Fields(s.OVN.NBCtl(t, "--bare", "--columns=static_routes", "list", wire.Router, packetlab.BGPRouter))
	}
	before := routes()
	s.FullSync(t)
	s.Await(t, "serve to put the routes back", func() error {
		if now := routes(); len(now) != len(before) {
			return fmt.Errorf("the router has %d of %d", len(now), len(before))
		}
		return nil
	})
	for _, route := range routes() {
		require.NotContains(t, before, route, "a route outlived the full sync")
	}
	s.settle(t, gateway, s.Nodes)
}

// changeMAC gives the gateway a new MAC address, and so a new link-local address,
// which is the next hop of the leaks' routes.
func (s serving) changeMAC(t testing.TB, gateway *packetlab.Node) {
	t.Helper()
	s.OVN.NBCtl(t, "set", wire.RouterPort, packetlab.GatewayPort, `mac="02:00:00:00:00:99"`)
	s.Await(t, "serve to change both routes", func() error {
		if routes := s.OVN.NBCtl(t, "lr-route-list", packetlab.BGPRouter); strings.Count(routes, "fe80::ff:fe00:99 ") != 2 {
			return errors.New(routes)
		}
		return nil
	})
	s.settle(t, gateway, s.Nodes)
}

func (c cloud) without(node *packetlab.Node) []*packetlab.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *packetlab.Node) bool { return n == node })
}

// settle waits until the tenant's gateway and one handoff port are on a
// node, and the leaf's routes lead to live nodes only.
func (s serving) settle(t testing.TB, gateway *packetlab.Node, live []*packetlab.Node) {
	t.Helper()
	s.AwaitGateway(t, gateway)
	s.Await(t, "the handoff port", func() error {
		bound := slices.DeleteFunc(s.Bound(t, gateway), func(port string) bool { return !strings.HasPrefix(port, "ovnleak-handoff-") })
		if len(bound) != 1 {
			return fmt.Errorf("%s has %q", gateway.Name, bound)
		}
		return nil
	})
	if len(live) == len(s.Nodes) {
		s.Sync(t)
	}
	s.Await(t, "the leaf's routes", func() error {
		for _, node := range live {
			for i, addr := range node.VM.Addrs {
				// A host is advertised by its own node. A prefix is advertised by the
				// gateway's, and on some releases by all the others too.
				prefix, want := netip.PrefixFrom(addr, addr.BitLen()), node
				if s.mode == leak.Prefixes {
					prefix, want = node.VM.Addrs.Networks()[i], gateway
				}
				via := s.Via(t, prefix)
				dead := slices.ContainsFunc(s.Nodes, func(n *packetlab.Node) bool { return slices.Contains(via, n.Name) && !slices.Contains(live, n) })
				if dead || !slices.Contains(via, want.Name) {
					return fmt.Errorf("%v goes to %q", prefix, via)
				}
			}
		}
		return nil
	})
}
