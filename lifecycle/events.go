package lifecycle

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Event is something that happened in the host's model. The types in this
// package are the only ones.
type Event interface {
	validate() error
	draft(*planner.Draft) error
}

// Handle makes the leaks follow an event, whoever owns them. An event that
// concerns no leak is no error.
func (m *Manager) Handle(ctx context.Context, e Event) (Result, error) {
	return m.change(ctx, "Handle", engine.FromCache, func(context.Context, *planner.State) (engine.Intent, error) {
		if err := validateEvents(e); err != nil {
			return engine.Intent{}, err
		}
		return engine.Intent{Draft: e.draft}, nil
	})
}

// CatchUp is [Manager.Repair] for a host that may have missed events. It shows
// missed the leaks, handles the events that it returns, and repairs, all in one
// transaction. So it never restores a route that one of them would have ended
// or moved.
//
// Teardown is never refused: when an event ends a leak and the rest cannot be
// done, the refusal is a warning. missed is called as want is in [Manager.Reconcile].
func (m *Manager) CatchUp(ctx context.Context, missed func(context.Context, []leak.Leak) ([]Event, error)) (Result, error) {
	return m.change(ctx, "CatchUp", engine.FromDatabase, func(ctx context.Context, state *planner.State) (engine.Intent, error) {
		if missed == nil {
			return engine.Intent{}, errNil("missed")
		}
		leaks, _ := state.Leaks() // the repair tells of any that cannot be read
		events, err := missed(ctx, leaks)
		if err != nil {
			return engine.Intent{}, err
		}
		return engine.Intent{Draft: func(d *planner.Draft) error {
			var refusal error
			for _, e := range events {
				refusal = cmp.Or(refusal, e.draft(d))
			}
			return d.RepairAfter(refusal, planner.Concern{All: true})
		}}, validateEvents(events...)
	})
}

func validateEvents(events ...Event) error {
	for _, e := range events {
		if v := reflect.ValueOf(e); e == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return errNil("the event")
		}
		if err := e.validate(); err != nil {
			return err
		}
	}
	return nil
}

// InterfaceRemoved ends the leaks of these subnets, if they go through this
// router. One interface can carry several IPv6 subnets.
type InterfaceRemoved struct {
	RouterID  string
	SubnetIDs []string
}

func (e InterfaceRemoved) validate() error {
	if len(e.SubnetIDs) == 0 {
		return &leak.Error{Cause: leak.ErrBadInput, Problem: "the removed interface has no subnets", Remedy: "list them in SubnetIDs"}
	}
	return cmp.Or(validateIDs("the router's ID", e.RouterID), validateIDs("a subnet's ID", e.SubnetIDs...))
}

func (e InterfaceRemoved) draft(d *planner.Draft) error {
	return d.DisableFunc(planner.InterfaceRemoved, func(l leak.Leak) bool { return l.RouterID == e.RouterID && slices.Contains(e.SubnetIDs, l.SubnetID) })
}

// SubnetDeleted ends the subnet's leak.
type SubnetDeleted struct{ SubnetID string }

func (e SubnetDeleted) validate() error { return validateIDs("the subnet's ID", e.SubnetID) }

func (e SubnetDeleted) draft(d *planner.Draft) error {
	return d.Disable(planner.SubnetDeleted, e.SubnetID)
}

// NetworkDeleted ends the leaks of the network's subnets.
type NetworkDeleted struct{ NetworkID string }

func (e NetworkDeleted) validate() error { return validateIDs("the network's ID", e.NetworkID) }

func (e NetworkDeleted) draft(d *planner.Draft) error {
	return d.DisableFunc(planner.NetworkDeleted, func(l leak.Leak) bool { return l.NetworkID == e.NetworkID })
}

// RouterDeleted ends the leaks that go through the router.
type RouterDeleted struct{ RouterID string }

func (e RouterDeleted) validate() error { return validateIDs("the router's ID", e.RouterID) }

func (e RouterDeleted) draft(d *planner.Draft) error {
	return d.DisableFunc(planner.RouterDeleted, through(e.RouterID))
}

// GatewayRemoved keeps the router's leaks, and marks them as having lost their
// gateway. Their traffic is dropped until a [GatewaySet].
type GatewayRemoved struct{ RouterID string }

func (e GatewayRemoved) validate() error { return validateIDs("the router's ID", e.RouterID) }

func (e GatewayRemoved) draft(d *planner.Draft) error {
	return d.SetGateways(through(e.RouterID), nil)
}

// GatewaySet makes the next hops of the router's leaks follow its addresses. A
// leak that can use none of them has lost its gateway, with a warning.
type GatewaySet struct {
	RouterID string
	Gateways []netip.Addr // all that it now has
}

func (e GatewaySet) validate() error { return validateIDs("the router's ID", e.RouterID) }

func (e GatewaySet) draft(d *planner.Draft) error {
	return d.SetGateways(through(e.RouterID), e.Gateways)
}

func through(routerID string) func(leak.Leak) bool {
	return func(l leak.Leak) bool { return l.RouterID == routerID }
}
