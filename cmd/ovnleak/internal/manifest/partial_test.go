package manifest

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const reachable, unreachable = "203.0.113.10", "198.51.100.10"

// rig is a fake database in prefixes mode, and the subnets that a file can name.
type rig struct {
	*testing.T
	db         *ovnfake.DB
	manager    *lifecycle.Manager
	candidates map[string][]leak.Subnet
	calls      []lifecycle.Call // of the latest applyPartial
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, db: ovnfake.New(), candidates: map[string][]leak.Subnet{}}
	cloud := ovnfake.NewCloud(t, r.db)
	cloud.BGPRouter(lifecycle.DefaultRouter, "203.0.113.1/24")
	cloud.Switch("sw")
	var err error
	r.manager, err = lifecycle.New(r.db, lifecycle.Config{Observe: func(c lifecycle.Call) { r.calls = append(r.calls, c) }})
	require.NoError(t, err)
	_, err = r.manager.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = leak.Prefixes })
	require.NoError(t, err)
	return r
}

// subnet makes a subnet that is on one router for each gateway.
func (r *rig) subnet(id, cidr string, gateways ...string) {
	r.candidates[id] = nil
	for _, gateway := range gateways {
		r.candidates[id] = append(r.candidates[id], leak.Subnet{
			ID: id, CIDR: pfx(cidr), Network: leak.Network{ID: "net", Type: leak.Geneve, Switch: "sw"},
			Router: leak.Router{ID: id + "-" + gateway, Gateways: []netip.Addr{addr(gateway)}},
		})
	}
}

func (r *rig) leak(id, cidr string) {
	r.subnet(id, cidr, reachable)
	_, err := r.manager.Enable(r.Context(), r.candidates[id][0])
	require.NoError(r, err)
}

func (r *rig) state() *planner.State {
	query := nb.Query(lifecycle.DefaultRouter)
	results, err := r.db.Transact(r.Context(), query...)
	require.NoError(r, err)
	rows, err := nb.Load(lifecycle.DefaultRouter, query, results)
	require.NoError(r, err)
	return planner.Load(rows)
}

func (r *rig) leaks() map[string]leak.Leak {
	byID := map[string]leak.Leak{}
	for l := range r.state().Domain().All() {
		byID[l.SubnetID] = l
	}
	return byID
}

// applyPartial applies a file that lists these subnets, from line 1.
func (r *rig) applyPartial(settings *leak.Settings, ids ...string) (Outcome, error) {
	f := File{Settings: settings}
	for i, id := range ids {
		f.Leaks = append(f.Leaks, Entry{Subnet: id, Line: i + 1})
	}
	state := r.state()
	leaks, err := state.Leaks()
	require.NoError(r, err)
	r.calls = nil
	return f.ApplyPartial(r.Context(), r.manager, state, Cloud{
		Owner: lifecycle.DefaultOwner, Leaks: leaks, Suspended: planner.LeaksOf(state.Dormant()),
		Candidates: func(id string) []leak.Subnet { return r.candidates[id] },
	})
}

func reasons(o Outcome) (lines []string) {
	for _, r := range o.Refusals {
		lines = append(lines, fmt.Sprint(r.Line, " ", r.Subnet, " ", leak.Reason(r.Err)))
	}
	return lines
}

var (
	storedSettings = &leak.Settings{Advertise: leak.Prefixes}
	otherSettings  = &leak.Settings{Advertise: leak.Prefixes, Reserved: []netip.Prefix{pfx("10.9.0.0/16")}}
	everySettings  = map[string]*leak.Settings{"no settings": nil, "the stored settings": storedSettings, "new settings": otherSettings}
)

func TestPartialAppliesTheRestAndEndsNoRefusedLeak(t *testing.T) {
	for name, settings := range everySettings {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for i, id := range []string{"vanished", "moved", "lost", "vanished-and-lost", "unlisted"} {
				r.leak(id, fmt.Sprintf("10.0.%d.0/24", i))
			}
			for _, id := range []string{"lost", "vanished-and-lost"} {
				_, err := r.manager.Handle(t.Context(), lifecycle.GatewayRemoved{RouterID: r.candidates[id][0].Router.ID})
				require.NoError(t, err)
				r.candidates[id][0].Router.Gateways = nil
			}
			before := r.leaks()
			delete(r.candidates, "vanished")
			delete(r.candidates, "vanished-and-lost")
			r.subnet("moved", "10.0.1.0/24", unreachable)
			r.subnet("a-newcomer", "10.0.0.0/25", reachable)
			r.subnet("heir", "10.0.4.0/24", reachable)
			r.subnet("second-router", "10.1.0.0/24", unreachable, reachable)

			outcome, err := r.applyPartial(settings, "vanished", "moved", "lost", "vanished-and-lost", "a-newcomer", "heir", "second-router")
			require.NoError(t, err)
			assert.Equal(t, []string{"1 vanished UnknownSubnet", "2 moved NoProvider", "4 vanished-and-lost UnknownSubnet", "5 a-newcomer Overlap"}, reasons(outcome))
			after := r.leaks()
			for _, id := range []string{"vanished", "moved", "lost", "vanished-and-lost"} {
				assert.Equal(t, before[id], after[id], id)
			}
			assert.Len(t, after, 6)
			assert.Contains(t, after, "heir", "it takes the range of the leak that the file ends")
			assert.Equal(t, addr(reachable), after["second-router"].NextHop)
			assert.Len(t, r.calls, 1, "one call is one transaction")
			assert.Equal(t, settings == otherSettings, len(r.state().Domain().Settings.Reserved) == 1)
		})
	}
}

func TestPartialLeavesARefusedLeakSuspended(t *testing.T) {
	check := func(name string, settings *leak.Settings, repairFirst bool) {
		r := newRig(t)
		r.leak("unknown", "10.0.0.0/24")
		r.leak("switchless", "10.0.1.0/24")
		r.leak("unlisted", "10.0.2.0/24")
		ovnfake.NewCloud(t, r.db).DeleteSwitch("sw")
		if repairFirst {
			_, err := r.manager.Repair(t.Context())
			require.NoError(t, err)
		}
		delete(r.candidates, "unknown")

		outcome, err := r.applyPartial(settings, "unknown", "switchless")
		require.NoError(t, err, name)
		assert.Equal(t, []string{"1 unknown UnknownSubnet", "2 switchless NoSwitch"}, reasons(outcome), name)
		var suspended []string
		for _, l := range planner.LeaksOf(r.state().Suspended()) {
			suspended = append(suspended, l.SubnetID)
		}
		assert.Equal(t, []string{"switchless", "unknown"}, suspended, name)
	}
	for name, settings := range everySettings {
		check(name+", already suspended", settings, true)
		check(name+", not yet suspended", settings, false)
	}
}

func TestPartialJudgesByTheFilesSettings(t *testing.T) {
	r := newRig(t)
	r.subnet("reserved", "10.9.1.0/24", reachable)
	r.subnet("free", "10.1.0.0/24", reachable)
	outcome, err := r.applyPartial(otherSettings, "reserved", "free")
	require.NoError(t, err)
	assert.Equal(t, []string{"1 reserved Overlap"}, reasons(outcome))

	outcome, err = r.applyPartial(storedSettings, "reserved", "free")
	require.NoError(t, err)
	assert.Empty(t, outcome.Refusals)
	assert.Len(t, r.leaks(), 2)

	// Now those settings could only be had by ending a listed leak.
	_, err = r.applyPartial(otherSettings, "reserved")
	assert.ErrorIs(t, err, leak.ErrOverlap)
	assert.ErrorContains(t, err, "nothing was written")
	assert.Len(t, r.leaks(), 2)
}

func TestPartialKeepsALeakThatIsAlreadyBroken(t *testing.T) {
	r := newRig(t)
	r.leak("broken", "10.0.0.0/24")
	ovnfake.NewCloud(t, r.db).Route(lifecycle.DefaultRouter, "10.0.0.0/25", reachable)
	r.subnet("new", "10.1.0.0/24", reachable)
	outcome, err := r.applyPartial(storedSettings, "broken", "new")
	require.NoError(t, err)
	assert.Equal(t, []string{"1 broken Overlap"}, reasons(outcome))
	assert.Len(t, r.leaks(), 2)
}

// allocated returns the bytes that f allocates, whether or not it keeps them.
func allocated(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func TestPartialIsLinearInRefusals(t *testing.T) {
	for name, settings := range everySettings {
		cost := func(n int) float64 {
			r := newRig(t)
			r.leak("wide", "10.0.0.0/16")
			ids := []string{"wide"}
			for i := range n {
				r.subnet(fmt.Sprint("overlaps-", i), "10.0.0.0/24", reachable)
				r.subnet(fmt.Sprint("cut-off-", i), "10.1.0.0/24", unreachable, "198.51.100.11")
				ids = append(ids, fmt.Sprint("overlaps-", i), fmt.Sprint("cut-off-", i), fmt.Sprint("unknown-", i))
			}
			return allocated(func() {
				outcome, err := r.applyPartial(settings, ids...)
				require.NoError(t, err)
				require.Len(t, outcome.Refusals, 3*n)
				require.Len(t, r.calls, 1)
			})
		}
		assert.Less(t, cost(2000), 13*cost(200), name)
	}
}
