package neutron

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// concerned returns the records that a pass must look at: active ones, and suspended
// ones, along with those whose switch has only just been replaced.
// Leaks of switches that are not Neutron's are left to [discover.Follow], or to their host.
func concerned(state *planner.State, concern planner.Concern) (active, suspended []ledger.Record) {
	if concern.All {
		for l := range state.Domain().All() {
			active = append(active, state.Record(l.SubnetID))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(concern.Subnets)) {
		if _, leaked := state.Domain().Lookup(id); leaked {
			active = append(active, state.Record(id))
		}
	}
	// Any change may have lifted a refusal, so try each one whose switch and router exist.
	suspended = slices.DeleteFunc(state.Dormant(), func(r ledger.Record) bool {
		return len(state.Rows().Named(wire.Switch, r.Leak.Switch)) == 0 || len(routersOf(state.Rows(), r.Leak)) == 0
	})
	foreign := func(r ledger.Record) bool { return !nb.OnNeutronsSwitch(r.Leak) }
	return slices.DeleteFunc(active, foreign), slices.DeleteFunc(suspended, foreign)
}

func routersOf(rows *nb.Snapshot, l leak.Leak) []*nb.Row {
	return rows.Named(wire.Router, nb.NeutronPrefix+l.RouterID)
}

// intent returns what makes the leaks follow Neutron, and then repairs their rows.
func (f *Follower) intent(ctx context.Context, state *planner.State, concern planner.Concern) (engine.Intent, error) {
	if err := state.Present(); err != nil {
		return engine.Intent{}, err
	}
	active, suspended := concerned(state, concern)
	rows, cloud := state.Rows(), (*Cloud)(nil)
	var err error
	switch ids := subnetIDs(slices.Concat(active, suspended)); {
	case len(ids) == 0:
	case !engine.Of(f.m).Live(): // read after the leaks, so that none is judged by an older cloud
		if rows, err = selectRows(ctx, f.nb, len(suspended) > 0); err == nil {
			cloud = load(rows)
		}
	default:
		if rows, err = withVMNotes(ctx, f.nb, rows, switchesOf(rows, subnetIDs(suspended))); err == nil {
			cloud = loadAround(rows, ids)
		}
	}
	return engine.Intent{Logger: f.changeLog, Draft: func(d *planner.Draft) error {
		if concern.All {
			d.RestoreBase() // before any leak is judged by the BGP router
		}
		var refusal error
		moved := map[string]bool{} // the routers whose gateways have been followed
		for _, r := range active {
			refusal = cmp.Or(refusal, cloud.follow(d, r, routersOf(rows, r.Leak), moved))
		}
		cloud.resume(d, suspended)
		refusal = cmp.Or(refusal, discover.Follow(d, state, concern, engine.Of(f.m).Config().Owner))
		return d.RepairAfter(refusal, concern)
	}}, err
}

func subnetIDs(records []ledger.Record) (ids []string) {
	for _, r := range records {
		ids = append(ids, r.Leak.SubnetID)
	}
	return ids
}

// follow drafts what must have happened to an active leak, for the cloud to be as it is.
// routers are the rows that have its router's name.
func (c *Cloud) follow(d *planner.Draft, r ledger.Record, routers []*nb.Row, moved map[string]bool) error {
	l := r.Leak
	switch {
	case len(routers) > 1: // nothing shows which is the real one, so the leak stays as it is
		return nil
	case len(routers) == 0:
		d.Suspend(l.SubnetID, planner.RouterVanished)
		return nil
	case slices.Contains(c.Subnets[l.SubnetID].RouterIDs, l.RouterID):
	case r.RouterUUID == "" || r.RouterUUID == routers[0].UUID():
		return d.Disable(planner.InterfaceRemoved, l.SubnetID)
	default: // a router that returns before its ports has removed nothing
		d.Suspend(l.SubnetID, planner.RouterDetached)
		return nil
	}
	d.PinRouter(l.SubnetID, routers[0].UUID())

	gateways := c.Routers[l.RouterID].addrs()
	inStep := !l.GatewayLost && slices.Contains(gateways, l.NextHop) || l.GatewayLost && len(gateways) == 0
	if inStep || moved[l.RouterID] {
		return nil
	}
	moved[l.RouterID] = true
	return d.SetGateways(func(other leak.Leak) bool { return other.RouterID == l.RouterID && !discover.Made(other) }, gateways)
}

// resume drafts the return of the suspended leaks whose subnet, CIDR, network and router
// are all back. Neutron never gives an ID to anything else.
func (c *Cloud) resume(d *planner.Draft, suspended []ledger.Record) {
	byNetwork := map[string][]leak.Subnet{}
	for _, r := range suspended {
		l := r.Leak
		for _, s := range c.Candidates(l.SubnetID) {
			if s.CIDR == l.CIDR && s.Network.ID == l.NetworkID && s.Router.ID == l.RouterID {
				byNetwork[l.NetworkID] = append(byNetwork[l.NetworkID], s)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byNetwork)) {
		d.Resume(byNetwork[id]...)
	}
}
