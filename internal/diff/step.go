package diff

import (
	"cmp"
	"fmt"
	"slices"
)

// Step is one change that an operator would recognise.
type Step struct {
	Action Action
	Object fmt.Stringer // put into words only when someone asks
	Subnet string       // the ID of the subnet that it serves, if any

	Damage  Damage // what it mends
	Problem string // the damage in words, where the object does not say enough
}

// Action is what a step does.
type Action string

// The actions.
const (
	Add    Action = "add"
	Change Action = "change"
	Remove Action = "remove"
)

// Damage is what someone else has done to our rows.
type Damage int

// The kinds of damage.
const (
	None     Damage = iota // the call asked for the step
	Missing                // something that we wrote is gone
	Altered                // a row of ours no longer does what it should
	Orphaned               // something that we wrote serves no leak
	Outdated               // traffic still flows, but a record's copy or the BGP router's option is wrong
)

// Phrase returns the object of a step, as [fmt.Sprintf] would format it.
func Phrase(format string, args ...any) fmt.Stringer { return phrase{format, args} }

type phrase struct {
	format string
	args   []any
}

func (p phrase) String() string { return fmt.Sprintf(p.format, p.args...) }

// Say adds a step to the plan.
func (t *Txn) Say(s Step) { t.steps = append(t.steps, s) }

// inOrder puts removals first. The steps of each subnet stay together, before
// those that serve no one subnet.
func inOrder(steps []Step) []Step {
	last := func(isLast bool) int {
		if isLast {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(steps, func(a, b Step) int {
		return cmp.Or(last(a.Action != Remove)-last(b.Action != Remove), last(a.Subnet == "")-last(b.Subnet == ""), cmp.Compare(a.Subnet, b.Subnet))
	})
	return steps
}
