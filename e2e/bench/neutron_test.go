package bench

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// This file plays Neutron: it makes the changes that a running daemon sees.

// vmLives returns n transactions in which VMs are created, come up and are deleted,
// each on another unleaked network. They end with the cloud as it was, if 3 divides n.
func (c *bigCloud) vmLives(t testing.TB, n int) (changes [][]ovsdb.Operation) {
	t.Helper()
	for i := 0; len(changes) < n; i++ {
		s, port := c.unleaked[i%len(c.unleaked)], wire.NewUUID()
		sw := wire.Is(c.row(t, wire.Switch, nil, wire.Equal("name", s.Network.Switch)).UUID())
		dhcp := c.row(t, "DHCP_Options", nil, wire.Equal("cidr", s.CIDR.String())).UUID()
		addr := s.CIDR.Addr().As4()
		addr[3] = 254
		addresses := fmt.Sprint("fa:16:3e:ff:ff:fe ", netip.AddrFrom4(addr))
		insert := wire.Insert(wire.SwitchPort, port, ovsdb.Row{
			"name": port, "addresses": addresses, "port_security": addresses, "dhcpv4_options": wire.Refs(dhcp),
			"external_ids": wire.Map(map[string]string{
				"neutron:cidrs": netip.PrefixFrom(netip.AddrFrom4(addr), 24).String(), "neutron:device_owner": "compute:nova",
				"neutron:device_id": wire.NewUUID(), "neutron:network_name": s.Network.Switch, "neutron:revision_number": "1",
			}),
		})
		changes = append(changes,
			[]ovsdb.Operation{insert, wire.Mutate(wire.Switch, sw, wire.Add("ports", wire.Refs(port)))},
			[]ovsdb.Operation{wire.Update(wire.SwitchPort, port, ovsdb.Row{"up": true, "options": wire.Pair("requested-chassis", "compute-1")})},
			[]ovsdb.Operation{wire.Mutate(wire.Switch, sw, wire.Remove("ports", wire.Refs(port)))})
	}
	return changes
}

// An event changes the cloud so that serve has to change one leak's route. It returns
// how long that took, and leaves the cloud and the leak as they were.
type event func(c *bigCloud, t testing.TB, serve daemon, s leak.Subnet) time.Duration

func (c *bigCloud) wipeRoute(t testing.TB, _ daemon, s leak.Subnet) time.Duration {
	t.Helper()
	to := wire.Equal("ip_prefix", s.CIDR.String())
	route := c.row(t, wire.StaticRoute, nil, to).UUID()
	isBack := until(to, ovsdb.WaitConditionEqual, ovsdb.Row{"ip_prefix": s.CIDR.String()})
	return c.reaction(t, isBack, wire.Mutate(wire.Router, wire.Equal("name", router), wire.Remove("static_routes", wire.Refs(route))))
}

func (c *bigCloud) removeInterface(t testing.TB, serve daemon, s leak.Subnet) time.Duration {
	t.Helper()
	routerPort := c.row(t, wire.RouterPort, []string{"name", "mac", "networks", "external_ids"},
		wire.Includes("networks", wire.Set(s.CIDR.Addr().Next().String()+"/24")))
	switchPort := c.row(t, wire.SwitchPort, []string{"name", "type", "addresses", "options", "external_ids"},
		wire.Includes("options", wire.Pair("router-port", routerPort.String("name"))))
	ports := func(mutation func(string, any) ovsdb.Mutation) []ovsdb.Operation {
		return []ovsdb.Operation{
			wire.Mutate(wire.Router, wire.Equal("name", "neutron-"+s.Router.ID), mutation("ports", wire.Refs(routerPort.UUID()))),
			wire.Mutate(wire.Switch, wire.Equal("name", s.Network.Switch), mutation("ports", wire.Refs(switchPort.UUID()))),
		}
	}
	isGone := until(wire.Equal("ip_prefix", s.CIDR.String()), ovsdb.WaitConditionNotEqual, ovsdb.Row{"ip_prefix": s.CIDR.String()})
	took := c.reaction(t, isGone, ports(wire.Remove)...)

	c.transact(t, append([]ovsdb.Operation{insertAgain(wire.RouterPort, routerPort), insertAgain(wire.SwitchPort, switchPort)}, ports(wire.Add)...)...)
	require.NoError(t, serve.put(s.ID, true))
	return took
}

func insertAgain(table string, row wire.Row) ovsdb.Operation {
	columns := maps.Clone(ovsdb.Row(row))
	delete(columns, "_uuid")
	return wire.Insert(table, row.UUID(), columns)
}

// changeGateway gives the router's gateway another address. Under handoff delivery the
// route's next hop stays, but in both deliveries its copy of the leak's record changes.
func (c *bigCloud) changeGateway(t testing.TB, _ daemon, s leak.Subnet) time.Duration {
	t.Helper()
	to := wire.Equal("ip_prefix", s.CIDR.String())
	move := func(from, onto string) time.Duration {
		port := c.row(t, wire.RouterPort, nil, wire.Includes("networks", wire.Set(from+"/16"))).UUID()
		before := c.row(t, wire.StaticRoute, []string{"external_ids"}, to)["external_ids"]
		differs := until(to, ovsdb.WaitConditionNotEqual, ovsdb.Row{"external_ids": before})
		took := c.reaction(t, differs, wire.Update(wire.RouterPort, port, ovsdb.Row{"networks": wire.Set(onto + "/16")}))
		require.Contains(t, c.row(t, wire.StaticRoute, []string{"external_ids"}, to).Key("external_ids", ledger.MarkRecord), onto)
		return took
	}
	usual, spare := s.Router.Gateways[0].String(), "100.64.255.250"
	took := move(usual, spare)
	move(spare, usual)
	return took
}

// until is an operation that the server answers once the routes that meet a condition
// are, or are not, just this row.
func until(where ovsdb.Condition, is ovsdb.WaitCondition, row ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{
		Op: ovsdb.OperationWait, Table: wire.StaticRoute, Where: []ovsdb.Condition{where},
		Columns: slices.Collect(maps.Keys(row)), Until: string(is), Rows: []ovsdb.Row{row},
	}
}

// reaction commits a change, and returns the time from the server's answer until the
// wait is over.
func (c *bigCloud) reaction(t testing.TB, wait ovsdb.Operation, change ...ovsdb.Operation) time.Duration {
	t.Helper()
	c.transact(t, change...)
	start := time.Now()
	c.transact(t, wait)
	return time.Since(start)
}
