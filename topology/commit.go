package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Operations returns the transaction: [Plan.Guards], then [Plan.Writes].
func (p Plan) Operations() []ovsdb.Operation { return planner.Plan(p).Operations() }

// Guards returns the operations that fail if the database is not as the plan assumes.
// In a larger transaction they must come first, since a host's own writes could fail them.
func (p Plan) Guards() []ovsdb.Operation {
	guards, _, _ := planner.Plan(p).Split()
	return slices.Clone(guards)
}

// Writes returns the operations that make the changes, led by any that [State.With] added.
// They may come anywhere after the guards, in the same transaction.
func (p Plan) Writes() []ovsdb.Operation {
	_, writes, _ := planner.Plan(p).Split()
	return slices.Clone(writes)
}

// ErrStale means that a plan's guard failed, because the rows have changed since they
// were read. Nothing was written. Read and plan again.
var ErrStale = errors.New("the rows have changed since the plan was made")

// OperationError is the failure of an operation that a host added with [State.With] or
// lifecycle.Manager.With. Nothing was written.
type OperationError struct {
	// Index counts among the host's operations. It is -1 if the transaction as a whole
	// broke a constraint, as with a port whose name is taken.
	Index int
	// Code and Details are the server's words. A wait that does not hold has "timed out".
	Code, Details string
}

func (e *OperationError) Error() string {
	if e.Index < 0 {
		return fmt.Sprintf("the database rejected the transaction with the host's operations: %s: %.300q", e.Code, e.Details)
	}
	return fmt.Sprintf("the database rejected the host's operation %d: %s: %.300q", e.Index, e.Code, e.Details)
}

// Reason returns a word for [leak.Reason].
func (*OperationError) Reason() string { return "HostOperation" }

// Check takes the results of a transaction that began with the plan's guards, and returns
// nil if it committed. A failed guard gives [ErrStale], and no other failure does. If the
// writes came next, a failed operation of [State.With] gives an [*OperationError].
func (p Plan) Check(results []ovsdb.OperationResult) error {
	guards, writes, hostOps := planner.Plan(p).Split()
	err := wire.Check(len(guards)+len(writes), results)
	switch failed := (*wire.OpError)(nil); {
	case !errors.As(err, &failed):
	case failed.Index < len(guards) && failed.Guard:
		return fmt.Errorf("%w, in %s", ErrStale, guards[failed.Index].Table)
	case failed.Index >= len(guards) && failed.Index < len(guards)+hostOps:
		return &OperationError{failed.Index - len(guards), failed.Err, failed.Details}
	}
	return err
}
