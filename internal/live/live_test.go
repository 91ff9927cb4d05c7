package live_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
)

var (
	steps = flag.Int("steps", 140, "how many random steps to take on each kind of server")
	seed  = flag.Uint64("seed", 1, "picks the steps")
)

// episode is how many steps pass between restores, which undo the damage that has piled up.
const episode = 20

// After each random step, three things must hold:
//
//   - The view has the rows of a new view, and those that plain selects give.
//   - A state that followed each batch is the state that loading its rows gives.
//   - A repair of the leaks that the batches concerned leaves a full one nothing to do.
func TestASnapshotThatWasFedDeltasEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	for i, kind := range []struct {
		name  string
		start func(*testing.T) servers
	}{
		{"standalone", standalone},
		{"cluster", cluster},
		{"relay", relay},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			c := newCloud(t, kind.start(t), rand.New(rand.NewPCG(*seed, uint64(i))))
			f := follow(c)
			for step := range *steps {
				switch {
				case step%episode == 0:
					c.restore()
				case step%(5*episode) == episode+episode/2:
					c.upset()
					c.change()
				case step%(10*episode) == 2*episode+episode/2:
					c.convert()
					c.change()
				case step%episode == episode/4:
					c.whileCutOff(c.change, c.change, c.change)
				default:
					c.change()
				}
				f.check()
				if step%episode == 0 || c.rng.IntN(4) > 0 {
					f.repair()
				}
			}
			t.Log(f.seen)
			for _, event := range slices.Concat(tables, []string{"whole batch", "narrow repair"}) {
				assert.Positive(t, f.seen[event], "the steps never gave: %s", event)
			}
		})
	}
}

// follower keeps a state in step with a view, as an engine does.
type follower struct {
	*cloud
	view *live.View
	seen map[string]int

	mu      sync.Mutex
	batches []batch // yet to be checked

	state   *planner.State
	concern planner.Concern // since the last repair
}

type batch struct {
	rows    *nb.Snapshot
	changes []nb.Change
}

func follow(c *cloud) *follower {
	f := &follower{cloud: c, seen: map[string]int{}}
	f.view = live.Open(dial(c.t, c.network.address), live.Config{Router: bgpRouter, VMPorts: live.VMAddresses, Changed: func(rows *nb.Snapshot, changes []nb.Change) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.batches = append(f.batches, batch{rows, changes})
	}})
	c.t.Cleanup(f.view.Close)
	return f
}

func (f *follower) rowsOf(view *live.View) (rows *nb.Snapshot) {
	f.insist(func(ctx context.Context) (err error) {
		rows, err = view.Rows(ctx)
		return err
	})
	return rows
}

func (f *follower) check() {
	rows := f.rowsOf(f.view)
	fresh := live.Open(f.db, live.Config{Router: bgpRouter, VMPorts: live.VMAddresses})
	defer fresh.Close()
	selected := f.load(append(nb.Monitored(bgpRouter), nb.MonitoredVMPorts()...))

	// The rows from before the step show whether an index still has what it should have lost.
	var probes []*nb.Row
	for _, table := range tables {
		probes = slices.Concat(probes, f.rows.Table(table), selected.Table(table))
	}
	got := answers(rows, probes)
	f.same("the view and plain selects", answers(selected, probes), got)
	f.same("the view and a new one", answers(f.rowsOf(fresh), probes), got)
	f.rows = selected

	f.mu.Lock()
	batches := f.batches
	f.batches = nil
	f.mu.Unlock()
	for _, b := range batches {
		f.take(b)
	}
	f.same("the last batch and the view", got, answers(f.state.Rows(), probes))
	f.same("the followed state and a manager's that only queries", exposed(planner.Load(f.load(nb.Query(bgpRouter)))), exposed(f.state))
}

func (f *follower) take(b batch) {
	loaded := planner.Load(b.rows)
	if b.changes == nil {
		if f.state != nil {
			f.seen["whole batch"]++
		}
		f.state, f.concern = loaded, planner.Concern{All: true}
		return
	}
	for _, change := range b.changes {
		f.seen[change.Table()]++
	}
	before := f.state
	f.state = before.Follow(b.rows, b.changes)
	f.same("a followed state and a loaded one", exposed(loaded), exposed(f.state))
	concern := planner.Concerned(before, f.state, b.changes)
	require.Equal(f.t, planner.Concerned(planner.Load(before.Rows()), loaded, b.changes), concern, f.story())
	f.concern.Add(concern)
}

// repair makes a pass, as Manager.Run would. A full one may need a second, for it
// deletes any port that has been given our mark, and a leak may depend on that port.
func (f *follower) repair() {
	for pass := 1; ; pass++ {
		concern := f.concern
		f.concern = planner.Concern{}
		plan, err := planOf(f.state, func(d *planner.Draft) error { return d.RepairWithin(concern) })
		failed := err != nil || plan.Writes() && !f.commit("repair", plan.Operations()...)
		if plan.Writes() {
			f.check()
		}
		if failed {
			f.concern = planner.Concern{All: true} // a pass that fails is followed by a full one
			return
		}
		if !concern.All && plan.Writes() {
			f.seen["narrow repair"]++
		}
		rest, err := planOf(f.state, (*planner.Draft).Repair)
		require.NoError(f.t, err, f.story())
		if rest.Empty() {
			f.concern = planner.Concern{}
			return
		}
		if !concern.All || pass == 2 {
			f.t.Fatalf("a repair within %+v did %q, and left %q\n%s", concern, stepsOf(plan), stepsOf(rest), f.story())
		}
	}
}

func (f *follower) same(what string, want, got map[string]string) {
	f.t.Helper()
	for _, question := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if want[question] != got[question] {
			f.t.Fatalf("%s differ on %s:\nwant %s\n got %s\n%s", what, question, want[question], got[question], f.story())
		}
	}
}

// answers returns what a snapshot says about some rows, and about the keys that they have.
func answers(s *nb.Snapshot, probes []*nb.Row) map[string]string {
	bgp := s.BGPRouter()
	said := map[string]string{
		"the BGP router":  fmt.Sprint(bgp.UUID(), bgp.Fault(), bgp.Version(), bgp.SpansChassis, bgp.Ports, bgp.Routes),
		"the base's rows": fmt.Sprint(s.BaseRows()),
		"their prefixes":  fmt.Sprint(s.TheirPrefixes(1000)),
	}
	list := func(question string, rows ...*nb.Row) {
		var uuids []string
		for _, row := range rows {
			uuids = append(uuids, row.UUID())
		}
		said[question] = strings.Join(uuids, " ")
	}
	for _, table := range tables {
		list("our rows in "+table, s.Ours(table)...)
		list("the rows in "+table, slices.DeleteFunc(s.Table(table), func(r *nb.Row) bool {
			return table == wire.SwitchPort && r.Text("type") == "" && !s.IsOurs(r) && !s.InBase(r) // a view does not list VMs' ports
		})...)
	}
	for _, probe := range probes {
		table, row := probe.Table(), s.Row(probe.UUID())
		it := table + " " + probe.UUID()
		for _, column := range monitoredColumns[table] {
			if value := row.Get(column); len(value) > 0 {
				said[column+" of "+it] = fmt.Sprint(value)
			}
		}
		list(it, row)
		list("the parents of "+it, s.Parents(probe)...)
		list(table+" named "+probe.Name(), s.Named(table, probe.Name())...)
		for _, key := range []string{"subnet_id", "neutron:network_id", "neutron:subnet_ids"} {
			for id := range strings.FieldsSeq(probe.ExternalID(key)) {
				list(table+" with Neutron's ID "+id, s.WithNeutronID(table, id)...)
			}
		}
		switch table {
		case wire.StaticRoute:
			prefix, subnet := nb.Route{Row: probe}.Prefix(), probe.ExternalID(ledger.MarkSubnet)
			list("the routes to "+prefix.String(), s.RoutesTo(prefix)...)
			list("the routes of "+subnet, s.RoutesOf(subnet)...)
		case wire.Switch:
			list("the ports of "+it, s.Children(row, "ports")...)
			list("the localnet port of "+it, s.Localnet(nb.Switch{Row: probe}).Row)
		case wire.RouterPort:
			port := nb.RouterPort{Row: probe}
			list("the peer of "+it+" as "+port.Name(), s.Peer(port).Row)
			said["the chassis of "+it] = fmt.Sprint(s.Chassis(nb.RouterPort{Row: row}))
			for _, network := range port.Networks() {
				list(fmt.Sprint("the port with ", network.Addr(), " beside ", it), s.Gateway(s.RouterOf(port), network.Addr()).Row)
			}
		}
	}
	return said
}

var monitoredColumns = func() map[string][]string {
	columns := map[string][]string{}
	for _, op := range nb.Monitored(bgpRouter) {
		columns[op.Table] = nb.ColumnsOf(op)
	}
	return columns
}()

// now is fixed, so that two plans suspend a leak at the same time.
var now = time.Now()

func planOf(s *planner.State, wish func(*planner.Draft) error) (planner.Plan, error) {
	draft := s.Draft("", now)
	if err := wish(draft); err != nil {
		return planner.Plan{}, err
	}
	return draft.Plan(), nil
}

func stepsOf(plan planner.Plan) (steps []string) {
	for _, s := range plan.Steps() {
		steps = append(steps, fmt.Sprint(s.Action, " ", s.Object, " ", cmp.Or(s.Problem, s.Subnet)))
	}
	return steps
}

// exposed returns what a state says, and what it plans.
func exposed(s *planner.State) map[string]string {
	said := map[string]string{
		"the leaks":            fmt.Sprint(s.Leaks()),
		"the settings":         fmt.Sprint(s.Settings()),
		"the suspended leaks":  fmt.Sprint(s.Suspended()),
		"the ledger":           fmt.Sprint(s.Present(), s.HasLedger(), s.Vanished(), s.NeedsEveryRow(), s.Waiting(), s.Delivery(), s.World().Added),
		"what admission knows": fmt.Sprint(s.Domain().BGPRouter),
	}
	try := func(what string, wish func(*planner.Draft) error) {
		plan, err := planOf(s, wish)
		said[what] = fmt.Sprintf("%q %v %v", stepsOf(plan), plan.Outcome(), err)
	}
	try("a repair", (*planner.Draft).Repair)
	for _, subnet := range subnets {
		said["subnet "+subnet.ID] = fmt.Sprint(s.Lookup(subnet.ID))
		try("enabling "+subnet.ID, func(d *planner.Draft) error { return d.Enable(subnet) })
	}
	return said
}
