package topology

import (
	"fmt"
	"strings"

	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Plan is one transaction, and what it means. The zero value changes nothing.
type Plan planner.Plan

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

// Steps returns the steps in order: removals, then the rest.
func (p Plan) Steps() []Step {
	var steps []Step
	for _, s := range planner.Plan(p).Steps() {
		steps = append(steps, Step{Action(s.Action), s.Object.String()})
	}
	return steps
}

// Empty reports whether the plan has no steps. Its transaction may still
// replace the ledger's revision.
func (p Plan) Empty() bool { return planner.Plan(p).Empty() }

// String lists the steps, one a line.
func (p Plan) String() string {
	if p.Empty() {
		return "no changes"
	}
	var lines []string
	for i, s := range p.Steps() {
		lines = append(lines, fmt.Sprintf("%d. %v", i+1, s))
	}
	return strings.Join(lines, "\n")
}

// Added returns the leaks that the plan starts, by ascending subnet ID.
func (p Plan) Added() []leak.Leak { return planner.Plan(p).Outcome().Added }

// Changed returns the leaks that the plan moves or alters, as they will be.
func (p Plan) Changed() []leak.Leak { return planner.Plan(p).Outcome().Changed }

// Removed returns the leaks that the plan ends or suspends.
func (p Plan) Removed() []leak.Leak { return planner.Plan(p).Outcome().Removed }

// Warnings returns what an operator should know about the plan, the worst first.
func (p Plan) Warnings() []leak.Finding { return planner.Plan(p).Outcome().Warnings }
