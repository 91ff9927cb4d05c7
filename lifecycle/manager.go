// Package lifecycle leaks subnets into a BGP router of an OVN Northbound
// database, and keeps them right. It is the only package that writes.
//
// Every method that writes takes the same steps: work out the wanted leaks,
// plan the difference, and commit it as one guarded transaction. If the guards
// fail, it reads again and starts over. So any number of managers, in any
// number of processes, can share a database.
//
// On an error nothing was written, unless it is [ErrOutcomeUnknown].
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// Transactor runs a transaction on the Northbound database. A libovsdb
// client.Client is one as it is, whatever its model. Any other must
// also report a failed operation or commit among the results, and not as an
// error: an error means that the outcome is unknown.
//
// Against a cluster, connect to the leader only: a follower can answer a read
// from the past. Writes are safe either way.
//
// One that also has the Stream method of an ovsclient.Conn lets [Manager.Run] follow
// the database live.
type Transactor interface {
	Transact(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)
}

// The defaults of [Config].
const (
	DefaultRouter = "bgp-lr-main"
	DefaultOwner  = "default"
)

// Config is what differs between managers. What must be the same for all of a
// router's managers is in [leak.Settings].
type Config struct {
	// Router is the name of the BGP router. Empty means [DefaultRouter].
	Router string
	// Owner names the leaks that Sync and Apply may remove. Replicas of one
	// host share an owner. Empty means [DefaultOwner].
	Owner string
	// Logger gets a line for each change with its cause, and for each row that is
	// repaired, up to 50 of each for one call. At debug level it gets each retry.
	// Nil discards them.
	Logger *slog.Logger
	// Observe, if set, is called as each method returns, from its goroutine.
	Observe func(Call)
}

// Call describes a finished call, for metrics.
type Call struct {
	Method       string // such as "Enable"
	Duration     time.Duration
	Attempts     int  // how many times it planned
	Transactions int  // round trips to the database
	Wrote        bool // it is known to have committed a write
	Err          error
}

// Finding is something that an operator should know.
type Finding = leak.Finding

// Result is what a call did, or for a dry run would do. Its lists of leaks are
// by ascending subnet ID.
//
// After an event or a repair, a host resets its own flags from Removed. After
// a Sync it should not: a wanted leak whose switch is gone is both removed and
// refused, and returns with the switch.
type Result struct {
	Plan                    topology.Plan
	Added, Changed, Removed []leak.Leak
	Refused                 map[string]error // Sync only, by subnet ID
	Warnings                []Finding

	// OperationResults are those of the operations of [Manager.With], once they have committed.
	OperationResults []ovsdb.OperationResult
}

// Both of these are safe to retry.
var (
	// ErrContended means that the database changed under every attempt.
	ErrContended error = engine.ErrContended
	// ErrOutcomeUnknown means that a write got no answer. It may have committed,
	// and may still, until this manager's next successful write call.
	ErrOutcomeUnknown error = engine.ErrOutcomeUnknown
)

// Manager manages the leaks of one BGP router. It is safe for concurrent use,
// starts no goroutine outside [Manager.Run], and needs no closing. Keep one for the
// life of the process: it remembers the rows, so that most calls take one round trip.
type Manager struct{ carrier }

// carrier holds the manager's engine, which does its I/O.
type carrier = engine.Carrier

// New returns a manager. It does no I/O.
func New(nb Transactor, cfg Config) (*Manager, error) {
	if nb == nil {
		return nil, errors.New("lifecycle: the Transactor is nil; pass a libovsdb client")
	}
	cfg.Router, cfg.Owner = cmp.Or(cfg.Router, DefaultRouter), cmp.Or(cfg.Owner, DefaultOwner)
	if err := cmp.Or(leak.ValidateName("the BGP router's name", cfg.Router), leak.ValidateName("the owner's name", cfg.Owner)); err != nil {
		return nil, err
	}
	logger := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("router", cfg.Router)
	config := engine.Config{Router: cfg.Router, Owner: cfg.Owner, Logger: logger}
	if cfg.Observe != nil {
		config.Observe = func(r engine.Report) { cfg.Observe(Call(r)) }
	}
	return &Manager{engine.Carry(engine.New(nb, config))}, nil
}

// DryRun returns a manager that plans as m does, and never writes.
func (m *Manager) DryRun() *Manager { return &Manager{engine.Carry(engine.Of(m).DryRun())} }

// With returns a manager for one call that writes. That call commits a host's own operations
// in the same transaction, ahead of its own writes, with the same retries and fence. If the call
// returns a refusal, they are not sent; a subnet in [Result.Refused] does not hold them back.
// If one of them fails, it returns a [*topology.OperationError]. Each further call on the
// returned manager would commit them again. The result's plan lists only ovnleak's own steps.
//
// The call plans as if the operations had already changed routers, switches and their ports, so
//
//	m.With(createSwitch...).Enable(ctx, subnet)
//	m.With(deleteSwitch...).Handle(ctx, NetworkDeleted{NetworkID: id})
//
// are each atomic. It foresees the effect of insertions, and of operations that pick a row by
// _uuid or by name alone. A libovsdb client's Create, and its Where on a model, make such
// operations. Calls that only read, such as [Manager.Discover], ignore them.
//
// After [ErrOutcomeUnknown] the operations may have committed. Look for your rows, and if they
// are there, repeat the call without them. That is also the error when a libovsdb client will not
// send an operation that its schema forbids, since it does not say that nothing was sent.
func (m *Manager) With(ops ...ovsdb.Operation) *Manager {
	return &Manager{engine.Carry(engine.Of(m).With(ops))}
}

func (m *Manager) begin(method string) *engine.Call { return engine.Of(m).Begin(method) }

func (m *Manager) change(ctx context.Context, method string, manner engine.Manner, want engine.Wanting) (Result, error) {
	result, _, err := engine.Of(m).Change(ctx, method, manner, want)
	return Result(result), err
}
