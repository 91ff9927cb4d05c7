package wire

import (
	"crypto/rand"
	"encoding/hex"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// The Northbound tables in use.
const (
	Global      = "NB_Global"
	AddressSet  = "Address_Set"
	Router      = "Logical_Router"
	RouterPort  = "Logical_Router_Port"
	StaticRoute = "Logical_Router_Static_Route"
	Switch      = "Logical_Switch"
	SwitchPort  = "Logical_Switch_Port"
	NAT         = "NAT"
	DHCP        = "DHCP_Options"
	Policy      = "Logical_Router_Policy"
	BFD         = "BFD"

	GatewayChassis = "Gateway_Chassis"
	HAGroup        = "HA_Chassis_Group"
	HAChassis      = "HA_Chassis"
)

// Set returns a set of strings.
func Set(members ...string) ovsdb.OvsSet {
	set := make([]any, len(members))
	for i, s := range members {
		set[i] = s
	}
	return ovsdb.OvsSet{GoSet: set}
}

// Flag returns an optional boolean that is set.
func Flag(b bool) ovsdb.OvsSet { return ovsdb.OvsSet{GoSet: []any{b}} }

// Refs returns a set of UUIDs.
func Refs(uuids ...string) ovsdb.OvsSet {
	set := make([]any, len(uuids))
	for i, u := range uuids {
		set[i] = ovsdb.UUID{GoUUID: u}
	}
	return ovsdb.OvsSet{GoSet: set}
}

// Map returns a map of strings.
func Map(m map[string]string) ovsdb.OvsMap {
	out := make(map[any]any, len(m))
	for k, v := range m {
		out[k] = v
	}
	return ovsdb.OvsMap{GoMap: out}
}

// Pair returns a map with one key.
func Pair(key, value string) ovsdb.OvsMap { return ovsdb.OvsMap{GoMap: map[any]any{key: value}} }

// Is is the condition that picks one row. No other avoids a table scan.
func Is(uuid string) ovsdb.Condition { return Equal("_uuid", ovsdb.UUID{GoUUID: uuid}) }

// Equal is the condition column == value.
func Equal(column string, value any) ovsdb.Condition {
	return ovsdb.Condition{Column: column, Function: ovsdb.ConditionEqual, Value: value}
}

// NotEqual is the condition column != value.
func NotEqual(column string, value any) ovsdb.Condition {
	return ovsdb.Condition{Column: column, Function: ovsdb.ConditionNotEqual, Value: value}
}

// Includes is the condition that a set or map holds all of value.
func Includes(column string, value any) ovsdb.Condition {
	return ovsdb.Condition{Column: column, Function: ovsdb.ConditionIncludes, Value: value}
}

// Excludes is the condition that a set or map holds none of value.
func Excludes(column string, value any) ovsdb.Condition {
	return ovsdb.Condition{Column: column, Function: ovsdb.ConditionExcludes, Value: value}
}

// Select reads columns, and _uuid: without it, the server merges equal rows.
func Select(table string, columns []string, where ...ovsdb.Condition) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table, Where: where, Columns: append([]string{"_uuid"}, columns...)}
}

// Insert adds a row with the given UUID.
func Insert(table, uuid string, row ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationInsert, Table: table, UUID: uuid, Row: row}
}

// Update replaces columns of a row.
func Update(table, uuid string, row ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{Is(uuid)}, Row: row}
}

// Mutate changes the rows that match. That none matches is no error.
func Mutate(table string, where ovsdb.Condition, mutations ...ovsdb.Mutation) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationMutate, Table: table, Where: []ovsdb.Condition{where}, Mutations: mutations}
}

// Add puts members into a set or map. It never overwrites a key: [Remove] it first.
func Add(column string, value any) ovsdb.Mutation {
	return ovsdb.Mutation{Column: column, Mutator: ovsdb.MutateOperationInsert, Value: value}
}

// Remove takes members out of a set, or keys out of a map.
func Remove(column string, value any) ovsdb.Mutation {
	return ovsdb.Mutation{Column: column, Mutator: ovsdb.MutateOperationDelete, Value: value}
}

// Exists guards that a row exists and meets the conditions.
func Exists(table, uuid string, where ...ovsdb.Condition) ovsdb.Operation {
	return Exactly(table, []string{uuid}, append([]ovsdb.Condition{Is(uuid)}, where...)...)
}

// Exactly guards that these rows, of which there is at least one, are all that
// meet the conditions.
func Exactly(table string, uuids []string, where ...ovsdb.Condition) ovsdb.Operation {
	rows := make([]ovsdb.Row, len(uuids))
	for i, u := range uuids {
		rows[i] = ovsdb.Row{"_uuid": ovsdb.UUID{GoUUID: u}}
	}
	return wait(table, where, []string{"_uuid"}, ovsdb.WaitConditionEqual, rows)
}

// Holds guards that a row meets the conditions and has exactly these values.
// Unlike an Equal condition, it can ask for an empty value on every server.
func Holds(table, uuid string, values ovsdb.Row, where ...ovsdb.Condition) ovsdb.Operation {
	columns := make([]string, 0, len(values))
	for column := range values {
		columns = append(columns, column)
	}
	return wait(table, append([]ovsdb.Condition{Is(uuid)}, where...), columns, ovsdb.WaitConditionEqual, []ovsdb.Row{values})
}

// SameMembers guards that a set has exactly these members, if its row exists.
//
// It asks that the row not be found among those whose set differs. libovsdb's
// in-memory server compares sets in order, so it would fail a plain condition on a
// set that is right. It also counts rows where ovsdb-server merges them, so naming
// the row twice makes it pass this guard instead.
func SameMembers(table, uuid, column string, members any) ovsdb.Operation {
	row := ovsdb.Row{"_uuid": ovsdb.UUID{GoUUID: uuid}}
	return wait(table, []ovsdb.Condition{Is(uuid), NotEqual(column, members)}, []string{"_uuid"}, ovsdb.WaitConditionNotEqual, []ovsdb.Row{row, row})
}

// Absent guards that no row has this value and meets the conditions. It takes
// this roundabout form because libovsdb cannot send an empty list of rows.
func Absent(table, column string, value any, where ...ovsdb.Condition) ovsdb.Operation {
	return wait(table, append([]ovsdb.Condition{Equal(column, value)}, where...),
		[]string{column}, ovsdb.WaitConditionNotEqual, []ovsdb.Row{{column: value}})
}

// wait always sets the timeout: without one, a transaction can commit much later.
func wait(table string, where []ovsdb.Condition, columns []string, until ovsdb.WaitCondition, rows []ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationWait, Table: table, Timeout: new(int), Where: where, Columns: columns, Until: string(until), Rows: rows}
}

// NewUUID returns a random UUID.
func NewUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return FormatUUID(b)
}

// FormatUUID makes a version 4 UUID of random bytes.
func FormatUUID(b [16]byte) string {
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	h := hex.EncodeToString(b[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
