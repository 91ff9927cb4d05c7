package judge

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// A row is a Northbound row with its table.
type row struct {
	wire.Row
	table string
}

func (r row) exists() bool  { return r.Row != nil }
func (r row) name() string  { return r.String("name") }
func (r row) enabled() bool { return r.exists() && r.Bool("enabled", true) }

// label tells a row from its siblings in the same way in every run, as its UUID would not.
func (r row) label() string {
	return r.table + " " + cmp.Or(r.name(), r.String("ip_prefix")+r.String("match")+r.String("logical_ip")+" "+r.String("nexthop")+r.String("external_ip"))
}

// rows are those that damage can reach, by UUID.
type rows map[string]row

func readRows(t *testing.T, db lab.Transactor) rows {
	var selects []ovsdb.Operation
	for _, table := range []string{wire.Router, wire.RouterPort, wire.StaticRoute, wire.Policy, wire.NAT, wire.Switch, wire.SwitchPort, wire.GatewayChassis, "Port_Group"} {
		selects = append(selects, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})
	}
	all := rows{}
	for i, result := range lab.Transact(t, db, selects...) {
		for _, r := range wire.Rows(result) {
			delete(r, "_version")
			all[r.UUID()] = row{r, selects[i].Table}
		}
	}
	return all
}

func (all rows) where(match func(row) bool) (found []row) {
	for _, r := range all {
		if match(r) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b row) int { return cmp.Compare(a.label(), b.label()) })
	return found
}

func (all rows) first(match func(row) bool) row {
	return append(all.where(match), row{})[0]
}

func (all rows) router(name string) row {
	return all.first(func(r row) bool { return r.table == wire.Router && r.name() == name })
}

// port returns the port of a router or of a switch.
func (all rows) port(name string) row {
	return all.first(func(r row) bool {
		return (r.table == wire.RouterPort || r.table == wire.SwitchPort) && r.name() == name
	})
}

// columnFor is the column in which a router or a switch holds the rows of a table.
var columnFor = map[string]string{
	wire.RouterPort: "ports", wire.SwitchPort: "ports", wire.StaticRoute: "static_routes", wire.Policy: "policies", wire.NAT: "nat",
}

func (all rows) children(parent row, column string) []row {
	held := parent.Strings(column)
	return all.where(func(r row) bool { return slices.Contains(held, r.UUID()) })
}

func (all rows) parent(child row) row {
	return all.first(func(r row) bool {
		return (r.table == wire.Router || r.table == wire.Switch) && slices.Contains(r.Strings(columnFor[child.table]), child.UUID())
	})
}

// peerOf returns the switch port that a router's port is joined to.
func (all rows) peerOf(routerPort string) row {
	return all.first(func(r row) bool { return r.table == wire.SwitchPort && r.Key("options", "router-port") == routerPort })
}

func (all rows) switchOf(routerPort string) row { return all.parent(all.peerOf(routerPort)) }

func (all rows) localnetOf(sw row) row {
	ports := all.children(sw, "ports")
	return append(slices.DeleteFunc(ports, func(r row) bool { return r.String("type") != "localnet" }), row{})[0]
}

// backTo returns the transaction that turns these rows into earlier ones.
func (all rows) backTo(earlier rows) (ops []ovsdb.Operation) {
	for uuid, was := range earlier {
		columns := ovsdb.Row(maps.Clone(was.Row))
		delete(columns, "_uuid")
		if now := all[uuid]; !now.exists() {
			ops = append(ops, wire.Insert(was.table, uuid, columns))
		} else if !reflect.DeepEqual(now, was) {
			ops = append(ops, wire.Update(was.table, uuid, columns))
		}
	}
	return ops // the database drops a new row once its parent no longer holds it
}
