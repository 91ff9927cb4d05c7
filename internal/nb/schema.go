package nb

import (
	"slices"
	"strconv"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// columnType is how a column travels on the wire.
type columnType int

const (
	text columnType = iota
	optionalText
	textSet
	textMap
	references
	optionalReference
	integer
	optionalInteger
	optionalBoolean
)

// columnTypes has the columns in use that are not plain text. In the Northbound
// schema, a column's name decides its type whatever its table.
var columnTypes = map[string]columnType{
	"options": textMap, "external_ids": textMap, "other_config": textMap, "vips": textMap,
	"addresses": textSet, "port_security": textSet, "networks": textSet,
	"output_port": optionalText, "policy": optionalText, "dynamic_addresses": optionalText,
	"external_mac": optionalText, "logical_port": optionalText, "peer": optionalText,
	"ports": references, "static_routes": references, "nat": references,
	"gateway_chassis": references, "ha_chassis_group": optionalReference, "ha_chassis": references,
	"dhcpv4_options": optionalReference, "dhcpv6_options": optionalReference,
	"priority": integer, "tag": optionalInteger, "tag_request": optionalInteger,
	"enabled":  optionalBoolean,
	"policies": references, "nexthops": textSet, "bfd": optionalReference, "bfd_sessions": references,
	"min_tx": optionalInteger, "min_rx": optionalInteger, "detect_mult": optionalInteger,
}

// Holder names the table and column that refer to a kind of row, and so keep it alive.
type Holder struct{ Table, Column string }

// Holders has the holder of each table whose rows we make and that needs one.
var Holders = map[string]Holder{
	wire.RouterPort:     {wire.Router, "ports"},
	wire.StaticRoute:    {wire.Router, "static_routes"},
	wire.Policy:         {wire.Router, "policies"},
	wire.SwitchPort:     {wire.Switch, "ports"},
	wire.GatewayChassis: {wire.RouterPort, "gateway_chassis"},
}

// childColumns are the references that [Snapshot.Parents] can follow backwards.
var childColumns = [...]string{"ports", "static_routes", "policies", "gateway_chassis", "ha_chassis_group", "ha_chassis"}

// IsMap reports whether a column holds a map.
func IsMap(column string) bool { return columnTypes[column] == textMap }

// IsCollection reports whether a column holds any number of members, so that
// some can be added or removed without writing the rest.
func IsCollection(column string) bool {
	return slices.Contains([]columnType{textSet, textMap, references}, columnTypes[column])
}

// Encode returns a column's value in the form that libovsdb sends.
func Encode(column string, v Value) any {
	only := v.Only()
	number, _ := strconv.Atoi(only)
	switch kind := columnTypes[column]; {
	case kind == text:
		return only
	case kind == integer:
		return number
	case kind == textMap:
		pairs := make(map[any]any, len(v))
		for _, pair := range v {
			pairs[pair.Key] = pair.Value
		}
		return ovsdb.OvsMap{GoMap: pairs}
	case kind == references, kind == optionalReference:
		return wire.Refs(v.Keys()...)
	case kind == optionalInteger && len(v) > 0:
		return ovsdb.OvsSet{GoSet: []any{number}}
	case kind == optionalBoolean && len(v) > 0:
		return wire.Flag(only == "true")
	}
	return wire.Set(v.Keys()...)
}

// Encode returns the row's columns in the form that libovsdb sends.
func (r *Row) Encode() ovsdb.Row {
	row := make(ovsdb.Row, len(r.cells))
	for _, c := range r.cells {
		row[c.column] = Encode(c.column, c.value)
	}
	return row
}
