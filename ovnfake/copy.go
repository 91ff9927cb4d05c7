package ovnfake

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Copy returns a new database with the rows that nb holds now, under the same
// UUIDs, so that [DB.Routes] and [DB.Trace] can be asked of a real ovsdb-server
// or of libovsdb's in-memory one. It only reads nb, and takes all rows in one
// transaction. The copy does not follow later changes.
//
// Besides Logical_Router, nb may have any tables and columns. What it lacks is
// empty in the copy, and what [Schema] lacks, or has with another type, is left
// out. Rows need not keep the schema's constraints, since libovsdb's server does
// not enforce them all. A reference to a missing row is left out.
//
// The copy reports the OVN release that nb does. If nb has no northd to report
// one, the copy behaves like the newest until [DB.SetVersion] is called.
func Copy(ctx context.Context, nb Transactor) (*DB, error) {
	selects, err := selectEveryTable(ctx, nb)
	if err != nil {
		return nil, fmt.Errorf("ovnfake: copying: %w", err)
	}
	results, err := nb.Transact(ctx, selects...)
	if err == nil {
		_, err = ovsdb.CheckOperationResults(results, selects)
	}
	if err != nil {
		return nil, fmt.Errorf("ovnfake: copying: %w", err)
	}
	db := NewEmpty()
	rows := map[rowKey]row{}
	for i, op := range selects {
		for _, foreign := range results[i].Rows {
			r, err := db.store.begin().parseForeignRow(schema[op.Table], foreign)
			if err != nil {
				return nil, fmt.Errorf("ovnfake: copying table %s: %w", op.Table, err)
			}
			rows[rowKey{op.Table, r.uuid()}] = r
		}
	}
	db.store.load(rows)
	return db, nil
}

// selectEveryTable returns a select for each table of the schema that nb has
// too. A Transactor has no way to list its tables, so each is tried in turn.
func selectEveryTable(ctx context.Context, nb Transactor) ([]ovsdb.Operation, error) {
	var selects []ovsdb.Operation
	for _, name := range slices.Sorted(maps.Keys(schema)) {
		results, err := nb.Transact(ctx, ovsdb.Operation{
			Op: ovsdb.OperationSelect, Table: name, Where: []ovsdb.Condition{is(ovsdb.UUID{GoUUID: zeroUUID})},
		})
		switch {
		case err != nil && strings.Contains(err.Error(), "validation failed"):
			// A libovsdb client has only these words for a table that its server lacks.
		case err != nil:
			return nil, err
		case len(results) > 0 && results[0].Error == "":
			selects = append(selects, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: name})
		}
	}
	if !slices.ContainsFunc(selects, func(op ovsdb.Operation) bool { return op.Table == routerTable }) {
		return nil, errors.New("the database has no table Logical_Router, or does not let it be read")
	}
	return selects, nil
}

// parseForeignRow reads those columns of another database's row that fit t.
func (tx *txn) parseForeignRow(t *table, foreign ovsdb.Row) (row, error) {
	data, err := json.Marshal(foreign)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var notation object
	if err := decoder.Decode(&notation); err != nil {
		return nil, err
	}
	values := row{}
	for name, c := range t.columns {
		if d, f := tx.parseDatum(c.unconstrained(), notation[name]); f == nil && len(d) > 0 {
			values[name] = d
		}
	}
	if values.uuid() == "" {
		return nil, errors.New("a row has no UUID")
	}
	return t.newRow(values), nil
}

// unconstrained returns a column that takes any atoms of c's kinds.
func (c column) unconstrained() column {
	loose := column{kind: c.kind, max: c.max, low: math.MinInt64, high: math.MaxInt64}
	if c.isMap() {
		return mapOf(loose, c.values.unconstrained())
	}
	return loose
}

// load fills an empty store, less the references that lead to no row.
func (s *store) load(rows map[rowKey]row) {
	seed := sha256.New()
	for _, key := range slices.SortedFunc(maps.Keys(rows), rowKey.compare) {
		r := rows[key]
		for name, d := range r {
			if c := schema[key.table].columns[name]; c.target != "" && !c.isScalar() {
				r[name] = slices.DeleteFunc(d, func(e element) bool { return rows[rowKey{c.target, e.key}] == nil })
			}
		}
		s.put(key, r)
		seed.Write([]byte(key.uuid))
	}
	// The rows may come from another DB, whose UUIDs the usual seed would give out again.
	s.random = rand.NewChaCha8([32]byte(seed.Sum(nil)))
}
