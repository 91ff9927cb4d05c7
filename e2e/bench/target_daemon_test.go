package bench

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// BenchmarkTargetChurn changes VM ports on unleaked networks five times a second. With
// a daemon connected, the server's CPU should be at most 3 times that of the changes alone.
func BenchmarkTargetChurn(b *testing.B) {
	const pause = time.Second / 5
	c := usualCloud(b, *networks)
	changes := c.vmLives(b, int(*window/pause))
	churn := func(b *testing.B) time.Duration {
		c.row(b, wire.Global, nil) // The server first finishes with whatever came before.
		return c.serverCPU(b, func() {
			tick := time.Tick(pause)
			for _, ops := range changes {
				c.transact(b, ops...)
				<-tick
			}
		})
	}
	inEachDelivery(b, func(b *testing.B) {
		var alone laps
		for _, kind := range daemons {
			b.Run(kind.name, func(b *testing.B) {
				p := newProxy(b, c.address)
				var followed laps
				var passed traffic
				for b.Loop() {
					if len(alone) <= len(followed) { // The daemons share a yardstick.
						alone = append(alone, churn(b))
					}
					d := kind.start(b, p.address)
					passed = p.during(func() { followed = append(followed, churn(b)) })
					d.memory(b) // which fails if it has not survived
					d.stop()
				}
				n := float64(len(changes))
				figures(b, map[string]float64{
					"server-x-alone": followed.ms() / alone.ms(), "server-ms/change": followed.ms() / n,
					"read-B/change": passed.received / n, "selects": passed.selects,
				})
			})
		}
	}, c)
}

// BenchmarkTargetIdle watches both daemons while nothing changes. They should send no
// select. The few bytes that they read are the answers to probes.
func BenchmarkTargetIdle(b *testing.B) {
	c := usualCloud(b, *networks)
	inEachDelivery(b, func(b *testing.B) {
		serve, speaker := newProxy(b, c.address), newProxy(b, c.address)
		running := []daemon{startServe(b, serve.address), startSpeaker(b, speaker.address)}
		worst := map[string]float64{}
		for b.Loop() {
			var byServe, bySpeaker traffic
			byServe = serve.during(func() { bySpeaker = speaker.during(func() { time.Sleep(*idle) }) })
			raise(worst, map[string]float64{
				"serve-selects": byServe.selects, "serve-read-B": byServe.received,
				"speaker-selects": bySpeaker.selects, "speaker-read-B": bySpeaker.received,
			})
		}
		for _, d := range running {
			d.memory(b) // which fails if it has not survived
		}
		figures(b, worst)
	}, c)
}

// BenchmarkTargetMemory weighs serve, which should stay under 150 MiB: when it is
// ready, and after it has listed every subnet and changed some leaks.
func BenchmarkTargetMemory(b *testing.B) {
	c := usualCloud(b, *networks)
	inEachDelivery(b, func(b *testing.B) {
		worst := map[string]float64{}
		for b.Loop() {
			start := time.Now()
			serve := startServe(b, c.address)
			took := time.Since(start)
			_, starting := serve.memory(b)
			_, err := serve.request(http.MethodGet, "/v2.0/subnets", "")
			require.NoError(b, err)
			repeat(100, func(turn int) {
				id := c.unleaked[turn].ID
				require.NoError(b, serve.put(id, true))
				require.NoError(b, serve.put(id, false))
			})
			now, peak := serve.memory(b)
			serve.stop()
			raise(worst, map[string]float64{"start-ms": ms(took), "start-peak-MiB": starting, "peak-MiB": peak, "end-MiB": now})
		}
		figures(b, worst)
	}, c)
}

// BenchmarkTargetReaction times serve from Neutron's commit to its own, for one leak.
// That should be under 100 ms, and the same in a cloud of a tenth the size.
func BenchmarkTargetReaction(b *testing.B) {
	large, small := usualCloud(b, *networks), usualCloud(b, *networks/10)
	inEachDelivery(b, func(b *testing.B) {
		serveLarge, serveSmall := startServe(b, large.address), startServe(b, small.address)
		for _, test := range []struct {
			name   string
			happen event
		}{
			{"route-wipe", (*bigCloud).wipeRoute},
			{"interface-removal", (*bigCloud).removeInterface},
			{"gateway-change", (*bigCloud).changeGateway},
		} {
			b.Run(test.name, func(b *testing.B) {
				var inLarge, inSmall laps
				for b.Loop() {
					repeat(15, func(turn int) {
						inLarge = append(inLarge, test.happen(large, b, serveLarge, large.leaked[turn%len(large.leaked)]))
						inSmall = append(inSmall, test.happen(small, b, serveSmall, small.leaked[turn%len(small.leaked)]))
					})
				}
				figures(b, map[string]float64{"ms": inLarge.ms(), "slowest-ms": ms(slices.Max(inLarge)), "x-tenth": inLarge.ms() / inSmall.ms()})
			})
		}
	}, large, small)
}
