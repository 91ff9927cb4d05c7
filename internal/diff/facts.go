package diff

import (
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Facts are what a plan takes for granted about the database. The facts about one
// row share a guard where they can. The zero value has none.
type Facts struct {
	rows     []*rowFacts
	rowOf    map[string]*rowFacts // by UUID
	searches []search             // the facts about which rows there are
	searched map[searchKey]bool
}

type search struct {
	searchKey
	guard ovsdb.Operation
}

type searchKey struct{ table, key string }

type rowFacts struct {
	row       *nb.Row
	unchanged []string
	includes  nb.Columns
}

func (f *Facts) about(row *nb.Row) *rowFacts {
	facts := f.rowOf[row.UUID()]
	if facts == nil {
		if f.rowOf == nil {
			f.rowOf = map[string]*rowFacts{}
		}
		facts = &rowFacts{row: row, includes: nb.Columns{}}
		f.rowOf[row.UUID()], f.rows = facts, append(f.rows, facts)
	}
	return facts
}

// Unchanged notes that a row exists, and that these columns are as they are in it.
func (f *Facts) Unchanged(row *nb.Row, columns ...string) {
	facts := f.about(row)
	facts.unchanged = append(facts.unchanged, columns...)
}

// Includes notes that a row exists, and that a set or map of it has these members.
func (f *Facts) Includes(row *nb.Row, column string, members nb.Value) {
	facts := f.about(row)
	facts.includes[column] = append(facts.includes[column], members...)
}

// InPlace notes that a row is still held by its parent.
func (f *Facts) InPlace(rows *nb.Snapshot, row *nb.Row) {
	for _, parent := range rows.Parents(row) {
		f.Includes(parent, nb.Holders[row.Table()].Column, nb.Set(row.UUID()))
	}
}

// Binding notes which chassis a router port is bound to, and in what order.
func (f *Facts) Binding(rows *nb.Snapshot, port nb.RouterPort) {
	f.Unchanged(port.Row, "gateway_chassis", "ha_chassis_group")
	group, members := rows.Binding(port)
	if group != nil {
		f.Unchanged(group, "ha_chassis")
	}
	for _, member := range members {
		f.Unchanged(member, "chassis_name", "priority")
	}
}

// Named notes that these are all the rows of a table that have a name.
func (f *Facts) Named(table, name string, rows ...*nb.Row) {
	f.search(table, name, namedGuard(table, name, rows))
}

func namedGuard(table, name string, rows []*nb.Row) ovsdb.Operation {
	if len(rows) == 0 {
		return wire.Absent(table, "name", name)
	}
	var uuids []string
	for _, row := range rows {
		uuids = append(uuids, row.UUID())
	}
	return wire.Exactly(table, uuids, wire.Equal("name", name))
}

// NoRoute notes that every route with this text as its prefix has a mark.
func (f *Facts) NoRoute(prefix string, exceptMarked nb.Value) {
	unmarked := wire.Excludes("external_ids", nb.Encode("external_ids", exceptMarked))
	f.search(wire.StaticRoute, prefix, wire.Absent(wire.StaticRoute, "ip_prefix", prefix, unmarked))
}

// OnlyRoutes notes that every route with an output port, or for "" with none, has
// a mark or one of these texts as its prefix.
func (f *Facts) OnlyRoutes(outputPort string, prefixes []string, exceptMarked nb.Value) {
	where := []ovsdb.Condition{wire.Excludes("external_ids", nb.Encode("external_ids", exceptMarked))}
	for _, prefix := range prefixes {
		where = append(where, wire.NotEqual("ip_prefix", prefix))
	}
	port := nb.Encode("output_port", nb.Set(outputPort))
	f.search(wire.StaticRoute, "output_port="+outputPort, wire.Absent(wire.StaticRoute, "output_port", port, where...))
}

func (f *Facts) search(table, key string, guard ovsdb.Operation) {
	if f.searched == nil {
		f.searched = map[searchKey]bool{}
	}
	if id := (searchKey{table, key}); !f.searched[id] {
		f.searched[id], f.searches = true, append(f.searches, search{id, guard})
	}
}

// First puts the guard of a row before the others.
func (f *Facts) First(row *nb.Row) {
	if i := slices.Index(f.rows, f.rowOf[row.UUID()]); i > 0 {
		f.rows[0], f.rows[i] = f.rows[i], f.rows[0]
	}
}

// Guards returns the operations that fail unless the facts hold.
func (f *Facts) Guards() []ovsdb.Operation {
	guards := make([]ovsdb.Operation, 0, len(f.rows)+len(f.searches))
	for _, facts := range f.rows {
		guards = append(guards, facts.guards()...)
	}
	for _, s := range f.searches {
		guards = append(guards, s.guard)
	}
	return guards
}

// Rewind restates facts about the rows after a change as facts about those before it,
// since guards run ahead of the change. A row that the change inserts needs no guard.
func (f *Facts) Rewind(before *nb.Snapshot, change map[string]*nb.Row) {
	f.rows = slices.DeleteFunc(f.rows, func(facts *rowFacts) bool {
		if _, changed := change[facts.row.UUID()]; !changed {
			return false
		}
		facts.row = before.Row(facts.row.UUID())
		for column, members := range facts.includes {
			members = slices.DeleteFunc(members, func(member nb.Pair) bool { return !facts.row.Get(column).Includes(nb.Value{member}) })
			if facts.includes[column] = members; len(members) == 0 {
				delete(facts.includes, column)
			}
		}
		return facts.row == nil
	})
	renamed := map[searchKey]bool{} // the names that the change gives to a row, or takes from one
	for uuid, row := range change {
		old := before.Row(uuid)
		for _, named := range []*nb.Row{old, row} {
			if named != nil && old.Name() != row.Name() {
				renamed[searchKey{named.Table(), named.Name()}] = true
			}
		}
	}
	for i, s := range f.searches {
		if renamed[s.searchKey] {
			f.searches[i].guard = namedGuard(s.table, s.key, before.Named(s.table, s.key))
		}
	}
}

func (f *rowFacts) guards() (guards []ovsdb.Operation) {
	table, uuid := f.row.Table(), f.row.UUID()
	var where []ovsdb.Condition
	empty := ovsdb.Row{} // not every server can match an empty value with a condition
	for _, column := range slices.Compact(slices.Sorted(slices.Values(f.unchanged))) {
		switch value := f.row.Get(column); {
		case len(value) == 0:
			empty[column] = nb.Encode(column, nil)
		case len(value) > 1 && !nb.IsMap(column):
			guards = append(guards, wire.SameMembers(table, uuid, column, nb.Encode(column, value)))
		default:
			where = append(where, wire.Equal(column, nb.Encode(column, value)))
		}
	}
	for _, column := range slices.Sorted(maps.Keys(f.includes)) {
		where = append(where, wire.Includes(column, nb.Encode(column, nb.Sorted(f.includes[column]))))
	}
	if len(empty) == 0 {
		return append(guards, wire.Exists(table, uuid, where...))
	}
	return append(guards, wire.Holds(table, uuid, empty, where...))
}
