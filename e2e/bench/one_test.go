package bench

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// BenchmarkOneChange enables and disables one subnet among many leaks, against
// the replay of the same two transactions. own-µs is the time outside Transact.
func BenchmarkOneChange(b *testing.B) {
	for _, mode := range modes {
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%v/%d", mode, n), func(b *testing.B) {
				c := newCloud(b, mode, n+1, 0)
				m, s := manager(b, c.nb), c.subnets[n]
				syncTo(b, m, c.subnets[:n])
				var enable, disable, enableReplay, disableReplay, own laps
				for b.Loop() {
					for range 20 {
						rewind := c.saveRevision(b)
						var on, off lifecycle.Result
						var errOn, errOff error
						passed := c.nb.during(func() {
							enable.timeHot(func() { on, errOn = m.Enable(b.Context(), s) })
							disable.timeHot(func() { off, errOff = m.Disable(b.Context(), s.ID) })
						})
						require.NoError(b, errOn)
						require.NoError(b, errOff)
						require.Equal(b, 2, passed.transactions, "one round trip each")
						own = append(own, (enable[len(enable)-1]+disable[len(disable)-1]-passed.waited)/2)

						onOps, offOps := on.Plan.Operations(), off.Plan.Operations()
						rewind() // and the replay ends on the revision that m expects
						enableReplay.timeHot(func() { lab.Transact(b, c.nb, onOps...) })
						disableReplay.timeHot(func() { lab.Transact(b, c.nb, offOps...) })
					}
				}
				figures(b, map[string]float64{
					"Enable-ms": enable.ms(), "Enable-x-replay": enable.ms() / enableReplay.ms(),
					"Disable-ms": disable.ms(), "Disable-x-replay": disable.ms() / disableReplay.ms(),
					"own-µs": own.ms() * 1000,
				})
			})
		}
	}
}

// saveRevision is saveLedger for a ledger that is too large to copy each time.
func (c *cloud) saveRevision(b *testing.B) (rewind func()) {
	named := wire.Equal("name", ledger.Name(router))
	revision := wire.Rows(lab.Transact(b, c.nb, wire.Select(wire.AddressSet, []string{"external_ids"}, named))[0])[0].Key("external_ids", ledger.KeyRevision)
	return func() {
		lab.Transact(b, c.nb, wire.Mutate(wire.AddressSet, named,
			wire.Remove("external_ids", wire.Set(ledger.KeyRevision)), wire.Add("external_ids", wire.Pair(ledger.KeyRevision, revision))))
	}
}

// BenchmarkFourManagers has four managers, each on its own connection, write
// as fast as they can among 10,000 leaks, until the slowest has made four calls.
func BenchmarkFourManagers(b *testing.B) {
	const n, managers, enough = 10_000, 4, 4
	for _, mode := range modes {
		b.Run(mode.String(), func(b *testing.B) {
			c := newCloud(b, mode, n+managers, 0)
			syncTo(b, manager(b, c.nb), c.subnets[:n])
			calls := make([]laps, managers)
			var writers []*lifecycle.Manager
			for range managers {
				writers = append(writers, manager(b, c.Client(b)))
				_, err := writers[len(writers)-1].Leaks(b.Context())
				require.NoError(b, err)
			}
			for b.Loop() {
				var all sync.WaitGroup
				var behind atomic.Int32
				behind.Store(managers)
				for i, m := range writers {
					all.Go(func() {
						s := c.subnets[n+i]
						for made := 2; behind.Load() > 0; made += 2 {
							var errOn, errOff error
							calls[i].timeHot(func() { _, errOn = m.Enable(b.Context(), s) })
							calls[i].timeHot(func() { _, errOff = m.Disable(b.Context(), s.ID) })
							assert.NoError(b, errors.Join(errOn, errOff))
							if made == enough {
								behind.Add(-1)
							}
						}
					})
				}
				all.Wait()
			}
			every := slices.Concat(calls...)
			fewest := slices.MinFunc(calls, func(a, b laps) int { return len(a) - len(b) })
			figures(b, map[string]float64{
				"calls/s": float64(len(every)) / b.Elapsed().Seconds(), "slowest-call-ms": float64(slices.Max(every) / time.Millisecond),
				"least-share-%": 100 * float64(len(fewest)) / float64(len(every)),
			})
		})
	}
}
