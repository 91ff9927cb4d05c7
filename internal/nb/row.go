package nb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Row is one row of any table. It never changes. A nil row reads as empty.
type Row struct {
	table, uuid string
	cells       []cell // only the columns that are not empty
}

type cell struct {
	column string
	value  Value
}

// Columns are values by the name of their column.
type Columns map[string]Value

// NewRow returns a row.
func NewRow(table, uuid string, columns Columns) *Row {
	row := &Row{table: table, uuid: uuid, cells: make([]cell, 0, len(columns))}
	for column, value := range columns {
		row.set(column, value)
	}
	return row
}

// With returns a copy of r in which one column has another value.
func (r *Row) With(column string, value Value) *Row {
	next := &Row{r.table, r.uuid, slices.Clone(r.cells)}
	next.set(column, value)
	return next
}

func (r *Row) set(column string, value Value) {
	r.cells = slices.DeleteFunc(r.cells, func(c cell) bool { return c.column == column })
	if len(value) > 0 {
		r.cells = append(r.cells, cell{column, value})
	}
}

// Equal reports whether two rows have the same values, or are both nil.
func (r *Row) Equal(other *Row) bool {
	if r == nil || other == nil {
		return r == other
	}
	return len(r.cells) == len(other.cells) && !slices.ContainsFunc(r.cells, func(c cell) bool { return !slices.Equal(c.value, other.Get(c.column)) })
}

// Table returns the name of the row's table.
func (r *Row) Table() string { return r.table }

// UUID returns the row's UUID, or "" for a nil row.
func (r *Row) UUID() string {
	if r == nil {
		return ""
	}
	return r.uuid
}

// Get returns a column's value.
func (r *Row) Get(column string) Value {
	if r != nil {
		for _, c := range r.cells {
			if c.column == column {
				return c.value
			}
		}
	}
	return nil
}

// Text returns the value of a column that holds at most one.
func (r *Row) Text(column string) string { return r.Get(column).Only() }

// Name returns the row's name.
func (r *Row) Name() string { return r.Text("name") }

// Enabled reports whether a router or port is enabled, as it is by default.
func (r *Row) Enabled() bool { return r.Text("enabled") != "false" }

// Option returns one of the row's options, or "".
func (r *Row) Option(key string) string { return r.Get("options").Get(key) }

// ExternalID returns one of the row's external IDs, or "".
func (r *Row) ExternalID(key string) string { return r.Get("external_ids").Get(key) }

// defaults are what OVN takes an empty column to mean.
var defaults = map[string]string{"enabled": "true", "policy": "dst-ip"}

// Satisfies reports whether OVN reads a column as want. A map may have more
// keys than want, since other programs keep notes in maps.
func (r *Row) Satisfies(column string, want Value) bool {
	if IsMap(column) {
		return r.Get(column).Includes(want)
	}
	return slices.Equal(r.Get(column), want) || len(want) == 0 && defaults[column] != "" && r.Text(column) == defaults[column]
}

var nouns = map[string]string{wire.Router: "router", wire.RouterPort: "router port", wire.Switch: "switch", wire.SwitchPort: "switch port"}

// String describes the row for people. Whatever others wrote in it is quoted.
func (r *Row) String() string {
	switch route, hop := (Route{r}), r.Text("nexthop"); {
	case r.table == wire.Policy:
		return fmt.Sprintf("policy to reroute to %.200q", strings.Join(r.Get("nexthops").Keys(), " "))
	case r.table == wire.BFD:
		return fmt.Sprintf("BFD session with %.60q", r.Text("dst_ip"))
	case r.table != wire.StaticRoute:
		return fmt.Sprintf("%s %q", nouns[r.table], r.Name())
	case hop == Discard:
		return fmt.Sprintf("route %v to discard", route.Prefix())
	case !route.NextHop().IsValid():
		return fmt.Sprintf("route %v via %.60q", route.Prefix(), hop)
	case route.OutputPort() == "":
		return fmt.Sprintf("route %v via %v", route.Prefix(), route.NextHop())
	default:
		return fmt.Sprintf("route %v via %v on %q", route.Prefix(), route.NextHop(), route.OutputPort())
	}
}
