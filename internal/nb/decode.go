package nb

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// neutronKeys are those of Neutron's external IDs that we read, without their
// prefix. A snapshot drops the rest, which would be half of its memory.
var neutronKeys = Set(
	"cidrs", "device_owner", "fip_id", "fip_network_id", "fip_port_id", "gw_port_id", "is_ext_gw", "network_id", "network_name",
	"project_id", "provnet-network-type", "router_name", "subnet_ids", "subnet_pool_addr_scope4", "subnet_pool_addr_scope6")

// OptHostRoutes is the DHCP option that holds the routes for a subnet's hosts.
const OptHostRoutes = "classless_static_route"

// kept reports whether a snapshot keeps a key of a map.
func kept(table, column, key string) bool {
	if name, neutrons := strings.CutPrefix(key, "neutron:"); neutrons && table != wire.AddressSet {
		_, read := neutronKeys.Lookup(name)
		return read
	}
	if column == "other_config" {
		return key == OptTunnelKey
	}
	return table != wire.DHCP || column != "options" || key == "router" || key == OptHostRoutes
}

// decoder makes rows of what a server sends.
type decoder struct {
	texts map[string]string // one copy of each, if the rows are many
}

func newDecoder(manyRows bool) decoder {
	if manyRows {
		return decoder{map[string]string{}}
	}
	return decoder{}
}

// shared returns the first copy of a text. Keys, names and UUIDs each occur in
// several rows, and a leak's record is in both the ledger and its route.
func (d decoder) shared(text string) string {
	first, seen := d.texts[text]
	if seen {
		return first
	}
	if d.texts != nil {
		d.texts[text] = text
	}
	return text
}

// selected returns a row with the columns that a select has read, and any others
// that old has.
func (d decoder) selected(old *Row, op ovsdb.Operation, from wire.Row) *Row {
	row := &Row{table: op.Table, uuid: d.shared(from.UUID())}
	if old != nil {
		row.cells = slices.Clone(old.cells)
	}
	for _, column := range ColumnsOf(op) {
		if column != "_uuid" {
			row.set(column, d.value(op.Table, column, from))
		}
	}
	return row
}

// updated returns a row after a monitor's update, or nil if that deletes it.
func (d decoder) updated(old *Row, table, uuid string, update *ovsdb.RowUpdate2) *Row {
	row := &Row{table: d.shared(table), uuid: d.shared(uuid)}
	var from *ovsdb.Row
	switch {
	case update.Initial != nil:
		from, old = update.Initial, nil
	case update.Insert != nil:
		from, old = update.Insert, nil
	case update.Modify != nil && old != nil:
		from, row.cells = update.Modify, slices.Clone(old.cells)
	default:
		return nil
	}
	row.cells = slices.Grow(row.cells, len(*from)-min(len(*from), len(row.cells)))
	for column := range *from {
		if taken := takenColumns[table]; taken != nil && !slices.Contains(taken, column) {
			continue
		}
		value := d.value(table, column, wire.Row(*from))
		if old != nil && IsCollection(column) {
			value = old.Get(column).patched(value)
		}
		row.set(d.shared(column), value)
	}
	return row
}

// patched returns v after a monitor's difference, in which a pair that v has is one to
// remove, and any other is one to add.
func (v Value) patched(difference Value) Value {
	var remove, add Value
	for _, pair := range difference {
		if v.Includes(Value{pair}) {
			remove = append(remove, pair)
		} else {
			add = append(add, pair)
		}
	}
	return v.Edited(remove, add)
}

func (d decoder) value(table, column string, from wire.Row) (v Value) {
	switch kind := columnTypes[column]; {
	case kind == textMap:
		for key, value := range from.Pairs(column) {
			if kept(table, column, key) {
				v = append(v, Pair{d.shared(key), d.shared(value)})
			}
		}
		return slices.Clone(Sorted(v))
	case !from.Has(column), kind == integer && from.Int(column) == 0: // a monitor leaves out a zero
		return nil
	case kind == integer, kind == optionalInteger:
		return Set(strconv.Itoa(from.Int(column)))
	case kind == optionalBoolean:
		return Set(strconv.FormatBool(from.Bool(column, false)))
	}
	members := from.Strings(column)
	for i, member := range members {
		members[i] = d.shared(member)
	}
	return Set(members...)
}
