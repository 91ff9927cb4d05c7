package ovnfake

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// viaProvider routes net1 to the addresses of r1's gateway.
func viaProvider(c *Cloud) {
	edit(c, routerPortTable, "bgp-provider", obj{"networks": set("203.0.113.1/24", "2001:db8::1/64")})
	routeOut(c, "10.0.1.0/24", "203.0.113.10", "bgp-provider")
	routeOut(c, "2001:db8:1::/64", "2001:db8::10", "bgp-provider")
}

// viaHandoff routes net1 to the link-local address of r1's gateway, out of a
// port on the same switch that is bound to the given chassis.
func viaHandoff(c *Cloud, chassis ...string) {
	c.Attach("bgp", "public")
	c.Bind("bgp-public", chassis...)
	mac, _ := parseMAC(macFor("r1-gw"))
	for _, prefix := range []string{"10.0.1.0/24", "2001:db8:1::/64"} {
		routeOut(c, prefix, linkLocal(mac).Addr().String(), "bgp-public")
	}
}

// joinGroup puts the gateway of r1 in a new HA_Chassis_Group, given each member's priority.
func joinGroup(c *Cloud, priorities map[string]int) {
	const port = "r1-gw"
	var txn ops
	members := []any{}
	for name, priority := range priorities {
		txn = append(txn, insertOp(haChassisTable, name, obj{"chassis_name": name, "priority": priority}))
		members = append(members, ovsdb.UUID{GoUUID: name})
	}
	c.transact(append(txn,
		insertOp(haGroupTable, "group", obj{"name": port, "ha_chassis": set(members...)}),
		updateOp(routerPortTable, c.find(routerPortTable, port), obj{"ha_chassis_group": ovsdb.UUID{GoUUID: "group"}}))...)
}

func TestTraceFrom(t *testing.T) {
	all := []string{"a", "b", "c"}
	overlay := func(c *Cloud) {
		viaHandoff(c)
		c.DeletePort("public", "public-localnet")
	}
	wholeRouterOnC := func(c *Cloud) {
		c.Bind("r1-gw")
		edit(c, routerTable, "r1", obj{"options": wireMap(kv{"chassis": "c"})})
	}
	// Each case starts from smallCloud, with r1's gateway on chassis b and then c.
	// It wants the chassis from which a packet reaches the VM.
	for name, tc := range map[string]struct {
		change func(*Cloud)
		want   []string
	}{
		"provider port":         {viaProvider, []string{"b"}},
		"rescheduled gateway":   {func(c *Cloud) { viaProvider(c); c.Bind("r1-gw", "c", "b") }, []string{"c"}},
		"unbound gateway":       {func(c *Cloud) { viaProvider(c); c.Bind("r1-gw") }, all},
		"handoff port":          {func(c *Cloud) { viaHandoff(c, "b", "c") }, all},
		"handoff out of step":   {func(c *Cloud) { viaHandoff(c, "c", "b") }, nil},
		"unbound handoff port":  {func(c *Cloud) { viaHandoff(c) }, []string{"b"}},
		"no localnet port":      {overlay, all},
		"a second gateway port": {func(c *Cloud) { overlay(c); c.Uplink("r1", "a") }, []string{"b"}},
		"a group outranks gateway chassis": {func(c *Cloud) {
			viaProvider(c)
			joinGroup(c, map[string]int{"a": 10, "c": 9})
		}, []string{"a"}},
		"the last name wins a tie": {func(c *Cloud) {
			viaProvider(c)
			joinGroup(c, map[string]int{"a": 1, "c": 1})
		}, []string{"c"}},
		"an empty group": {func(c *Cloud) { overlay(c); joinGroup(c, nil) }, nil},
		"Bind leaves the group": {func(c *Cloud) {
			viaProvider(c)
			joinGroup(c, map[string]int{"a": 1})
			c.Bind("r1-gw", "c")
		}, []string{"c"}},
		"a bound router":              {func(c *Cloud) { viaProvider(c); wholeRouterOnC(c) }, []string{"c"}},
		"a bound router, no localnet": {func(c *Cloud) { overlay(c); wholeRouterOnC(c) }, all},
	} {
		t.Run(name, func(t *testing.T) {
			db := New()
			c := smallCloud(t, db)
			c.Uplink("bgp", all...)
			c.Bind("r1-gw", "b", "c")
			tc.change(c)
			for _, vm := range []netip.Addr{netip.MustParseAddr("10.0.1.5"), netip.MustParseAddr("2001:db8:1::5")} {
				var got []string
				for _, chassis := range all {
					path := db.TraceFrom(chassis, "bgp", vm)
					assert.NotEqual(t, path.Port == "", path.Drop == "", "exactly one of Port and Drop is set")
					if path.Port == "vm1" {
						got = append(got, chassis)
					}
				}
				assert.Equal(t, tc.want, got, vm)
				assert.Equal(t, "vm1", db.Trace("bgp", vm).Port, "Trace knows no chassis")
			}
		})
	}
}

func TestTraceFromNamesBothChassis(t *testing.T) {
	db := New()
	c := smallCloud(t, db)
	c.Bind("r1-gw", "b")
	viaHandoff(c, "c")
	assert.Equal(t, "bgp -> public -> dropped: port r1-gw takes traffic on chassis b, not on c",
		db.TraceFrom("a", "bgp", netip.MustParseAddr("10.0.1.5")).String())
}

func TestBindAndUplinkWriteTheSameRowsToOVSDBServer(t *testing.T) {
	for name, nb := range map[string]Transactor{"fake": New(), "real": lab.Start(t, lab.Options{NoNorthd: true}).Client(t)} {
		t.Run(name, func(t *testing.T) {
			c := smallCloud(t, nb)
			bindings := func() []string {
				var got []string
				for _, r := range c.transact(selectOp(gatewayChassisTable, []string{"name", "chassis_name", "priority"}))[0].Rows {
					got = append(got, fmt.Sprintf("%v %v %v", r["name"], r["chassis_name"], r["priority"]))
				}
				return got
			}
			c.Bind("r1-gw", "a", "b")
			c.Bind("r1-gw", "b", "c", "a")
			require.ElementsMatch(t, []string{"r1-gw_b b 3", "r1-gw_c c 2", "r1-gw_a a 1"}, bindings())
			c.Bind("r1-gw")
			c.Uplink("bgp", "a", "b")
			require.ElementsMatch(t, []string{"bgp-uplink-a_a a 1", "bgp-uplink-b_b b 1"}, bindings())
		})
	}
}

func TestBFDLoadsAndPlaysNoPart(t *testing.T) {
	db := New()
	c := smallCloud(t, db)
	viaProvider(c)
	session := obj{"logical_port": "bgp-provider", "dst_ip": "203.0.113.10", "min_tx": 300, "status": "down"}
	bfd := c.create(bfdTable, session)
	c.transact(adopt(routerTable, c.find(routerTable, "bgp"), "policies", policyTable, obj{
		"priority": 10, "match": "ip4", "action": "reroute", "nexthops": "203.0.113.10",
		"output_port": c.find(routerPortTable, "bgp-provider"), "bfd_sessions": bfd,
	})...)
	c.transact(op{Op: ovsdb.OperationUpdate, Table: routeTable, Where: []ovsdb.Condition{cond("nexthop", "!=", "")}, Row: obj{"bfd": bfd}})
	assert.Equal(t, "vm1", db.Trace("bgp", netip.MustParseAddr("10.0.1.5")).Port)

	assert.Equal(t, constraintViolation, outcome(t, db, ops{insertOp(bfdTable, "", session)}).failure, "a second session to the same peer")
	session["dst_ip"] = "203.0.113.11"
	assert.Empty(t, outcome(t, db, ops{insertOp(bfdTable, "", session)}).failure)
}
