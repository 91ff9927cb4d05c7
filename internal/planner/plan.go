package planner

import (
	"iter"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/leak"
)

// Plan is one transaction, and what it means. The zero value changes nothing.
type Plan struct {
	steps          []step
	guards, writes []ovsdb.Operation
	nameGuards     []ovsdb.Operation // what the schema's indexes check at a commit
	guarded        bool
	next           *State
	outcome        Outcome
}

// Outcome is what a plan does to the leaks. Each list is by ascending subnet ID.
type Outcome struct {
	Added, Changed, Removed []leak.Leak
	Warnings                []leak.Finding
}

// The actions of steps.
const (
	Add    = "add"
	Change = "change"
	Remove = "remove"
)

// step is one change that an operator would recognise. It is put into words
// only when someone asks.
type step struct {
	action string
	object func() string
}

// Steps yields each step's action and object: removals, then the rest.
func (p Plan) Steps() iter.Seq2[string, string] {
	return func(yield func(action, object string) bool) {
		for _, s := range p.steps {
			if !yield(s.action, s.object()) {
				return
			}
		}
	}
}

// Empty reports whether the plan has no steps. It may still hold a fence.
func (p Plan) Empty() bool { return len(p.steps) == 0 }

// Operations returns the transaction: guards that fail if the database is not
// as the plan assumes, then the writes.
func (p Plan) Operations() []ovsdb.Operation { return slices.Concat(p.guards, p.writes) }

// Guards returns a transaction that writes nothing, and succeeds if the plan would.
func (p Plan) Guards() []ovsdb.Operation { return slices.Concat(p.guards, p.nameGuards) }

// Writes reports whether the transaction changes the database.
func (p Plan) Writes() bool { return len(p.writes) > 0 }

// Guarded reports whether the guards cover the rows that the plan relies on.
// If not, the plan is good only when made from a state that was just read. It
// is false for a plan about many subnets, where reading costs less.
func (p Plan) Guarded() bool { return p.guarded }

// Outcome returns what the plan does to the leaks.
func (p Plan) Outcome() Outcome { return p.outcome }

// Next returns the state that the database is in once the plan has committed.
func (p Plan) Next() *State { return p.next }
