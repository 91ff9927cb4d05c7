package lab

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// bookkeeping lists the columns that northd and [OVN.Sync] write.
var bookkeeping = map[string][]string{
	wire.Global:     {"nb_cfg", "nb_cfg_timestamp", "sb_cfg", "sb_cfg_timestamp", "hv_cfg", "hv_cfg_timestamp", "options"},
	wire.SwitchPort: {"up", "tag", "dynamic_addresses"},
	wire.RouterPort: {"status"},
	wire.BFD:        {"status"},
}

// Dump returns a snapshot of a Northbound database: each row's columns as one
// line of text, under the key "Table/UUID". Two snapshots are equal when nobody
// but northd changed anything between them.
//
// It reads every table in a libovsdb client's schema. From any other
// Transactor, it reads the tables that ovnleak uses.
func Dump(t testing.TB, nb Transactor) map[string]string {
	t.Helper()
	tables := []string{
		wire.Global, wire.AddressSet, wire.Router, wire.RouterPort,
		wire.StaticRoute, wire.Switch, wire.SwitchPort, wire.NAT, wire.Policy, wire.BFD, wire.GatewayChassis,
	}
	if c, ok := nb.(interface{ Schema() ovsdb.DatabaseSchema }); ok {
		tables = slices.Collect(maps.Keys(c.Schema().Tables))
	}
	selects := make([]ovsdb.Operation, len(tables))
	for i, table := range tables {
		selects[i] = ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table}
	}
	dump := map[string]string{}
	for i, result := range Transact(t, nb, selects...) {
		for _, row := range wire.Rows(result) {
			dump[tables[i]+"/"+row.UUID()] = formatRow(row, bookkeeping[tables[i]])
		}
	}
	return dump
}

func formatRow(row wire.Row, ignore []string) string {
	var columns []string
	for _, column := range slices.Sorted(maps.Keys(row)) {
		if column == "_uuid" || column == "_version" || slices.Contains(ignore, column) {
			continue
		}
		if value := formatValue(row[column]); value != "" && value != `""` {
			columns = append(columns, column+"="+value)
		}
	}
	return strings.Join(columns, " ")
}

// formatValue gives a set of one and a bare atom the same text, since a server
// may send either.
func formatValue(value any) string {
	var members []string
	switch v := value.(type) {
	case ovsdb.OvsSet:
		for _, atom := range v.GoSet {
			members = append(members, formatValue(atom))
		}
	case ovsdb.OvsMap:
		for key, atom := range v.GoMap {
			members = append(members, formatValue(key)+":"+formatValue(atom))
		}
	case ovsdb.UUID:
		return v.GoUUID
	case string:
		return fmt.Sprintf("%q", v)
	default:
		return fmt.Sprint(v)
	}
	slices.Sort(members)
	return strings.Join(members, ",")
}
