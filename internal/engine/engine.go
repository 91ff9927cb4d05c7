// Package engine does the I/O of a lifecycle.Manager: it gets a state, has a plan made
// from it, commits the plan, and tries again if the rows have changed.
//
// A state comes from one of three places:
//
//   - a query of all that a plan can depend on, which is then cached. That needs
//     only transactions.
//   - a live view, while something has called [Engine.Follow].
//   - the rows around a few networks, after [Engine.Focus].
//
// Whichever it is, a plan's guards decide whether it commits.
package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// Config is lifecycle.Config, with its defaults filled in.
type Config struct {
	Router, Owner string
	Logger        *slog.Logger
	Observe       func(Report)
}

// Report converts to lifecycle.Call, which describes its fields.
type Report struct {
	Method       string
	Duration     time.Duration
	Attempts     int
	Transactions int
	Wrote        bool
	Err          error
}

// Result converts to lifecycle.Result, which describes its fields.
type Result struct {
	Plan                    topology.Plan
	Added, Changed, Removed []leak.Leak
	Refused                 map[string]error
	Warnings                []leak.Finding
	OperationResults        []ovsdb.OperationResult
}

// Package lifecycle exports and describes these.
var (
	ErrContended      error = &failure{"Contended", "the database kept changing, and nothing was written; try again"}
	ErrOutcomeUnknown error = &failure{"OutcomeUnknown", "the change may or may not have been made; try again"}
)

type failure struct{ reason, text string }

func (f *failure) Error() string  { return f.text }
func (f *failure) Reason() string { return f.reason }

// Engine manages the leaks of one BGP router. It is safe for concurrent use.
type Engine struct {
	*shared
	dryRun  bool
	hostOps []ovsdb.Operation // a host's own, for each change to commit
}

// shared is what an engine has in common with its dry runs.
type shared struct {
	db  live.Transactor
	cfg Config
	id  string // in the ledger's queue

	// cache is the last state that a query or a commit gave. It may be stale, and
	// is never trusted without guards.
	cache atomic.Pointer[planner.State]
	focus atomic.Pointer[focus]

	detailReads atomic.Int64

	following following
	listeners listeners
	keeper    keeper

	writer chan struct{} // holds a token while a call may write
	fenced bool          // nothing that we sent can still commit; guarded by writer
}

// New returns an engine. It does no I/O.
func New(db live.Transactor, cfg Config) Engine {
	return Engine{shared: &shared{db: db, cfg: cfg, id: wire.NewUUID(), writer: make(chan struct{}, 1)}}
}

// DryRun returns an engine that plans as e does, and never writes.
func (e Engine) DryRun() Engine { return Engine{e.shared, true, e.hostOps} }

// With returns an engine that commits a host's operations along with each change.
func (e Engine) With(ops []ovsdb.Operation) Engine {
	return Engine{e.shared, e.dryRun, slices.Concat(e.hostOps, ops)}
}

// Config returns the configuration.
func (e Engine) Config() Config { return e.cfg }

// Carrier is embedded in a lifecycle.Manager. Through it, this module's other packages
// reach a manager's engine with [Of], and the manager exports nothing for that.
type Carrier struct{ carried Engine }

// Carry returns the carrier of an engine.
func Carry(e Engine) Carrier { return Carrier{e} }

func (c Carrier) engine() Engine { return c.carried }

// Of returns the engine of a lifecycle.Manager.
func Of(manager interface{ engine() Engine }) Engine { return manager.engine() }

// State returns a state that was current at some moment of the call.
func (e Engine) State(ctx context.Context) (*planner.State, error) { return e.Begin("").Read(ctx) }

// Held returns the database for package neutron to read, about these subnets or with
// nil about all. Its rows are at hand if e is following or focused.
func (e Engine) Held(subnetIDs []string) live.Transactor {
	if !e.Live() && e.focus.Load() == nil {
		return e.db
	}
	return live.Held{Transactor: e.db, SubnetIDs: subnetIDs, Rows: func(ctx context.Context) (*nb.Snapshot, error) {
		state, err := e.State(ctx)
		if err != nil {
			return nil, err
		}
		return state.Rows(), nil
	}}
}

func (e Engine) isLedger() []ovsdb.Condition {
	return []ovsdb.Condition{wire.Equal("name", ledger.Name(e.cfg.Router))}
}
