// Package planner decides what the ledger should say. It does no I/O.
//
// The ledger is one row that holds a BGP router's settings, and a record for each
// leaked subnet. It is the truth about what is leaked; routes and ports follow from it.
//
//	snapshot -> State -> Draft -> records -> wanted rows -> one transaction
//
// [Load] reads the ledger in a snapshot into a [State]. A [Draft] of that state takes
// a caller's wishes, such as [Draft.Enable], and refuses those that break a rule.
// [Draft.Plan] then has package desired work out the rows of the subnets that the
// draft touched, and package diff turn those and the records into operations.
//
// A record is in one of three conditions. It is alive while its switch exists, and
// only then is it a leak. It is dead once that switch is gone, until some call
// ends or suspends it. It is damaged if it cannot be read: nothing is admitted then, since
// it might overlap, and the record is left for a person to correct.
//
// A suspended leak has no rows and holds no range, but it is remembered for a week,
// in case its network was only away: see suspend.go.
//
// The ledger may also declare the BGP router itself: see base.go. It keeps its latest
// changes too: see history.go.
//
// If the ledger itself is deleted, it is lost. The copies of the records on our
// routes then stand in for it, but the settings are gone, so leaks can only end
// until [Draft.Configure] rebuilds it, or a [Copy] restores it.
package planner

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// State is a snapshot, and the ledger in it. It never changes, and is safe for
// concurrent use. A state and those planned from it share memory, so a small
// change to a large state is cheap.
type State struct {
	cloning sync.Mutex // to copy a B-tree is to write to it

	rows *nb.Snapshot
	header
	domain    *leak.Domain                     // the settings, and the leaks
	records   btree.Map[string, *record]       // by subnet ID, in any condition
	suspended btree.Map[string, ledger.Record] // by subnet ID
	related   btree.Set[string]                // which subnets depend on a switch or router: see [relations]
	usage     *desired.Usage
	damaged   []string // the IDs of the damaged records

	// strays are the IDs of the subnets whose routes no leak accounts for: the
	// record is dead or absent, or a route has a prefix other than the record's.
	strays btree.Set[string]
}

// header is what the ledger holds besides its settings and records.
type header struct {
	declared        *ledger.Base // nil if it declares no base
	declaredText    string
	added           ledger.Additions
	defaultDelivery leak.Delivery // what an unchosen delivery means

	unusable       error // the row is not a ledger that this release may touch
	settingsDamage error // why the settings or the additions cannot be read
	lost           bool
	restored       bool // the row has another UUID than when it was written
}

// record is one subnet's entry in the ledger. It never changes.
type record struct {
	ledger.Record        // for a damaged one, the copy on its route, if any
	text          string // as it is stored; empty until a plan stores it
	copied        bool   // the ledger is lost, and this is the copy on a route
	dead          bool
	damage        error
}

func (r *record) alive() bool { return r != nil && !r.dead && r.damage == nil }

// readable reports whether the record or its copy says what its leak was.
func (r *record) readable() bool { return r != nil && r.SwitchUUID != "" }

func (s *State) clone() *State {
	s.cloning.Lock()
	defer s.cloning.Unlock()
	return &State{
		rows: s.rows, header: s.header, domain: s.domain.Clone(), records: *s.records.Copy(),
		usage: s.usage.Clone(), damaged: s.damaged, strays: *s.strays.Copy(), suspended: *s.suspended.Copy(), related: *s.related.Copy(),
	}
}

// WithRows returns s with a snapshot that differs only in other people's rows.
func (s *State) WithRows(rows *nb.Snapshot) *State {
	next := s.clone()
	next.rows = rows
	return next
}

// Rows returns the snapshot.
func (s *State) Rows() *nb.Snapshot { return s.rows }

// Domain returns the settings and the leaks. The caller must not change it.
func (s *State) Domain() *leak.Domain { return s.domain }

// World returns what package desired needs to know.
func (s *State) World() desired.World {
	return desired.World{
		Rows: s.rows, Settings: s.domain.Settings, Added: s.added, Usage: s.usage,
		SettingsUnknown: s.lost || s.settingsDamage != nil,
		Upgraded:        s.domain.Settings.Delivery == 0 && s.defaultDelivery == leak.DeliveryProvider,
	}
}

// Record returns the record of a leak in [State.Domain].
func (s *State) Record(subnetID string) ledger.Record { return s.record(subnetID).Record }

func (s *State) record(subnetID string) *record {
	r, _ := s.records.Get(subnetID)
	return r
}

// setRecord replaces a subnet's record, or with nil removes it. A damaged record
// counts as a user of its ports, which must not go before a person has looked.
func (s *State) setRecord(subnetID string, r *record) {
	s.relate(subnetID, false)
	defer s.relate(subnetID, true)
	if old := s.record(subnetID); old.readable() && !old.dead {
		s.usage.Count(old.Record, -1)
	}
	if r.readable() && !r.dead {
		s.usage.Count(r.Record, +1)
	}
	if r == nil {
		s.records.Delete(subnetID)
	} else {
		s.records.Set(subnetID, r)
	}
}

func (s *State) ledgerName() string { return ledger.Name(s.rows.BGPRouter().Name) }

// ledgerRow returns the ledger's row, or nil.
func (s *State) ledgerRow() *nb.Row {
	for _, row := range s.rows.Named(wire.AddressSet, s.ledgerName()) {
		return row
	}
	return nil
}

// Present returns an error unless the database has the BGP router or its ledger.
func (s *State) Present() error {
	router := s.rows.BGPRouter().Name
	if s.ledgerRow() != nil || s.lost || len(s.rows.Named(wire.Router, router)) > 0 {
		return nil
	}
	return finding.Refusal(leak.ErrNoBGPRouter, "check its name and the database's address, create it with init, or set advertise to external", "there is no BGP router %q", router)
}

// NeedsEveryRow reports whether the state is wrong unless its snapshot has every switch.
// Otherwise it needs only those that the ledger names by UUID.
func (s *State) NeedsEveryRow() bool { return s.restored || s.lost }

// HasLedger reports whether the database has the ledger's row.
func (s *State) HasLedger() bool { return s.ledgerRow() != nil }

// Settings returns the stored settings, or the zero value if there never were any.
func (s *State) Settings() (leak.Settings, error) {
	if err := s.settingsKnown(); err != nil {
		return leak.Settings{}, err
	}
	return s.domain.Settings.Clone(), nil
}

// Leaks returns the leaks by ascending subnet ID. If some records are damaged, it
// returns the rest and an [leak.ErrLedgerDamaged].
func (s *State) Leaks() ([]leak.Leak, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	return slices.Collect(s.domain.All()), s.recordsKnown()
}

// Lookup returns the leak of a subnet, and whether it has one.
func (s *State) Lookup(subnetID string) (leak.Leak, bool, error) {
	if s.unusable != nil {
		return leak.Leak{}, false, s.unusable
	}
	if r := s.record(subnetID); r != nil && r.damage != nil {
		return leak.Leak{}, false, r.damage
	}
	l, ok := s.domain.Lookup(subnetID)
	return l, ok, nil
}

// Confirm returns guards that hold while the settings, and what Lookup says of
// these subnets, are still true. It returns nil when only a new state can tell.
func (s *State) Confirm(subnetIDs ...string) []ovsdb.Operation {
	if s.ledgerRow() == nil || s.admitting() != nil {
		return nil
	}
	var facts diff.Facts
	s.relyOnLedger(&facts, subnetIDs)
	for _, id := range subnetIDs {
		if r := s.record(id); r.alive() {
			facts.Unchanged(s.rows.Row(r.SwitchUUID))
		}
	}
	return facts.Guards()
}

// relyOnLedger notes the ledger's revision, which every manager replaces when it
// writes. People who edit the ledger by hand do not, so it also notes the settings
// and the records of some subnets.
func (s *State) relyOnLedger(facts *diff.Facts, subnetIDs []string) {
	row := s.ledgerRow()
	switch {
	case row == nil:
		facts.Named(wire.AddressSet, s.ledgerName())
		return
	case row.ExternalID(ledger.KeyRevision) == "":
		facts.Unchanged(row, "external_ids")
		return
	}
	keys := []string{ledger.KeyVersion, ledger.KeyRevision, ledger.KeySettings}
	for _, id := range subnetIDs {
		keys = append(keys, ledger.LeakPrefix+id, ledger.SuspendedPrefix+id)
	}
	facts.Unchanged(row, "name")
	for _, key := range keys {
		if text, stored := row.Get("external_ids").Lookup(key); stored {
			facts.Includes(row, "external_ids", nb.Value{{Key: key, Value: text}})
		}
	}
}

// Waiting returns the IDs of the managers that are waiting for their turn to write.
func (s *State) Waiting() (ids []string) {
	for _, pair := range s.ledgerRow().Get("external_ids").Under(ledger.QueuePrefix) {
		if s.unusable == nil {
			ids = append(ids, strings.TrimPrefix(pair.Key, ledger.QueuePrefix))
		}
	}
	return ids
}

// settingsKnown returns why the settings are unknown, or nil.
func (s *State) settingsKnown() error {
	switch {
	case s.unusable != nil:
		return s.unusable
	case s.settingsDamage != nil:
		return s.settingsDamage
	case s.lost:
		return finding.Refusal(leak.ErrLedgerLost, "configure them again, which rebuilds the ledger from the routes",
			"the settings in address set %s are gone, though BGP router %q had some", s.ledgerName(), s.rows.BGPRouter().Name)
	}
	return nil
}

// recordsKnown returns the damage of some record, or nil.
func (s *State) recordsKnown() error {
	if len(s.damaged) > 0 {
		return s.record(s.damaged[0]).damage
	}
	return nil
}

// admitting returns why nothing at all can be admitted, or nil.
func (s *State) admitting() error {
	return cmp.Or(s.settingsKnown(), s.recordsKnown(), s.routerFault())
}

// routerFault returns why the BGP router has no row, or nil if it has one or none is needed.
func (s *State) routerFault() error {
	bgp := s.rows.BGPRouter()
	if s.external() {
		return nil
	}
	if s.declared != nil && errors.Is(bgp.Fault(), leak.ErrNoBGPRouter) {
		return finding.Refusal(leak.ErrNoBGPRouter, "run a repair, which makes it again", "BGP router %q has been deleted", bgp.Name)
	}
	return bgp.Fault()
}
