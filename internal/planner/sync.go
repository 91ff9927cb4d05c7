package planner

import (
	"errors"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
)

// Sync makes want the leaks of the draft's owner, as far as the rules allow,
// and repairs their rows. It returns the refusals by subnet ID; a refused
// subnet keeps any leak that it has.
//
// Removals come first. Leaks that stay then keep their place over those that
// move, and those over newcomers, which are admitted by ascending ID.
func (d *Draft) Sync(want []leak.Subnet) (refused map[string]error, err error) {
	if err := d.next.settingsKnown(); err != nil {
		return nil, err
	}
	d.RestoreBase()
	if want, err = d.removeOthersThan(want); err != nil {
		return nil, err
	}
	run := syncer{Draft: d, refused: map[string]error{}, bySwitch: map[string][]leak.Subnet{}}
	var staying, moving, coming []leak.Subnet
	for _, s := range want {
		switch l, leaked := d.next.domain.Lookup(s.ID); {
		case !leaked:
			coming = append(coming, s)
		case l.CIDR == s.CIDR:
			staying = append(staying, s)
		default:
			moving = append(moving, s)
		}
		if d.next.domain.Settings.WholeNetworksOnly && s.Validate() == nil {
			run.bySwitch[s.Network.Switch] = append(run.bySwitch[s.Network.Switch], s)
		}
	}
	for _, s := range staying {
		run.one(s)
	}
	run.together(moving)
	for _, s := range coming {
		run.one(s)
	}
	d.repair(d.owns)
	d.warnOfSiblings(slices.DeleteFunc(want, func(s leak.Subnet) bool { return run.refused[s.ID] != nil }))
	return run.refused, nil
}

// removeOthersThan ends the owner's leaks that are not wanted, and returns a
// copy of want by ascending ID.
func (d *Draft) removeOthersThan(want []leak.Subnet) ([]leak.Subnet, error) {
	want = slices.SortedFunc(slices.Values(want), func(a, b leak.Subnet) int { return strings.Compare(a.ID, b.ID) })
	wanted := make(map[string]bool, len(want))
	for _, s := range want {
		if wanted[s.ID] {
			return nil, &leak.Error{SubnetID: s.ID, Cause: leak.ErrBadInput, Problem: "it is listed twice", Remedy: "list each subnet once"}
		}
		wanted[s.ID] = true
	}
	unwanted := func(l leak.Leak) bool { return d.owns(l) && !wanted[l.SubnetID] }
	for _, id := range append(d.matching(unwanted), d.next.suspendedMatching(unwanted)...) {
		if r := d.next.record(id); r == nil || r.damage == nil { // the owner of a damaged record is only a guess
			d.end(id, notListed)
		}
	}
	return want, nil
}

// syncer admits subnets, and notes the refusals instead of stopping at them.
type syncer struct {
	*Draft
	refused  map[string]error
	bySwitch map[string][]leak.Subnet // the wanted subnets, if networks must be leaked whole
}

// one admits a subnet, along with its siblings if it cannot be leaked without them.
func (run *syncer) one(s leak.Subnet) {
	err := run.admit(s)
	if errors.Is(err, leak.ErrPartialNetwork) && run.admit(run.bySwitch[s.Network.Switch]...) == nil {
		err = nil
	}
	if err == nil {
		return
	}
	// A leak that has only lost its gateway stays, so it is not refused.
	if followed := run.followDespiteRefusal(s); !followed || !errors.Is(err, leak.ErrNoGateway) {
		run.refused[s.ID] = err
	}
}

// together admits subnets at once, so that they can trade places. Those that are
// refused are taken out one by one, and tried alone afterwards.
func (run *syncer) together(subnets []leak.Subnet) {
	var left []leak.Subnet
	for {
		var refusal *leak.Error
		if !errors.As(run.admit(subnets...), &refusal) {
			break
		}
		i := max(0, slices.IndexFunc(subnets, func(s leak.Subnet) bool { return s.ID == refusal.SubnetID }))
		left = append(left, subnets[i])
		subnets = slices.Delete(subnets, i, i+1)
	}
	for _, s := range left {
		run.one(s)
	}
}
