package lab

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Transactor runs OVSDB transactions, as a libovsdb client and the fake both do.
type Transactor interface {
	Transact(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)
}

// database is one of OVN's two databases.
type database struct {
	name  string // in the protocol
	short string // in file names
}

var (
	northbound = database{"OVN_Northbound", "nb"}
	southbound = database{"OVN_Southbound", "sb"}
)

// serve starts a server for an empty database, and returns its address once
// it listens.
func (s *sandbox) serve(t testing.TB, db database) string {
	t.Helper()
	file, socket := s.path(db.short+".db"), s.path(db.short+".sock")
	s.run(t, "ovsdb-tool", "create", file, s.ovn.schema(db))
	s.daemon(t, db.short, "ovsdb-server", "--remote=punix:"+socket, "--unixctl="+s.path(db.short+".ctl"), file)
	s.await(t, db.name, listening(socket))
	return "unix:" + socket
}

func listening(socket string) func() error {
	return func() error {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// await calls ready until it returns nil.
func (s *sandbox) await(t testing.TB, what string, ready func() error) {
	t.Helper()
	s.poll(t, what, 2*time.Millisecond, ready)
}

// poll is await with a pause of the caller's choice between the calls.
func (s *sandbox) poll(t testing.TB, what string, pause time.Duration, ready func() error) {
	t.Helper()
	ctx, cancel := s.deadline()
	defer cancel()
	for err := ready(); err != nil; err = ready() {
		select {
		case <-ctx.Done():
			t.Fatalf("waiting for %s: %v: %v", what, context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

// connect returns a client with an empty model, which can run any raw operation.
func (s *sandbox) connect(t testing.TB, db database, address string) client.Client {
	t.Helper()
	empty, err := model.NewClientDBModel(db.name, nil)
	if err != nil {
		t.Fatal(err)
	}
	quiet := logr.Discard()
	c, err := client.NewOVSDBClient(empty,
		client.WithEndpoint(address),
		client.WithReconnect(patience, backoff.NewConstantBackOff(20*time.Millisecond)),
		client.WithLogger(&quiet))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := s.deadline()
	defer cancel()
	if err := c.Connect(ctx); err != nil {
		t.Fatalf("connecting to %s: %v", db.name, explain(ctx, err))
	}
	t.Cleanup(c.Close)
	return c
}

// Transact commits operations and returns their results. It fails the test if
// any is rejected.
func Transact(t testing.TB, db Transactor, ops ...ovsdb.Operation) []ovsdb.OperationResult {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return transact(ctx, t, db, ops...)
}

func transact(ctx context.Context, t testing.TB, db Transactor, ops ...ovsdb.Operation) []ovsdb.OperationResult {
	t.Helper()
	results, err := db.Transact(ctx, ops...)
	if err == nil {
		err = wire.Check(len(ops), results)
	}
	if err != nil {
		t.Fatalf("transaction failed: %v", explain(ctx, err))
	}
	return results
}
