package diff

import (
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

type editKey struct{ uuid, column string }

// edit is all the edits of one column. They become one operation, since the
// server copies the whole column for each.
type edit struct {
	row         *nb.Row
	column      string
	remove, add []nb.Pair
}

// Edit adds edits to the transaction.
func (t *Txn) Edit(edits ...Edit) {
	for _, e := range edits {
		key := editKey{e.Row.UUID(), e.Column}
		merged := t.editOf[key]
		if merged == nil {
			merged = &edit{row: e.Row, column: e.Column}
			t.editOf[key], t.edits = merged, append(t.edits, merged)
		}
		merged.remove, merged.add = append(merged.remove, e.Remove...), append(merged.add, e.Add...)
		if e.Step.Action != "" {
			t.Say(e.Step)
		}
	}
}

// Writes reports whether the transaction would change anything so far.
func (t *Txn) Writes() bool { return len(t.inserted)+len(t.deleted)+len(t.edits) > 0 }

// Plan is a finished transaction. The zero value changes nothing.
type Plan struct {
	Steps          []Step
	Guards, Writes []ovsdb.Operation

	// FreeNames are guards that fail if the name of a new row is taken. A commit
	// checks that by itself, so only a dry run needs them.
	FreeNames []ovsdb.Operation

	// Change is what the writes do to the snapshot: see [nb.Snapshot.With].
	Change map[string]*nb.Row
}

// Plan finishes the transaction.
func (t *Txn) Plan() Plan { return t.PlanAfter(nil, Plan{}) }

// PlanAfter finishes a transaction that was made on the rows which an earlier plan would
// leave, and returns one that does both. before are the rows of that earlier plan.
func (t *Txn) PlanAfter(before *nb.Snapshot, earlier Plan) Plan {
	plan := Plan{Steps: inOrder(t.steps), Change: make(map[string]*nb.Row, len(t.inserted)+len(t.edits))}
	for _, row := range t.inserted {
		plan.Change[row.UUID()] = row
	}
	var edits []ovsdb.Operation
	for _, e := range t.edits {
		uuid, remove, add := e.row.UUID(), nb.Sorted(e.remove), nb.Sorted(e.add)
		row, changed := plan.Change[uuid]
		exists := t.rows.Row(uuid) != nil
		if !changed {
			if row = e.row; !exists {
				t.inserted = append(t.inserted, row)
			}
		}
		row = row.With(e.column, row.Get(e.column).Edited(remove, add))
		if plan.Change[uuid] = row; exists {
			t.Facts.Unchanged(e.row) // an edit of a row that is gone would commit, and do nothing
			edits = append(edits, editOperation(row, e.column, remove, add))
		}
	}
	var free Facts
	for _, row := range t.inserted {
		if name := row.Name(); t.guardEachRow && name != "" && len(t.rows.Named(row.Table(), name)) == 0 {
			free.Named(row.Table(), name)
		}
		plan.Writes = append(plan.Writes, wire.Insert(row.Table(), row.UUID(), plan.Change[row.UUID()].Encode()))
	}
	for _, row := range t.deleted {
		plan.Change[row.UUID()] = nil
		for _, child := range t.rows.Children(row, "gateway_chassis") {
			plan.Change[child.UUID()] = nil
		}
		if holder, held := nb.Holders[row.Table()]; !held {
			edits = append(edits, ovsdb.Operation{Op: ovsdb.OperationDelete, Table: row.Table(), Where: []ovsdb.Condition{wire.Is(row.UUID())}})
		} else if len(t.rows.Parents(row)) == 0 { // it was moved to a parent whose references we do not read
			ref := wire.Refs(row.UUID())
			edits = append(edits, wire.Mutate(holder.Table, wire.Includes(holder.Column, ref), wire.Remove(holder.Column, ref)))
		}
	}
	t.Facts.Rewind(before, earlier.Change)
	plan.Guards, plan.FreeNames = slices.Concat(earlier.Guards, t.Facts.Guards()), free.Guards()
	plan.Writes = slices.Concat(earlier.Writes, plan.Writes, edits)
	for uuid, row := range earlier.Change {
		if _, again := plan.Change[uuid]; !again {
			plan.Change[uuid] = row
		}
	}
	removals := slices.IndexFunc(append(slices.Clip(plan.Steps), Step{}), func(s Step) bool { return s.Action != Remove })
	plan.Steps = slices.Insert(plan.Steps, removals, earlier.Steps...)
	return plan
}

// editOperation returns the operation that turns a column into what it is in edited.
func editOperation(edited *nb.Row, column string, remove, add nb.Value) ovsdb.Operation {
	if !nb.IsCollection(column) {
		return wire.Update(edited.Table(), edited.UUID(), ovsdb.Row{column: nb.Encode(column, edited.Get(column))})
	}
	var mutations []ovsdb.Mutation
	switch {
	case nb.IsMap(column): // an insertion never replaces a key
		mutations = append(mutations, wire.Remove(column, wire.Set(nb.Set(slices.Concat(remove, add).Keys()...).Keys()...)))
	case len(remove) > 0:
		mutations = append(mutations, wire.Remove(column, nb.Encode(column, remove)))
	}
	if len(add) > 0 {
		mutations = append(mutations, wire.Add(column, nb.Encode(column, add)))
	}
	return wire.Mutate(edited.Table(), wire.Is(edited.UUID()), mutations...)
}
