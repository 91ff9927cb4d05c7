// Package topology plans the Northbound rows of leaked subnets. It does no I/O:
// queries go out as values, and results come in as values.
//
// Most hosts meet only [Plan], in the results of package lifecycle, whose Manager.With
// also puts a leak and a host's own rows into one transaction. A host that must send the
// transaction itself runs [Query], gives the answer to [Load], and commits the operations
// of a plan. If [Plan.Check] says that a guard failed, it starts again. What a
// lifecycle.Manager adds is then up to that host: retries, a cache, fairness among
// writers, and a fence against its own late commits.
//
// Each planning method of a [State] does what the manager's method of that name does, and
// is described there.
package topology

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Owns reports whether a row with these external IDs is ovnleak's: its ledger, or a
// router, switch, port, route, policy or BFD session that it made. A host's clean-up must
// spare those.
func Owns(externalIDs map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(externalIDs)), func(key string) bool { return strings.HasPrefix(key, "ovnleak:") })
}

// Query returns the transaction whose results [Load] takes. It only reads. Its
// length and content may change between releases.
func Query(router string) []ovsdb.Operation { return nb.AuditQuery(router) }

// State is a snapshot of one BGP router's ledger and rows. Make one with [Load].
// It never changes, and is safe for concurrent use.
type State struct {
	rows    *planner.State
	hostOps []ovsdb.Operation
	actor   string
}

// Load makes a state of the results of [Query]. It fails only when the query
// did: whatever is wrong with the rows is part of the state.
func Load(router string, results []ovsdb.OperationResult) (*State, error) {
	rows, err := nb.Load(router, Query(router), results)
	if err != nil {
		return nil, err
	}
	return &State{rows: planner.Load(rows)}, nil
}

// With returns a state whose plans include a host's own operations, and allow for what
// those do to routers and switches. lifecycle.Manager.With has the details.
func (s *State) With(ops ...ovsdb.Operation) *State {
	return &State{s.rows, slices.Concat(s.hostOps, ops), s.actor}
}

// WithActor returns a state whose plans name who is behind them, as lifecycle.WithActor
// does. Without one, that is the owner, and nobody for a method that takes no owner.
func (s *State) WithActor(actor string) *State { return &State{s.rows, s.hostOps, actor} }

// History returns the latest changes, the oldest first: those of some subnets, or with none all.
func (s *State) History(subnetIDs ...string) ([]leak.Change, error) {
	return s.rows.History(subnetIDs...)
}

// Origin returns since when a subnet has been leaked, and by whom. It is zero unless the
// subnet has a leak, active or suspended.
func (s *State) Origin(subnetID string) leak.Origin { return s.rows.Origin(subnetID) }

// Settings returns the stored settings, or the zero value if there never were any.
func (s *State) Settings() (leak.Settings, error) { return s.rows.Settings() }

// Leaks returns the leaks by ascending subnet ID. If some records cannot be
// read, it returns the rest and an [leak.ErrLedgerDamaged].
func (s *State) Leaks() ([]leak.Leak, error) { return s.rows.Leaks() }

// Announcements returns the routes that a host's own BGP should announce.
func (s *State) Announcements() ([]leak.Announcement, error) { return s.rows.Announcements() }

// plan plans a wish that makes no new leak.
func (s *State) plan(wish func(*planner.Draft) error) (Plan, error) { return s.planAs("", wish) }

// planFor plans a wish whose new leaks belong to an owner.
func (s *State) planFor(owner string, wish func(*planner.Draft) error) (Plan, error) {
	if err := leak.ValidateName("the owner's name", owner); err != nil {
		return Plan{}, err
	}
	return s.planAs(owner, wish)
}

func (s *State) planAs(owner string, wish func(*planner.Draft) error) (Plan, error) {
	d := s.rows.Draft(owner, time.Now())
	d.As(s.actor)
	d.After(s.hostOps)
	if err := wish(d); err != nil {
		return Plan{}, err
	}
	return Plan(d.Plan()), nil
}
