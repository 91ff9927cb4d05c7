package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// forgetful is a connection that takes the history, the origins and the comment out of each write.
type forgetful struct {
	*ovsclient.Conn
	spent time.Duration // on that
}

func (f *forgetful) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	start := time.Now()
	for _, op := range ops {
		forget(op.Row["external_ids"])
		for i, m := range op.Mutations {
			forget(m.Value)
			if keys, ok := m.Value.(ovsdb.OvsSet); ok {
				op.Mutations[i].Value = ovsdb.OvsSet{GoSet: slices.DeleteFunc(keys.GoSet, isHistory)}
			}
		}
	}
	f.spent += time.Since(start)
	return f.Conn.Transact(wire.WithComment(ctx, ""), ops...)
}

func isHistory(key any) bool {
	text, _ := key.(string)
	return strings.HasPrefix(text, ledger.HistoryPrefix)
}

func forget(value any) {
	pairs, _ := value.(ovsdb.OvsMap)
	maps.DeleteFunc(pairs.GoMap, func(key, _ any) bool { return isHistory(key) })
	for key, value := range pairs.GoMap {
		text, _ := value.(string)
		if record, _, found := strings.Cut(text, `,"since":`); found {
			pairs.GoMap[key] = record + "}"
		}
	}
}

// historian is a live manager on a cloud of its own.
type historian struct {
	*lifecycle.Manager
	subnets []leak.Subnet
	nb      lifecycle.Transactor
	filter  *forgetful
	laps    laps
}

func newHistorian(b *testing.B, networks int, remembers bool) *historian {
	c := newCloud(b, leak.Prefixes, networks, 0)
	conn, err := ovsclient.Dial(b.Context(), ovsclient.Options{Address: c.NB})
	require.NoError(b, err)
	b.Cleanup(conn.Close)
	h := &historian{subnets: c.subnets, nb: conn, filter: &forgetful{Conn: conn}}
	if !remembers {
		h.nb = h.filter
	}
	h.Manager = manager(b, h.nb)
	b.Cleanup(engine.Of(h.Manager).Follow(live.VMAddresses))
	return h
}

// lap times some work, less what the yardstick spent on forgetting.
func (h *historian) lap(work func()) {
	h.filter.spent = 0
	h.laps.timeHot(work)
	h.laps[len(h.laps)-1] -= h.filter.spent
}

// toggle leaks the first subnet and ends its leak, some number of times.
func (h *historian) toggle(b *testing.B, times int) {
	for range times {
		_, err := h.Enable(b.Context(), h.subnets[0])
		require.NoError(b, err)
		_, err = h.Disable(b.Context(), h.subnets[0].ID)
		require.NoError(b, err)
	}
}

// race has both do some work turn by turn, and returns the median ratio of their times.
func race(with, without *historian, turns int, work func(*historian)) float64 {
	var ratios []float64
	for turn := range turns {
		order := []*historian{with, without}
		for _, h := range append(order[turn%2:], order[:turn%2]...) {
			h.lap(func() { work(h) })
		}
		ratios = append(ratios, float64(with.laps[len(with.laps)-1])/float64(without.laps[len(without.laps)-1]))
	}
	slices.Sort(ratios)
	return ratios[turns/2]
}

// BenchmarkHistory compares calls on a ledger whose history is full with the same calls on a
// server that never sees a history, an origin or a comment. The managers are live, so a time
// covers the server, its monitor and our snapshot. The yardstick still puts its entries into words.
func BenchmarkHistory(b *testing.B) {
	for _, n := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			with, without := newHistorian(b, n+1, true), newHistorian(b, n+1, false)
			for h, kept := range map[*historian]int{with: ledger.HistoryLength, without: 1} {
				syncTo(b, h.Manager, h.subnets[1:])
				h.toggle(b, max(0, ledger.HistoryLength-n)/2)
				changes, err := h.History(b.Context())
				require.NoError(b, err)
				require.Len(b, changes, kept)
			}
			for b.Loop() {
				figures(b, map[string]float64{
					// A turn is 32 writes, so that each pays for joining one page.
					"write-x": race(with, without, min(41, 1+100_000/n), func(h *historian) { h.toggle(b, 16) }),
					"bulk-x": race(with, without, min(41, 3+6000/n), func(h *historian) {
						syncTo(b, h.Manager, nil)
						syncTo(b, h.Manager, h.subnets[1:])
					}),
					"first-read-x": race(with, without, min(41, 3+6000/n), func(h *historian) {
						_, err := manager(b, h.nb).Leaks(b.Context())
						require.NoError(b, err)
					}),
				})
			}
		})
	}
}
