package bench

import (
	"fmt"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/topology"
)

// BenchmarkSync leaks a whole cloud with a new manager. Its yardsticks are the
// replay of its finished transaction, and one ovn-nbctl call.
func BenchmarkSync(b *testing.B) {
	for _, mode := range modes {
		var smaller laps
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%v/%d", mode, n), func(b *testing.B) {
				c := newCloud(b, mode, n, 0)
				restore := c.saveLedger(b)
				var ours, replay, same, bare laps
				run := func(l *laps, f func()) {
					l.time(f)
					c.unleak(b)
					restore()
				}
				for b.Loop() {
					var res lifecycle.Result
					run(&ours, func() { res = syncTo(b, manager(b, c.nb), c.subnets) })
					require.Len(b, res.Added, n)
					ops := res.Plan.Operations()
					run(&replay, func() { lab.Transact(b, c.nb, ops...) })
					if n <= 1000 { // more do not fit on a command line
						commands := sameCommands(ops)
						run(&same, func() { c.nbctl(b, commands) })
					}
					if n <= 1000 || bare == nil { // it is quadratic
						commands := c.bareCommands()
						run(&bare, func() { c.nbctl(b, commands) })
					}
				}
				figures(b, map[string]float64{"ms": ours.ms(), "x-replay": ours.ms() / replay.ms(), "x-bare-nbctl": ours.ms() / bare.ms()})
				if same != nil {
					b.ReportMetric(ours.ms()/same.ms(), "x-nbctl")
				}
				if smaller != nil {
					b.ReportMetric(ours.ms()/smaller.ms(), "x-1000")
				}
				smaller = ours
			})
		}
	}
}

// saveLedger returns a function that puts the ledger back as it is now, so that
// a transaction's guards hold a second time.
func (c *cloud) saveLedger(b *testing.B) (restore func()) {
	named := wire.Equal("name", ledger.Name(router))
	keys := lab.Transact(b, c.nb, wire.Select(wire.AddressSet, []string{"external_ids"}, named))[0].Rows[0]["external_ids"]
	return func() { lab.Transact(b, c.nb, update(wire.AddressSet, named, ovsdb.Row{"external_ids": keys})) }
}

// BenchmarkNoChange runs Sync and Repair where all is well, against reading
// the same rows.
func BenchmarkNoChange(b *testing.B) {
	for _, mode := range modes {
		b.Run(mode.String(), func(b *testing.B) {
			c := newCloud(b, mode, 10_000, 0)
			m := manager(b, c.nb)
			syncTo(b, m, c.subnets)
			var synced, repaired, read laps
			passed := c.nb.during(func() {
				for b.Loop() {
					synced.time(func() { syncTo(b, m, c.subnets) })
					repaired.time(func() {
						_, err := m.Repair(b.Context())
						require.NoError(b, err)
					})
					read.time(func() { lab.Transact(b, c.nb, topology.Query(router)...) })
				}
			})
			require.Zero(b, passed.writes)
			figures(b, map[string]float64{"read-ms": read.ms(), "Sync-x-read": synced.ms() / read.ms(), "Repair-x-read": repaired.ms() / read.ms()})
		})
	}
}

// BenchmarkMemory weighs a manager that has written 10,000 leaks, and one that
// has read them.
func BenchmarkMemory(b *testing.B) {
	for _, mode := range modes {
		b.Run(mode.String(), func(b *testing.B) {
			const n = 10_000
			c := newCloud(b, mode, n, 0)
			// The client's buffers stay as large as its largest message, so a
			// manager's weight is what goes when it does.
			weigh := func() float64 {
				m := manager(b, c.nb)
				syncTo(b, m, c.subnets)
				with := heap()
				_, err := m.Settings(b.Context())
				require.NoError(b, err)
				return (with - heap()) / n
			}
			written := weigh()
			var read float64
			for b.Loop() {
				read = weigh()
			}
			figures(b, map[string]float64{"B/written-leak": written, "B/read-leak": read})
		})
	}
}
