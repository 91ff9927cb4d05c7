package main

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"net/url"

	"github.com/mattn/go-sqlite3"
)

// Without foreign_keys, SQLite ignores CASCADE. With _txlock, each transaction
// starts as BEGIN IMMEDIATE, so what it has read holds until it commits, whatever
// other processes share the file. With WAL, readers do not wait for it.
const options = "_busy_timeout=10000&_foreign_keys=on&_journal_mode=wal&_txlock=immediate"

//go:embed migrations
var migrations embed.FS

// database is the source of truth. Its methods join the transaction that their
// context carries, if any, so that a handler need not know whether it is in one.
type database struct{ pool *sql.DB }

func openDatabase(ctx context.Context, path string) (*database, error) {
	pool, err := sql.Open("sqlite3", "file:"+url.PathEscape(path)+"?"+options)
	if err != nil {
		return nil, err
	}
	db := &database{pool}
	if err := db.inTx(ctx, db.migrate); err != nil {
		pool.Close()
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return db, nil
}

// migrate runs the migrations that the file has not had, in order of name.
func (db *database) migrate(ctx context.Context) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	var version int
	if err := db.conn(ctx).QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version < 0 || version > len(files) {
		return fmt.Errorf("its schema is version %d, and this program knows up to %d; use the one that wrote it", version, len(files))
	}
	for _, file := range files[version:] {
		script, err := migrations.ReadFile("migrations/" + file.Name())
		if err == nil {
			err = db.exec(ctx, string(script))
		}
		if err != nil {
			return fmt.Errorf("migration %s: %w", file.Name(), err)
		}
	}
	return db.exec(ctx, fmt.Sprint("PRAGMA user_version = ", len(files)))
}

type txKey struct{}

// inTx runs f in a transaction, and commits it unless f fails.
func (db *database) inTx(ctx context.Context, f func(context.Context) error) error {
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit, there is nothing to roll back
	if err := f(context.WithValue(ctx, txKey{}, tx)); err != nil {
		return err
	}
	return tx.Commit()
}

type conn interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

func (db *database) conn(ctx context.Context) conn {
	if tx, ok := ctx.Value(txKey{}).(*sql.Tx); ok {
		return tx
	}
	return db.pool
}

func (db *database) exec(ctx context.Context, statement string, args ...any) error {
	_, err := db.conn(ctx).ExecContext(ctx, statement, args...)
	return err
}

// execRow is exec for a statement that must change a row, or else be [sql.ErrNoRows].
func (db *database) execRow(ctx context.Context, statement string, args ...any) error {
	return db.conn(ctx).QueryRowContext(ctx, statement+" RETURNING 1", args...).Scan(new(int))
}

// breaksConstraint reports whether err is a duplicate key or a broken reference.
func breaksConstraint(err error) bool {
	var e sqlite3.Error
	return errors.As(err, &e) && e.Code == sqlite3.ErrConstraint
}
