package planner

import (
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/nb"
)

// After puts a host's own operations into the plan, as a stage ahead of all its writes.
// The draft goes on as if they had been committed, so it can leak a switch that they create.
// Call it before any other method.
func (d *Draft) After(ops []ovsdb.Operation) {
	if len(ops) == 0 {
		return
	}
	rows := d.before.rows
	ops, change := rows.Foresee(ops)
	var changes []nb.Change
	for uuid, row := range change {
		if old := rows.Row(uuid); !old.Equal(row) {
			changes = append(changes, nb.Change{Old: old, New: row})
		}
	}
	d.earlier, d.hostOps, d.fence = diff.Plan{Writes: ops, Change: change}, len(ops), true
	d.before = d.before.Follow(rows.With(change), changes)
	d.next = d.before.clone()
}

// Split returns the transaction's guards and its writes. The first hostOps of the writes
// are those of [Draft.After].
func (p Plan) Split() (guards, writes []ovsdb.Operation, hostOps int) {
	return p.txn.Guards, p.txn.Writes, p.hostOps
}
