package ovsclient

import (
	"errors"
	"fmt"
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
	Columns []string          `json:"columns,omitzero"`
	Where   []ovsdb.Condition `json:"where,omitzero"`
}

// A scope is what a stream follows, by table.
type scope struct {
	requests map[string][]monitorRequest
	hidden   map[string][]string // columns that only conditions need, and the caller never sees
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
	s := scope{map[string][]monitorRequest{}, map[string][]string{}}
	for table, ops := range byTable {
		s.requests[table], s.hidden[table] = union(ops).withTestedColumns()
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
