package planner

import (
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Rows can vanish without anyone wanting a leak to end: a database is emptied and
// filled again, or a cloud deletes a router to make it anew. So a leak whose switch
// has merely gone is suspended. Its rows go at once, it holds no range, and callers
// hear that it was removed, but its record is kept under another key.
//
// Asking ends a leak for good, suspended or not. Nothing here resumes one by itself,
// since a new switch with an old name may be another tenant's. A caller that knows its
// IDs are never reused does that with [Draft.Resume].

// suspension is how long a suspended record is kept.
const suspension = 7 * 24 * time.Hour

// Suspended returns the records of the suspended leaks, by ascending subnet ID.
func (s *State) Suspended() []ledger.Record { return s.suspended.Values() }

// Dormant returns the suspended records, and the dead ones, which the next repair will suspend.
func (s *State) Dormant() []ledger.Record {
	records := s.Suspended()
	for _, id := range s.strays.Keys() {
		if r := s.record(id); r != nil && r.dead {
			records = append(records, r.Record)
		}
	}
	return records
}

// dormant returns a subnet's record if that is suspended or dead.
func (s *State) dormant(subnetID string) (ledger.Record, bool) {
	if r := s.record(subnetID); r != nil && r.dead {
		return r.Record, true
	}
	return s.suspended.Get(subnetID)
}

// LeaksOf returns what the leaks of some records last were.
func LeaksOf(records []ledger.Record) (leaks []leak.Leak) {
	for _, r := range records {
		leaks = append(leaks, r.Leak)
	}
	return leaks
}

// SuspendedRecord returns the record of a suspended leak, and whether there is one.
func (s *State) SuspendedRecord(subnetID string) (ledger.Record, bool) {
	return s.suspended.Get(subnetID)
}

// SuspendedFinding tells of a suspended leak.
func SuspendedFinding(r ledger.Record) leak.Finding {
	var list finding.List
	list.Add(leak.Suspended, leak.Warning, r.Leak.SubnetID,
		"its switch or router vanished, so %v is not leaked, and is remembered until %s; restore them, or stop leaking it",
		r.Leak.CIDR, r.SuspendedAt.Add(suspension).Format(time.RFC3339))
	return list[0]
}

// loadSuspended ignores a record that cannot be read, which blocks nothing and never resumes.
func (s *State) loadSuspended(id, text string) {
	if r, err := ledger.DecodeRecord(id, text); err == nil {
		s.setSuspended(id, &r)
	} else {
		s.setSuspended(id, nil)
	}
}

// setSuspended replaces a subnet's suspended record, or with nil removes it.
func (s *State) setSuspended(id string, r *ledger.Record) {
	if _, had := s.suspended.Get(id); !had && r == nil {
		return
	}
	s.relate(id, false)
	if r == nil {
		s.suspended.Delete(id)
	} else {
		s.suspended.Set(id, *r)
	}
	s.relate(id, true)
}

func (s *State) suspendedMatching(match func(leak.Leak) bool) (ids []string) {
	for _, r := range s.Suspended() {
		if match(r.Leak) {
			ids = append(ids, r.Leak.SubnetID)
		}
	}
	return ids
}

// Suspend suspends the leak of a subnet whose record is alive or dead.
func (d *Draft) Suspend(subnetID string, cause Cause) {
	d.because(subnetID, cause)
	r := d.next.record(subnetID).Record
	r.SuspendedAt = stamp(d.now)
	d.remove(subnetID)
	d.next.setSuspended(subnetID, &r)
	d.warnings = append(d.warnings, SuspendedFinding(r))
}

// Resume admits dormant leaks again, each for its old owner. They are of one network,
// which the settings may admit only whole. Those that are refused stay dormant, with
// a warning.
func (d *Draft) Resume(subnets ...leak.Subnet) {
	old := map[string]ledger.Record{}
	subnets = slices.DeleteFunc(slices.Clone(subnets), func(s leak.Subnet) bool {
		r, dormant := d.next.dormant(s.ID)
		old[s.ID] = r
		return !dormant || d.expired(r)
	})
	togetherRefused := d.admit(subnets...) != nil
	for _, s := range subnets {
		if togetherRefused {
			if err := d.admit(s); err != nil {
				d.warnings.AddRefusal(leak.Warning, err)
				continue
			}
		}
		r := d.next.record(s.ID).Record
		r.Leak.Owner, r.RestoredFrom, r.Origin = old[s.ID].Leak.Owner, old[s.ID].RestoredFrom, old[s.ID].Origin // nobody has asked for it anew
		d.because(s.ID, returned)
		d.keep(r)
	}
}

func (d *Draft) expired(r ledger.Record) bool {
	return !r.SuspendedAt.IsZero() && d.now.Sub(r.SuspendedAt) > suspension
}

// expire ends the suspended leaks that match, and have been kept long enough.
func (d *Draft) expire(match func(leak.Leak) bool) {
	for _, r := range slices.DeleteFunc(d.next.Suspended(), func(r ledger.Record) bool { return !d.expired(r) || !match(r.Leak) }) {
		d.touched[r.Leak.SubnetID] = true
		d.because(r.Leak.SubnetID, notReturned)
		d.next.setSuspended(r.Leak.SubnetID, nil)
	}
}

// neutronRouter returns the UUID of a leak's router if that is Neutron's, and otherwise "".
func (s *State) neutronRouter(l leak.Leak) string {
	if named := s.rows.Named(wire.Router, nb.NeutronPrefix+l.RouterID); len(named) == 1 {
		return named[0].UUID()
	}
	return ""
}

// PinRouter records that a leak's router has been seen attached, as the row with this UUID.
func (d *Draft) PinRouter(subnetID, uuid string) {
	if r := d.next.record(subnetID); r.alive() && r.RouterUUID != uuid && d.next.settingsKnown() == nil {
		pinned := r.Record
		pinned.RouterUUID = uuid
		d.keep(d.next.withDelivery(pinned))
	}
}
