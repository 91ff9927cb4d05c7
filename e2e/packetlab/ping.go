package packetlab

import (
	"errors"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Fate is what became of a ping, as both ends saw it. The zero value is a ping
// that left and was never seen again.
type Fate struct {
	NoRoute bool // it never left

	Host    string     // where it arrived; empty if a router answered
	From    netip.Addr // its source when it did
	Routers int        // how many it had crossed, by its TTL

	ReplyFrom netip.Addr
}

// Ping is an echo request, which can be sent any number of times.
type Ping struct {
	From, To netip.Addr

	sender *Host
	id     int
}

// Ping prepares a ping from one of the host's addresses.
func (h *Host) Ping(from, to netip.Addr) Ping { return Ping{from, to, h, h.pings.add()} }

// Again returns the same ping, with a fate of its own.
func (p Ping) Again() Ping { return p.sender.Ping(p.From, p.To) }

// Send sends the ping, and does not wait.
func (p Ping) Send(t testing.TB) {
	t.Helper()
	err := p.sender.Do(func() error { return sendEcho(p.id, p.From, p.To) })
	if errors.Is(err, syscall.ENETUNREACH) {
		p.sender.pings.update(p.id, func(f *Fate) { f.NoRoute = true })
		return
	}
	require.NoError(t, err)
}

// Fate returns what has been seen of the ping so far.
func (p Ping) Fate() (fate Fate) {
	p.sender.pings.update(p.id, func(f *Fate) { fate = *f })
	return fate
}

// watch records the pings that reach h, until the socket closes.
func (h *Host) watch(s echoSocket) {
	for {
		e, err := s.next()
		if err != nil {
			return
		}
		h.pings.update(e.id, func(f *Fate) {
			if e.reply {
				f.ReplyFrom = e.from
			} else {
				f.Host, f.From, f.Routers = h.Name, e.from, initialTTL-e.ttl
			}
		})
	}
}

// Pings holds the fate of every ping in a lab, by its ICMP identifier. The zero
// value holds none.
type Pings struct {
	mu    sync.Mutex
	fates []Fate
}

func (p *Pings) add() (id int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fates = append(p.fates, Fate{})
	return len(p.fates) - 1
}

func (p *Pings) update(id int, edit func(*Fate)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.fates[id])
}
