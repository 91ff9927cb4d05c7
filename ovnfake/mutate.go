package ovnfake

import (
	"maps"
	"math/big"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

type mutation struct {
	column  string
	mutator ovsdb.Mutator
	arg     datum
	byKey   bool // a delete from a map names keys, not pairs
}

func (tx *txn) mutate(t *table, req *request) (reply, *failure) {
	mutations := make([]mutation, len(req.Mutations))
	for i, cl := range req.Mutations {
		var f *failure
		if mutations[i], f = tx.parseMutation(t, cl); f != nil {
			return reply{}, f
		}
	}
	rows, f := tx.where(t, req.Where)
	if f != nil {
		return reply{}, f
	}
	for _, r := range rows {
		r = maps.Clone(r)
		for _, m := range mutations {
			if r[m.column], f = m.apply(t.columns[m.column], r[m.column]); f != nil {
				return reply{}, f.in(t, m.column)
			}
		}
		tx.write(rowKey{t.name, r.uuid()}, r)
	}
	return reply{Count: len(rows)}, nil
}

func (tx *txn) parseMutation(t *table, cl clause) (mutation, *failure) {
	name, operator, value := cl.parts()
	c, f := t.column(name)
	if f != nil {
		return mutation{}, f
	}
	if name == uuidColumn {
		return mutation{}, fail(constraintViolation, "%s cannot be mutated", uuidColumn)
	}
	m := mutation{column: name, mutator: ovsdb.Mutator(operator)}
	var fits bool
	switch m.mutator {
	case ovsdb.MutateOperationInsert:
		fits, c.min = !c.isScalar(), 0
	case ovsdb.MutateOperationDelete:
		fits, c.min, c.max = !c.isScalar(), 0, unlimited
		if _, pairs := untag[[]any](value, "map"); c.isMap() && !pairs {
			m.byKey, c.values = true, nil
		}
	case ovsdb.MutateOperationAdd, ovsdb.MutateOperationSubtract:
		fits, c = c.kind == integerAtom, integer
	case ovsdb.MutateOperationMultiply, ovsdb.MutateOperationDivide, ovsdb.MutateOperationModulo:
		return mutation{}, fail(notSupported, "ovnfake has no mutator %q", operator)
	default:
		return mutation{}, fail(unknownMutator, "there is no mutator %q", operator)
	}
	if !fits {
		return mutation{}, fail(syntaxError, "%s does not apply to this type", operator).in(t, name)
	}
	if m.arg, f = tx.parseDatum(c, value); f != nil {
		if c.isMap() && m.mutator == ovsdb.MutateOperationDelete {
			f.tag = syntaxError // ovsdb-server reads a bad map again as a set of keys, and reports that failure
		}
		return mutation{}, f.in(t, name)
	}
	return m, nil
}

func (m mutation) apply(c column, d datum) (datum, *failure) {
	switch m.mutator {
	case ovsdb.MutateOperationInsert:
		if d = d.with(m.arg); len(d) > c.max {
			return nil, fail(constraintViolation, "%d members, where at most %d are allowed", len(d), c.max)
		}
		return d, nil
	case ovsdb.MutateOperationDelete:
		if d = d.without(m.arg, m.byKey); len(d) < c.min {
			return nil, fail(constraintViolation, "%d members, where at least %d are needed", len(d), c.min)
		}
		return d, nil
	default:
		return m.add(c, d)
	}
}

// add applies += or -= to an integer, which may be optional.
func (m mutation) add(c column, d datum) (datum, *failure) {
	if len(d) == 0 {
		return d, nil
	}
	n := big.NewInt(integerOf(m.arg.atom()))
	if m.mutator == ovsdb.MutateOperationSubtract {
		n.Neg(n)
	}
	if n.Add(n, big.NewInt(integerOf(d.atom()))); !n.IsInt64() {
		return nil, fail(rangeError, "%v does not fit in 64 bits", n)
	}
	return scalar(n.String()), c.checkAtom(n.String())
}
