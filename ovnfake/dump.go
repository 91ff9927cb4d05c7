package ovnfake

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Dump returns every row as a line of text, in order of table and UUID, leaving
// out columns that have their default value. Two databases have the same dump
// exactly when they hold the same rows. The format may change between releases.
func (db *DB) Dump() string {
	db.mu.Lock()
	defer db.mu.Unlock()
	var b strings.Builder
	for _, table := range slices.Sorted(maps.Keys(schema)) {
		columns := schema[table].columns
		names := slices.Sorted(maps.Keys(columns))
		for _, r := range db.store.sorted(table) {
			b.WriteString(table + " " + r.uuid())
			for _, name := range names {
				if c := columns[name]; name != uuidColumn && !slices.Equal(r[name], c.zero()) {
					b.WriteString(" " + name + "=" + c.format(r[name]))
				}
			}
			b.WriteByte('\n')
		}
	}
	return b.String()
}

func (c column) format(d datum) string {
	words := make([]string, len(d))
	for i, e := range d {
		switch {
		case c.isMap():
			words[i] = strconv.Quote(e.key) + ":" + strconv.Quote(e.value)
		case c.kind == stringAtom:
			words[i] = strconv.Quote(e.key)
		default:
			words[i] = e.key
		}
	}
	if c.max == 1 {
		return words[0]
	}
	return "{" + strings.Join(words, " ") + "}"
}
