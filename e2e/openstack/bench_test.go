package openstack

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// BenchmarkNeutronProxy lists subnets through the proxy and at Neutron itself, by turns.
// Every tenth subnet is leaked.
func BenchmarkNeutronProxy(b *testing.B) {
	c := startCloud(b)
	made := 0
	for _, size := range []int{1, 20, 200} {
		for ; made < size; made++ {
			cidr := fmt.Sprintf("10.0.%d.0/24", made)
			if made%10 == 0 {
				c.addLeak(b, "listed", cidr)
			} else {
				c.addSubnet(b, "listed", cidr, "")
			}
		}
		b.Run(fmt.Sprint("subnets=", size), func(b *testing.B) {
			var laps [2][]time.Duration
			for b.Loop() {
				for turn := range 20 {
					who := (turn + turn/2) % 2 // each goes first as often as the other
					start := time.Now()
					[]api{c.direct, c.admin.api}[who].get(b, "/subnets?name=listed")
					laps[who] = append(laps[who], time.Since(start))
				}
			}
			direct, proxied := median(laps[0]), median(laps[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(direct.Seconds()*1000, "direct-ms")
			b.ReportMetric(float64(proxied)/float64(direct), "x-direct")
		})
	}
}

func median(laps []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(laps))[len(laps)/2]
}
