package bench

import (
	"testing"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// BenchmarkNorthd measures what each mode adds to a cloud of 1,000 networks
// with ten ports each: Southbound rows, and the time of a full recompute.
func BenchmarkNorthd(b *testing.B) {
	for _, mode := range modes {
		b.Run(mode.String(), func(b *testing.B) {
			bare, c := newCloud(b, mode, 1000, 10), newCloud(b, mode, 1000, 10)
			if mode == leak.Hosts && !c.AdvertisesHosts() {
				b.Logf("OVN %s advertises no hosts, so this is less than what the mode costs", c.Version)
			}
			var converge, without, with laps
			converge.time(func() {
				syncTo(b, manager(b, c.nb), c.subnets)
				c.Sync(b)
			})
			for b.Loop() {
				without.time(func() { bare.Recompute(b) })
				with.time(func() { c.Recompute(b) })
			}
			added := func(table string) float64 { return c.count(b, table) - bare.count(b, table) }
			figures(b, map[string]float64{
				"flows": added("Logical_Flow"), "routes": added("Advertised_Route"), "converge-ms": converge.ms(),
				"recompute-ms": with.ms(), "recompute-x-unleaked": with.ms() / without.ms(),
			})
		})
	}
}

func (c *cloud) count(b *testing.B, table string) float64 {
	return float64(len(lab.Transact(b, c.SBClient(b), wire.Select(table, nil))[0].Rows))
}
