package ovnfake

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

type condition struct {
	column   string
	function ovsdb.ConditionFunction
	arg      datum
}

// where returns the rows of t that meet every condition, in order of UUID.
func (tx *txn) where(t *table, clauses []clause) ([]row, *failure) {
	conditions := make([]condition, len(clauses))
	for i, cl := range clauses {
		var f *failure
		if conditions[i], f = tx.parseCondition(t, cl); f != nil {
			return nil, f
		}
	}
	var rows []row
	for uuid := range tx.candidates(t, conditions) {
		r := tx.rows[t.name][uuid]
		if r != nil && !slices.ContainsFunc(conditions, func(c condition) bool { return !c.holds(r) }) {
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.uuid(), b.uuid()) })
	return rows, nil
}

// candidates yields the UUIDs of all rows that can match. It scans the table
// only when no condition fixes the UUID or the name.
func (tx *txn) candidates(t *table, conditions []condition) iter.Seq[string] {
	uuids := maps.Keys(tx.rows[t.name])
	for _, c := range conditions {
		if c.function != ovsdb.ConditionEqual || len(c.arg) != 1 {
			continue
		}
		switch c.column {
		case uuidColumn:
			return slices.Values([]string{c.arg.atom()})
		case "name":
			uuids = maps.Keys(tx.names[nameKey{t.name, c.arg.atom()}])
		}
	}
	return uuids
}

func (tx *txn) parseCondition(t *table, cl clause) (condition, *failure) {
	name, operator, value := cl.parts()
	c, f := t.column(name)
	if f != nil {
		return condition{}, f
	}
	function := ovsdb.ConditionFunction(operator)
	switch function {
	case ovsdb.ConditionEqual, ovsdb.ConditionNotEqual:
	case ovsdb.ConditionIncludes:
		if !c.isScalar() {
			c.min = 0
		}
	case ovsdb.ConditionExcludes:
		if !c.isScalar() {
			c.min, c.max = 0, unlimited
		}
	case ovsdb.ConditionLessThan, ovsdb.ConditionLessThanOrEqual, ovsdb.ConditionGreaterThan, ovsdb.ConditionGreaterThanOrEqual:
		if c.kind != integerAtom {
			return condition{}, fail(syntaxError, "%s needs an integer", function).in(t, name)
		}
		c.min = 1
	default:
		return condition{}, fail(unknownFunction, "there is no function %q", function)
	}
	arg, f := tx.parseDatum(c, value)
	if f != nil {
		return condition{}, f.in(t, name)
	}
	return condition{name, function, arg}, nil
}

func (c condition) holds(r row) bool {
	d := r[c.column]
	switch c.function {
	case ovsdb.ConditionEqual:
		return slices.Equal(d, c.arg)
	case ovsdb.ConditionNotEqual:
		return !slices.Equal(d, c.arg)
	case ovsdb.ConditionIncludes:
		return !slices.ContainsFunc(c.arg, func(e element) bool { return !d.contains(e) })
	case ovsdb.ConditionExcludes:
		return !slices.ContainsFunc(c.arg, d.contains)
	default:
		return len(d) == 1 && c.accepts(cmp.Compare(integerOf(d.atom()), integerOf(c.arg.atom())))
	}
}

// accepts reports whether an ordering function holds for the result of a comparison.
func (c condition) accepts(order int) bool {
	switch {
	case order < 0:
		return c.function == ovsdb.ConditionLessThan || c.function == ovsdb.ConditionLessThanOrEqual
	case order > 0:
		return c.function == ovsdb.ConditionGreaterThan || c.function == ovsdb.ConditionGreaterThanOrEqual
	default:
		return c.function == ovsdb.ConditionLessThanOrEqual || c.function == ovsdb.ConditionGreaterThanOrEqual
	}
}
