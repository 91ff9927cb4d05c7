package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// cut is a way to break a connection in the middle of a transaction.
type cut string

const (
	noCut      cut = ""
	cutAny     cut = "cut at any request"
	cutBefore  cut = "cut before a write"
	cutAfter   cut = "cut after a write"
	cutAndLag  cut = "write delayed past its call"
	cutAndHold cut = "write delayed past the next write call"
)

var cuts = []cut{cutAny, cutBefore, cutAfter, cutAndLag, cutAndHold}

// proxy is one manager's network: a unix socket for each server that it may use.
type proxy struct {
	address string
	world   *world

	mu      sync.Mutex
	armed   cut
	delayed map[cut][]request
}

// request is a transaction on its way to a server.
type request struct {
	socket string
	body   json.RawMessage
}

func (r request) has(text string) bool { return bytes.Contains(r.body, []byte(text)) }

func (r request) transacts() bool { return r.has(`"transact"`) }

// commits reports whether r is a plan's write. Those to the queue have no guards.
func (r request) commits() bool {
	return r.has(`"op":"wait"`) && (r.has(`"op":"mutate"`) || r.has(`"op":"insert"`))
}

func (w *world) newProxy(servers []*lab.Server) *proxy {
	t, p := w.t, &proxy{world: w, delayed: map[cut][]request{}}
	dir := lab.SocketDir(t)
	var addresses []string
	for i, m := range servers {
		l, err := net.Listen("unix", filepath.Join(dir, fmt.Sprint(i)))
		require.NoError(t, err)
		t.Cleanup(func() { l.Close() })
		addresses = append(addresses, "unix:"+l.Addr().String())
		go func() {
			for {
				client, err := l.Accept()
				if err != nil {
					return
				}
				go p.relay(client, strings.TrimPrefix(m.Address, "unix:"))
			}
		}()
	}
	p.address = strings.Join(addresses, ",")
	return p
}

// arm sets the cut that the next fitting request meets.
func (p *proxy) arm(c cut) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = c
}

func (p *proxy) relay(client net.Conn, socket string) {
	defer client.Close()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server) // until either end is gone
	}()
	for requests := json.NewDecoder(client); ; {
		r := request{socket: socket}
		if requests.Decode(&r.body) != nil {
			return
		}
		if c := p.intercept(r); c != noCut {
			if c == cutAfter {
				p.deliver(c, r)
			}
			return
		}
		if _, err := server.Write(r.body); err != nil {
			return
		}
		if r.commits() {
			select {
			case p.world.committing <- struct{}{}:
			default:
			}
		}
	}
}

// intercept returns the cut that a request meets, and keeps one that is delayed.
func (p *proxy) intercept(r request) cut {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.armed
	if c == noCut || !r.transacts() || !r.commits() && c != cutAny {
		return noCut
	}
	if c == cutAndLag || c == cutAndHold {
		p.delayed[c] = append(p.delayed[c], r)
	}
	p.armed = noCut
	p.world.tally.count("fault", string(c))
	return c
}

// count returns how many requests a cut has delayed.
func (p *proxy) count(c cut) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.delayed[c])
}

// release delivers the first n requests that a cut delayed, and returns how many committed.
func (p *proxy) release(c cut, n int) (committed int) {
	p.mu.Lock()
	requests := p.delayed[c][:n]
	p.delayed[c] = p.delayed[c][n:]
	p.mu.Unlock()
	for _, r := range requests {
		if p.deliver(c, r) {
			committed++
		}
	}
	return committed
}

// deliver gives a request to its server, keeps the reply from the manager, and
// reports whether the request is known to have committed.
func (p *proxy) deliver(c cut, r request) bool {
	fate := "unanswered"
	if results := r.send(); slices.ContainsFunc(results, func(r ovsdb.OperationResult) bool { return r.Error != "" }) {
		fate = "rejected"
	} else if len(results) > 0 {
		fate = "committed"
	}
	p.world.tally.count("fate", string(c)+", "+fate)
	return fate == "committed"
}

func (r request) send() []ovsdb.OperationResult {
	server, err := net.Dial("unix", r.socket)
	if err != nil {
		return nil
	}
	defer server.Close()
	var reply struct{ Result []ovsdb.OperationResult }
	_ = server.SetDeadline(time.Now().Add(patience)) // a failure here shows in the next two
	if _, err := server.Write(r.body); err != nil || json.NewDecoder(server).Decode(&reply) != nil {
		return nil
	}
	return reply.Result
}
