package nb

import (
	"cmp"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// foreseen are the columns, by table, in which [Snapshot.Foresee] follows operations.
var foreseen = map[string][]string{
	wire.Router: liveRouterColumns, wire.RouterPort: liveRouterPortColumns, wire.StaticRoute: routeColumns, wire.NAT: natColumns,
	wire.Switch: liveSwitchColumns, wire.SwitchPort: liveSwitchPortColumns,
	wire.GatewayChassis: gatewayChassisColumns, wire.HAGroup: {"ha_chassis"}, wire.HAChassis: haChassisColumns,
}

// Foresee works out what a host's operations will do to the routers and switches, as a
// change for [Snapshot.With]. It returns a copy of the operations in which each insertion
// into those tables has a UUID, so that a plan can refer to the new row.
//
// It follows an operation that picks its rows by one condition, on _uuid or on name. It
// ignores any other, as it would a change that someone makes a moment after the commit.
func (s *Snapshot) Foresee(ops []ovsdb.Operation) (_ []ovsdb.Operation, change map[string]*Row) {
	f := foresight{rows: s, uuids: map[string]string{}, change: map[string]*Row{}}
	ops = slices.Clone(ops)
	for i, op := range ops {
		if op.Op == ovsdb.OperationInsert && foreseen[op.Table] != nil {
			if ops[i].UUID = cmp.Or(op.UUID, wire.NewUUID()); op.UUIDName != "" {
				f.uuids[op.UUIDName] = ops[i].UUID
			}
		}
	}
	for _, op := range ops {
		if foreseen[op.Table] != nil {
			f.follow(op)
		}
	}
	return ops, f.change
}

type foresight struct {
	rows   *Snapshot         // after the operations so far
	uuids  map[string]string // by the name that an insertion gives its row
	change map[string]*Row
}

func (f *foresight) follow(op ovsdb.Operation) {
	step := map[string]*Row{}
	if op.Op == ovsdb.OperationInsert {
		step[op.UUID] = f.updated(NewRow(op.Table, op.UUID, nil), op.Row)
	}
	for _, row := range f.targets(op) {
		switch op.Op {
		case ovsdb.OperationUpdate:
			step[row.uuid] = f.updated(row, op.Row)
		case ovsdb.OperationMutate:
			step[row.uuid] = f.mutated(row, op.Mutations)
		case ovsdb.OperationDelete:
			step[row.uuid] = nil
		}
	}
	f.rows = f.rows.With(step)
	for uuid, row := range step {
		f.change[uuid] = row
	}
}

func (f *foresight) targets(op ovsdb.Operation) []*Row {
	if len(op.Where) != 1 || op.Where[0].Function != ovsdb.ConditionEqual {
		return nil
	}
	switch text := (wire.Row{"": op.Where[0].Value}).String(""); op.Where[0].Column {
	case "_uuid":
		return f.rows.known([]string{cmp.Or(f.uuids[text], text)})
	case "name":
		return f.rows.Named(op.Table, text)
	}
	return nil
}

func (f *foresight) updated(row *Row, values ovsdb.Row) *Row {
	for _, column := range foreseen[row.table] {
		if _, given := values[column]; given {
			row = row.With(column, f.value(row.table, column, values))
		}
	}
	return row
}

func (f *foresight) mutated(row *Row, mutations []ovsdb.Mutation) *Row {
	for _, m := range mutations {
		if !slices.Contains(foreseen[row.table], m.Column) {
			continue
		}
		operand := ovsdb.Row{m.Column: m.Value}
		have, members := row.Get(m.Column), f.value(row.table, m.Column, operand)
		switch _, hasPairs := m.Value.(ovsdb.OvsMap); {
		case m.Mutator == ovsdb.MutateOperationInsert: // which never replaces a key
			row = row.With(m.Column, members.Edited(nil, have))
		case m.Mutator != ovsdb.MutateOperationDelete:
		case IsMap(m.Column) && !hasPairs:
			row = row.With(m.Column, have.Edited(Set(wire.Row(operand).Strings(m.Column)...), nil))
		default:
			row = row.With(m.Column, have.Edited(slices.DeleteFunc(members, func(p Pair) bool { return !have.Includes(Value{p}) }), nil))
		}
	}
	return row
}

// value decodes a column, with UUIDs in place of the names of new rows.
func (f *foresight) value(table, column string, from ovsdb.Row) Value {
	v := decoder{}.value(table, column, wire.Row(from))
	if kind := columnTypes[column]; kind == references || kind == optionalReference {
		for i, pair := range v {
			v[i].Key = cmp.Or(f.uuids[pair.Key], pair.Key)
		}
	}
	return Sorted(v)
}
