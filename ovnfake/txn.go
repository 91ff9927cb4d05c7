package ovnfake

import (
	"maps"
	"slices"
)

// A txn changes a store in place, and remembers how to undo that.
type txn struct {
	*store
	original map[rowKey]row // what each written row was; nil if it is new
	suspects []rowKey       // rows that were written, or gained or lost a reference
	symbols  map[string]*symbol
}

// A symbol is a named UUID, which may be used before the insert that defines it.
type symbol struct {
	uuid    string
	defined bool
}

func (s *store) begin() *txn {
	return &txn{store: s, original: map[rowKey]row{}, symbols: map[string]*symbol{}}
}

func (tx *txn) symbol(name string) *symbol {
	if tx.symbols[name] == nil {
		tx.symbols[name] = &symbol{uuid: tx.newUUID()}
	}
	return tx.symbols[name]
}

// write stores a row, or deletes it if r is nil.
func (tx *txn) write(key rowKey, r row) {
	if _, ok := tx.original[key]; !ok {
		tx.original[key] = tx.get(key)
	}
	tx.suspects = append(append(tx.suspects, key), tx.put(key, r)...)
}

// run executes requests and commits them, or leaves the store as it was.
func (tx *txn) run(requests []request) (replies []reply, committed bool) {
	replies = make([]reply, len(requests))
	for i := range requests {
		var f *failure
		if replies[i], f = tx.execute(&requests[i]); f != nil {
			tx.rollback()
			replies[i] = f.reply()
			return replies, false
		}
	}
	if f := tx.commit(); f != nil {
		tx.rollback()
		return append(replies, f.reply()), false
	}
	return replies, true
}

func (tx *txn) rollback() {
	for key, r := range tx.original {
		tx.put(key, r)
	}
	clear(tx.original)
}

// changed reports whether the store differs from what it was.
func (tx *txn) changed() bool {
	for key, r := range tx.original {
		if !schema[key.table].sameRow(r, tx.get(key)) {
			return true
		}
	}
	return false
}

// commit applies the rules that hold between transactions and not within one.
// The order is ovsdb-server's: a row that is about to be collected can still
// break a reference, but cannot collide with a name.
func (tx *txn) commit() *failure {
	for _, key := range tx.suspects {
		if n := len(tx.strong[key]); n > 0 && tx.get(key) == nil {
			return fail(integrityViolation, "%s row %s does not exist, but has %d strong references", key.table, key.uuid, n)
		}
	}
	tx.collectGarbage()
	tx.clearWeakReferences()
	for _, key := range tx.suspects {
		t, r := schema[key.table], tx.get(key)
		switch {
		case t.singleton && len(tx.rows[t.name]) > 1:
			return fail(constraintViolation, "table %s may hold only one row", t.name)
		case t.uniqueName && r != nil && len(tx.names[nameKey{t.name, r.name()}]) > 1:
			return fail(constraintViolation, "several rows of table %s are named %q", t.name, r.name())
		case t.uniqueBy != nil && r != nil && tx.hasTwin(t, r):
			return fail(constraintViolation, "several rows of table %s have the same values in %q", t.name, t.uniqueBy)
		}
	}
	return nil
}

// hasTwin reports whether another row of t equals r in all of the table's uniqueBy columns.
func (tx *txn) hasTwin(t *table, r row) bool {
	for uuid, other := range tx.rows[t.name] {
		differs := func(column string) bool { return !slices.Equal(r[column], other[column]) }
		if uuid != r.uuid() && !slices.ContainsFunc(t.uniqueBy, differs) {
			return true
		}
	}
	return false
}

func (tx *txn) collectGarbage() {
	// A deleted row releases what it refers to, which makes suspects for the next round.
	for done := 0; done < len(tx.suspects); {
		round := tx.suspects[done:]
		done = len(tx.suspects)
		for _, key := range round {
			if !schema[key.table].root && len(tx.strong[key]) == 0 && tx.get(key) != nil {
				tx.write(key, nil)
			}
		}
	}
}

func (tx *txn) clearWeakReferences() {
	for _, key := range tx.suspects {
		if tx.get(key) != nil {
			continue
		}
		for from := range maps.Clone(tx.weak[key]) {
			r := tx.get(from.rowKey)
			tx.write(from.rowKey, r.with(row{from.column: r[from.column].without(scalar(key.uuid), true)}))
		}
	}
}
