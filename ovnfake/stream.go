package ovnfake

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// pieceRows is the most rows that one piece of a batch holds.
const pieceRows = 256

// A stream is one running call of [DB.Stream].
type stream struct {
	tables  map[string]*watched
	deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])
}

// Stream follows the rows and columns that the selects read, as the method of
// ovsclient.Conn does. It blocks until ctx ends, and returns ctx's error.
//
// Each select may have one condition. Several selects of one table stand for
// the union of their rows and of their columns.
//
// The first call of deliver has whole set, and holds every row. Each later call
// holds one commit in the notation of ovsdb-server's update2, and returns before
// the committing call does. The database is locked meanwhile, so deliver must
// not use it. changes is valid only during the call, and deliver is never called
// after Stream has returned.
func (db *DB) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := &stream{deliver: deliver}
	if err := db.attach(s, selects); err != nil {
		return err
	}
	<-ctx.Done()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.streams = slices.DeleteFunc(db.streams, func(other *stream) bool { return other == s })
	return ctx.Err()
}

// attach gives s its first batch, and has it hear of every later commit.
func (db *DB) attach(s *stream, selects []ovsdb.Operation) error {
	if len(selects) == 0 {
		return errors.New("ovnfake: a stream needs at least one select")
	}
	requests, err := send(selects)
	if err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if s.tables, err = db.store.begin().watch(requests); err != nil {
		return fmt.Errorf("ovnfake: %w", err)
	}
	var batch []rowUpdate
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		w := s.tables[name]
		for _, r := range db.store.sorted(name) {
			if w.covers(r) {
				batch = append(batch, rowUpdate{rowKey{name, r.uuid()}, ovsdb.RowUpdate2{Initial: w.contents(r)}})
			}
		}
	}
	s.deliver(true, pieces(batch))
	db.streams = append(db.streams, s)
	return nil
}

// publish tells the streams of a commit. original holds what each written row
// was before it. The caller holds the lock.
func (db *DB) publish(original map[rowKey]row) {
	if len(db.streams) == 0 {
		return
	}
	keys := slices.SortedFunc(maps.Keys(original), rowKey.compare)
	for _, s := range db.streams {
		var batch []rowUpdate
		for _, key := range keys {
			if w := s.tables[key.table]; w != nil {
				if update, ok := w.update(original[key], db.store.get(key)); ok {
					batch = append(batch, rowUpdate{key, update})
				}
			}
		}
		if len(batch) > 0 {
			s.deliver(false, pieces(batch))
		}
	}
}

// A rowUpdate is what a batch says of one row.
type rowUpdate struct {
	rowKey
	ovsdb.RowUpdate2
}

func pieces(batch []rowUpdate) iter.Seq[ovsdb.TableUpdates2] {
	return func(yield func(ovsdb.TableUpdates2) bool) {
		for chunk := range slices.Chunk(batch, pieceRows) {
			piece := ovsdb.TableUpdates2{}
			for _, u := range chunk {
				if piece[u.table] == nil {
					piece[u.table] = ovsdb.TableUpdate2{}
				}
				piece[u.table][u.uuid] = &u.RowUpdate2
			}
			if !yield(piece) {
				return
			}
		}
	}
}
