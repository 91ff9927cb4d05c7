package packetlab_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

// BenchmarkEnableToLeaf times an IPv4 and an IPv6 subnet's way from the call of
// Enable, through northd, ovn-controller and both FRRs, to the leaf's kernel.
// It reports the median, and how much of that was the call itself.
func BenchmarkEnableToLeaf(b *testing.B) {
	for _, mode := range []leak.Advertise{leak.Hosts, leak.Prefixes} {
		b.Run(mode.String(), func(b *testing.B) {
			l := packetlab.Start(b, mode)
			l.Cloud.SetGateway(packetlab.Router, firstGateway.OnLink()...)
			l.Cloud.Attach(packetlab.Router, packetlab.Switch, webRouter.OnLink()...)
			l.Boot(b, "web1", web1, webRouter)
			web := subnets("web", web1, firstGateway)
			awaitRoutes(b, l.Leaf, packetlab.Provider, true) // a new session's first update is late

			var toLeaf, inCall []time.Duration
			for b.Loop() {
				l.Sync(b)
				start := time.Now()
				_, err := l.Manager.Enable(b.Context(), web...)
				require.NoError(b, err)
				inCall = append(inCall, time.Since(start))
				awaitRoutes(b, l.Leaf, web1, true)
				toLeaf = append(toLeaf, time.Since(start))

				_, err = l.Manager.Disable(b.Context(), web[0].ID, web[1].ID)
				require.NoError(b, err)
				awaitRoutes(b, l.Leaf, web1, false)
			}
			b.ReportMetric(0, "ns/op") // it would count the way back too
			b.ReportMetric(medianMillis(toLeaf), "median-ms")
			b.ReportMetric(medianMillis(inCall), "call-ms")
		})
	}
}

// awaitRoutes looks about every millisecond, far more often than a test does.
func awaitRoutes(b *testing.B, leaf *packetlab.Host, to packetlab.Pair, want bool) {
	b.Helper()
	deadline := time.Now().Add(time.Minute)
	for i, addr := range to {
		for leaf.HasRoute(b, leaf.Addrs[i], addr) != want {
			require.True(b, time.Now().Before(deadline), "whether the leaf has a route to %v is still %v", addr, !want)
			time.Sleep(time.Millisecond)
		}
	}
}

func medianMillis(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() * 1000 / 2
}

// BenchmarkOutage reports how long new TCP connections fail after each of three
// events, in the lab with three chassis and with serve running. See
// [cloud.outage] for the method. The event "none" is the yardstick: it shows
// what the machine's own load does to the probes.
func BenchmarkOutage(b *testing.B) {
	// A connection is given up before its SYN is repeated, which would hide a loss.
	const limit = 900 * time.Millisecond
	modes := []leak.Advertise{leak.Prefixes}
	if lab.Start(b, lab.Options{NoNorthd: true}).AdvertisesHosts() {
		modes = append(modes, leak.Hosts)
	}
	for _, mode := range modes {
		for _, event := range []string{"none", "reschedule", "freeze", "full-sync"} {
			b.Run(mode.String()+"/"+event, func(b *testing.B) {
				s := startCloud(b).serve(b, mode)
				order := slices.Clone(s.Nodes) // the gateway's node, its standby, and the third
				var outages []time.Duration
				for b.Loop() {
					live, happen, undo := s.Nodes, func() {}, func() {}
					switch event {
					case "reschedule":
						order = append(order[1:], order[0])
						happen = func() { s.reschedule(b, order[:2]...) }
					case "freeze":
						live = order[1:]
						happen, undo = func() { s.freeze(b, order[0], order[1]) }, func() { s.thaw(b, order[0]) }
					case "full-sync":
						happen = func() { s.fullSync(b, order[0]) }
					}
					s.outage(b, s.routed(s.Nodes...), limit, func() {}) // start from calm
					outages = append(outages, s.outage(b, s.routed(live...), limit, happen))
					undo()
				}
				b.ReportMetric(0, "ns/op") // it would count the waits for calm
				b.ReportMetric(medianMillis(outages), "median-ms")
				b.ReportMetric(float64(slices.Min(outages).Milliseconds()), "best-ms")
				b.ReportMetric(float64(slices.Max(outages).Milliseconds()), "worst-ms")
			})
		}
	}
}
