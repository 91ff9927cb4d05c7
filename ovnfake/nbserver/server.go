// Package nbserver serves an [ovnfake.DB] on a unix socket, for tests of code
// that needs a libovsdb client with a generated model and a cache.
//
//	db := ovnfake.New()
//	server, err := nbserver.Start(db)
//	defer server.Close()
//	nb, err := client.NewOVSDBClient(hostModel, client.WithEndpoint(server.Endpoint()))
//
// The clients and the test share the one database: a client's cache follows what
// an [ovnfake.Cloud] writes, and db.Routes and db.Trace see what a client writes.
// As with ovsdb-server, a client's cache holds its own commit by the time that
// its Transact returns. An injected fault reaches it as an error with the same text.
//
// A model may have any of the tables and columns of [ovnfake.Schema]. The server
// calls itself standalone, which satisfies a client that insists on a leader.
//
// # Limits
//
// Those of package ovnfake apply. The methods are list_dbs, get_schema, echo,
// transact, monitor_cond, monitor_cond_since and monitor_cancel, and any other is
// an "unknown method". The server keeps no history, so a monitor always starts
// with every row. Transactions that a client sends without waiting for an answer
// can run in any order.
package nbserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/ovnleak/ovnleak/ovnfake"
)

// A Server serves one database to any number of clients. Make one with [Start].
// It is safe for concurrent use.
type Server struct {
	dir      string // holds the socket
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start serves db on a socket in a new temporary directory, until [Server.Close].
// A client can connect as soon as it returns.
func Start(db *ovnfake.DB) (*Server, error) {
	dir, err := os.MkdirTemp("", "nb")
	if err != nil {
		return nil, fmt.Errorf("nbserver: %w", err)
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "nb.sock"))
	if err != nil {
		os.RemoveAll(dir)
		return nil, fmt.Errorf("nbserver: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{dir: dir, listener: listener, stop: stop}
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.running.Go(func() { serve(ctx, db, conn) })
		}
	})
	return s, nil
}

// Endpoint returns the address that client.WithEndpoint takes, such as "unix:/tmp/nb123/nb.sock".
func (s *Server) Endpoint() string { return "unix:" + s.listener.Addr().String() }

// Close drops the clients, removes the socket, and returns once the server's
// goroutines have ended. The database stays usable. A second call does nothing.
func (s *Server) Close() {
	s.stop()
	s.listener.Close()
	s.running.Wait()
	os.RemoveAll(s.dir)
}
