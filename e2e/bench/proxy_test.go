package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// proxy stands before a database's unix socket, and counts what passes.
type proxy struct {
	address           string
	received, selects atomic.Int64
}

// traffic is what passed through a proxy.
type traffic struct {
	received float64 // bytes, from the server
	selects  float64 // operations that select rows, and requests for a monitor
}

func newProxy(t testing.TB, server string) *proxy {
	t.Helper()
	socket := filepath.Join(lab.SocketDir(t), "proxy.sock")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{address: "unix:" + socket}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, strings.TrimPrefix(server, "unix:"))
		}
	}()
	return p
}

// relay counts each thing before it passes it on, so the counts are complete by the
// time that a client has its answer.
func (p *proxy) relay(client net.Conn, socket string) {
	defer client.Close()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, io.TeeReader(server, byteCounter{&p.received})) // until either side closes
	}()
	for requests := json.NewDecoder(client); ; {
		var request json.RawMessage
		if requests.Decode(&request) != nil {
			return
		}
		p.selects.Add(int64(bytes.Count(request, []byte(`"select"`)) + bytes.Count(request, []byte(`"monitor`))))
		if _, err := server.Write(request); err != nil {
			return
		}
	}
}

type byteCounter struct{ n *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.n.Add(int64(len(p)))
	return len(p), nil
}

// during returns what passed while f ran.
func (p *proxy) during(f func()) traffic {
	received, selects := p.received.Load(), p.selects.Load()
	f()
	return traffic{float64(p.received.Load() - received), float64(p.selects.Load() - selects)}
}
