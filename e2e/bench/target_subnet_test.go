package bench

import (
	"testing"
)

// BenchmarkTargetSubnet runs "subnet show" and "subnet set" on one subnet. Each should
// read under 5 MB, and take under 100 MiB. The figures are those of the costliest run.
func BenchmarkTargetSubnet(b *testing.B) {
	c := usualCloud(b, *networks)
	leaked, unleaked := c.leaked[len(c.leaked)/2], c.unleaked[len(c.unleaked)/2]
	inEachDelivery(b, func(b *testing.B) {
		for _, test := range []struct {
			name     string
			commands [][]string
		}{
			{"show-id", [][]string{{"subnet", "show", leaked.ID}}},
			{"show-cidr", [][]string{{"subnet", "show", unleaked.CIDR.String()}}},
			{"set", [][]string{{"subnet", "set", "--leak-routes", unleaked.ID}, {"subnet", "set", "--no-leak-routes", unleaked.ID}}},
		} {
			b.Run(test.name, func(b *testing.B) {
				p, worst := newProxy(b, c.address), map[string]float64{}
				for b.Loop() {
					for _, args := range test.commands {
						var run finished
						var passed traffic
						cpu := c.serverCPU(b, func() { passed = p.during(func() { run = ovnleak(b, p.address, args...) }) })
						raise(worst, map[string]float64{"read-MB": passed.received / 1e6, "peak-MiB": run.peakMiB, "ms": ms(run.took), "server-ms": ms(cpu)})
					}
				}
				figures(b, worst)
			})
		}
	}, c)
}
