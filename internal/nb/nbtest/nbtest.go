// Package nbtest is a small cloud on the fake, for the tests of package nb and of
// those that are built on it.
//
//	bgp -- physnet1 -- public -- R  -- N  (10.0.1.0/24, with the VM P)
//	                          '- R2 -- N2 (10.0.2.0/24)
package nbtest

import (
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The names of the BGP router and its provider port.
const (
	Router   = "bgp"
	Provider = "bgp-provider"
)

// The two subnets.
var (
	S  = Subnet("S", "10.0.1.0/24", "N", "R", "203.0.113.10")
	S2 = Subnet("S2", "10.0.2.0/24", "N2", "R2", "203.0.113.20")
)

// Subnet returns a subnet whose network has the name of its switch.
func Subnet(id, cidr, sw, router, gateway string) leak.Subnet {
	return leak.Subnet{
		ID: id, CIDR: netip.MustParsePrefix(cidr),
		Network: leak.Network{ID: sw, Type: leak.Geneve, Switch: sw},
		Router:  leak.Router{ID: router, Gateways: []netip.Addr{netip.MustParseAddr(gateway)}},
	}
}

// Cloud is the cloud, and ways to edit it as anyone could.
type Cloud struct {
	*ovnfake.Cloud
	DB *ovnfake.DB
	t  testing.TB
}

// New returns the cloud, with nothing leaked.
func New(t testing.TB) *Cloud {
	db := ovnfake.New()
	c := &Cloud{ovnfake.NewCloud(t, db), db, t}
	c.BGPRouter(Router, "203.0.113.1/24", "2001:db8::1/64")
	c.Router("R", "203.0.113.10/24", "2001:db8::10/64")
	c.Router("R2", "203.0.113.20/24")
	c.Switch("N")
	c.Switch("N2")
	c.Attach("R", "N", "10.0.1.1/24", "2001:db8:1::1/64")
	c.Attach("R2", "N2", "10.0.2.1/24")
	c.Port("N", "P", "10.0.1.5", "2001:db8:1::5")
	return c
}

// Spread gives the cloud the chassis a, b and c, and Neutron's placeholder default
// route, which leads to the port "spare". Both gateways prefer a to b.
func (c *Cloud) Spread() {
	c.Uplink(Router, "a", "b", "c")
	c.Bind("R-gw", "a", "b")
	c.Bind("R2-gw", "a", "b")
	c.Add(c.Row(wire.Router, Router), wire.RouterPort, nb.Columns{"name": nb.Set("spare"), "mac": nb.Set("02:00:00:00:00:01")})
	c.Route(Router, "0.0.0.0/0", "fe80::ff:fe00:1")
}

// Try runs a transaction, and returns the failure of any operation.
func (c *Cloud) Try(ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := c.DB.Transact(c.t.Context(), ops...)
	if err != nil {
		return nil, err
	}
	return results, wire.Check(len(ops), results)
}

// Do runs a transaction that must succeed.
func (c *Cloud) Do(ops ...ovsdb.Operation) []ovsdb.OperationResult {
	c.t.Helper()
	results, err := c.Try(ops...)
	if err != nil {
		c.t.Fatal(err)
	}
	return results
}

// Load returns a snapshot of a query's rows.
func (c *Cloud) Load(query []ovsdb.Operation) *nb.Snapshot {
	c.t.Helper()
	rows, err := nb.Load(Router, query, c.Do(query...))
	if err != nil {
		c.t.Fatal(err)
	}
	return rows
}

// Snapshot returns all that an audit reads.
func (c *Cloud) Snapshot() *nb.Snapshot { return c.Load(nb.AuditQuery(Router)) }

// Row returns a row by its name, or a route by its prefix.
func (c *Cloud) Row(table, name string) *nb.Row {
	c.t.Helper()
	for _, row := range c.Snapshot().Table(table) {
		if row.Name() == name || row.Text("ip_prefix") == name {
			return row
		}
	}
	c.t.Fatalf("%s has no row %q", table, name)
	return nil
}

// Set replaces a column of a row.
func (c *Cloud) Set(row *nb.Row, column string, members ...string) {
	c.t.Helper()
	c.Do(wire.Update(row.Table(), row.UUID(), ovsdb.Row{column: nb.Encode(column, nb.Set(members...))}))
}

// SetKey sets a key of a map column, or with "" deletes it.
func (c *Cloud) SetKey(row *nb.Row, column, key, value string) {
	c.t.Helper()
	mutations := []ovsdb.Mutation{wire.Remove(column, wire.Set(key))}
	if value != "" {
		mutations = append(mutations, wire.Add(column, wire.Pair(key, value)))
	}
	c.Do(wire.Mutate(row.Table(), wire.Is(row.UUID()), mutations...))
}

// Add gives a router or switch a new port or route.
func (c *Cloud) Add(parent *nb.Row, table string, columns nb.Columns) {
	c.t.Helper()
	uuid := wire.NewUUID()
	c.Do(wire.Insert(table, uuid, nb.NewRow(table, uuid, columns).Encode()),
		wire.Mutate(parent.Table(), wire.Is(parent.UUID()), wire.Add(nb.Holders[table].Column, wire.Refs(uuid))))
}

// Group binds a router port to chassis by an HA_Chassis_Group, with these priorities.
func (c *Cloud) Group(port string, priorities map[string]int) {
	c.t.Helper()
	var ops []ovsdb.Operation
	var members []string
	for chassis, priority := range priorities {
		members = append(members, wire.NewUUID())
		ops = append(ops, wire.Insert(wire.HAChassis, members[len(members)-1], ovsdb.Row{"chassis_name": chassis, "priority": priority}))
	}
	group := wire.NewUUID()
	c.Do(append(ops, wire.Insert(wire.HAGroup, group, ovsdb.Row{"name": group, "ha_chassis": wire.Refs(members...)}))...)
	c.Set(c.Row(wire.RouterPort, port), "ha_chassis_group", group)
}
