package ovnfake

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// watched is the part of one table that a stream follows.
type watched struct {
	table    *table
	columns  map[string]bool
	anyOf    []condition // a row must meet one of them, unless everyRow is set
	everyRow bool
}

// watch returns, by table, the union of what some selects read.
func (tx *txn) watch(selects []request) (map[string]*watched, error) {
	tables := map[string]*watched{}
	for _, req := range selects {
		t := schema[req.Table]
		switch {
		case req.Op != ovsdb.OperationSelect:
			return nil, fmt.Errorf("a stream takes only selects, not %q", req.Op)
		case len(req.Where) > 1:
			return nil, fmt.Errorf("a stream's select of %s has %d conditions, and may have only one", req.Table, len(req.Where))
		case t == nil:
			return nil, fmt.Errorf("no table named %s", req.Table)
		case tables[t.name] == nil:
			everyRow := slices.ContainsFunc(selects, func(r request) bool { return r.Table == t.name && len(r.Where) == 0 })
			tables[t.name] = &watched{table: t, columns: map[string]bool{}, everyRow: everyRow}
		}
		if f := tables[t.name].add(tx, req); f != nil {
			return nil, fmt.Errorf("%s: %s", f.tag, f.details)
		}
	}
	return tables, nil
}

// add widens w by one select.
func (w *watched) add(tx *txn, req request) *failure {
	names, f := w.table.project(slices.Compact(slices.Sorted(slices.Values(req.Columns))))
	if f != nil {
		return f
	}
	for _, name := range names {
		w.columns[name] = true
	}
	delete(w.columns, uuidColumn)
	if w.everyRow { // no server would see the condition, so it is not checked
		return nil
	}
	c, f := tx.parseCondition(w.table, req.Where[0])
	w.anyOf = append(w.anyOf, c)
	return f
}

// covers reports whether the stream follows r. Nil stands for no row.
func (w *watched) covers(r row) bool {
	return r != nil && (w.everyRow || slices.ContainsFunc(w.anyOf, func(c condition) bool { return c.holds(r) }))
}

// update returns what the stream hears when a row changes, and whether it hears
// anything. A row that starts or stops meeting the conditions is inserted or deleted.
func (w *watched) update(before, after row) (ovsdb.RowUpdate2, bool) {
	switch was, is := w.covers(before), w.covers(after); {
	case !was && !is:
		return ovsdb.RowUpdate2{}, false
	case !was:
		return ovsdb.RowUpdate2{Insert: w.contents(after)}, true
	case !is:
		return ovsdb.RowUpdate2{Delete: &ovsdb.Row{}}, true
	}
	changed := func(name string) bool { return !slices.Equal(before[name], after[name]) }
	diff := row{}
	for name := range w.columns {
		if changed(name) {
			diff[name] = w.table.columns[name].diff(before[name], after[name])
		}
	}
	// A real monitor also follows the columns that its conditions test, so the
	// modification is empty when only those have changed.
	conditionChanged := slices.ContainsFunc(w.anyOf, func(c condition) bool { return changed(c.column) })
	return ovsdb.RowUpdate2{Modify: w.table.received(diff)}, len(diff) > 0 || conditionChanged
}

// contents returns the followed columns of r that do not hold their defaults.
func (w *watched) contents(r row) *ovsdb.Row {
	values := row{}
	for name := range w.columns {
		if !slices.Equal(r[name], w.table.columns[name].zero()) {
			values[name] = r[name]
		}
	}
	return w.table.received(values)
}

// diff returns how update2 writes a change of this column. For a column of at
// most one value that is the new value. For any other it is the elements that
// came or went, and the new pair for each key whose value changed.
func (c column) diff(before, after datum) datum {
	if c.max == 1 {
		return after
	}
	d := append(after.without(before, false), before.without(after, true)...)
	slices.SortFunc(d, func(a, b element) int { return strings.Compare(a.key, b.key) })
	return d
}

// received returns some columns of a row of t as libovsdb decodes them.
func (t *table) received(values row) *ovsdb.Row {
	notation := make(map[string]any, len(values))
	for name, d := range values {
		notation[name] = t.columns[name].encode(d)
	}
	var r ovsdb.Row
	data, err := json.Marshal(notation)
	if err == nil {
		err = r.UnmarshalJSON(data)
	}
	if err != nil {
		panic(fmt.Sprintf("ovnfake: a stored row of %s has no notation: %v", t.name, err))
	}
	return &r
}
