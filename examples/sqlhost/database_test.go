package main

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMigrationAddsItsTableToAnOlderFile(t *testing.T) {
	h, nb, _ := onFake(t)
	require.NoError(t, h.db.exec(t.Context(), "DROP TABLE subnet_bgp_leak_routes; PRAGMA user_version = 1"))
	h = h.restart(nb)
	assert.Contains(t, h.expect(200, "GET subnets/web", ""), `"leak_routes":false`)
	h.expect(200, "PUT subnets/web", on)

	require.NoError(t, h.db.exec(t.Context(), "PRAGMA user_version = 3"))
	_, err := openDatabase(t.Context(), h.path)
	assert.ErrorContains(t, err, "version 3")
}

// Two requests at once need not interleave badly, so the lock has a test of its own.
func TestATransactionHoldsTheWriteLockBeforeItReads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, err := openDatabase(t.Context(), path)
	require.NoError(t, err)
	defer db.pool.Close()
	impatient, err := sql.Open("sqlite3", path+"?_busy_timeout=0")
	require.NoError(t, err)
	defer impatient.Close()
	write := func(ctx context.Context) error {
		_, err := impatient.ExecContext(ctx, "INSERT INTO routers VALUES ('r1')")
		return err
	}

	assert.ErrorContains(t, db.inTx(t.Context(), write), "database is locked")
	assert.NoError(t, write(t.Context()))
}
