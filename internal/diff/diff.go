// Package diff turns the rows that should exist into one transaction. It knows
// nothing of leaks, and treats the rows of every table alike.
//
// Rows that ovnleak makes come as a [Group]: those that exist for one purpose,
// and those that should. A row that is wrong is replaced and not mended, which
// also undoes changes to columns that we never read. Other people's rows are
// never replaced; an [Edit] adds or removes some members of one column.
//
// Others write to the database too, so the transaction opens with guards. A guard
// is a wait operation, which aborts it unless one of the [Facts] that it was
// planned from still holds. This package guards the rows that it keeps, removes or
// adds to. The caller adds the facts that its own decisions rested on.
package diff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Row is a row that should exist.
type Row struct {
	Table  string
	UUID   string // for a new row that others name as their Parent; usually empty
	Parent string // the UUID of the row that holds it; empty in a table whose rows need none

	// Columns are compared with those of the existing rows. List the columns that
	// must be empty too.
	Columns nb.Columns
	// Notes are external IDs that affect no traffic, so they are mended in place.
	Notes nb.Value
	// Children are rows that this one holds, and are compared and made with it.
	Children []Row
}

// Group is the rows that exist for one purpose, such as the route of a leak.
type Group struct {
	Subnet string // the ID of the subnet that they serve, if any
	Have   []*nb.Row
	Want   []Row
	Mark   nb.Value // the external IDs that make a row ours to remove

	// Settled says that the call asked for no change to these rows, so that any
	// difference is damage.
	Settled bool
}

// Edit changes one column of a row. For a map, Remove lists keys, and Add
// replaces the pairs that have its keys. An edit of a row that the snapshot lacks
// creates that row.
type Edit struct {
	Row         *nb.Row
	Column      string
	Remove, Add nb.Value
	Step        Step // zero if an operator need not hear of it
}

// Labels are external IDs that a host wants on all of our rows.
type Labels struct{ Old, New nb.Value }

// Txn gathers a transaction.
type Txn struct {
	// Facts become its guards.
	Facts *Facts
	// Labels go on each row of a group.
	Labels Labels

	rows         *nb.Snapshot
	guardEachRow bool
	steps        []Step
	inserted     []*nb.Row
	deleted      []*nb.Row
	edits        []*edit
	editOf       map[editKey]*edit
}

// New starts a transaction on rows. Without guardEachRow, it guards only that the
// rows it keeps are still in place, and not their columns. That suits a plan about
// many rows, for which reading again costs less than guarding them.
func New(rows *nb.Snapshot, facts *Facts, guardEachRow bool) *Txn {
	return &Txn{Facts: facts, rows: rows, guardEachRow: guardEachRow, editOf: map[editKey]*edit{}}
}

// Converge makes the rows of each group those that it wants.
func (t *Txn) Converge(groups ...Group) {
	for _, g := range groups {
		surplus := slices.Clone(g.Have)
		var missing []Row
		for _, want := range g.Want {
			i := slices.IndexFunc(surplus, func(have *nb.Row) bool { return t.Matches(have, want) })
			if i < 0 {
				missing = append(missing, want)
				continue
			}
			t.keep(surplus[i], want)
			t.mendNotes(g, surplus[i], want.Notes)
			t.Relabel(surplus[i], g.Subnet)
			surplus = slices.Delete(surplus, i, i+1)
		}
		for _, have := range surplus {
			t.remove(have, g.Mark)
			t.Say(Step{Action: Remove, Subnet: g.Subnet, Object: have, Damage: g.damageIfSurplus(have)})
		}
		for _, want := range missing {
			t.Say(Step{Action: Add, Subnet: g.Subnet, Object: t.insert(want), Damage: g.damageIfMissing(want)})
		}
	}
}

func (g Group) damageIfSurplus(have *nb.Row) Damage {
	switch {
	case slices.ContainsFunc(g.Want, func(want Row) bool { return want.Table == have.Table() }):
		return Altered
	case g.Settled:
		return Orphaned
	}
	return None
}

func (g Group) damageIfMissing(want Row) Damage {
	if replaced := slices.ContainsFunc(g.Have, func(have *nb.Row) bool { return have.Table() == want.Table }); replaced || !g.Settled {
		return None
	}
	return Missing
}

// Matches reports whether a row will do for one that is wanted.
func (t *Txn) Matches(have *nb.Row, want Row) bool {
	if have.Table() != want.Table {
		return false
	}
	if parents := t.rows.Parents(have); want.Parent != "" && (len(parents) != 1 || parents[0].UUID() != want.Parent) {
		return false
	}
	for column, value := range want.Columns {
		if !have.Satisfies(column, value) {
			return false
		}
	}
	children := t.childrenOf(have, want)
	return len(children) == len(want.Children) && !slices.ContainsFunc(want.Children, func(child Row) bool {
		return !slices.ContainsFunc(children, func(c *nb.Row) bool { return t.Matches(c, child) })
	})
}

// childrenOf returns the rows that have holds of the kind that want does.
func (t *Txn) childrenOf(have *nb.Row, want Row) []*nb.Row {
	if len(want.Children) == 0 {
		return nil
	}
	return t.rows.Children(have, nb.Holders[want.Children[0].Table].Column)
}

func (t *Txn) keep(have *nb.Row, want Row) {
	// One guard covers all the rows of the BGP router, but each switch needs its own.
	if t.guardEachRow || have.Table() != wire.SwitchPort {
		t.Facts.InPlace(t.rows, have)
	}
	if !t.guardEachRow {
		return
	}
	for column, value := range want.Columns {
		if nb.IsMap(column) {
			t.Facts.Includes(have, column, value)
		} else {
			t.Facts.Unchanged(have, column)
		}
	}
	for _, child := range t.childrenOf(have, want) {
		t.Facts.Unchanged(have, nb.Holders[child.Table()].Column)
		t.Facts.Unchanged(child, slices.Collect(maps.Keys(want.Children[0].Columns))...)
	}
}

func (t *Txn) mendNotes(g Group, have *nb.Row, notes nb.Value) {
	if have.Satisfies("external_ids", notes) {
		return
	}
	e := Edit{Row: have, Column: "external_ids", Add: notes}
	if g.Settled {
		e.Step = Step{Action: Change, Subnet: g.Subnet, Object: Phrase("the copy of the record on %v", have), Damage: Outdated}
	}
	t.Edit(e)
}

// Relabel gives a row the new labels in place of the old.
func (t *Txn) Relabel(row *nb.Row, subnetID string) {
	have := row.Get("external_ids")
	switch {
	case len(t.Labels.Old)+len(t.Labels.New) == 0:
	case slices.Equal(have.Edited(t.Labels.Old, t.Labels.New), have):
	case slices.Equal(t.Labels.Old, t.Labels.New):
		t.Say(Step{Action: Change, Subnet: subnetID, Object: Phrase("the host's external IDs on %v", row), Damage: Outdated})
		fallthrough
	default:
		t.Edit(Edit{Row: row, Column: "external_ids", Remove: t.Labels.Old, Add: t.Labels.New})
	}
}

// remove deletes a row, by dropping the references to it if it needs any.
func (t *Txn) remove(row *nb.Row, mark nb.Value) {
	if t.Facts.Unchanged(row); len(mark) > 0 {
		t.Facts.Includes(row, "external_ids", mark)
	}
	t.Facts.InPlace(t.rows, row)
	t.deleted = append(t.deleted, row)
	for _, parent := range t.rows.Parents(row) {
		t.Edit(Edit{Row: parent, Column: nb.Holders[row.Table()].Column, Remove: nb.Set(row.UUID())})
	}
}

func (t *Txn) insert(want Row) *nb.Row {
	row := nb.NewRow(want.Table, cmp.Or(want.UUID, wire.NewUUID()), want.Columns)
	if marks := row.Get("external_ids"); len(marks) > 0 { // as all but a Gateway_Chassis have
		row = row.With("external_ids", marks.Edited(nil, want.Notes).Edited(nil, t.Labels.New))
	}
	t.inserted = append(t.inserted, row)
	for _, child := range want.Children {
		child.Parent = row.UUID()
		t.insert(child)
	}
	if want.Parent == "" {
		if name := row.Name(); name != "" {
			t.Facts.Named(want.Table, name)
		}
		return row
	}
	holder := nb.Holders[want.Table]
	parent := cmp.Or(t.rows.Row(want.Parent), nb.NewRow(holder.Table, want.Parent, nil))
	t.Edit(Edit{Row: parent, Column: holder.Column, Add: nb.Set(row.UUID())})
	return row
}
