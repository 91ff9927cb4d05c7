// Package planner plans the Northbound rows of leaked subnets. It does no I/O:
// queries go out as values, and results come in as values.
//
// [Query] asks for the rows, [Load] makes a [State] of the answer, a [Draft]
// of that state takes the wanted changes, and [Draft.Plan] gives the steps and
// the one transaction that makes them. Package lifecycle runs that loop, and
// package topology is the part of this one that hosts may rely on.
package planner

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// State is a snapshot of one BGP router's ledger and rows. It never changes,
// and is safe for concurrent use. A state and those planned from it share
// memory, so a small change to a large state is cheap.
type State struct {
	cloning sync.Mutex // to copy a B-tree is to write to it

	name   string // of the BGP router
	ledger ledgerRow
	router bgpRouter
	domain *leak.Domain // the settings, and the leaks that are alive

	records   btree.Map[string, *record] // by subnet ID
	damaged   []string                   // IDs of the records that cannot be read
	leftovers btree.Set[string]          // IDs with a dead record, or with routes and no record
	users     btree.Map[string, users]   // by switch name
	providers map[string]int             // how many leaks leave by each port

	routes   btree.Map[string, []route] // by subnet ID
	links    btree.Map[string, *link]   // by switch name; never changed in place
	switches btree.Map[string, string]  // name to UUID; "" when several have the name
	taken    map[string]bool            // other people's ports that are named like links

	refreshed       bool              // the records were read later than the rows
	doubtedSubnets  btree.Set[string] // those whose records had changed by then
	doubtedSwitches btree.Set[string] // and their switches
}

// ledgerRow is the ledger without its records.
type ledgerRow struct {
	uuid     string // empty when there is no row
	revision string
	unsealed map[string]string // all its keys, when it has no revision to guard
	settings string            // as stored
	addedRaw string
	added    map[string]ledger.Added
	waiting  []string

	foreign error // set when nothing in it can be trusted
	broken  error // set when its settings cannot be read
	lost    bool  // there were settings, and they are gone
}

// record is one subnet's entry in the ledger.
type record struct {
	leak   leak.Leak // of a damaged record: its route's copy, if any
	pin    string    // the switch's UUID
	text   string
	stored bool  // false: the ledger is lost, and this is a route's copy
	dead   bool  // the switch is gone
	damage error // why it cannot be read
}

func (r *record) alive() bool { return r != nil && !r.dead && r.damage == nil }

// users counts the leaks that need a switch's link.
type users struct {
	pin string
	n   int
}

func (s *State) clone() *State {
	s.cloning.Lock()
	defer s.cloning.Unlock()
	return &State{
		name: s.name, ledger: s.ledger, router: s.router, domain: s.domain.Clone(),
		records: *s.records.Copy(), damaged: s.damaged, leftovers: *s.leftovers.Copy(),
		users: *s.users.Copy(), providers: maps.Clone(s.providers),
		routes: *s.routes.Copy(), links: *s.links.Copy(), switches: *s.switches.Copy(), taken: s.taken,
		refreshed: s.refreshed, doubtedSubnets: *s.doubtedSubnets.Copy(), doubtedSwitches: *s.doubtedSwitches.Copy(),
	}
}

func (s *State) record(subnetID string) *record {
	r, _ := s.records.Get(subnetID)
	return r
}

func (s *State) link(sw string) link {
	if l, ok := s.links.Get(sw); ok {
		return *l
	}
	return link{}
}

// setRecord replaces a subnet's record, or with nil removes it.
func (s *State) setRecord(subnetID string, r *record) {
	s.count(s.record(subnetID), -1)
	s.count(r, +1)
	if r == nil {
		s.records.Delete(subnetID)
	} else {
		s.records.Set(subnetID, r)
	}
}

func (s *State) count(r *record, delta int) {
	if r == nil || r.dead || r.pin == "" {
		return
	}
	s.providers[r.leak.Provider] += delta
	u, _ := s.users.Get(r.leak.Switch)
	if u.n+delta == 0 {
		s.users.Delete(r.leak.Switch)
	} else {
		s.users.Set(r.leak.Switch, users{r.pin, u.n + delta})
	}
}

// Settings returns the stored settings, or the zero value if there never were any.
func (s *State) Settings() (leak.Settings, error) {
	if err := s.settingsKnown(); err != nil {
		return leak.Settings{}, err
	}
	return s.domain.Settings.Clone(), nil
}

// Leaks returns the leaks by ascending subnet ID, without those that ended
// with their switch. If some records cannot be read, it returns the rest and
// an [leak.ErrLedgerDamaged].
func (s *State) Leaks() ([]leak.Leak, error) {
	if s.ledger.foreign != nil {
		return nil, s.ledger.foreign
	}
	return slices.Collect(s.domain.All()), s.recordsKnown()
}

// Lookup returns the leak of a subnet.
func (s *State) Lookup(subnetID string) (leak.Leak, bool, error) {
	if s.ledger.foreign != nil {
		return leak.Leak{}, false, s.ledger.foreign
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
	if s.ledger.uuid == "" || s.admitting() != nil {
		return nil
	}
	var guards []ovsdb.Operation
	records := map[string]string{}
	for _, id := range subnetIDs {
		if r := s.record(id); r.alive() {
			guards = append(guards, wire.Exists(wire.Switch, r.pin))
			records[ledger.LeakPrefix+id] = r.text
		}
	}
	return append(guards, s.ledgerGuard(records))
}

// Waiting returns the IDs of the writers that were waiting for their turn.
func (s *State) Waiting() []string { return slices.Clone(s.ledger.waiting) }

func (s *State) settingsKnown() error {
	switch {
	case s.ledger.foreign != nil:
		return s.ledger.foreign
	case s.ledger.broken != nil:
		return s.ledger.broken
	case s.ledger.lost:
		return &leak.Error{
			Cause:   leak.ErrLedgerLost,
			Problem: fmt.Sprintf("the settings in address set %s are gone, though BGP router %q had some", ledger.Name(s.name), s.name),
			Remedy:  "configure them again, which rebuilds the ledger from the routes",
		}
	}
	return nil
}

func (s *State) recordsKnown() error {
	if len(s.damaged) > 0 {
		return s.record(s.damaged[0]).damage
	}
	return nil
}

// admitting reports whether the ledger and the router allow admission at all.
func (s *State) admitting() error {
	if err := s.settingsKnown(); err != nil {
		return err
	}
	if err := s.recordsKnown(); err != nil {
		return err
	}
	return s.router.fault
}
