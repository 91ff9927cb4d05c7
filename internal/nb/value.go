package nb

import (
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Value is the content of a column, of any type, as text. A map is its pairs, a
// set has only keys, and a single value is a set of one. The empty string is the
// empty set. Pairs are in order of key, and a value is never changed in place.
type Value []Pair

// Pair is a member of a [Value].
type Pair struct{ Key, Value string }

func byKey(a, b Pair) int { return strings.Compare(a.Key, b.Key) }

// Sorted makes a value of pairs in any order, which it takes over.
func Sorted(pairs []Pair) Value {
	slices.SortFunc(pairs, byKey)
	return slices.Compact(pairs)
}

// Set returns the value that has these members.
func Set(members ...string) Value {
	v := make(Value, 0, len(members))
	for _, member := range members {
		if member != "" {
			v = append(v, Pair{Key: member})
		}
	}
	return Sorted(v)
}

// Number returns the value of an integer. Zero is the empty value, as a monitor sends it.
func Number(n int) Value {
	if n == 0 {
		return nil
	}
	return Set(strconv.Itoa(n))
}

// Map returns the value that has these pairs.
func Map(pairs map[string]string) Value {
	v := make(Value, 0, len(pairs))
	for key, value := range pairs {
		v = append(v, Pair{key, value})
	}
	return Sorted(v)
}

// Only returns the member of a value that has at most one.
func (v Value) Only() string {
	if len(v) > 0 {
		return v[0].Key
	}
	return ""
}

// Keys returns the members of a set, or the keys of a map.
func (v Value) Keys() []string {
	keys := make([]string, len(v))
	for i, pair := range v {
		keys[i] = pair.Key
	}
	return keys
}

// Lookup returns what a map has under a key, and whether it has the key.
func (v Value) Lookup(key string) (string, bool) {
	if i, found := slices.BinarySearchFunc(v, Pair{Key: key}, byKey); found {
		return v[i].Value, true
	}
	return "", false
}

// Get returns what a map has under a key, or "".
func (v Value) Get(key string) string {
	value, _ := v.Lookup(key)
	return value
}

// Includes reports whether v has every pair of part.
func (v Value) Includes(part Value) bool {
	return !slices.ContainsFunc(part, func(p Pair) bool {
		value, found := v.Lookup(p.Key)
		return !found || value != p.Value
	})
}

// Edited returns v without the keys of remove, and with the pairs of add in
// place of any that have their keys.
func (v Value) Edited(remove, add Value) Value {
	edited := make(Value, 0, len(v)+len(add))
	for _, pair := range slices.SortedStableFunc(slices.Values(slices.Concat(remove, add)), byKey) {
		i, found := slices.BinarySearchFunc(v, pair, byKey)
		edited = append(edited, v[:i]...)
		if v = v[i:]; found {
			v = v[1:]
		}
		value, added := add.Lookup(pair.Key)
		if last := len(edited) - 1; added && (last < 0 || edited[last].Key != pair.Key) {
			edited = append(edited, Pair{pair.Key, value})
		}
	}
	return append(edited, v...)
}

// changes yields each key whose pair differs between two values, and whether next has it.
func (v Value) changes(next Value) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		if len(v) > 0 && len(v) == len(next) && &v[0] == &next[0] {
			return // the column did not change, however long it is
		}
		for more := true; more && len(v)+len(next) > 0; {
			switch {
			case len(v) > 0 && len(next) > 0 && v[0].Key == next[0].Key:
				more = v[0].Value == next[0].Value || yield(v[0].Key, true)
				v, next = v[1:], next[1:]
			case len(next) == 0 || len(v) > 0 && v[0].Key < next[0].Key:
				more, v = yield(v[0].Key, false), v[1:]
			default:
				more, next = yield(next[0].Key, true), next[1:]
			}
		}
	}
}

// Under returns the pairs whose keys start with a prefix.
func (v Value) Under(prefix string) Value {
	start, _ := slices.BinarySearchFunc(v, Pair{Key: prefix}, byKey)
	length := sort.Search(len(v)-start, func(i int) bool { return !strings.HasPrefix(v[start+i].Key, prefix) })
	return v[start : start+length]
}
