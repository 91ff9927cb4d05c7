package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"
	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// mainRouter is the BGP router of the zero Config.
const mainRouter = "bgp-lr-main"

// geneveSubnet returns a subnet whose network has the name of its switch.
func geneveSubnet(id, cidr, network, router string, gateways ...string) leak.Subnet {
	return leak.Subnet{
		ID:      id,
		CIDR:    netip.MustParsePrefix(cidr),
		Network: leak.Network{ID: network, Type: leak.Geneve, Switch: network},
		Router:  leak.Router{ID: router, Gateways: mapEach(gateways, netip.MustParseAddr)},
	}
}

// wanting returns a want function for Sync that always answers subnets.
func wanting(subnets ...leak.Subnet) func(context.Context) ([]leak.Subnet, error) {
	return func(context.Context) ([]leak.Subnet, error) { return subnets, nil }
}

// wantingOne returns a want function for Reconcile that always gives one answer.
func wantingOne(s leak.Subnet, leaked bool) func(context.Context) (leak.Subnet, bool, error) {
	return func(context.Context) (leak.Subnet, bool, error) { return s, leaked, nil }
}

func mapEach[From, To any](from []From, f func(From) To) []To {
	var to []To
	for _, v := range from {
		to = append(to, f(v))
	}
	return to
}

func subnetIDsOf(leaks []leak.Leak) []string {
	return mapEach(leaks, func(l leak.Leak) string { return l.SubnetID })
}

var (
	refusalClasses = []error{leak.ErrInvalid, leak.ErrConflict, leak.ErrNotReady}
	refusalCauses  = []error{
		leak.ErrBadInput, leak.ErrBadPrefix, leak.ErrNotGeneve, leak.ErrNoRouter, leak.ErrNoGateway, leak.ErrPartialNetwork,
		leak.ErrOverlap, leak.ErrNameTaken, leak.ErrStallsNorthd, leak.ErrDefaultRoute, leak.ErrAddressTaken, leak.ErrInUse,
		leak.ErrNoBGPRouter, leak.ErrNoDynamicRouting, leak.ErrNoProvider, leak.ErrNoSwitch, leak.ErrAmbiguous,
		leak.ErrOldOVN, leak.ErrTooManyPorts, leak.ErrLedgerLost, leak.ErrLedgerDamaged, leak.ErrLedgerVersion,
	}
)

// matchedBy returns those of targets that err matches.
func matchedBy(err error, targets []error) []error {
	return slices.DeleteFunc(slices.Clone(targets), func(target error) bool { return !errors.Is(err, target) })
}

// classify requires that err matches exactly one class and one cause, and
// returns them.
func classify(t require.TestingT, err error) (class, cause error) {
	classes, causes := matchedBy(err, refusalClasses), matchedBy(err, refusalCauses)
	require.Len(t, classes, 1, "classes of: %v", err)
	require.Len(t, causes, 1, "causes of: %v", err)
	return classes[0], causes[0]
}

// transactFunc makes a Transactor of a function.
type transactFunc func(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)

func (f transactFunc) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return f(ctx, ops...)
}

// changesRows reports whether a transaction does more than read and guard.
func changesRows(ops []ovsdb.Operation) bool {
	return slices.ContainsFunc(ops, func(op ovsdb.Operation) bool {
		return op.Op != ovsdb.OperationSelect && op.Op != ovsdb.OperationWait
	})
}

// onlyQueues reports whether a transaction does no more than join or leave the
// queue of writers, which a manager does when it keeps losing.
func onlyQueues(ops []ovsdb.Operation) bool {
	return !slices.ContainsFunc(ops, func(op ovsdb.Operation) bool {
		queues := op.Table == wire.AddressSet && strings.Contains(fmt.Sprint(op.Mutations), ledger.QueuePrefix)
		return !queues && op.Op != ovsdb.OperationSelect
	})
}

// countWrites returns nb, counting in n the writes that it commits, those to
// the queue aside.
func countWrites(nb lifecycle.Transactor, n *atomic.Int64) lifecycle.Transactor {
	return transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		results, err := nb.Transact(ctx, ops...)
		if err == nil && wire.Check(len(ops), results) == nil && changesRows(ops) && !onlyQueues(ops) {
			n.Add(1)
		}
		return results, err
	})
}

// outsider reads and edits a database behind the managers' backs.
type outsider struct {
	t  require.TestingT
	nb lifecycle.Transactor
}

// outsiderColumns are the columns that an outsider reads.
var outsiderColumns = map[string][]string{
	wire.AddressSet:  {"name", "addresses", "external_ids"},
	wire.Router:      {"name", "ports", "static_routes", "nat", "options", "external_ids"},
	wire.RouterPort:  {"name", "mac", "networks", "enabled", "options", "external_ids"},
	wire.StaticRoute: {"ip_prefix", "nexthop", "output_port", "external_ids"},
	wire.Switch:      {"name", "ports", "external_ids"},
	wire.SwitchPort:  {"name", "type", "addresses", "options", "external_ids"},
	wire.NAT:         {"type", "external_ip", "logical_ip", "external_ids"},
}

func (o outsider) transact(ops ...ovsdb.Operation) []ovsdb.OperationResult {
	results, err := o.nb.Transact(context.Background(), ops...)
	require.NoError(o.t, err)
	require.NoError(o.t, wire.Check(len(ops), results))
	return results
}

func (o outsider) rows(table string, where ...ovsdb.Condition) []wire.Row {
	return wire.Rows(o.transact(wire.Select(table, outsiderColumns[table], where...))[0])
}

// row returns the one row with a name. A static route goes by its prefix.
func (o outsider) row(table, name string) wire.Row {
	column := "name"
	if table == wire.StaticRoute {
		column = "ip_prefix"
	}
	rows := o.rows(table, wire.Equal(column, name))
	require.Len(o.t, rows, 1, "rows of %s named %q", table, name)
	return rows[0]
}

// members returns the rows of table that a column of parent refers to.
func (o outsider) members(parent wire.Row, column, table string) []wire.Row {
	uuids := parent.Strings(column)
	return slices.DeleteFunc(o.rows(table), func(r wire.Row) bool { return !slices.Contains(uuids, r.UUID()) })
}

func (o outsider) update(table, uuid string, values ovsdb.Row) {
	o.transact(ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{wire.Is(uuid)}, Row: values})
}

func (o outsider) destroy(table, uuid string) {
	o.transact(ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: []ovsdb.Condition{wire.Is(uuid)}})
}

// setKey sets one key of a map column. The empty value deletes the key.
func (o outsider) setKey(table, uuid, column, key, value string) {
	mutations := []ovsdb.Mutation{wire.Remove(column, wire.Set(key))}
	if value != "" {
		mutations = append(mutations, wire.Add(column, wire.Pair(key, value)))
	}
	o.transact(wire.Mutate(table, wire.Is(uuid), mutations...))
}

// ledgerKeys returns the external_ids of the main router's ledger.
func (o outsider) ledgerKeys() map[string]string {
	return o.row(wire.AddressSet, ledger.Name(mainRouter)).Map("external_ids")
}

func (o outsider) setLedgerKey(key, value string) {
	o.setKey(wire.AddressSet, o.row(wire.AddressSet, ledger.Name(mainRouter)).UUID(), "external_ids", key, value)
}

// isMarked reports whether a row carries one of ovnleak's keys.
func isMarked(r wire.Row) bool {
	for key := range r.Map("external_ids") {
		if strings.HasPrefix(key, "ovnleak:") {
			return true
		}
	}
	return false
}

// markedRows returns the rows of table that ovnleak created.
func (o outsider) markedRows(table string) []wire.Row {
	return slices.DeleteFunc(o.rows(table), func(r wire.Row) bool { return !isMarked(r) })
}

// foreignRows returns, by UUID, the text of each row that ovnleak did not
// create, less its references to the rows that ovnleak did.
func (o outsider) foreignRows() map[string]string {
	tables := slices.Collect(maps.Keys(outsiderColumns))
	results := o.transact(mapEach(tables, func(table string) ovsdb.Operation { return wire.Select(table, outsiderColumns[table]) })...)
	marked := map[string]bool{}
	for _, result := range results {
		for _, r := range wire.Rows(result) {
			marked[r.UUID()] = isMarked(r)
		}
	}
	foreign := map[string]string{}
	for i, table := range tables {
		for _, r := range wire.Rows(results[i]) {
			if marked[r.UUID()] {
				continue
			}
			text := fmt.Sprint(table, r.Map("options"), r.Map("external_ids"), r.Bool("enabled", true))
			for _, column := range outsiderColumns[table] {
				values := slices.DeleteFunc(r.Strings(column), func(v string) bool { return marked[v] })
				slices.Sort(values)
				text += fmt.Sprintf(" %s=%q", column, values)
			}
			foreign[r.UUID()] = text
		}
	}
	return foreign
}

// addDefaultRoutes sends a router's replies to a physical router on each of its gateway's networks.
func addDefaultRoutes(cloud *ovnfake.Cloud, router string, gateways ...string) {
	for _, network := range wire.ParsePrefixes(gateways) {
		cloud.Route(router, netip.PrefixFrom(network.Addr(), 0).Masked().String(), netipx.PrefixLastIP(network).Prev().String())
	}
}
