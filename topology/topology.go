// Package topology plans the Northbound rows of leaked subnets. It does no I/O:
// queries go out as values, and results come in as values.
//
// Most hosts meet only [Plan], in the results of package lifecycle. A host that
// must put a leak into a transaction of its own runs [Query], gives the answer
// to [Load], and commits the operations of a plan. If a guard fails, it starts
// again. What a lifecycle.Manager adds is then up to that host: retries, a
// cache, fairness among writers, and a fence against its own late commits.
package topology

import (
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Query returns the transaction whose results [Load] takes. It only reads. Its
// length and content may change between releases.
func Query(router string) []ovsdb.Operation { return nb.Query(router) }

// State is a snapshot of one BGP router's ledger and rows. Make one with [Load].
// It never changes, and is safe for concurrent use.
type State struct{ rows *planner.State }

// Load makes a state of the results of [Query]. It fails only when the query
// did: whatever is wrong with the rows is part of the state.
func Load(router string, results []ovsdb.OperationResult) (*State, error) {
	rows, err := nb.Load(router, nb.Query(router), results)
	if err != nil {
		return nil, err
	}
	return &State{planner.Load(rows)}, nil
}

// Settings returns the stored settings, or the zero value if there never were any.
func (s *State) Settings() (leak.Settings, error) { return s.rows.Settings() }

// Leaks returns the leaks by ascending subnet ID. If some records cannot be
// read, it returns the rest and an [leak.ErrLedgerDamaged].
func (s *State) Leaks() ([]leak.Leak, error) { return s.rows.Leaks() }

// Enable plans to leak the subnets, all or none, with owner as the owner of
// those that are new.
func (s *State) Enable(owner string, subnets ...leak.Subnet) (Plan, error) {
	if err := leak.ValidateName("the owner's name", owner); err != nil {
		return Plan{}, err
	}
	d := s.rows.Draft(owner, time.Now())
	return planOf(d, d.Enable(subnets...))
}

// Disable plans to end the leaks of these subnets.
func (s *State) Disable(subnetIDs ...string) (Plan, error) {
	d := s.rows.Draft("", time.Now())
	return planOf(d, d.Disable(subnetIDs...))
}

// Repair plans to make the rows match the ledger.
func (s *State) Repair() (Plan, error) {
	d := s.rows.Draft("", time.Now())
	return planOf(d, d.Repair())
}

func planOf(d *planner.Draft, refusal error) (Plan, error) {
	if refusal != nil {
		return Plan{}, refusal
	}
	return Plan(d.Plan()), nil
}
