package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// call is a method call, and its meaning in the model.
type call struct {
	method string
	writes bool
	// do makes the call. Its steps count when the error is nil or a refusal. For
	// an unknown outcome they say what a commit would do.
	do func(context.Context, *replica) ([]step, error)
}

func unknown(err error) bool { return errors.Is(err, lifecycle.ErrOutcomeUnknown) }

// refused reports whether err is a refusal that these subnets can meet.
func refused(err error) bool {
	return errors.Is(err, leak.ErrOverlap) || errors.Is(err, leak.ErrNoSwitch)
}

func reportOf(group int, res lifecycle.Result) report {
	return report{tableOf(group, res.Added...), tableOf(group, res.Changed...), tableOf(group, res.Removed...)}
}

// transition is the step of a write that was not refused.
func transition(group int, what string, res lifecycle.Result, err error, effect func(state) (state, bool)) step {
	r := reportOf(group, res)
	return step{group: group, text: fmt.Sprintf("%s: %v, error %v", what, r, err), mayLag: r == report{}, changes: r != report{}, next: func(s state) []state {
		next, ok := effect(s)
		if !ok || unknown(err) {
			return next.provided(ok)
		}
		return s.becomes(next, r)
	}}
}

// observation is a step that changes nothing.
func observation(group int, text string, holds func(state) bool) step {
	return step{group: group, text: text, mayLag: true, next: func(s state) []state { return s.provided(holds(s)) }}
}

// refusal is the step of a call that was refused: the reason must be true.
func refusal(group int, want placement, err error) step {
	var why *leak.Error
	var overlap *leak.OverlapError
	errors.As(err, &why)
	errors.As(err, &overlap)
	return observation(group, fmt.Sprintf("refusal of %v: %v", want, err), func(s state) bool {
		_, i := indexOf(why.SubnetID)
		if overlap == nil {
			return s.gone[want[i]]
		}
		_, other := indexOf(overlap.OtherID)
		return want[i] != 0 && collide[i][other] && (s.leaks[other].sw != 0 || want[other] != 0)
	})
}

func admission(r *replica, group int, want placement, res lifecycle.Result, err error) ([]step, error) {
	if refused(err) {
		return []step{refusal(group, want, err)}, err
	}
	return []step{transition(group, fmt.Sprint(r.owner, " leaks ", want), res, err, func(s state) (state, bool) { return s.admit(r.owner, want) })}, err
}

func removal(group int, what string, res lifecycle.Result, err error, match func(int, slot) bool) ([]step, error) {
	st := transition(group, what, res, err, func(s state) (state, bool) { return s.remove(match), true })
	st.mayLag = false // it always commits a fence
	return []step{st}, err
}

func enable(group int, want placement) call {
	return call{"Enable", true, func(ctx context.Context, r *replica) ([]step, error) {
		res, err := r.Enable(ctx, want.subnets(group)...)
		return admission(r, group, want, res, err)
	}}
}

func disable(group, subnet int) call {
	return call{"Disable", true, func(ctx context.Context, r *replica) ([]step, error) {
		res, err := r.Disable(ctx, subnetID(group, subnet))
		return removal(group, fmt.Sprint("Disable ", subnet), res, err, func(i int, _ slot) bool { return i == subnet })
	}}
}

func reconcile(group, subnet, sw int) call {
	var want placement
	want[subnet] = sw
	return call{"Reconcile", true, func(ctx context.Context, r *replica) ([]step, error) {
		res, err := r.Reconcile(ctx, subnetID(group, subnet), func(context.Context) (leak.Subnet, bool, error) {
			return want.subnets(group)[0], true, nil
		})
		return admission(r, group, want, res, err)
	}}
}

func networkDeleted(group, sw int) call {
	return call{"Handle", true, func(ctx context.Context, r *replica) ([]step, error) {
		res, err := r.Handle(ctx, lifecycle.NetworkDeleted{NetworkID: switchName(group, sw)})
		return removal(group, fmt.Sprint("NetworkDeleted ", sw), res, err, func(_ int, l slot) bool { return l.sw == sw })
	}}
}

func check(group int, want placement) call {
	return call{"Check", false, func(ctx context.Context, r *replica) ([]step, error) {
		err := r.Check(ctx, want.subnets(group)...)
		if refused(err) {
			return []step{refusal(group, want, err)}, err
		}
		return []step{observation(group, fmt.Sprint("Check passes ", want), func(s state) bool {
			_, ok := s.admit(r.owner, want)
			return ok
		})}, err
	}}
}

func lookup(group, subnet int) call {
	return call{"Lookup", false, func(ctx context.Context, r *replica) ([]step, error) {
		l, found, err := r.Lookup(ctx, subnetID(group, subnet))
		var got slot
		if found {
			got = tableOf(group, l)[subnet]
		}
		return []step{observation(group, fmt.Sprint("Lookup ", subnet, ": ", got), func(s state) bool { return s.leaks[subnet] == got })}, err
	}}
}

var list = call{"Leaks", false, func(ctx context.Context, r *replica) (steps []step, _ error) {
	leaks, err := r.Leaks(ctx)
	for group := range groups {
		got := tableOf(group, leaks...)
		steps = append(steps, observation(group, fmt.Sprint("Leaks: ", got), func(s state) bool { return s.leaks == got }))
	}
	return steps, err
}}

// upkeep is a write that may change rows, and no leak.
func upkeep(method string, do func(context.Context, *replica) (lifecycle.Result, error)) call {
	return call{method, true, func(ctx context.Context, r *replica) ([]step, error) {
		res, err := do(ctx, r)
		if unknown(err) {
			return nil, err
		}
		return upkeepSteps(method, res), err
	}}
}

func upkeepSteps(method string, res lifecycle.Result) (steps []step) {
	for group := range groups {
		steps = append(steps, transition(group, method, res, nil, func(s state) (state, bool) { return s, true }))
	}
	return steps
}

var repair = upkeep("Repair", func(ctx context.Context, r *replica) (lifecycle.Result, error) { return r.Repair(ctx) })

func advertise(mode leak.Advertise) call {
	return upkeep("Configure", func(ctx context.Context, r *replica) (lifecycle.Result, error) {
		return r.Configure(ctx, func(s *leak.Settings) { s.Advertise = mode })
	})
}

// syncTo has two steps in a group, since Sync guards only the switches of the
// leaks that it writes. Its refusals are true of the moment that it read, and
// its changes of the moment that it committed; a switch can come or go between.
func syncTo(want [groups]placement) call {
	return call{"Sync", true, func(ctx context.Context, r *replica) (steps []step, _ error) {
		var all []leak.Subnet
		for group, p := range want {
			all = append(all, p.subnets(group)...)
		}
		res, err := r.Sync(ctx, func(context.Context) ([]leak.Subnet, error) { return all, nil })
		for group, p := range want {
			if unknown(err) {
				steps = append(steps, unknownSync(group, r.owner, p))
			} else {
				steps = append(steps, knownSync(group, r.owner, p, res)...)
			}
		}
		return steps, err
	}}
}

func knownSync(group int, owner string, want placement, res lifecycle.Result) []step {
	r := reportOf(group, res)
	var refusals [subnets]bool
	var written placement
	for i := range subnets {
		refusals[i] = res.Refused[subnetID(group, i)] != nil
		written[i] = max(r.added[i].sw, r.changed[i].sw)
	}
	what := fmt.Sprint(owner, " syncs to ", want)
	return []step{
		observation(group, fmt.Sprintf("%s, planning %v and refusing %v", what, r, refusals), func(s state) bool {
			next, wantRefusals := s.sync(owner, want)
			return refusals == wantRefusals && s.becomes(next, r) != nil
		}),
		transition(group, what, res, nil, func(s state) (state, bool) { return s.prune(owner, want).admit(owner, written) }),
	}
}

// unknownSync may have refused any of the subnets, for we never heard.
func unknownSync(group int, owner string, want placement) step {
	return step{group: group, text: fmt.Sprint(owner, " may sync to ", want), next: func(s state) (states []state) {
		for refusals := range 1 << subnets {
			admitted := want
			for i := range subnets {
				if refusals>>i&1 == 1 {
					admitted[i] = 0
				}
			}
			if next, ok := s.prune(owner, want).admit(owner, admitted); ok {
				states = append(states, next)
			}
		}
		return states
	}}
}

func randomCall(rng *rand.Rand) call {
	group, subnet, sw := rng.IntN(groups), rng.IntN(subnets), 1+rng.IntN(switches)
	some := func(most int) (p placement) {
		for range 1 + rng.IntN(most) {
			p[rng.IntN(subnets)] = 1 + rng.IntN(switches)
		}
		return p
	}
	switch n := rng.IntN(100); {
	case n < 32:
		return enable(group, some(2))
	case n < 40:
		return reconcile(group, subnet, sw)
	case n < 62:
		return disable(group, subnet)
	case n < 66:
		return networkDeleted(group, sw)
	case n < 71:
		var want [groups]placement
		for g := range want {
			want[g] = some(4)
		}
		return syncTo(want)
	case n < 77:
		return repair
	case n < 79:
		return advertise(leak.Hosts)
	case n < 80:
		return advertise(leak.Prefixes)
	case n < 86:
		return check(group, some(2))
	case n < 94:
		return lookup(group, subnet)
	}
	return list
}
