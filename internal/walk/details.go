package walk

import (
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
)

// Details are rows of one database that are too many for a snapshot, and that few walks need:
// the address sets that a policy names, a workload's ACLs, and all that is Southbound.
//
// A walk asks for them as it goes, and does without those that have no answer yet. The caller
// then reads [Details.Wanted], and walks again with a new [Walker], until nothing is wanted.
// The zero value is ready for use. A nil one never has an answer.
type Details struct {
	answers map[string][]*nb.Row // by select; nil while it is wanted
	wanted  []ovsdb.Operation
}

func keyOf(op ovsdb.Operation) string { return fmt.Sprint(op.Table, op.Columns, op.Where) }

// ask returns the rows of a select, and whether it has been answered.
func (d *Details) ask(op ovsdb.Operation) (_ []*nb.Row, answered bool) {
	if d == nil {
		return nil, false
	}
	rows, asked := d.answers[keyOf(op)]
	if !asked {
		if d.answers == nil {
			d.answers = map[string][]*nb.Row{}
		}
		d.answers[keyOf(op)], d.wanted = nil, append(d.wanted, op)
	}
	return rows, rows != nil
}

// Wanted returns the selects that have been asked for, and not answered.
func (d *Details) Wanted() []ovsdb.Operation {
	if d == nil {
		return nil
	}
	return d.wanted
}

// Answer takes the results of [Details.Wanted].
func (d *Details) Answer(results []ovsdb.OperationResult) error {
	for i, op := range d.wanted {
		rows, err := nb.Load("", d.wanted[i:i+1], results[i:i+1])
		if err != nil {
			return err
		}
		d.answers[keyOf(op)] = append([]*nb.Row{}, rows.Table(op.Table)...)
	}
	d.wanted = nil
	return nil
}
