package ovnfake

import (
	"maps"
	"slices"
	"strconv"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// operations lists what is implemented, with the members that each one takes.
var operations = map[string]struct {
	run             func(*txn, *table, *request) (reply, *failure)
	needed, allowed []string
	writes          bool
}{
	ovsdb.OperationSelect: {(*txn).selectRows, []string{"where"}, []string{"columns"}, false},
	ovsdb.OperationWait:   {(*txn).wait, []string{"where", "until", "rows"}, []string{"columns", "timeout"}, false},
	ovsdb.OperationInsert: {(*txn).insert, []string{"row"}, []string{"uuid", "uuid-name"}, true},
	ovsdb.OperationUpdate: {(*txn).update, []string{"where", "row"}, nil, true},
	ovsdb.OperationMutate: {(*txn).mutate, []string{"where", "mutations"}, nil, true},
	ovsdb.OperationDelete: {(*txn).deleteRows, []string{"where"}, nil, true},
}

func (tx *txn) execute(req *request) (reply, *failure) {
	if req.Op == ovsdb.OperationComment { // the only one without a table
		return reply{}, req.checkMembers([]string{"comment"}, nil)
	}
	op, ok := operations[req.Op]
	if !ok {
		return reply{}, fail(syntaxError, "ovnfake has no operation %q", req.Op)
	}
	if f := req.checkMembers(op.needed, op.allowed); f != nil {
		return reply{}, f
	}
	t, ok := schema[req.Table]
	if !ok {
		return reply{}, fail(syntaxError, "ovnfake has no table %q", req.Table)
	}
	return op.run(tx, t, req)
}

func (tx *txn) insert(t *table, req *request) (reply, *failure) {
	uuid, f := tx.chooseUUID(t, req)
	if f != nil {
		return reply{}, f
	}
	values, f := tx.parseRow(t, req.Row)
	if f != nil {
		return reply{}, f
	}
	r := t.newRow(values)
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if c := t.columns[name]; c.min > 0 && values[name] == nil { // a default can break a constraint
			if f := c.checkAtom(r[name].atom()); f != nil {
				return reply{}, f.in(t, name)
			}
		}
	}
	r[uuidColumn] = scalar(uuid)
	tx.write(rowKey{t.name, uuid}, r)
	return reply{UUID: rowID.encodeAtom(uuid)}, nil
}

// chooseUUID returns the UUID of the row that req inserts, and defines its name.
func (tx *txn) chooseUUID(t *table, req *request) (string, *failure) {
	sym := &symbol{}
	switch {
	case identifier.MatchString(req.UUIDName):
		sym = tx.symbol(req.UUIDName)
	case req.UUIDName != "":
		return "", fail(syntaxError, "%q is not a valid name for a UUID", req.UUIDName)
	case req.UUID == "":
		return tx.newUUID(), nil
	}
	if req.UUID != "" {
		uuid, ok := parseUUID(req.UUID)
		if !ok {
			return "", fail(syntaxError, "%q is not a UUID", req.UUID)
		}
		key := rowKey{t.name, uuid}
		if _, written := tx.original[key]; written || tx.get(key) != nil {
			return "", fail(duplicateUUID, "%s row %s exists, or did earlier in this transaction", t.name, uuid)
		}
		sym.uuid = uuid
	}
	if sym.defined {
		return "", fail(duplicateUUIDName, "an earlier insert is named %q", req.UUIDName)
	}
	sym.defined = true
	return sym.uuid, nil
}

func (tx *txn) update(t *table, req *request) (reply, *failure) {
	values, f := tx.parseRow(t, req.Row)
	if f != nil {
		return reply{}, f
	}
	if values[uuidColumn] != nil {
		return reply{}, fail(constraintViolation, "%s cannot be updated", uuidColumn)
	}
	rows, f := tx.where(t, req.Where)
	for _, r := range rows {
		tx.write(rowKey{t.name, r.uuid()}, r.with(values))
	}
	return reply{Count: len(rows)}, f
}

func (tx *txn) deleteRows(t *table, req *request) (reply, *failure) {
	rows, f := tx.where(t, req.Where)
	for _, r := range rows {
		tx.write(rowKey{t.name, r.uuid()}, nil)
	}
	return reply{Count: len(rows)}, f
}

func (tx *txn) selectRows(t *table, req *request) (reply, *failure) {
	rows, f := tx.where(t, req.Where)
	if f != nil {
		return reply{}, f
	}
	p, f := t.project(req.Columns)
	if f != nil {
		return reply{}, f
	}
	if !slices.Contains(p, uuidColumn) {
		rows = p.distinct(rows)
	}
	out := make([]map[string]any, len(rows))
	for i, r := range rows {
		out[i] = make(map[string]any, len(p))
		for _, name := range p {
			out[i][name] = t.columns[name].encode(r[name])
		}
	}
	return reply{Rows: out}, nil
}

func (tx *txn) wait(t *table, req *request) (reply, *failure) {
	rows, f := tx.where(t, req.Where)
	if f != nil {
		return reply{}, f
	}
	p, f := t.project(req.Columns)
	if f != nil {
		return reply{}, f
	}
	until := ovsdb.WaitCondition(req.Until)
	switch {
	case until != ovsdb.WaitConditionEqual && until != ovsdb.WaitConditionNotEqual:
		return reply{}, fail(syntaxError, `until is %q, not "==" or "!="`, until)
	case req.Timeout == nil || *req.Timeout != 0:
		return reply{}, fail(notSupported, "ovnfake needs a timeout of 0: with any other, a transaction can commit much later")
	case req.Columns == nil:
		return reply{}, fail(notSupported, "ovnfake needs columns: without them, ovsdb-server compares _version too")
	}
	expected, actual := map[string]bool{}, map[string]bool{}
	for _, v := range req.Rows {
		values, f := tx.parseRow(t, v)
		if f != nil {
			return reply{}, f
		}
		expected[p.fingerprint(t.newRow(values))] = true
	}
	for _, r := range rows {
		actual[p.fingerprint(r)] = true
	}
	if maps.Equal(actual, expected) != (until == ovsdb.WaitConditionEqual) {
		return reply{}, fail(timedOut, "the wait on table %s does not hold", t.name)
	}
	return reply{}, nil
}

// A projection is a list of distinct columns of one table.
type projection []string

// project checks a list of columns. None stands for all.
func (t *table) project(names []string) (projection, *failure) {
	if names == nil {
		return slices.Sorted(maps.Keys(t.columns)), nil
	}
	for i, name := range names {
		if _, f := t.column(name); f != nil {
			return nil, &failure{syntaxError, f.details}
		}
		if slices.Contains(names[:i], name) {
			return nil, fail(syntaxError, "column %q is listed twice", name)
		}
	}
	return names, nil
}

// fingerprint is equal for two rows exactly when they agree on these columns.
// NUL can separate atoms because none holds it.
func (p projection) fingerprint(r row) string {
	var b []byte
	for _, name := range p {
		b = append(strconv.AppendInt(b, int64(len(r[name])), 10), 0)
		for _, e := range r[name] {
			b = append(append(b, e.key...), 0)
			b = append(append(b, e.value...), 0)
		}
	}
	return string(b)
}

// distinct keeps the first of the rows that agree on these columns.
func (p projection) distinct(rows []row) []row {
	seen := make(map[string]bool, len(rows))
	return slices.DeleteFunc(rows, func(r row) bool {
		key := p.fingerprint(r)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}
