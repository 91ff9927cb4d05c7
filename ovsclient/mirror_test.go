package ovsclient

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

var (
	allSwitches = wire.Select(wire.Switch, []string{"name"})
	allRouters  = wire.Select(wire.Router, []string{"name"}) // with which a stream loads in steps
)

// A mirror runs a stream of switches, and keeps what it has heard. It follows
// only columns of one value, for which a modification holds the new value.
type mirror struct {
	cancel context.CancelFunc
	ended  chan error

	mu      sync.Mutex
	rows    map[string]ovsdb.Row
	batches int
	wholes  int
}

// follow starts a mirror, and returns after its first batch.
func follow(t *testing.T, c *Conn, selects ...ovsdb.Operation) *mirror {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	m := &mirror{cancel: cancel, ended: make(chan error, 1)}
	go func() { m.ended <- c.Stream(ctx, selects, m.deliver) }()
	eventually(t, "the first batch", func() bool { _, wholes := m.counts(); return wholes > 0 })
	return m
}

func (m *mirror) deliver(whole bool, changes iter.Seq[ovsdb.TableUpdates2]) {
	time.Sleep(time.Millisecond) // a reply that could overtake a batch now does
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.batches++; whole {
		m.rows = map[string]ovsdb.Row{}
		m.wholes++
	}
	for piece := range changes {
		for uuid, update := range piece[wire.Switch] {
			switch {
			case update.Initial != nil:
				m.rows[uuid] = *update.Initial
			case update.Insert != nil:
				m.rows[uuid] = *update.Insert
			case update.Modify != nil:
				maps.Copy(m.rows[uuid], *update.Modify)
			case update.Delete != nil:
				delete(m.rows, uuid)
			}
		}
	}
}

func (m *mirror) counts() (batches, wholes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.batches, m.wholes
}

func (m *mirror) row(uuid string) ovsdb.Row {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.rows[uuid])
}

// names returns the switches' names in order.
func (m *mirror) names() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, row := range m.rows {
		names = append(names, wire.Row(row).String("name"))
	}
	slices.Sort(names)
	return names
}

// result waits for Stream to return.
func (m *mirror) result(t *testing.T) error {
	t.Helper()
	return receive(t, m.ended)
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

// catchUp runs empty transactions until one succeeds.
func catchUp(t *testing.T, c *Conn) {
	t.Helper()
	eventually(t, "a transaction succeeds", func() bool {
		_, err := c.Transact(t.Context())
		return err == nil
	})
}
