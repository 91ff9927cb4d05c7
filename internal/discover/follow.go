package discover

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Plain rows do not say why something is missing: an interface that was removed on purpose
// looks like a router that its host is about to make again. So nothing here ends a leak.
// And since hosts reuse names, a leak never passes to a switch row other than its own, nor
// to a router of another name.

// Follow drafts what the rows ask of those concerned leaks that discovery [Made].
//
// Each follows its router's gateway. One of owner's is suspended while its router does not
// lead to its subnet, and resumes when it does again. Another owner's stays, since that
// owner may well ask for it again at once.
func Follow(d *planner.Draft, state *planner.State, concern planner.Concern, owner string) (refusal error) {
	f := New(state.Rows())
	for _, l := range concerned(state, concern) {
		if len(f.rows.Named(wire.Router, l.RouterID)) > 1 {
			continue // nothing shows which is the real one
		}
		s, leads := f.present(state.Record(l.SubnetID))
		switch held := f.rows.Gateway(f.router(l), l.NextHop).Row != nil; {
		case !leads && l.Owner == owner:
			d.Suspend(l.SubnetID, planner.RouterDetached)
		case !leads && held, inStep(l, s.Router.Gateways):
		default:
			refusal = cmp.Or(refusal, d.SetGateways(func(other leak.Leak) bool { return other.SubnetID == l.SubnetID }, s.Router.Gateways))
		}
	}
	f.resume(d, state.Suspended(), owner)
	return refusal
}

func concerned(state *planner.State, concern planner.Concern) (leaks []leak.Leak) {
	if concern.All {
		leaks = slices.Collect(state.Domain().All())
	}
	for _, id := range slices.Sorted(maps.Keys(concern.Subnets)) {
		if l, leaked := state.Domain().Lookup(id); leaked {
			leaks = append(leaks, l)
		}
	}
	return slices.DeleteFunc(leaks, func(l leak.Leak) bool { return !Made(l) })
}

func inStep(l leak.Leak, gateways []netip.Addr) bool {
	if l.GatewayLost {
		return !slices.ContainsFunc(gateways, func(g netip.Addr) bool { return g.Is4() == l.CIDR.Addr().Is4() })
	}
	return slices.Contains(gateways, l.NextHop)
}

// resume offers each switch's suspended leaks together, since the settings may admit a
// network only whole.
func (f *Finder) resume(d *planner.Draft, suspended []ledger.Record, owner string) {
	bySwitch := map[string][]leak.Subnet{}
	for _, r := range suspended {
		if !Made(r.Leak) || r.Leak.Owner != owner {
			continue
		}
		if s, leads := f.present(r); leads && s.ID == r.Leak.SubnetID {
			bySwitch[r.Leak.Switch] = append(bySwitch[r.Leak.Switch], s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(bySwitch)) {
		d.Resume(bySwitch[name]...)
	}
}

// present returns a record's subnet as it now is, and whether its router still leads there.
func (f *Finder) present(r ledger.Record) (leak.Subnet, bool) {
	router := f.router(r.Leak)
	s, exists := f.Of(f.rows.Switch(r.SwitchUUID), r.Leak.CIDR)
	if !exists || len(f.rows.Way(router, s.Switch, s.CIDR)) == 0 {
		return leak.Subnet{}, false
	}
	return f.through(s, router), true
}

// router returns the only router with the name that a leak has for it.
func (f *Finder) router(l leak.Leak) nb.Router {
	if named := f.rows.Named(wire.Router, l.RouterID); len(named) == 1 {
		return nb.Router{Row: named[0]}
	}
	return nb.Router{}
}
