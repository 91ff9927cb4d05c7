package bench

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

// BenchmarkTargetElections runs each command, and starts each daemon, on a cluster of
// three with ovsdb-server's default election timer. None should cause an election.
// A machine that is short of cores can cause one by itself, which "nothing" shows.
func BenchmarkTargetElections(b *testing.B) {
	const defaultTimer, timerForLoading = time.Second, time.Minute
	members := lab.StartCluster(b, 3)
	lab.SetElectionTimer(b, members, timerForLoading)
	c := connect(b, members...)
	c.fill(b, cloudOptions(*networks, 10))
	c.deliverBy(b, leak.DeliveryProvider)
	c.leakATenth(b)
	backup, id := filepath.Join(b.TempDir(), "leaks.yaml"), c.unleaked[0].ID

	// An election may make a command fail, so failures are counted and end nothing.
	count := func(b *testing.B, name string, work func(b *testing.B) (failed bool)) {
		b.Run(name, func(b *testing.B) {
			var took laps
			var failures float64
			before := lab.Term(b, members)
			for b.Loop() {
				took.timeHot(func() {
					if work(b) {
						failures++
					}
				})
				lab.Leader(b, members)
			}
			figures(b, map[string]float64{"elections": float64(lab.Term(b, members) - before), "failures": failures, "ms": took.ms()})
		})
	}
	commands := func(lines ...[]string) func(*testing.B) bool {
		return func(b *testing.B) (failed bool) {
			for _, args := range lines {
				if run := try(b, c.address, args...); run.code != 0 {
					b.Logf("ovnleak %q: exit code %d: %.300s", args, run.code, run.stderr)
					failed = true
				}
			}
			return failed
		}
	}
	inEachDelivery(b, func(b *testing.B) {
		require.NoError(b, os.WriteFile(backup, []byte(ovnleak(b, c.address, "export").stdout), 0o600))
		lab.SetElectionTimer(b, members, defaultTimer)
		defer lab.SetElectionTimer(b, members, timerForLoading)

		count(b, "nothing", func(*testing.B) bool {
			time.Sleep(2 * defaultTimer)
			return false
		})
		count(b, "subnet-show", commands([]string{"subnet", "show", id}))
		count(b, "subnet-set", commands([]string{"subnet", "set", "--leak-routes", id}, []string{"subnet", "set", "--no-leak-routes", id}))
		count(b, "subnet-list", commands([]string{"subnet", "list"}))
		count(b, "settings-show", commands([]string{"settings", "show"}))
		count(b, "doctor", commands([]string{"doctor"}))
		count(b, "repair", commands([]string{"repair"}))
		count(b, "export", commands([]string{"export"}))
		count(b, "apply", commands([]string{"apply", backup}))
		count(b, "frr", commands([]string{"frr", "--provider-ranges"}))
		count(b, "speaker-routes", commands([]string{"speaker", "routes", "--gateway-network", "public"}))
		for _, kind := range daemons {
			count(b, kind.name+"-start", func(b *testing.B) bool {
				kind.start(b, c.address).stop()
				return false
			})
		}
	}, c)
}
