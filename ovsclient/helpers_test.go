package ovsclient

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

const patience = 30 * time.Second

// patient never gives up on a server that is merely slow.
var patient = timing{dialTimeout: patience, probeAfter: 20 * time.Millisecond, rollback: patience, probeTimeout: patience, grace: patience}

func try(t *testing.T, opts Options, waits timing) (*Conn, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel() // the connection must outlive it
	c, err := dial(ctx, opts, waits)
	if err == nil {
		t.Cleanup(c.Close)
	}
	return c, err
}

func connect(t *testing.T, opts Options) *Conn {
	t.Helper()
	c, err := try(t, opts, patient)
	require.NoError(t, err)
	return c
}

func addSwitch(t *testing.T, c *Conn, name string) string {
	t.Helper()
	uuid := wire.NewUUID()
	lab.Transact(t, c, wire.Insert(wire.Switch, uuid, ovsdb.Row{"name": name}))
	return uuid
}

func switches(t *testing.T, c *Conn) (names []string) {
	t.Helper()
	for _, row := range wire.Rows(lab.Transact(t, c, wire.Select(wire.Switch, []string{"name"}))[0]) {
		names = append(names, row.String("name"))
	}
	return names
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond, what)
}

// listener accepts connections and, unless it relays them, never answers.
type listener struct {
	net.Listener
	mute, refuse atomic.Bool
	latest       atomic.Pointer[net.Conn]
}

func listen(t *testing.T) *listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return &listener{Listener: l}
}

func (l *listener) port() string { return strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }

// relay joins each connection to a server. While l is mute it drops all data
// and closes nothing, as a network does when a machine dies.
func (l *listener) relay(server *lab.Server) {
	pump := func(to, from net.Conn) {
		defer to.Close()
		buf := make([]byte, 32<<10)
		for {
			n, err := from.Read(buf)
			if err == nil && !l.mute.Load() {
				_, err = to.Write(buf[:n])
			}
			if err != nil {
				return
			}
		}
	}
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		if l.refuse.Load() {
			near.Close()
			continue
		}
		l.latest.Store(&near)
		far, err := net.Dial("unix", strings.TrimPrefix(server.Address, "unix:"))
		if err != nil {
			near.Close()
			continue
		}
		go pump(near, far)
		go pump(far, near)
	}
}

// cut closes c's connection through l, and refuses new ones.
func (l *listener) cut(t *testing.T, c *Conn) {
	t.Helper()
	l.refuse.Store(true)
	require.NoError(t, (*l.latest.Load()).Close())
	eventually(t, "the loss is noticed", func() bool { return !c.Connected() })
}
