package bench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/leak"
)

// BenchmarkAudit audits a Neutron-shaped cloud, all of it leaked, on a live view. Its
// yardstick is the same for a tenth of the cloud.
func BenchmarkAudit(b *testing.B) {
	var smaller laps
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c := bareCloud(b, n)
			c.deliverBy(b, leak.DeliveryHandoff)
			m := manager(b, c.nb)
			defer engine.Of(m).Follow(live.VMAddresses)()
			syncTo(b, m, c.subnets)
			var audits laps
			for b.Loop() {
				audits.time(func() {
					findings, err := m.Audit(b.Context())
					require.NoError(b, err)
					require.Len(b, findings, n, "each leak has SNAT, and nothing else")
				})
			}
			if figures(b, map[string]float64{"ms": audits.ms()}); smaller != nil {
				b.ReportMetric(audits.ms()/smaller.ms(), "x-1000")
			}
			smaller = audits
		})
	}
}
