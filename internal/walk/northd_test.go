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
	"github.com/ovnleak/ovnleak/topology"
)

// These are corners of northd's behaviour. e2e/judge has ovn-trace's word for each kind.
func TestTheWalkDoesAsNorthdDoes(t *testing.T) {
	const router, c1, c2 = "incus-net1-lr", "incus-net1-instance-c1-eth0", "incus-net1-instance-c2-eth0"
	const bgp, uplink = lifecycle.DefaultRouter, lifecycle.DefaultRouter + "-uplink-node1-fabric"
	for name, tc := range map[string]struct {
		change func(editor)
		broken string // part of the broken hop's detail, or empty if the path to c2 works
	}{
		"a switch goes by the router port's own MAC address": {func(e editor) {
			e.set(wire.SwitchPort, "name", "incus-net1-ls-ext-lsp-router", ovsdb.Row{"addresses": "02:00:00:00:00:99"})
		}, ""},
		"a reply may leave by another workload": {func(e editor) { e.route(router, "198.18.0.0/15", "10.10.1.2") }, ""},
		"but not past its port security": {func(e editor) {
			e.route(router, "198.18.0.0/15", "10.10.1.2")
			e.set(wire.SwitchPort, "name", c1, ovsdb.Row{"port_security": "10:66:6a:00:01:01 10.10.1.2"})
		}, "does not allow 198.18.0.1"},
		"nor by the port that it came from": {func(e editor) { e.route(router, "198.18.0.0/15", "10.10.1.50") }, `sent back to port "` + c2},
		"a router is not its own next hop":  {func(e editor) { e.route(router, "198.18.0.0/15", "192.0.2.11") }, "nothing has that address"},
		"a route for every source is no default route": {func(e editor) {
			e.set(wire.StaticRoute, "nexthop", "192.0.2.1", ovsdb.Row{"policy": "src-ip"})
		}, "no default route"},
		"any route that covers the address advertises it": {func(e editor) {
			e.set(wire.StaticRoute, "ip_prefix", "10.10.1.0/24", ovsdb.Row{"ip_prefix": "10.10.1.0/25"})
		}, ""},
		"a handoff outlasts the gateway's address": {func(e editor) {
			e.set(wire.RouterPort, "name", router+"-lrp-ext", ovsdb.Row{"networks": "192.0.2.99/24"})
		}, ""},
		"and so does provider delivery, while an SNAT rule has it": {func(e editor) {
			_, err := e.m.Configure(e.t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryProvider })
			require.NoError(e.t, err)
			e.add(router, "nat", wire.NAT, ovsdb.Row{"type": "snat", "external_ip": "192.0.2.11", "logical_ip": "10.10.1.0/24"})
			e.set(wire.RouterPort, "name", router+"-lrp-ext", ovsdb.Row{"networks": "192.0.2.99/24"})
		}, ""},
		"a gateway answers ARP only from its own network": {func(e editor) {
			_, err := e.m.Configure(e.t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryProvider })
			require.NoError(e.t, err)
			e.set(wire.RouterPort, "name", bgp+"-provider", ovsdb.Row{"networks": "172.31.9.1/24"})
		}, "has no address in 192.0.2.0/24"},
		"a placeholder default route delivers nothing": {func(e editor) {
			e.set(wire.RouterPort, "name", uplink, ovsdb.Row{"mac": "02:00:00:00:00:01"})
			e.set(wire.StaticRoute, "nexthop", "100.127.0.1", ovsdb.Row{"nexthop": "fe80::ff:fe00:1", "output_port": wire.Set()})
			e.set(wire.StaticRoute, "ip_prefix", "10.10.1.0/24", ovsdb.Row{"ip_prefix": "10.99.0.0/24"})
		}, "OVN cannot use its route"},
		"traffic enters by a bound uplink, whatever default routes there are": {func(e editor) { e.route(bgp, "0.0.0.0/0", "192.0.2.12") }, ""},
		"the only uplink is gone": {func(e editor) { e.remove(wire.Router, wire.RouterPort, uplink) }, "which is gone"},
		"its localnet port is gone": {func(e editor) {
			e.remove(wire.Switch, wire.SwitchPort, bgp+"-fabric-node1-fabric-localnet")
		}, "has no localnet port"},
	} {
		t.Run(name, func(t *testing.T) {
			db := ovnfake.New()
			m := leakOnIncus(t, db)
			tc.change(editor{t, db, m})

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

// leakOnIncus leaks the first of Incus's networks by handoff, from a base with one uplink.
func leakOnIncus(t *testing.T, db *ovnfake.DB) *lifecycle.Manager {
	prefixes := func(p string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(p)} }
	lab.Transact(t, db, lab.Incus()...)
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	_, err = m.Init(t.Context(), topology.Base{PhysicalNetwork: "UPLINK", Addresses: prefixes("192.0.2.254/24"), Uplinks: []leak.Uplink{{
		Chassis: "node1", PhysicalNetwork: "fabric", Addresses: prefixes("100.127.0.2/24"), Peers: []netip.Addr{netip.MustParseAddr("100.127.0.1")},
	}}})
	require.NoError(t, err)
	_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryHandoff })
	require.NoError(t, err)
	found, err := m.Discover(t.Context(), lifecycle.Search{CIDR: netip.MustParsePrefix("10.10.1.0/24")})
	require.NoError(t, err)
	_, err = m.Enable(t.Context(), found...)
	require.NoError(t, err)
	return m
}

// An editor changes rows behind the manager's back.
type editor struct {
	t  *testing.T
	db *ovnfake.DB
	m  *lifecycle.Manager
}

func (e editor) set(table, column, value string, row ovsdb.Row) {
	update := ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{wire.Equal(column, value)}, Row: row}
	require.Positive(e.t, lab.Transact(e.t, e.db, update)[0].Count)
}

func (e editor) route(router, prefix, nextHop string) {
	e.add(router, "static_routes", wire.StaticRoute, ovsdb.Row{"ip_prefix": prefix, "nexthop": nextHop})
}

func (e editor) add(router, column, table string, row ovsdb.Row) {
	uuid := wire.NewUUID()
	lab.Transact(e.t, e.db, wire.Insert(table, uuid, row), wire.Mutate(wire.Router, wire.Equal("name", router), wire.Add(column, wire.Refs(uuid))))
}

func (e editor) remove(parentTable, table, port string) {
	ref := wire.Refs(wire.Rows(lab.Transact(e.t, e.db, wire.Select(table, nil, wire.Equal("name", port)))[0])[0].UUID())
	lab.Transact(e.t, e.db, wire.Mutate(parentTable, wire.Includes("ports", ref), wire.Remove("ports", ref)))
}
