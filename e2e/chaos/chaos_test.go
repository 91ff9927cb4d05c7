package chaos

import (
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/lab"
)

var (
	minCalls = flag.Int("calls", 400, "how many random calls the managers make under faults, at least")
	seed     = flag.Uint64("seed", 1, "picks the calls and the faults")
)

const (
	managers   = 8
	crowdCalls = 100 // in a round of all the managers at once
	fewCalls   = 50  // in any other round
	cycleCalls = crowdCalls + 3*fewCalls
	spareCalls = 4000 // how much longer a run may go on for what has not yet happened
)

// required is what must have happened for a run to prove anything.
var required = []string{
	"call: Enable", "call: Disable", "call: Reconcile", "call: Handle", "call: Sync",
	"call: Repair", "call: Configure", "call: Check", "call: Lookup", "call: Leaks",
	"fault: leader killed as a write arrived", "fault: leader resigned", "fault: routes wiped", "fault: switch deleted",
	"fault: switch rebuilt", "fault: backup restored", "at a backup: leak with an interface", "at a backup: leak without an interface",
	"live: pass that wrote", "live: call that changed a leak", "relay: call that changed a leak",
	"fault: " + string(cutAny), "fault: " + string(cutBefore),
	"fate: " + string(cutAfter) + ", committed",
	"fate: " + string(cutAndLag) + ", committed",
	"fate: " + string(cutAndHold) + ", rejected",
	"outcome: success", "outcome: Overlap", "outcome: NoSwitch", "outcome: OutcomeUnknown",
	"outcome: no answer, nothing written", "outcome: planned again",
}

func TestManagersSurviveFaults(t *testing.T) {
	w := newWorld(t, 3, managers, intact)
	rng := rand.New(rand.NewPCG(*seed, 0))
	calls := 0
	for !w.violated() && (calls < *minCalls || len(w.tally.lacks(required)) > 0 && calls < *minCalls+spareCalls) {
		crowd := round{replicas: w.replicas, atOnce: managers, calls: crowdCalls, blows: []func(){w.killLeader, w.resign}}
		pairs := round{replicas: w.replicas, atOnce: 2, calls: fewCalls}
		// Live managers mend damage at once, so the others meet it mostly in rounds without them.
		crowd.live = calls/cycleCalls%2 == 0
		pairs.live = !crowd.live
		w.storm(rng, crowd)
		// A crowd soon queues, and keeps its caches fresh. Two at a time race, with
		// caches that went stale while they rested.
		w.storm(rng, pairs)
		// With nobody else to change the revision, only a fence stops a delayed write.
		w.storm(rng, round{replicas: w.replicas[rng.IntN(managers):][:1], atOnce: 1, calls: fewCalls})
		w.storm(rng, round{replicas: w.replicas, atOnce: 3, calls: fewCalls, live: pairs.live, restores: true})
		calls += cycleCalls
	}
	checking := time.Now()
	for broken, how := range w.verdict() {
		t.Errorf("%s: %s", broken, how)
	}
	t.Logf("seed %d: %d random calls in %.1fs, checked in %.1fs; with the calls that settle each round:\n%v",
		*seed, calls, checking.Sub(w.history.start).Seconds(), time.Since(checking).Seconds(), w.tally)
	if !t.Failed() {
		assert.Empty(t, w.tally.lacks(required), "these never happened")
	}
}

// round is some random calls, and the faults that they meet.
type round struct {
	replicas      []*replica
	calls, atOnce int
	blows         []func() // each falls once
	live          bool     // the replicas that can follow the database do
	// restores takes a backup, and restores it some calls later. No switch goes meanwhile:
	// until a restored ledger is written, it cannot tell a switch from its successor.
	restores bool
}

// storm plays a round, and then settles. Faults are paced by calls, so a slow
// machine sees as many.
func (w *world) storm(rng *rand.Rand, plan round) {
	replicas, atOnce, n := plan.replicas, plan.atOnce, plan.calls
	stopLoops := func() {}
	if plan.live {
		stopLoops = w.startLoops()
		defer stopLoops()
	}
	type job struct {
		call
		cut
	}
	jobs := make(chan job, 2*atOnce) // keeps them busy while we make trouble
	resting := make(chan *replica, len(replicas))
	for _, r := range replicas {
		resting <- r
	}
	var working sync.WaitGroup
	for range atOnce {
		working.Go(func() {
			for j := range jobs {
				r := <-resting
				if unknown(r.run(j.call, j.cut, callTimeout)) && j.cut == cutAndHold {
					// A repair often has nothing to change, and must fence all the same.
					_ = r.run(repair, noCut, callTimeout)
				}
				resting <- r
			}
		})
	}
	finish := sync.OnceFunc(func() {
		close(jobs)
		working.Wait()
	})
	defer finish()

	schedule := make([][]func(), n)
	at := func(call int, fault func()) { schedule[min(call, n-1)] = append(schedule[min(call, n-1)], fault) }
	for _, blow := range plan.blows {
		at(n/4+rng.IntN(n/2), blow)
	}
	for i := 0; i < n; i += 25 {
		group, sw, deleted := rng.IntN(groups), 1+rng.IntN(switches), i+rng.IntN(10)
		switch {
		case plan.restores:
		case rng.IntN(3) == 0:
			at(deleted, func() { w.outsider.rebuildSwitch(group, sw) })
		default:
			at(deleted, func() { w.outsider.deleteSwitch(group, sw) })
			at(deleted+rng.IntN(15), func() { w.outsider.createSwitch(group, sw) })
		}
		at(i+rng.IntN(25), w.outsider.wipeRoutes)
	}
	if plan.restores {
		var backup string
		taken := rng.IntN(n / 2)
		at(taken, func() { backup = w.outsider.backUp() })
		at(taken+rng.IntN(n/2), func() { w.outsider.restore(backup) })
	}
	for i, faults := range schedule {
		j := job{call: randomCall(rng)}
		if rng.IntN(5) == 0 {
			j.cut = cuts[rng.IntN(len(cuts))]
		}
		jobs <- j
		for _, fault := range faults {
			fault()
		}
		if i%10 == 0 {
			w.inspect()
		}
	}
	finish()
	if plan.live {
		w.awaitRepaired()
	}
	stopLoops()
	w.settle()
}

// killLeader aims at the middle of a commit, and brings the leader back only once
// the others have replaced it.
func (w *world) killLeader() {
	leader := lab.Leader(w.t, w.members)
	select {
	case <-w.committing:
		w.tally.count("fault", "leader killed as a write arrived")
	case <-time.After(callTimeout): // the calls that were handed out had nothing to write
	}
	leader.Kill()
	w.tally.count("fault", "leader killed")
	w.inspect()
	leader.Start(w.t)
	leader.AwaitCluster(w.t)
}

func (w *world) resign() {
	lab.Leader(w.t, w.members).Resign(w.t)
	w.tally.count("fault", "leader resigned")
}
