package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// mostLeaks is the largest supported number of leaks, 30,000, unless -networks scales it.
func mostLeaks() int { return 6 * *networks }

// BenchmarkTargetSync leaks a whole cloud with a new manager. That should take at most
// 1.3 times the replay of its transaction, and ten times the leaks at most 12 times as long.
// It does so again with a manager that has a live view already, as one in Run does.
func BenchmarkTargetSync(b *testing.B) {
	small, large := bareCloud(b, mostLeaks()/10), bareCloud(b, mostLeaks())
	inEachDelivery(b, func(b *testing.B) {
		var smaller laps
		for _, c := range []*bigCloud{small, large} {
			b.Run(fmt.Sprint(len(c.subnets)), func(b *testing.B) {
				undo := c.checkpoint(b)
				var ours, replay, following laps
				for b.Loop() {
					var res lifecycle.Result
					ours.time(func() { res = syncTo(b, manager(b, c.nb), c.subnets) })
					require.Len(b, res.Added, len(c.subnets))
					ops := res.Plan.Operations()
					undo()
					replay.time(func() { c.transact(b, ops...) })
					undo()

					m := manager(b, c.nb)
					stop := engine.Of(m).Follow(live.VMAddresses)
					_, err := m.Leaks(b.Context())
					require.NoError(b, err)
					following.time(func() { syncTo(b, m, c.subnets) })
					stop()
					undo()
				}
				figures(b, map[string]float64{"ms": ours.ms(), "x-replay": ours.ms() / replay.ms(), "live-x-replay": following.ms() / replay.ms()})
				if smaller != nil {
					b.ReportMetric(ours.ms()/smaller.ms(), "x-tenth")
				}
				smaller = ours
			})
		}
	}, small, large)
}

// checkpoint returns a function that ends every leak and puts the ledger back as it is
// now, so that a transaction's guards hold a second time.
func (c *bigCloud) checkpoint(t testing.TB) (undo func()) {
	t.Helper()
	saved := c.row(t, wire.AddressSet, []string{"external_ids"}, wire.Equal("name", ledger.Name(router)))
	return func() {
		syncTo(t, manager(t, c.nb), nil)
		c.transact(t, wire.Update(wire.AddressSet, saved.UUID(), ovsdb.Row{"external_ids": saved["external_ids"]}))
	}
}

// BenchmarkTargetRestore exports the most leaks, ends them, and applies the file. To
// save time, one delivery uses YAML and the other JSON. The commands run with no time
// limit, so compare their seconds with the default --timeout.
func BenchmarkTargetRestore(b *testing.B) {
	c := bareCloud(b, mostLeaks())
	for i, format := range []string{"yaml", "json"} {
		delivery := deliveries[i]
		b.Run(delivery.String()+"-"+format, func(b *testing.B) {
			c.deliverBy(b, delivery)
			syncTo(b, manager(b, c.nb), c.subnets)
			file, worst := filepath.Join(b.TempDir(), "leaks"), map[string]float64{}
			for b.Loop() {
				export := ovnleak(b, c.address, "export", "-f", format)
				require.NoError(b, os.WriteFile(file, []byte(export.stdout), 0o600))
				syncTo(b, manager(b, c.nb), nil)
				apply := ovnleak(b, c.address, "apply", file, "-f", "value", "-c", "added")
				require.Equal(b, len(c.subnets), strings.Count(apply.stdout, ",")+1)
				raise(worst, map[string]float64{
					"file-MiB": float64(len(export.stdout)) / (1 << 20),
					"export-s": export.took.Seconds(), "export-peak-MiB": export.peakMiB,
					"apply-s": apply.took.Seconds(), "apply-peak-MiB": apply.peakMiB,
				})
			}
			figures(b, worst)
		})
	}
}
