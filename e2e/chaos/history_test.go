package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// step is what a call did to one group.
type step struct {
	group int
	text  string
	// next returns the states that the step can lead to: none, if the call could
	// not have answered as it did.
	next func(state) []state
	// mayLag says that the call may have committed nothing for this step, so that a
	// relay may have answered from its own rows.
	mayLag  bool
	changes bool // the call says that it changed a leak
}

// history holds the steps of all calls, with their times.
type history struct {
	start time.Time

	mu  sync.Mutex
	ops [groups][]porcupine.Operation
}

// add records steps that took effect between began and now.
func (h *history) add(began time.Time, steps ...step) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range steps {
		h.ops[s.group] = append(h.ops[s.group], porcupine.Operation{
			Input: s, Call: int64(began.Sub(h.start)), Return: int64(time.Since(h.start)),
		})
	}
}

var specification = porcupine.NondeterministicModel{
	Init: func() []any { return []any{state{}} },
	Step: func(from, input, _ any) (to []any) {
		for _, s := range input.(step).next(from.(state)) {
			to = append(to, s)
		}
		return to
	},
}

// addToAll records a step in every group.
func (h *history) addToAll(began time.Time, text string, next func(state) []state) {
	for group := range groups {
		h.add(began, step{group: group, text: text, next: next})
	}
}

// check returns an error unless a group's history is shown to be linearizable.
func (h *history) check(group int, limit time.Duration) error {
	ops := h.ops[group]
	switch result, info := porcupine.CheckOperationsVerbose(specification.ToModel(), ops, limit); result {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return fmt.Errorf("no order explains the %d steps of group %d:\n%s", len(ops), group, impasse(ops, info.PartialLinearizations()[0]))
	default:
		return fmt.Errorf("the %d steps of group %d were not decided in %v", len(ops), group, limit)
	}
}

// impasse prints the end of the longest order that works, and the steps that
// were due next.
func impasse(ops []porcupine.Operation, orders [][]int) string {
	longest := slices.MaxFunc(append(orders, nil), func(a, b []int) int { return len(a) - len(b) })
	var b strings.Builder
	show := func(verdict string, op porcupine.Operation) {
		fmt.Fprintf(&b, "  %-5s %v to %v: %s\n", verdict, time.Duration(op.Call), time.Duration(op.Return), op.Input.(step).text)
	}
	for _, i := range longest[max(0, len(longest)-8):] {
		show("fits", ops[i])
	}
	var rest []porcupine.Operation
	for i, op := range ops {
		if !slices.Contains(longest, i) {
			rest = append(rest, op)
		}
	}
	slices.SortFunc(rest, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
	for _, op := range rest {
		if op.Call <= rest[0].Return {
			show("stuck", op)
		}
	}
	return b.String()
}
