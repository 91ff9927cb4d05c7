package planner

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// The ledger may declare a base: a BGP router of our own, with its provider ports and
// uplinks. The leaks' rows rest on those, so a plan that changes them has two stages.
// The first lays the base. The draft then goes on as if that had been committed, and the
// second stage does the rest. The two commit as one transaction.
//
// [Draft.RestoreBase] works on any snapshot. The calls that change the declaration, here
// and in uplinks.go, need one of [nb.AuditQuery].

// Base returns the base, or nil. One that the ledger does not declare yet is there
// all the same, if the rows show it. The caller must not change it.
func (s *State) Base() *ledger.Base {
	if s.declared != nil || s.unusable != nil || s.settingsDamage != nil {
		return s.declared
	}
	return s.World().UndeclaredBase()
}

// RestoreBase makes the rows match the base, and has the ledger declare one that it lacks.
// A repair of every leak does that too.
func (d *Draft) RestoreBase() {
	if d.laid || d.next.unusable != nil || d.next.settingsDamage != nil {
		return
	}
	if base := d.next.Base(); base != nil {
		d.baseCause = foundInRows
		d.warnOfFaults(d.lay(base, base))
	}
}

// Rebased returns the ledger as it was before the draft, with the rows as they are once
// the base has been laid. Whatever the draft compares with "before" is that state.
func (d *Draft) Rebased() *State { return d.before }

// lay plans the first stage, and moves the draft onto the rows that follow from it. It
// returns a fault for each part that it had to leave out. A draft lays at most once.
func (d *Draft) lay(before, after *ledger.Base) (faults []error) {
	change := desired.BaseChange{Before: before, After: after, Labels: d.labels}
	if after != nil {
		change.Text = d.next.declaredText
		if after != d.next.declared {
			change.Text = ledger.EncodeBase(*after, change.Text)
		}
	}
	txn, faults := d.next.World().LayBase(change)
	d.laid, d.next.declared, d.next.declaredText = true, after, change.Text
	if !txn.Writes() && change.Text == d.before.declaredText {
		return faults
	}
	if router := d.before.rows.BGPRouter().Row; after == nil && d.before.rows.InBase(router) {
		txn.Facts.Unchanged(router, routerChildren...)
	}
	d.earlier = txn.PlanAfter(d.original, d.earlier)
	rows := d.original.With(d.earlier.Change)
	d.before, d.next.rows = d.before.WithRows(rows), rows
	for _, s := range []*State{d.before, d.next} {
		s.domain.BGPRouter = s.World().AdmissionView()
	}
	return faults
}

func (d *Draft) warnOfFaults(faults []error) {
	for _, fault := range faults {
		d.warnings.AddRefusal(leak.Broken, fault)
	}
}

// mayDeclare returns why the base cannot change now, or nil. A ledger that has lost its
// settings can take one, since the router may have gone with them.
func (s *State) mayDeclare() error {
	return cmp.Or(s.unusable, s.settingsDamage, s.World().CheckOwnRouter())
}

// declare makes this the base, unless the rows speak against it. With force, a chassis
// may leave though traffic depends on it.
func (d *Draft) declare(base ledger.Base, force bool) error {
	if err := cmp.Or(d.next.mayDeclare(), base.Validate()); err != nil {
		return err
	}
	old := d.next.Base()
	base = base.Completed(old)
	after := &base
	if old != nil && ledger.EncodeBase(*old, "") == ledger.EncodeBase(base, "") {
		after = old
	}
	if isNew := old == nil || old.VRF != base.VRF || d.next.rows.BGPRouter().Row == nil; isNew && base.VRF != 0 {
		if err := d.next.World().CheckVRF(base.VRF); err != nil {
			return err
		}
	}
	faults := d.lay(old, after)
	old = cmp.Or(old, &ledger.Base{})
	// A fault refuses the change, unless that takes uplinks away, which must always be possible.
	if shrinks := len(base.Uplinks) < len(old.Uplinks); len(faults) > 0 && !shrinks {
		return faults[0]
	}
	d.warnOfFaults(faults)
	return cmp.Or(d.checkAddresses(old), d.checkUplinks(old, force))
}

// checkAddresses refuses a new provider address that is in use, and warns of one that
// a physical router is likely to have.
func (d *Draft) checkAddresses(old *ledger.Base) error {
	rows := d.next.rows
	for i, p := range d.next.declared.Providers {
		isKnown := func(q leak.ProviderNetwork) bool {
			return ledger.SameNetwork(p, q) && slices.Equal(q.Addresses, p.Addresses)
		}
		if slices.ContainsFunc(old.Providers, isKnown) {
			continue
		}
		if err := d.next.CheckProviderAddresses(i); err != nil {
			return err
		}
		for _, gateway := range rows.GatewaysOn(d.next.providerSegment(i)) {
			for _, route := range nb.As[nb.Route](rows.Children(rows.RouterOf(gateway).Row, "static_routes")) {
				for _, own := range p.Addresses {
					if route.Prefix().Bits() == 0 && route.NextHop() == own.Addr() && d.next.providerSegment(i).Physical != "" {
						d.warnings.Add(leak.DefaultGateway, leak.Warning, "",
							"%v is the tenants' default gateway, so the BGP router now answers for it; that is right if no physical router has it, "+
								"and otherwise run init --replace with a free address of that network", own.Addr())
					}
				}
			}
		}
	}
	return nil
}

func (s *State) providerSegment(i int) nb.Segment {
	bgp := s.rows.BGPRouter()
	return s.rows.SegmentOf(bgp.Port(desired.ProviderNames(bgp.Name, s.Base(), i).RouterPort))
}

// CheckProviderAddresses refuses the base's i'th provider network, if another port or
// a NAT rule there has one of its addresses.
func (s *State) CheckProviderAddresses(i int) error {
	return s.checkUnoccupied(s.providerSegment(i), s.Base().Providers[i].Addresses)
}

func (s *State) checkUnoccupied(segment nb.Segment, addresses []netip.Prefix) error {
	occupants := s.rows.Occupants(segment)
	for _, own := range addresses {
		for _, other := range occupants[own.Addr()] {
			if other.Router.Row != s.rows.BGPRouter().Row {
				return finding.Refusal(leak.ErrAddressTaken, "give the BGP router an address that is free, and outside the cloud's pools",
					"the BGP router's address %v belongs to %s", own.Addr(), other.Name)
			}
		}
	}
	return nil
}

// changeBase declares a base, and brings the leaks onto it. It refuses one that would break a leak.
func (d *Draft) changeBase(base ledger.Base, force bool) error {
	before := d.next.clone()
	if err := d.declare(base, force); err != nil || d.next.lost {
		return err
	}
	return d.keepLeaks(before)
}

// keepLeaks brings the leaks of an earlier state onto the new base. Beyond what a change of
// settings is refused for, it refuses to part a provider port from the gateways that it serves.
func (d *Draft) keepLeaks(before *State) error {
	if err := d.convert(before.domain); err != nil {
		return err
	}
	old := before.Base()
	if old == nil || slices.EqualFunc(old.Providers, d.next.declared.Providers, ledger.SameNetwork) {
		return nil
	}
	for l := range d.next.domain.All() {
		if r := before.record(l.SubnetID); r.alive() {
			if err := unlessAlready(d.next.SegmentMismatch(d.next.Record(l.SubnetID)), before.SegmentMismatch(r.Record)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Init declares a base, unless the BGP router exists. If an earlier base has lost its
// router, whatever this one leaves out stays as it was: the table, the later provider
// networks, the uplinks and the advertising of NAT.
func (d *Draft) Init(base ledger.Base) error {
	if err := base.Validate(); err != nil {
		return err
	}
	if len(d.next.rows.Named(wire.Router, d.next.rows.BGPRouter().Name)) > 0 {
		if d.hostOps > 0 {
			return d.next.unusable // a plan could not carry them
		}
		return nil
	}
	if old := d.next.Base(); old != nil {
		base.VRF, base.AdvertiseNAT = cmp.Or(base.VRF, old.VRF), base.AdvertiseNAT || old.AdvertiseNAT
		if len(base.Uplinks) == 0 {
			base.Uplinks = old.Uplinks
		}
		if len(base.Providers) == 1 {
			base.Providers = append(slices.Clip(base.Providers), slices.DeleteFunc(slices.Clone(old.Providers[1:]), func(p leak.ProviderNetwork) bool {
				return ledger.SameNetwork(p, base.Providers[0])
			})...)
		}
	}
	return d.changeBase(base, false)
}

// EditBase declares what edit makes of the base, or of the zero value if there is none.
func (d *Draft) EditBase(edit func(ledger.Base) ledger.Base) error {
	return d.changeBase(edit(cmp.Or(d.next.Base(), &ledger.Base{}).Clone()), false)
}

// ApplyWithBase is [Draft.Apply] on a base. With nil, the present one stays.
func (d *Draft) ApplyWithBase(base *ledger.Base, edit func(*leak.Settings), subnets []leak.Subnet) error {
	if base == nil {
		return d.Apply(edit, subnets)
	}
	before := d.next.clone()
	if edit != nil {
		settings := before.domain.Settings.Clone()
		edit(&settings)
		d.label(settings)
	}
	if err := d.declare(*base, false); err != nil {
		return err
	}
	if err := d.Apply(edit, subnets); err != nil {
		return err
	}
	return d.keepLeaks(before) // for the leaks of other owners
}

// routerChildren are the columns by which a router keeps rows alive.
var routerChildren = []string{"ports", "static_routes", "policies", "nat"}

// Deinit removes the base. It refuses while a leak remains, or someone else's row would go too.
func (d *Draft) Deinit() error {
	s, bgp := d.next, d.next.rows.BGPRouter()
	if err := s.mayRemoveBase(); err != nil {
		return err
	}
	if n := s.domain.Len() + s.suspended.Len() + len(s.damaged); n > 0 {
		return finding.Refusal(leak.ErrInUse, `end them first, as by applying a file with "leaks: []"`, "BGP router %q still has %d leaks, active or suspended", bgp.Name, n)
	}
	for _, column := range routerChildren {
		for _, child := range bgp.Get(column) {
			if row := s.rows.Row(child.Key); s.rows.InBase(bgp.Row) && !s.rows.InBase(row) && !s.rows.IsOurs(row) {
				return finding.Refusal(leak.ErrInUse, "remove that first", "someone else's row %s is in the %s of BGP router %q, and would be deleted with it", child.Key, column, bgp.Name)
			}
		}
	}
	d.Fence()
	d.lay(cmp.Or(s.Base(), &ledger.Base{}), nil)
	for _, sw := range d.next.rows.BaseRows() {
		d.warnings.Add(leak.Orphan, leak.Warning, "", "%v stays, since someone else has a port on it; remove that, and run deinit again", sw)
	}
	d.repair(everyLeak)
	return nil
}

// mayRemoveBase returns why the base's rows may not be removed, or nil. A base that is
// declared can go even if someone else's router has since taken its name.
func (s *State) mayRemoveBase() error {
	err := s.mayDeclare()
	if s.declared != nil && errors.Is(err, leak.ErrNameTaken) {
		return nil
	}
	return err
}

// storeBase writes the declaration to the ledger, if it has changed.
func (w *ledgerWriter) storeBase() {
	before, after := w.before.declaredText, w.next.declaredText
	step := diff.Step{Action: diff.Change, Object: diff.Phrase("record of the base")}
	switch {
	case before == after:
		return
	case after == "":
		step.Action, w.dropped = diff.Remove, append(w.dropped, ledger.KeyBase)
	case before == "":
		step.Action = diff.Add
		fallthrough
	default:
		w.keys[ledger.KeyBase] = after
	}
	w.txn.Say(step)
}
