package ovnfake

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// This file converts between values and their JSON notation (RFC 7047, 5.1).

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// untag returns the second member of [tag, x].
func untag[T any](v any, tag string) (x T, ok bool) {
	if pair, _ := v.([]any); len(pair) == 2 && pair[0] == tag {
		x, ok = pair[1].(T)
	}
	return x, ok
}

// parseRow returns the columns that v gives, and no others.
func (tx *txn) parseRow(t *table, v map[string]any) (row, *failure) {
	if v == nil {
		return nil, fail(syntaxError, "a row must be an object")
	}
	r := make(row, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		c, f := t.column(name)
		if f != nil {
			return nil, f
		}
		if r[name], f = tx.parseDatum(c, v[name]); f != nil {
			return nil, f.in(t, name)
		}
	}
	return r, nil
}

func (tx *txn) parseDatum(c column, v any) (datum, *failure) {
	members, ok := untag[[]any](v, "set")
	if c.isMap() {
		if members, ok = untag[[]any](v, "map"); !ok {
			return nil, fail(syntaxError, "%v is not a map", v)
		}
	} else if !ok {
		members = []any{v}
	}
	if len(members) < c.min || len(members) > c.max {
		return nil, fail(syntaxError, "%d members, where %d to %d are allowed", len(members), c.min, c.max)
	}
	d := make(datum, len(members))
	for i, member := range members {
		var f *failure
		if d[i], f = tx.parseElement(c, member); f != nil {
			return nil, f
		}
	}
	slices.SortFunc(d, func(a, b element) int { return strings.Compare(a.key, b.key) })
	for i := 1; i < len(d); i++ {
		if d[i].key == d[i-1].key {
			return nil, fail(otherError, "%q is given twice", d[i].key)
		}
	}
	return d, nil
}

func (tx *txn) parseElement(c column, v any) (e element, f *failure) {
	if !c.isMap() {
		e.key, f = tx.parseMember(c, v)
		return e, f
	}
	pair, _ := v.([]any)
	if len(pair) != 2 {
		return e, fail(syntaxError, "%v is not a pair", v)
	}
	if e.key, f = tx.parseMember(c, pair[0]); f == nil {
		e.value, f = tx.parseMember(*c.values, pair[1])
	}
	return e, f
}

// parseMember reads an atom, and applies the column's constraints to it.
func (tx *txn) parseMember(c column, v any) (string, *failure) {
	atom, f := tx.parseAtom(c.kind, v)
	if f != nil {
		return "", f
	}
	return atom, c.checkAtom(atom)
}

func (tx *txn) parseAtom(kind atomKind, v any) (string, *failure) {
	switch kind {
	case stringAtom:
		if s, ok := v.(string); ok {
			return s, nil
		}
		return "", fail(syntaxError, "%v is not a string", v)
	case booleanAtom:
		if b, ok := v.(bool); ok {
			return strconv.FormatBool(b), nil
		}
		return "", fail(syntaxError, "%v is not a boolean", v)
	case integerAtom:
		number, _ := v.(json.Number)
		if n, err := number.Int64(); err == nil {
			return strconv.FormatInt(n, 10), nil
		}
		return "", fail(syntaxError, "%v is not an integer", v)
	default:
		if name, ok := untag[string](v, "named-uuid"); ok && identifier.MatchString(name) {
			return tx.symbol(name).uuid, nil
		}
		s, _ := untag[string](v, "uuid")
		if uuid, ok := parseUUID(s); ok {
			return uuid, nil
		}
		return "", fail(syntaxError, "%v is neither a UUID nor a name for one", v)
	}
}

func parseUUID(s string) (string, bool) {
	s = strings.ToLower(s)
	return s, ovsdb.IsValidUUID(s)
}

// encode returns the notation of d. A set of one is a bare atom.
func (c column) encode(d datum) any {
	if c.isMap() {
		pairs := make([][2]any, len(d))
		for i, e := range d {
			pairs[i] = [2]any{e.key, c.values.encodeAtom(e.value)}
		}
		return []any{"map", pairs}
	}
	atoms := make([]any, len(d))
	for i, e := range d {
		atoms[i] = c.encodeAtom(e.key)
	}
	if len(atoms) == 1 {
		return atoms[0]
	}
	return []any{"set", atoms}
}

func (c column) encodeAtom(atom string) any {
	switch c.kind {
	case stringAtom:
		return atom
	case uuidAtom:
		return [2]string{"uuid", atom}
	default:
		return json.RawMessage(atom)
	}
}
