package live_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/topology"
)

const (
	bgpRouter = "bgp"
	patience  = time.Minute
)

var tables = slices.Sorted(maps.Keys(monitoredColumns))

func subnet(id, cidr, sw, router, gateway string) leak.Subnet {
	return leak.Subnet{
		ID: id, CIDR: netip.MustParsePrefix(cidr), Network: leak.Network{ID: sw, Type: leak.Geneve, Switch: sw},
		Router: leak.Router{ID: router, Gateways: []netip.Addr{netip.MustParseAddr(gateway)}},
	}
}

// The routers' IDs are a row's name, Neutron's ID in one, and neither. The last subnet
// overlaps the first.
var subnets = []leak.Subnet{
	subnet("a", "10.0.1.0/24", "n1", "r1", "203.0.113.11"),
	subnet("b", "fd00:1::/64", "n1", "r1", "2001:db8::11"),
	subnet("c", "10.0.2.0/24", "n2", "r2", "203.0.113.12"),
	subnet("d", "10.0.3.0/24", "n3", "third", "203.0.113.13"),
	subnet("e", "10.0.1.0/25", "n2", "r2", "203.0.113.12"),
}

// cloud is a database, and those who change it at random.
type cloud struct {
	servers
	t        *testing.T
	rng      *rand.Rand
	db       *ovsclient.Conn
	network  *network // the view's way to the servers
	manager  *lifecycle.Manager
	backup   string
	restores int
	rows     *nb.Snapshot // what the next change chooses from
	done     []string     // since the last restore
}

func newCloud(t *testing.T, s servers, rng *rand.Rand) *cloud {
	t.Helper()
	var addresses []string
	for _, server := range s.fronts {
		addresses = append(addresses, server.Address)
	}
	c := &cloud{servers: s, t: t, rng: rng, db: dial(t, strings.Join(addresses, ",")), network: newNetwork(t, s.fronts), rows: nb.Empty(bgpRouter)}
	var err error
	c.manager, err = lifecycle.New(c.db, lifecycle.Config{Router: bgpRouter})
	require.NoError(t, err)

	inserts := firstRows(t)
	for len(c.load(nb.Query(bgpRouter)).Table(wire.Global)) == 0 {
		require.Less(t, len(c.done), 10, c.story())
		c.commit("build", inserts...)
	}
	c.insist(func(ctx context.Context) error {
		_, err := c.manager.Apply(ctx, leak.Settings{SkipVersionCheck: true}, subnets[:4])
		return err
	})
	c.insist(func(context.Context) (err error) {
		c.backup, err = lab.Backup(t, c.members)
		return err
	})
	return c
}

// firstRows returns a small cloud as one transaction, which an election cannot leave half done.
func firstRows(t *testing.T) (inserts []ovsdb.Operation) {
	t.Helper()
	db := ovnfake.NewEmpty()
	build := ovnfake.NewCloud(t, db)
	build.BGPRouter(bgpRouter, "203.0.113.1/24", "2001:db8::1/64")
	build.Uplink(bgpRouter, "c1", "c2")
	for i, router := range []string{"r1", "neutron-r2", "r3"} {
		n := i + 1
		sw := fmt.Sprint("n", n)
		build.Router(router, fmt.Sprintf("203.0.113.1%d/24", n), fmt.Sprintf("2001:db8::1%d/64", n))
		build.Switch(sw)
		build.Attach(router, sw, fmt.Sprintf("10.0.%d.1/24", n), fmt.Sprintf("fd00:%d::1/64", n))
		build.Port(sw, fmt.Sprint("vm", n), fmt.Sprintf("10.0.%d.5", n))
	}
	build.SNAT("r1", "203.0.113.11", "10.0.1.0/24")
	build.Route("r1", "0.0.0.0/0", "203.0.113.1")
	for _, table := range []string{wire.Router, wire.RouterPort, wire.StaticRoute, wire.Switch, wire.SwitchPort, wire.NAT, wire.GatewayChassis} {
		for _, r := range wire.Rows(lab.Transact(t, db, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})[0]) {
			row := ovsdb.Row{}
			for _, column := range monitoredColumns[table] {
				if column != "_uuid" && r.Has(column) {
					row[column] = r[column]
				}
			}
			inserts = append(inserts, wire.Insert(table, r.UUID(), row))
		}
	}
	member := wire.NewUUID()
	return append(inserts,
		wire.Insert(wire.HAChassis, member, ovsdb.Row{"chassis_name": "c1"}),
		wire.Insert(wire.HAGroup, wire.NewUUID(), ovsdb.Row{"name": "group", "ha_chassis": wire.Refs(member)}),
		wire.Insert(wire.DHCP, wire.NewUUID(), ovsdb.Row{"cidr": "10.0.1.0/24", "external_ids": wire.Pair("subnet_id", "a")}),
		wire.Insert(wire.Global, wire.NewUUID(), ovsdb.Row{"options": wire.Pair(nb.OptVersion, "26.03.0-21.0.0-80.9")}))
}

func (c *cloud) story() string {
	return fmt.Sprintf("with seed %d, after:\n  %s", *seed, strings.Join(c.done, "\n  "))
}

// insist repeats what an election or a lost connection can make fail.
func (c *cloud) insist(try func(context.Context) error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for err := try(ctx); err != nil; err = try(ctx) {
		require.NoError(c.t, ctx.Err(), "%v\n%s", err, c.story())
	}
}

func (c *cloud) load(query []ovsdb.Operation) (rows *nb.Snapshot) {
	c.insist(func(ctx context.Context) error {
		results, err := c.db.Transact(ctx, query...)
		if err == nil {
			rows, err = nb.Load(bgpRouter, query, results)
		}
		return err
	})
	return rows
}

// settle commits a change that no view follows. After it, no earlier write is still
// on its way, and a relay has them all.
func (c *cloud) settle() {
	c.insist(func(ctx context.Context) error {
		results, err := c.db.Transact(ctx, wire.Mutate(wire.Global, wire.NotEqual("nb_cfg", -1), ovsdb.Mutation{Column: "nb_cfg", Mutator: ovsdb.MutateOperationAdd, Value: 1}))
		if err != nil {
			return err
		}
		return wire.Check(1, results)
	})
}

// commit reports whether a transaction is known to have committed. A random one may
// well break a constraint.
func (c *cloud) commit(what string, ops ...ovsdb.Operation) bool {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	results, err := c.db.Transact(ctx, ops...)
	if err == nil {
		err = wire.Check(len(ops), results)
	}
	c.note(what, err)
	return err == nil
}

func (c *cloud) note(what string, err error) {
	if err != nil {
		what = fmt.Sprintf("%s: %.100s", what, err)
		c.settle()
	}
	c.done = append(c.done, what)
}

// restore goes back to the first rows, under new UUIDs, and often chooses other settings.
func (c *cloud) restore() {
	c.insist(func(context.Context) error { return lab.Restore(c.t, c.members, c.backup) })
	c.done = []string{"restore"}
	c.settle()
	if c.restores++; c.restores%2 == 0 {
		c.replaceByBase()
	}
	if c.rng.IntN(3) > 0 {
		c.configure()
	}
}

// replaceByBase puts a BGP router of our own in place of the cloud's.
func (c *cloud) replaceByBase() {
	var deletions []ovsdb.Operation
	for table, name := range map[string]string{wire.Router: bgpRouter, wire.Switch: bgpRouter + "-interconnect"} {
		deletions = append(deletions, ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: []ovsdb.Condition{wire.Equal("name", name)}})
	}
	c.commit("delete the BGP router", deletions...)
	base := topology.Base{AdvertiseNAT: true, Providers: []leak.ProviderNetwork{{
		Addresses: wire.ParsePrefixes([]string{"203.0.113.1/24", "2001:db8::1/64"}),
	}}}
	if c.rng.IntN(3) == 0 {
		base.Providers[0].Switch = "public"
	} else {
		base.Providers[0].PhysicalNetwork = "physnet1"
	}
	for i, chassis := range []string{"c1", "c2"} {
		base.Uplinks = append(base.Uplinks, leak.Uplink{
			Chassis: chassis, PhysicalNetwork: "fabric", BFD: true,
			Addresses: wire.ParsePrefixes([]string{fmt.Sprintf("198.18.%d.3/29", i)}), Peers: []netip.Addr{netip.AddrFrom4([4]byte{198, 18, byte(i), 1})},
		})
	}
	c.manage(fmt.Sprint("Init ", base.Providers), func(ctx context.Context) (lifecycle.Result, error) { return c.manager.Init(ctx, base) })
}

func (c *cloud) convert() {
	c.members[0].Convert(c.t)
	c.done = append(c.done, "convert the schema")
	c.settle()
}

func (c *cloud) whileCutOff(changes ...func()) {
	defer c.network.cut()()
	c.done = append(c.done, fmt.Sprint("cut off for ", len(changes)))
	for _, change := range changes {
		change()
	}
}

func pick[T any](c *cloud, choices ...T) T { return choices[c.rng.IntN(len(choices))] }

func (c *cloud) change() {
	switch n := c.rng.IntN(100); {
	case n < 12:
		c.call()
	case n < 15:
		c.configure()
	default:
		var ops []ovsdb.Operation
		var what []string
		for range pick(c, 1, 1, 1, 2, 3) {
			text, more := c.edit()
			ops, what = append(ops, more...), append(what, text)
		}
		c.commit(strings.Join(what, "; "), ops...)
	}
}

// call has a manager make a call, which the damage so far may make it refuse.
func (c *cloud) call() {
	s := pick(c, subnets...)
	switch c.rng.IntN(6) {
	case 0:
		c.manage("Disable "+s.ID, func(ctx context.Context) (lifecycle.Result, error) { return c.manager.Disable(ctx, s.ID) })
	case 1:
		c.manage("Repair", c.manager.Repair)
	case 2:
		c.manage("GatewayRemoved "+s.Router.ID, func(ctx context.Context) (lifecycle.Result, error) {
			return c.manager.Handle(ctx, lifecycle.GatewayRemoved{RouterID: s.Router.ID})
		})
	default:
		c.manage("Enable "+s.ID, func(ctx context.Context) (lifecycle.Result, error) { return c.manager.Enable(ctx, s) })
	}
}

func (c *cloud) configure() {
	mode, delivery := pick(c, leak.Hosts, leak.Hosts, leak.Prefixes), pick(c, leak.DeliveryAuto, leak.DeliveryProvider, leak.DeliveryHandoff)
	c.manage(fmt.Sprint("Configure ", mode, " ", delivery), func(ctx context.Context) (lifecycle.Result, error) {
		return c.manager.Configure(ctx, func(s *leak.Settings) { s.Advertise, s.Delivery, s.SkipVersionCheck = mode, delivery, true })
	})
}

func (c *cloud) manage(what string, call func(context.Context) (lifecycle.Result, error)) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	_, err := call(ctx)
	require.False(c.t, errors.Is(err, context.DeadlineExceeded), "%s: %v", what, err)
	c.note(what, err)
}

// texts are what a column may hold, where "" is nothing. The same few go into many
// rows, so that they meet.
var texts = map[string][]string{
	wire.Router + ".name":     {"r1", "r2", "neutron-r2", "r3", "third", "other", bgpRouter},
	wire.Switch + ".name":     {"n1", "n2", "n3", "public", "other", ""},
	wire.RouterPort + ".name": portNames,
	wire.SwitchPort + ".name": portNames,
	wire.AddressSet + ".name": {ledger.Name(bgpRouter), "other"},
	wire.SwitchPort + ".type": {"", "", "router", "localnet", "localport"},
	wire.NAT + ".type":        {"snat", "dnat_and_snat"},

	"name":              {"one", "two", "three", "four"},
	"enabled":           {"", "true", "false"},
	"mac":               {"02:00:00:00:00:01", "02:00:00:00:00:02", ""},
	"networks":          {"203.0.113.1/24", "203.0.113.11/24", "203.0.113.12/24", "203.0.113.13/24", "10.0.1.1/24", "10.0.3.1/24", "2001:db8::11/64"},
	"addresses":         {"router", "unknown", "02:00:00:00:00:03 10.0.1.7", "02:00:00:00:00:04 203.0.113.11", "02:00:00:00:00:05 203.0.113.1", "02:00:00:00:00:06 10.0.2.9"},
	"dynamic_addresses": {"", "02:00:00:00:00:07 10.0.3.7", "02:00:00:00:00:08 203.0.113.12"},
	"tag":               {"", "7", "8"},
	"tag_request":       {"", "0", "7"},
	"priority":          {"", "1", "9"},
	"chassis_name":      {"", "c1", "c2", "c3"},
	"ip_prefix":         {"10.0.1.0/24", "10.0.2.0/24", "10.0.3.128/25", "0.0.0.0/0", "fd00:1::/64", "nonsense"},
	"nexthop":           {"203.0.113.11", "203.0.113.99", "discard", ""},
	"output_port":       {"", "bgp-provider", "p1"},
	"peer":              {"R-gw", "nobody"},
	"policy":            {"", "dst-ip", "src-ip"},
	"route_table":       {"", "other"},
	"external_ip":       {"203.0.113.11", "203.0.113.50"},
	"logical_ip":        {"10.0.1.0/24", "10.0.1.5"},
	"external_mac":      {"", "02:00:00:00:00:09"},
	"logical_port":      {"", "vm1"},
	"match":             {"1", "ip4"},
	"action":            {"reroute", "allow"},
	"chain":             {"", "late"},
	"jump_chain":        {"", "late"},
	"nexthops":          {"198.18.0.1", "198.18.9.1"},
	"dst_ip":            {"198.18.0.1", "198.18.9.1"},
	"min_tx":            {"", "300"}, "min_rx": {"", "300"}, "detect_mult": {"", "3"},
	"cidr": {"", "10.0.1.0/24", "10.0.2.0/24"},
}

var portNames = []string{"p1", "p2", "p3", "p4", "r1-gw", "r3-n3", "bgp-provider", "bgp-lrp-bgp-to-n1", "bgp-lsp-n2-to-bgp"}

// pairs are what a map may gain. A snapshot drops some of the keys.
var pairs = map[string]map[string][]string{
	"options": {
		nb.OptRouterPort: portNames, nb.OptRedistribute: {"", "static", "connected"}, nb.OptDynamicRouting: {"true", "false"},
		nb.OptVersion: {"25.03.0-20.41.0-77.6", "26.03.0-21.0.0-80.9"}, "network_name": {"physnet1", "physnet2"}, "router": {"10.0.1.1", "10.0.2.1"},
	},
	"other_config": {nb.OptTunnelKey: {"42"}, "mcast_snoop": {"true"}},
	"external_ids": {
		ledger.MarkRouter: {bgpRouter, bgpRouter, "another"}, ledger.MarkSubnet: {"a", "c", "z"}, "subnet_id": {"a", "b"},
		"neutron:network_id": {"n1", "n2"}, "neutron:subnet_ids": {"a", "a b"}, "neutron:revision_number": {"1", "2"},
	},
}

// targets are the tables that columns refer to.
var targets = map[string]string{
	wire.Router + ".ports": wire.RouterPort, wire.Switch + ".ports": wire.SwitchPort, "static_routes": wire.StaticRoute, "nat": wire.NAT,
	"gateway_chassis": wire.GatewayChassis, "ha_chassis_group": wire.HAGroup, "ha_chassis": wire.HAChassis,
	"policies": wire.Policy, "bfd": wire.BFD, "bfd_sessions": wire.BFD,
	"dhcpv4_options": wire.DHCP, "dhcpv6_options": wire.DHCP,
}

// roots are the tables whose rows need no parent.
var roots = []string{wire.Router, wire.Switch, wire.Switch, wire.DHCP, wire.HAGroup, wire.AddressSet}

func forColumn[T any](choices map[string]T, table, column string) T {
	if own, found := choices[table+"."+column]; found {
		return own
	}
	return choices[column]
}

func columnsOf(table string) []string {
	return slices.DeleteFunc(slices.Clone(monitoredColumns[table]), func(column string) bool { return column == "_uuid" })
}

// label tells rows apart without their UUIDs, which the seed does not fix.
func label(row *nb.Row) string {
	return strings.Join(strings.Fields(fmt.Sprintln(row.Table(), row.Name(), row.Text("ip_prefix"), row.Text("chassis_name"), row.Text("cidr"))), " ")
}

// row returns a random row of a table, or nil.
func (c *cloud) row(table string) *nb.Row {
	rows := c.rows.Table(table)
	if len(rows) == 0 {
		return nil
	}
	slices.SortFunc(rows, func(a, b *nb.Row) int { return strings.Compare(label(a), label(b)) })
	return pick(c, rows...)
}

// edit returns a random edit by hand, in words and as operations.
func (c *cloud) edit() (string, []ovsdb.Operation) {
	for {
		table := pick(c, slices.Concat(tables, []string{wire.AddressSet, wire.Router, wire.Switch, wire.StaticRoute, wire.RouterPort, wire.RouterPort, wire.SwitchPort, wire.SwitchPort})...)
		row, column := c.row(table), pick(c, columnsOf(table)...)
		switch n := c.rng.IntN(100); {
		case n < 4:
			text, insert := c.insert(pick(c, roots...))
			return "insert " + text, []ovsdb.Operation{insert}
		case n < 10:
			if row = c.row(pick(c, roots...)); row != nil {
				return "delete " + label(row), []ovsdb.Operation{{Op: ovsdb.OperationDelete, Table: row.Table(), Where: []ovsdb.Condition{wire.Is(row.UUID())}}}
			}
		case row == nil:
		case table == wire.AddressSet && n < 95:
			return c.damageLedger(row)
		case table == wire.SwitchPort && n < 35:
			return c.editColumn(row, "type")
		case (table == wire.SwitchPort || table == wire.RouterPort || table == wire.StaticRoute) && n > 85:
			return toggle(row, "external_ids", nb.Pair{Key: ledger.MarkRouter, Value: bgpRouter})
		case forColumn(targets, table, column) != "":
			return c.editReferences(row, column)
		default:
			return c.editColumn(row, column)
		}
	}
}

func set(row *nb.Row, column string, value nb.Value) (string, []ovsdb.Operation) {
	return fmt.Sprintf("set %s of %s to %.200s", column, label(row), fmt.Sprint(value)),
		[]ovsdb.Operation{wire.Update(row.Table(), row.UUID(), ovsdb.Row{column: nb.Encode(column, value)})}
}

// toggle removes a pair or member that a column has, and otherwise puts it there.
func toggle(row *nb.Row, column string, pair nb.Pair) (string, []ovsdb.Operation) {
	verb, mutations := "remove", []ovsdb.Mutation{wire.Remove(column, nb.Encode(column, nb.Value{pair}))}
	if !row.Get(column).Includes(nb.Value{pair}) {
		if verb = "add"; nb.IsMap(column) {
			mutations[0] = wire.Remove(column, wire.Set(pair.Key))
		}
		mutations = append(mutations, wire.Add(column, nb.Encode(column, nb.Value{pair})))
	}
	return fmt.Sprintf("%s %s=%.40s in %s of %s", verb, pair.Key, pair.Value, column, label(row)), []ovsdb.Operation{wire.Mutate(row.Table(), wire.Is(row.UUID()), mutations...)}
}

func (c *cloud) value(table, column string) nb.Value {
	if keys := pairs[column]; keys != nil {
		key := pick(c, slices.Sorted(maps.Keys(keys))...)
		return nb.Value{{Key: key, Value: pick(c, keys[key]...)}}
	}
	return nb.Set(pick(c, forColumn(texts, table, column)...))
}

func (c *cloud) editColumn(row *nb.Row, column string) (string, []ovsdb.Operation) {
	switch old, n := row.Get(column), c.rng.IntN(10); {
	case !nb.IsCollection(column):
		return set(row, column, c.value(row.Table(), column))
	case n < 2:
		return set(row, column, nil)
	case n < 4 && len(old) > 0:
		return toggle(row, column, pick(c, old...))
	}
	return toggle(row, column, c.value(row.Table(), column)[0])
}

func (c *cloud) insert(table string) (string, ovsdb.Operation) {
	columns := nb.Columns{}
	if table == wire.HAGroup {
		columns["name"] = c.value(table, "name") // which no view follows
	}
	for _, column := range columnsOf(table) {
		needed := slices.Contains([]string{"name", "type", "chassis_name", "cidr", "ip_prefix"}, column)
		if forColumn(targets, table, column) == "" && (needed || c.rng.IntN(3) > 0) {
			columns[column] = c.value(table, column)
		}
	}
	encoded := ovsdb.Row{}
	for column, value := range columns {
		encoded[column] = nb.Encode(column, value)
	}
	return fmt.Sprint(table, " ", columns), wire.Insert(table, wire.NewUUID(), encoded)
}

// editReferences gives a row a new child, or another row's, or takes one or all away.
func (c *cloud) editReferences(row *nb.Row, column string) (string, []ovsdb.Operation) {
	table := forColumn(targets, row.Table(), column)
	other, n := c.row(table), c.rng.IntN(10)
	switch {
	case n < 1:
		return set(row, column, nil)
	case other != nil && !nb.IsCollection(column):
		return set(row, column, nb.Set(other.UUID()))
	case other != nil && n < 6:
		var ops []ovsdb.Operation
		for _, parent := range c.rows.Table(row.Table()) {
			ops = append(ops, wire.Mutate(row.Table(), wire.Is(parent.UUID()), wire.Remove(column, wire.Refs(other.UUID()))))
		}
		if n < 4 {
			return "delete " + label(other), ops
		}
		return "move " + label(other) + " to " + label(row), append(ops, wire.Mutate(row.Table(), wire.Is(row.UUID()), wire.Add(column, wire.Refs(other.UUID()))))
	}
	text, insert := c.insert(table)
	return "insert " + text + " in " + label(row), []ovsdb.Operation{insert, wire.Mutate(row.Table(), wire.Is(row.UUID()), wire.Add(column, wire.Refs(insert.UUID)))}
}

// damageLedger removes a key, spoils it, or gives it the text of another.
func (c *cloud) damageLedger(row *nb.Row) (string, []ovsdb.Operation) {
	keys := row.Get("external_ids")
	records := slices.Concat(keys.Under(ledger.LeakPrefix), keys.Under(ledger.SuspendedPrefix))
	if len(records) == 0 {
		return c.editColumn(row, "external_ids")
	}
	pair := pick(c, records...)
	switch c.rng.IntN(8) {
	case 0:
		pair = pick(c, keys...)
	case 1:
		pair = nb.Pair{Key: pick(c, keys...).Key, Value: "spoiled"}
	case 2:
		pair.Value = "spoiled"
	case 3:
		pair.Key = pick(c, ledger.LeakPrefix, ledger.SuspendedPrefix) + pick(c, subnets...).ID
	case 4:
		pair.Value = strings.Replace(pair.Value, "10.0.", "10.9.", 1)
	}
	return toggle(row, "external_ids", pair)
}
