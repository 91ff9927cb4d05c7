package main

import (
	"context"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/progress"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// allowProgress lets [app.inTime] show progress, if standard error is a terminal.
// Completion never calls it, since a shell is then drawing the prompt.
func (a *app) allowProgress() {
	a.progress = progress.New(a.stderr)
	a.stdout, a.stderr = a.progress.Results(a.stdout), a.progress.Messages(a.stderr)
}

// narratedConn is a connection that tells the line of progress what it is waiting for.
type narratedConn struct {
	*ovsclient.Conn
	progress *progress.Line
}

func (c narratedConn) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if slices.ContainsFunc(ops, isWrite) {
		c.progress.Stage("writing to the database")
	} else {
		c.progress.Stage("reading the database")
	}
	defer c.progress.Stage("working on the rows")
	return c.Conn.Transact(ctx, ops...)
}

func isWrite(op ovsdb.Operation) bool {
	return op.Op != ovsdb.OperationSelect && op.Op != ovsdb.OperationWait
}
