package ovnfake

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An element is a member of a set, or a pair of a map. Atoms of every kind are
// held as canonical text, so that equal atoms are equal strings.
type element struct{ key, value string }

// A datum is the value of a column: a scalar, a set or a map, sorted by key.
// It is never changed once built, so old and new rows can share it.
type datum []element

func scalar(atom string) datum { return datum{{key: atom}} }

// atom returns a scalar or optional value, or "" if there is none.
func (d datum) atom() string {
	if len(d) == 0 {
		return ""
	}
	return d[0].key
}

func (d datum) search(key string) (int, bool) {
	return slices.BinarySearchFunc(d, key, func(e element, key string) int { return strings.Compare(e.key, key) })
}

// lookup returns a map's value for key, and whether it has one.
func (d datum) lookup(key string) (string, bool) {
	i, ok := d.search(key)
	if !ok {
		return "", false
	}
	return d[i].value, true
}

// get returns a map's value for key, or "".
func (d datum) get(key string) string {
	value, _ := d.lookup(key)
	return value
}

func (d datum) contains(e element) bool {
	value, ok := d.lookup(e.key)
	return ok && value == e.value
}

// with returns d and those elements of other whose keys d lacks.
func (d datum) with(other datum) datum {
	out := make(datum, 0, len(d)+len(other))
	for _, e := range other {
		if i, found := d.search(e.key); !found {
			out, d = append(append(out, d[:i]...), e), d[i:]
		}
	}
	return append(out, d...)
}

// without returns d less the elements of other, or less its keys if byKey is set.
func (d datum) without(other datum, byKey bool) datum {
	out := make(datum, 0, len(d))
	for _, e := range other {
		if i, found := d.search(e.key); found && (byKey || d[i] == e) {
			out, d = append(out, d[:i]...), d[i+1:]
		}
	}
	return append(out, d...)
}

// changes yields each key that only one of the sets has, and whether that one is after.
func changes(before, after datum) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		if len(before) > 0 && len(before) == len(after) && &before[0] == &after[0] {
			return
		}
		for more := true; more && len(before)+len(after) > 0; {
			switch {
			case len(before) > 0 && len(after) > 0 && before[0].key == after[0].key:
				before, after = before[1:], after[1:]
			case len(after) == 0 || len(before) > 0 && before[0].key < after[0].key:
				more, before = yield(before[0].key, false), before[1:]
			default:
				more, after = yield(after[0].key, true), after[1:]
			}
		}
	}
}

// integerOf returns the number that an integer atom spells.
func integerOf(atom string) int64 {
	n, _ := strconv.ParseInt(atom, 10, 64) // canonical text always parses
	return n
}

// checkAtom applies the column's constraints to one atom of its kind.
func (c column) checkAtom(atom string) *failure {
	switch {
	case c.enum != nil && !slices.Contains(c.enum, atom):
		return fail(constraintViolation, "%q is not one of %q", atom, c.enum)
	case c.maxLength > 0 && utf8.RuneCountInString(atom) > c.maxLength:
		return fail(constraintViolation, "%q is longer than %d characters", atom, c.maxLength)
	case c.kind == integerAtom && (integerOf(atom) < c.low || integerOf(atom) > c.high):
		return fail(constraintViolation, "%s is not between %d and %d", atom, c.low, c.high)
	}
	return nil
}
