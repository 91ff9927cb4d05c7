package lifecycle_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// TestManagersFollowTheModel runs random calls, events, damage and faults
// through two managers. For a longer search, pass -rapid.seed=0 and a greater
// -rapid.checks.
func TestManagersFollowTheModel(t *testing.T) {
	defaultFlag(t, "rapid.seed", "1")
	defaultFlag(t, "rapid.checks", "15")
	rapid.Check(t, func(rt *rapid.T) {
		w := newModelWorld(t, rt)
		rt.Repeat(map[string]func(*rapid.T){
			"call":             func(rt *rapid.T) { w.run(rt, w.drawCall(rt, w.drawOwner(rt))) },
			"enable":           func(rt *rapid.T) { w.run(rt, w.drawEnable(rt, w.drawOwner(rt))) },
			"faulty call":      w.faultyCall,
			"raced call":       w.racedCall,
			"disturbed call":   w.disturbedCall,
			"mishap":           func(rt *rapid.T) { w.suffer(w.drawMishap(rt)) },
			"restart":          func(rt *rapid.T) { w.restart(w.drawOwner(rt)) },
			"restore switches": w.restoreSwitches,
			"":                 w.check,
		})
		// Whatever happened, the cloud can be left as it was found.
		w.run(rt, w.repair(modelOwners[0]))
		w.check(rt)
		w.run(rt, w.disable(modelOwners[1], modelSubnetIDs))
		w.check(rt)
	})
}

// defaultFlag gives a flag a value for one test, unless the command line did.
func defaultFlag(t *testing.T, name, value string) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if f := flag.Lookup(name); !given {
		require.NoError(t, f.Value.Set(value))
		t.Cleanup(func() { require.NoError(t, f.Value.Set(f.DefValue)) })
	}
}

// modelWorld is a cloud with two managers, and the model that they must follow.
type modelWorld struct {
	t        *testing.T
	db       *ovnfake.DB
	cloud    *ovnfake.Cloud
	managers map[string]*lifecycle.Manager // by owner
	last     lifecycle.Call                // the latest that they finished
	model    *leakModel

	foreign      map[string]string // other people's rows, as they last left them
	providerPort string            // its UUID
	writes       atomic.Int64      // by the managers, since the last call that was checked
}

func newModelWorld(t *testing.T, rt *rapid.T) *modelWorld {
	db := ovnfake.New()
	w := &modelWorld{
		t: t, db: db, cloud: ovnfake.NewCloud(t, db),
		managers: map[string]*lifecycle.Manager{},
		model:    &leakModel{switches: map[string]bool{}, leaks: map[string]leak.Leak{}, wiped: map[string]bool{}},
	}
	w.cloud.BGPRouter(mainRouter, modelProviderNetworks...)
	w.cloud.Route(mainRouter, "198.51.100.0/24", "203.0.113.254")
	for _, name := range modelSwitches {
		w.createSwitch(name)
	}
	for _, owner := range modelOwners {
		w.restart(owner)
	}
	w.providerPort = outsider{t, db}.row(wire.RouterPort, mainRouter+"-provider").UUID()
	w.acceptCloud()
	if rapid.Bool().Draw(rt, "configured") {
		w.run(rt, w.drawConfigure(rt, modelOwners[0]))
	}
	return w
}

func (w *modelWorld) restart(owner string) {
	m, err := lifecycle.New(countWrites(w.db, &w.writes), lifecycle.Config{Owner: owner, Observe: func(c lifecycle.Call) { w.last = c }})
	require.NoError(w.t, err)
	w.managers[owner] = m
}

// vmAddress is the address of the one VM on a switch.
func vmAddress(sw string) netip.Addr {
	return netip.AddrFrom4([4]byte{172, 16, byte(slices.Index(modelSwitches, sw)), 5})
}

func (w *modelWorld) createSwitch(name string) {
	w.cloud.Switch(name)
	w.cloud.Port(name, name+"-vm", vmAddress(name).String())
	w.model.switches[name] = true
}

func (w *modelWorld) restoreSwitches(t *rapid.T) {
	if len(w.model.switches) == len(modelSwitches) {
		t.Skip("no switch is missing")
	}
	for _, name := range modelSwitches {
		if !w.model.switches[name] {
			w.createSwitch(name)
		}
	}
	w.acceptCloud()
}

// acceptCloud notes a change that the cloud's own controller made.
func (w *modelWorld) acceptCloud() {
	foreign := outsider{w.t, w.db}.foreignRows()
	if provider, ok := w.foreign[w.providerPort]; ok {
		foreign[w.providerPort] = provider // it may carry "static" now
	}
	w.foreign = foreign
}

// modelCall is one call to a manager, and its meaning in the model.
type modelCall struct {
	owner string
	do    func(context.Context, *lifecycle.Manager) (lifecycle.Result, error)
	means func(*leakModel) verdict
}

var (
	errNotCommitted = errors.New("the connection broke before the commit")
	errReplyLost    = errors.New("the connection broke after the commit")
)

// run makes a call, checks its answer, and advances the model.
func (w *modelWorld) run(t *rapid.T, c modelCall) {
	result, err := c.do(t.Context(), w.managers[c.owner])
	writes := int(w.writes.Swap(0))

	before, after := w.model, w.model.clone()
	v := c.means(after)
	switch {
	case errors.Is(err, errNotCommitted):
		require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)
		require.Zero(t, writes, "writes after a fault")
	case errors.Is(err, errReplyLost):
		require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)
		require.False(t, v.fails(), "a call that should be refused committed")
		w.model = after
	case v.fails():
		_, cause := classify(t, err)
		require.Contains(t, slices.Concat(slices.Collect(maps.Values(v.refused))...), cause, "%v", err)
		require.Zero(t, writes, "writes by a call that failed")
	default:
		require.NoError(t, err)
		require.LessOrEqual(t, writes, 1, "writes by one call")
		require.ElementsMatch(t, slices.Collect(maps.Keys(v.refused)), slices.Collect(maps.Keys(result.Refused)), "refused: %v", result.Refused)
		for id, refusal := range result.Refused {
			_, cause := classify(t, refusal)
			require.Contains(t, v.refused[id], cause, "%v", refusal)
		}
		checkResult(t, before, after, result)
		w.model = after
	}
}

// checkResult checks that a host which follows the result keeps its flags right.
func checkResult(t *rapid.T, before, after *leakModel, r lifecycle.Result) {
	flags := maps.Clone(before.leaks)
	for _, l := range r.Removed {
		require.NotContains(t, after.leaks, l.SubnetID, "removed")
		delete(flags, l.SubnetID)
	}
	for _, l := range r.Added {
		require.NotContains(t, before.leaks, l.SubnetID, "added")
		flags[l.SubnetID] = l
	}
	for _, l := range r.Changed {
		flags[l.SubnetID] = l
	}
	require.Equal(t, after.leaks, flags, "the leaks before the call, with its result applied")
}

// faultyCall makes a call whose write fails, before or after the commit.
func (w *modelWorld) faultyCall(t *rapid.T) {
	c := w.drawCall(t, w.drawOwner(t))
	if rapid.Bool().Draw(t, "commits") {
		w.db.LoseReply(errReplyLost)
	} else {
		w.db.FailBeforeCommit(errNotCommitted)
	}
	defer w.db.ClearFaults()
	w.run(t, c)
}

// racedCall lets the other manager commit between a call's plan and its write.
// The outcome must be as if the call came second.
func (w *modelWorld) racedCall(t *rapid.T) {
	owners := rapid.Permutation(modelOwners).Draw(t, "owners")
	loser, winner := w.drawCall(t, owners[0]), w.drawCall(t, owners[1])
	w.db.BeforeCommit(func() { w.run(t, winner) })
	defer w.db.ClearFaults()
	w.run(t, loser)
}

// disturbedCall lets a mishap commit between a call's plan and its write. The
// outcome must be as if the call came second. Only a call that has just read
// every row, and did not have to plan again, counts as having come first.
func (w *modelWorld) disturbedCall(t *rapid.T) {
	c, mishap := w.drawCall(t, w.drawOwner(t)), w.drawMishap(t)
	var undisturbed *leakModel
	w.db.BeforeCommit(func() {
		undisturbed = w.model.clone()
		w.suffer(mishap)
	})
	defer w.db.ClearFaults()
	means := c.means
	c.means = func(m *leakModel) verdict {
		readsAll := slices.Contains([]string{"Sync", "Repair", "Configure"}, w.last.Method)
		if undisturbed != nil && readsAll && w.last.Attempts == 1 {
			*m = *undisturbed
			defer m.suffer(mishap)
		}
		return means(m)
	}
	w.run(t, c)
}

// drawMishap returns something that happens with no word to the managers.
func (w *modelWorld) drawMishap(t *rapid.T) modelMishap {
	sw := rapid.SampledFrom(modelSwitches).Draw(t, "switch")
	if !w.model.switches[sw] {
		return modelMishap{}
	}
	return rapid.SampledFrom([]modelMishap{{}, {deleted: sw, replaced: true}, {deleted: sw}}).Draw(t, "mishap")
}

func (w *modelWorld) suffer(mishap modelMishap) {
	if mishap.deleted == "" {
		w.cloud.WipeRoutes(mainRouter)
	} else {
		w.cloud.DeleteSwitch(mishap.deleted)
	}
	if mishap.replaced {
		w.createSwitch(mishap.deleted)
	}
	w.model.suffer(mishap)
	w.acceptCloud()
}
