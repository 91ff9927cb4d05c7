package ovsclient

import (
	"cmp"
	"encoding/json"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// An encoder writes libovsdb's Go values in OVSDB's JSON notation in one pass.
// What it writes means the same as what libovsdb's own methods write. It leaves
// any type that it does not know to encoding/json.
type encoder struct {
	jx.Encoder
	err error // the first value that could not be written
}

// encodeRequest returns a JSON-RPC request.
func encodeRequest(id uint64, method string, params ...any) ([]byte, error) {
	var e encoder
	e.ObjStart()
	e.FieldStart("id")
	e.UInt64(id)
	e.text("method", method)
	e.FieldStart("params")
	array(&e, params, e.value)
	e.ObjEnd()
	return e.Bytes(), e.err
}

func array[T any](e *encoder, elements []T, write func(T)) {
	e.ArrStart()
	for _, element := range elements {
		write(element)
	}
	e.ArrEnd()
}

// list writes a member of an object, unless it has no elements.
func list[T any](e *encoder, name string, elements []T, write func(T)) {
	if len(elements) > 0 {
		e.FieldStart(name)
		array(e, elements, write)
	}
}

// optional writes a member of an object, unless it is nil.
func optional[T any](e *encoder, name string, value *T) {
	if value != nil {
		e.FieldStart(name)
		e.value(*value)
	}
}

// text writes a member of an object, unless it is empty.
func (e *encoder) text(name, value string) {
	if value != "" {
		e.FieldStart(name)
		e.str(value)
	}
}

func (e *encoder) operation(op *ovsdb.Operation) {
	e.ObjStart()
	e.FieldStart("op")
	e.str(op.Op)
	e.text("table", op.Table)
	if len(op.Where) > 0 || op.Op == ovsdb.OperationSelect {
		e.FieldStart("where")
		array(e, op.Where, func(c ovsdb.Condition) { e.clause(c.Column, string(c.Function), c.Value) })
	}
	if len(op.Row) > 0 {
		e.FieldStart("row")
		e.row(op.Row)
	}
	list(e, "rows", op.Rows, e.row)
	list(e, "columns", op.Columns, e.str)
	list(e, "mutations", op.Mutations, func(m ovsdb.Mutation) { e.clause(m.Column, string(m.Mutator), m.Value) })
	optional(e, "timeout", op.Timeout)
	optional(e, "durable", op.Durable)
	optional(e, "comment", op.Comment)
	optional(e, "lock", op.Lock)
	e.text("until", op.Until)
	e.text("uuid", op.UUID)
	e.text("uuid-name", op.UUIDName)
	e.ObjEnd()
}

// clause writes a condition or a mutation.
func (e *encoder) clause(column, operator string, value any) {
	e.ArrStart()
	e.str(column)
	e.str(operator)
	e.value(value)
	e.ArrEnd()
}

func (e *encoder) row(row ovsdb.Row) {
	if row == nil {
		e.Null()
		return
	}
	e.ObjStart()
	for column, value := range row {
		e.FieldStart(validUTF8(column))
		e.value(value)
	}
	e.ObjEnd()
}

func (e *encoder) value(v any) {
	switch v := v.(type) {
	case string:
		e.str(v)
	case bool:
		e.Bool(v)
	case int:
		e.Int(v)
	case ovsdb.UUID:
		e.uuid(v.GoUUID)
	case ovsdb.OvsSet:
		e.set(v.GoSet)
	case ovsdb.OvsMap:
		e.pairs(v.GoMap)
	case *ovsdb.Operation:
		e.operation(v)
	default:
		data, err := json.Marshal(v)
		e.err = cmp.Or(e.err, err)
		e.Raw(data)
	}
}

func (e *encoder) str(s string) { e.Str(validUTF8(s)) }

// validUTF8 replaces each stray byte as encoding/json does. ovsdb-server would
// close the connection on one.
func validUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func (e *encoder) uuid(s string) {
	e.ArrStart()
	if isUUID(s) {
		e.Str("uuid")
	} else {
		e.Str("named-uuid")
	}
	e.str(s)
	e.ArrEnd()
}

func (e *encoder) set(members []any) {
	if len(members) == 1 {
		e.value(members[0])
		return
	}
	e.ArrStart()
	e.Str("set")
	array(e, members, e.value)
	e.ArrEnd()
}

func (e *encoder) pairs(m map[any]any) {
	e.ArrStart()
	e.Str("map")
	e.ArrStart()
	for key, value := range m {
		e.ArrStart()
		e.value(key)
		e.value(value)
		e.ArrEnd()
	}
	e.ArrEnd()
	e.ArrEnd()
}

// isUUID reports whether s is a UUID in lower case. It is [ovsdb.IsValidUUID]
// without the cost of a regular expression.
func isUUID(s string) bool {
	const form = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(s) != len(form) {
		return false
	}
	for i := range len(form) {
		c := s[i]
		if '0' <= c && c <= '9' || 'a' <= c && c <= 'f' {
			c = 'x'
		} else if c != '-' {
			return false
		}
		if c != form[i] {
			return false
		}
	}
	return true
}
