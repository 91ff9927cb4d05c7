package planner

import (
	"errors"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// Draft collects wanted changes to a state. After an error, or after
// [Draft.Plan], it must be dropped. It is not safe for concurrent use.
type Draft struct {
	before, next *State
	owner, actor string
	now          time.Time

	touched     map[string]bool // the IDs of the subnets whose rows the plan must look at
	foundByName map[string]bool // the names of the switches that admission looked up
	admitted    []string        // the IDs of the subnets that passed admission
	repairing   bool            // the plan must also look for rows that belong to no subnet
	fence       bool
	warnings    finding.List

	// Up to two stages come before the leaks' rows: a host's operations, and the base.
	earlier  diff.Plan    // what they do
	original *nb.Snapshot // the rows before them
	hostOps  int          // how many of earlier's writes are the host's
	laid     bool         // the base has been laid

	labels diff.Labels // the host's external IDs for our rows

	// The history gives these as the reasons for changes.
	causes    map[string]Cause // by subnet ID
	baseCause Cause
}

// Draft starts a change, whose new leaks belong to owner. now dates its changes,
// and expires old suspended leaks.
func (s *State) Draft(owner string, now time.Time) *Draft {
	d := &Draft{before: s, next: s.clone(), original: s.rows, owner: owner, actor: owner, now: now, touched: map[string]bool{}, foundByName: map[string]bool{}}
	d.label(s.domain.Settings)
	return d
}

// label has our rows carry the external IDs of some settings, in place of the stored ones.
func (d *Draft) label(settings leak.Settings) {
	d.labels = diff.Labels{Old: nb.Map(d.before.domain.Settings.ExternalIDs), New: nb.Map(settings.ExternalIDs)}
}

// Fence makes the plan replace the ledger's revision even if it changes
// nothing else, so that no transaction sent earlier can still commit.
func (d *Draft) Fence() { d.fence = true }

// Enable leaks the subnets, all or none, and moves those that have changed.
func (d *Draft) Enable(subnets ...leak.Subnet) error {
	if err := d.admit(subnets...); err != nil {
		return err
	}
	d.warnOfSiblings(subnets)
	return nil
}

func (d *Draft) warnOfSiblings(subnets []leak.Subnet) {
	for _, s := range subnets {
		d.warnings.AddRefusal(leak.Warning, d.next.domain.CheckSiblings(s))
	}
}

// Disable ends the leaks of these subnets, and removes whatever rows they have.
// It fences, so that an earlier Enable cannot commit late and undo it.
func (d *Draft) Disable(cause Cause, subnetIDs ...string) error {
	d.Fence()
	for _, id := range subnetIDs {
		d.end(id, cause)
	}
	return d.before.unusable
}

// DisableFunc ends the leaks that match, suspended or not.
func (d *Draft) DisableFunc(cause Cause, match func(leak.Leak) bool) error {
	return d.Disable(cause, append(d.matching(match), d.next.suspendedMatching(match)...)...)
}

// Repair makes the rows match the ledger, and suspends the leaks whose switch is gone.
func (d *Draft) Repair() error { return d.RepairWithin(Concern{All: true}) }

// RepairWithin is [Draft.Repair] for the subnets that some changes concern.
func (d *Draft) RepairWithin(concern Concern) error {
	if err := d.next.settingsKnown(); err != nil {
		return err
	}
	if concern.All {
		d.RestoreBase()
	}
	if fault := d.next.routerFault(); fault != nil && d.next.domain.Len()+d.next.suspended.Len() > 0 {
		return fault
	}
	if concern.All {
		d.repair(everyLeak)
	}
	for id := range concern.Subnets {
		d.repairSubnet(id)
		if r, suspended := d.next.suspended.Get(id); suspended && d.expired(r) {
			d.because(id, notReturned)
			d.next.setSuspended(id, nil)
		}
	}
	return nil
}

// RepairAfter repairs the rows after a batch of events. refusal is the first error
// that those events gave, if any. Ending a leak is never refused, so if the events
// ended one, a cloud that is not ready for the rest is only a warning.
func (d *Draft) RepairAfter(refusal error, concern Concern) error {
	if refusal == nil {
		refusal = d.RepairWithin(concern)
	}
	if errors.Is(refusal, leak.ErrNotReady) && d.next.domain.Len() < d.before.domain.Len() {
		d.warnings.AddRefusal(leak.Broken, refusal)
		return nil
	}
	return refusal
}

func everyLeak(leak.Leak) bool { return true }

func (d *Draft) owns(l leak.Leak) bool { return l.Owner == d.owner }

// repair touches the leaks that match, so that the plan looks at their rows, and
// removes the routes that have no record.
func (d *Draft) repair(match func(leak.Leak) bool) {
	d.repairing = true
	for _, id := range d.next.strays.Keys() {
		if d.next.record(id) == nil {
			d.remove(id)
		}
	}
	for _, id := range d.next.damaged {
		d.warnings.AddRefusal(leak.Broken, d.next.record(id).damage)
	}
	for _, id := range d.matching(match) {
		d.repairSubnet(id)
	}
	d.expire(match)
}

// repairSubnet touches one subnet, whatever its record's condition.
func (d *Draft) repairSubnet(id string) {
	switch r := d.next.record(id); {
	case r == nil:
		d.remove(id)
	case r.dead:
		d.Suspend(id, switchVanished)
	case r.alive():
		l := r.Leak
		if provider, err := d.next.domain.Provider(l); err == nil {
			l.Provider = provider
		} else if d.next.rows.BGPRouter().Row != nil {
			d.warnings.AddRefusal(leak.Broken, err)
		}
		d.update(l)
	}
}

// matching returns the IDs of the records that match, in any condition.
func (d *Draft) matching(match func(leak.Leak) bool) (ids []string) {
	d.next.records.Scan(func(id string, r *record) bool {
		if r.readable() && match(r.Leak) {
			ids = append(ids, id)
		}
		return true
	})
	return ids
}

// end ends a subnet's leak for good.
func (d *Draft) end(id string, cause Cause) {
	d.because(id, cause)
	d.remove(id)
	d.next.setSuspended(id, nil)
}

// remove takes away a subnet's record and rows. A damaged record loses its rows and stays, since
// it may be all that shows what somebody meant.
func (d *Draft) remove(id string) {
	d.touched[id] = true
	d.next.domain.Delete(id)
	if r := d.next.record(id); r != nil && r.damage != nil && !r.copied {
		d.next.setRecord(id, &record{text: r.text, damage: r.damage})
		d.warnings.AddRefusal(leak.Broken, r.damage)
		return
	}
	d.next.setRecord(id, nil)
	d.next.damaged = slices.DeleteFunc(slices.Clone(d.next.damaged), func(other string) bool { return other == id })
}

// update changes a leak in ways that need no admission: not its prefix or switch.
func (d *Draft) update(l leak.Leak) {
	r := d.next.record(l.SubnetID).Record
	r.Leak = l
	d.keep(d.next.withDelivery(r))
}

// keep makes r the record of its subnet, whose prefix is known to be free.
func (d *Draft) keep(r ledger.Record) {
	id := r.Leak.SubnetID
	d.touched[id] = true
	if d.next.external() {
		r = d.next.withRouterSeen(r)
	}
	if l, _ := d.next.domain.Lookup(id); l != r.Leak {
		_ = d.next.domain.Put(r.Leak) // it cannot overlap, since it takes its own place
	}
	if old := d.next.record(id); !old.alive() || old.Record != r {
		d.next.setRecord(id, &record{Record: r})
	}
}
