package topology

import (
	"fmt"
	"slices"
	"strings"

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

// Action is what a step does.
type Action string

// The actions.
const (
	Add    Action = "add"
	Change Action = "change"
	Remove Action = "remove"
)

// Step is one change that an operator would recognise.
type Step struct {
	Action Action
	Object string // for people: its wording may change, and names in it are quoted
}

func (s Step) String() string { return string(s.Action) + " " + s.Object }

// step is a Step that is put into words only when someone asks.
type step struct {
	action Action
	object func() string
}

// Steps returns the steps in order: removals, then the rest.
func (p Plan) Steps() []Step {
	var steps []Step
	for _, s := range p.steps {
		steps = append(steps, Step{s.action, s.object()})
	}
	return steps
}

// Empty reports whether the plan has no steps. It may still hold a fence.
func (p Plan) Empty() bool { return len(p.steps) == 0 }

// String lists the steps, one a line.
func (p Plan) String() string {
	if p.Empty() {
		return "no changes"
	}
	lines := make([]string, len(p.steps))
	for i, s := range p.Steps() {
		lines[i] = fmt.Sprintf("%d. %v", i+1, s)
	}
	return strings.Join(lines, "\n")
}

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
