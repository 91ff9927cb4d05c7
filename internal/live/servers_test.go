package live_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// servers are a database, and the way to it.
type servers struct {
	members []*lab.Server // hold the rows
	fronts  []*lab.Server // take the connections
	upset   func()        // makes every client connect again
}

func standalone(t *testing.T) servers {
	t.Helper()
	server := lab.StartServer(t)
	return servers{[]*lab.Server{server}, []*lab.Server{server}, restart(t, server)}
}

func relay(t *testing.T) servers {
	t.Helper()
	members := lab.StartCluster(t, 1)
	front := lab.StartRelay(t, members[0].Address)
	return servers{members, []*lab.Server{front}, restart(t, front)}
}

func restart(t *testing.T, server *lab.Server) func() {
	t.Helper()
	return func() {
		server.Kill()
		server.Start(t)
	}
}

func cluster(t *testing.T) servers {
	t.Helper()
	members, kill := lab.StartCluster(t, 3), false
	return servers{members, members, func() {
		leader := lab.Leader(t, members)
		if kill = !kill; kill {
			restart(t, leader)()
			leader.AwaitCluster(t)
		} else {
			leader.Resign(t)
		}
	}}
}

func dial(t *testing.T, address string) *ovsclient.Conn {
	t.Helper()
	conn, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: address, Reconnect: true})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// network joins a client to some servers, until a test cuts it off.
type network struct {
	address string

	mu    sync.Mutex // held while it is cut off
	conns []net.Conn
}

func newNetwork(t *testing.T, fronts []*lab.Server) *network {
	t.Helper()
	n, dir := &network{}, lab.SocketDir(t)
	var addresses []string
	for i, server := range fronts {
		l, err := net.Listen("unix", filepath.Join(dir, fmt.Sprint(i)))
		require.NoError(t, err)
		t.Cleanup(func() { l.Close() })
		addresses = append(addresses, "unix:"+l.Addr().String())
		go func() {
			for near, err := l.Accept(); err == nil; near, err = l.Accept() {
				n.join(near, server)
			}
		}()
	}
	n.address = strings.Join(addresses, ",")
	return n
}

func (n *network) join(near net.Conn, server *lab.Server) {
	n.mu.Lock()
	defer n.mu.Unlock()
	far, err := net.Dial("unix", strings.TrimPrefix(server.Address, "unix:"))
	if err != nil {
		near.Close()
		return
	}
	n.conns = append(n.conns, near)
	pump := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from) // until either end is gone
	}
	go pump(near, far)
	go pump(far, near)
}

// cut closes every connection, and holds up new ones until mend is called.
func (n *network) cut() (mend func()) {
	n.mu.Lock()
	for _, conn := range n.conns {
		conn.Close()
	}
	n.conns = nil
	return n.mu.Unlock
}
