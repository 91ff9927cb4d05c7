package ovsclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

const uuidColumn = "_uuid"

// A monitorRequest is what a monitor wants of one table. Nil stands for every
// column but _uuid, or for every row. Unlike a select, a monitor takes the rows
// that meet any one of its conditions.
//
// A request must also monitor each column that its conditions test. ovsdb-server
// shares one record of pending changes among the monitors of the same columns.
// If a later monitor's condition needs a column that the record lacks, the
// server reads past the record's end at the next commit, and can crash.
type monitorRequest struct {
	Columns []string   `json:"columns,omitzero"`
	Where   conditions `json:"where,omitzero"`
}

// conditions select the rows that meet any one of them. Nil selects every row, and
// an empty list none.
type conditions []ovsdb.Condition

// MarshalJSON writes every row as [true] and none as [false].
func (c conditions) MarshalJSON() ([]byte, error) {
	if len(c) == 0 {
		return json.Marshal([]bool{c == nil})
	}
	return json.Marshal([]ovsdb.Condition(c))
}

// A step gives one table of a monitor other conditions. It must always send them:
// ovsdb-server crashes on a change that has no "where".
type step struct {
	table string
	where conditions
}

func (s step) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string][]map[string]conditions{s.table: {{"where": s.where}}})
}

// requests are what a monitor wants, by table.
type requests map[string][]monitorRequest

// A scope is what a stream follows, by table.
type scope struct {
	requests requests
	hidden   map[string][]string // columns that only conditions need, and the caller never sees
	steps    []step              // lead from no rows to all of them, a select at a time
}

// withoutRows returns requests for the scope's columns, and for none of its rows.
func (s scope) withoutRows() requests {
	empty := requests{}
	for table, all := range s.requests {
		for _, r := range all {
			empty[table] = append(empty[table], monitorRequest{Columns: r.Columns, Where: conditions{}})
		}
	}
	return empty
}

// scopeOf returns the union of what some selects read.
func scopeOf(selects []ovsdb.Operation) (scope, error) {
	if len(selects) == 0 {
		return scope{}, errors.New("a stream needs at least one select")
	}
	byTable := map[string][]ovsdb.Operation{}
	for _, op := range selects {
		switch {
		case op.Op != ovsdb.OperationSelect:
			return scope{}, fmt.Errorf("a stream takes only selects, not %q", op.Op)
		case len(op.Where) > 1:
			return scope{}, fmt.Errorf("a stream's select of %s has %d conditions, and may have only one", op.Table, len(op.Where))
		}
		byTable[op.Table] = append(byTable[op.Table], op)
	}
	s := scope{requests: requests{}, hidden: map[string][]string{}}
	for _, table := range slices.Sorted(maps.Keys(byTable)) {
		all := union(byTable[table])
		s.requests[table], s.hidden[table] = all.withTestedColumns()
		for i := range all.Where {
			s.steps = append(s.steps, step{table, all.Where[:i+1]})
		}
		if all.Where == nil {
			s.steps = append(s.steps, step{table, nil})
		}
	}
	return s, nil
}

func union(selects []ovsdb.Operation) monitorRequest {
	r := monitorRequest{Columns: []string{}}
	everyColumn, everyRow := false, false
	for _, op := range selects {
		r.Columns, everyColumn = append(r.Columns, op.Columns...), everyColumn || len(op.Columns) == 0
		r.Where, everyRow = append(r.Where, op.Where...), everyRow || len(op.Where) == 0
	}
	slices.Sort(r.Columns)
	r.Columns = slices.DeleteFunc(slices.Compact(r.Columns), func(column string) bool { return column == uuidColumn })
	if everyColumn {
		r.Columns = nil
	}
	if everyRow {
		r.Where = nil
	}
	return r
}

// withTestedColumns returns requests for r and for the columns that its
// conditions test, and which columns that adds.
func (r monitorRequest) withTestedColumns() (_ []monitorRequest, added []string) {
	for _, c := range r.Where {
		monitored := slices.Contains(r.Columns, c.Column) || r.Columns == nil && c.Column != uuidColumn
		if !monitored && !slices.Contains(added, c.Column) {
			added = append(added, c.Column)
		}
	}
	if r.Columns == nil && added != nil { // no list can say "every column, and _uuid"
		return []monitorRequest{r, {Columns: added, Where: r.Where}}, added
	}
	r.Columns = append(r.Columns, added...)
	return []monitorRequest{r}, added
}
