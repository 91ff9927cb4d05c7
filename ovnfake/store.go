package ovnfake

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// A row maps column names to values; an empty column may be missing. Like a
// datum, it is replaced and never changed once stored.
type row map[string]datum

func (r row) uuid() string { return r[uuidColumn].atom() }
func (r row) name() string { return r["name"].atom() }

// with returns r with the given columns replaced.
func (r row) with(values row) row {
	out := maps.Clone(r)
	maps.Copy(out, values)
	return out
}

// sameRow reports whether two rows of t are equal. Nil stands for no row.
func (t *table) sameRow(a, b row) bool {
	for name := range t.columns {
		if !slices.Equal(a[name], b[name]) {
			return false
		}
	}
	return true
}

// newRow returns a row of t with defaults for the columns that values lacks.
func (t *table) newRow(values row) row {
	r := make(row, len(t.columns))
	for name, c := range t.columns {
		if c.min > 0 {
			r[name] = c.zero()
		}
	}
	maps.Copy(r, values)
	return r
}

type (
	rowKey  struct{ table, uuid string }
	nameKey struct{ table, name string }

	// A cell is one column of one row.
	cell struct {
		rowKey
		column string
	}
)

func (k rowKey) compare(other rowKey) int {
	return cmp.Or(cmp.Compare(k.table, other.table), cmp.Compare(k.uuid, other.uuid))
}

// An index maps a key to a set of values.
type index[K, V comparable] map[K]map[V]struct{}

func (x index[K, V]) set(key K, value V, present bool) {
	switch {
	case !present:
		if delete(x[key], value); len(x[key]) == 0 {
			delete(x, key)
		}
	case x[key] == nil:
		x[key] = map[V]struct{}{value: {}}
	default:
		x[key][value] = struct{}{}
	}
}

// A store holds rows, and indexes that always agree with them. It enforces no rule.
type store struct {
	rows   map[string]map[string]row // by table, then UUID
	names  index[nameKey, string]    // UUIDs
	strong index[rowKey, cell]       // who refers to a row, which need not exist
	weak   index[rowKey, cell]
	random *rand.ChaCha8
}

func newStore() *store {
	s := &store{
		rows:   make(map[string]map[string]row, len(schema)),
		names:  index[nameKey, string]{},
		strong: index[rowKey, cell]{},
		weak:   index[rowKey, cell]{},
		random: rand.NewChaCha8([32]byte{}),
	}
	for name := range schema {
		s.rows[name] = map[string]row{}
	}
	return s
}

// newUUID returns UUIDs in no order, but the same ones on every run.
func (s *store) newUUID() string {
	b := binary.BigEndian.AppendUint64(nil, s.random.Uint64())
	b = binary.BigEndian.AppendUint64(b, s.random.Uint64())
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *store) get(key rowKey) row { return s.rows[key.table][key.uuid] }

// sorted returns the rows of a table in order of UUID.
func (s *store) sorted(table string) []row {
	rows := make([]row, 0, len(s.rows[table]))
	for _, uuid := range slices.Sorted(maps.Keys(s.rows[table])) {
		rows = append(rows, s.rows[table][uuid])
	}
	return rows
}

// put stores a row, or deletes it if r is nil. It returns the rows that gained
// or lost a reference.
func (s *store) put(key rowKey, r row) (targets []rowKey) {
	old := s.get(key)
	if r == nil {
		delete(s.rows[key.table], key.uuid)
	} else {
		s.rows[key.table][key.uuid] = r
	}
	for name, added := range changes(old["name"], r["name"]) {
		s.names.set(nameKey{key.table, name}, key.uuid, added)
	}
	for name, c := range schema[key.table].columns {
		if c.target == "" {
			continue
		}
		referrers := s.strong
		if c.weak {
			referrers = s.weak
		}
		for uuid, added := range changes(old[name], r[name]) {
			target := rowKey{c.target, uuid}
			referrers.set(target, cell{key, name}, added)
			targets = append(targets, target)
		}
	}
	return targets
}
