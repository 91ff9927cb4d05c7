package main

import (
	"context"
	"iter"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/progress"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// The stages of a command that has connected.
const (
	reading = "reading the database"
	working = "working on the rows"
	writing = "writing to the database"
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
		c.progress.Stage(writing)
	} else {
		c.progress.Stage(reading)
	}
	defer c.progress.Stage(working)
	return c.Conn.Transact(ctx, ops...)
}

// Stream narrates only the load of every row, since nobody waits for a later change.
func (c narratedConn) Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(bool, iter.Seq[ovsdb.TableUpdates2])) error {
	c.progress.Stage(reading)
	return c.Conn.Stream(ctx, selects, func(whole bool, changes iter.Seq[ovsdb.TableUpdates2]) {
		if whole {
			c.progress.Stage(working)
		}
		deliver(whole, changes)
	})
}

func isWrite(op ovsdb.Operation) bool {
	return op.Op != ovsdb.OperationSelect && op.Op != ovsdb.OperationWait
}
