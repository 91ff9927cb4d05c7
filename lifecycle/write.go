package lifecycle

import (
	"context"
	"fmt"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Check reports whether [Manager.Enable] would succeed now.
func (m *Manager) Check(ctx context.Context, subnets ...leak.Subnet) error {
	_, err := m.DryRun().change(ctx, "Check", engine.FromCache, engine.Fixed(enabling(subnets)))
	return err
}

// Enable leaks the subnets, all or none. It moves a leak whose CIDR, switch or
// gateway has changed, restores its missing rows, and never removes one.
func (m *Manager) Enable(ctx context.Context, subnets ...leak.Subnet) (Result, error) {
	return m.change(ctx, "Enable", engine.FromCache, engine.Fixed(enabling(subnets)))
}

func enabling(subnets []leak.Subnet) engine.Intent {
	return engine.Intent{Subnets: subnets, Draft: func(d *planner.Draft) error { return d.Enable(subnets...) }}
}

// Disable ends the leaks of these subnets, whoever owns them. A subnet that is
// not leaked is no error, and neither is a switch or BGP router that is gone.
// It writes even then, so that no earlier call can commit late and undo it.
func (m *Manager) Disable(ctx context.Context, subnetIDs ...string) (Result, error) {
	return m.change(ctx, "Disable", engine.FromCache, func(context.Context, *planner.State) (engine.Intent, error) { return disabling(subnetIDs...) })
}

func disabling(subnetIDs ...string) (engine.Intent, error) {
	return engine.Intent{Draft: func(d *planner.Draft) error { return d.Disable(planner.Requested, subnetIDs...) }}, validateIDs("a subnet's ID", subnetIDs...)
}

func validateIDs(what string, ids ...string) error {
	for _, id := range ids {
		if err := leak.ValidateName(what, id); err != nil {
			return err
		}
	}
	return nil
}

// Reconcile makes one subnet leaked or not, as want says, whoever owns its leak.
// A refusal, or an error from want, writes nothing: an existing leak stays, and
// the route of one that ended with its switch waits for a Sync or Repair. A leak
// whose router has only lost or changed its gateway is never refused: it follows
// as it would a [GatewaySet], with warnings.
//
// want is called on every attempt, after the ledger's revision is read, so a
// retry never replays stale intent. It must not call a method of m that writes.
//
// For a subnet that should not be leaked it is [Manager.Disable], which always
// replaces the ledger's revision. A host that resyncs many such subnets should use
// [Manager.Sync]. Otherwise a call that changes nothing writes nothing, so it cannot
// stop a write that another manager planned from an older answer. Replicas that
// share a store close that gap by calling again until the plan is empty.
func (m *Manager) Reconcile(ctx context.Context, subnetID string, want func(context.Context) (s leak.Subnet, leaked bool, err error)) (Result, error) {
	return m.change(ctx, "Reconcile", engine.FromCache, func(ctx context.Context, _ *planner.State) (engine.Intent, error) {
		if want == nil {
			return engine.Intent{}, errNil("want")
		}
		switch s, leaked, err := want(ctx); {
		case err != nil:
			return engine.Intent{}, err
		case !leaked:
			return disabling(subnetID)
		case s.ID != subnetID:
			return engine.Intent{}, &leak.Error{
				SubnetID: subnetID, Cause: leak.ErrBadInput,
				Problem: fmt.Sprintf("want returned subnet %.255q instead", s.ID), Remedy: "return the subnet that was asked for",
			}
		default:
			return engine.Intent{Subnets: []leak.Subnet{s}, Draft: func(d *planner.Draft) error { return d.Reconcile(s) }}, nil
		}
	})
}

// Sync makes what want returns the leaks of this manager's owner, and repairs
// their rows. It removes first, keeps leaks in place over newcomers, and admits
// those by ascending ID. A refused subnet is listed in [Result.Refused], keeps
// any leak that it has, and does not stop the rest. That leak still follows its
// router's gateway, so that it never points at an address that was given up.
//
// To keep the leak of a subnet that the host cannot read now, return it with
// only its ID, which is refused. want is called as in [Manager.Reconcile].
func (m *Manager) Sync(ctx context.Context, want func(context.Context) ([]leak.Subnet, error)) (Result, error) {
	return m.sync(ctx, engine.FromDatabase, want)
}

func (m *Manager) sync(ctx context.Context, manner engine.Manner, want func(context.Context) ([]leak.Subnet, error)) (Result, error) {
	var refused map[string]error
	res, err := m.change(ctx, "Sync", manner, func(ctx context.Context, _ *planner.State) (engine.Intent, error) {
		if want == nil {
			return engine.Intent{}, errNil("want")
		}
		subnets, err := want(ctx)
		return engine.Intent{Draft: func(d *planner.Draft) (err error) {
			refused, err = d.Sync(subnets)
			return err
		}}, err
	})
	if err == nil && len(refused) > 0 {
		res.Refused = refused
	}
	return res, err
}

// Apply makes these the settings, and these the leaks of this manager's owner,
// in one transaction. Unlike [Manager.Sync], it is all or nothing.
func (m *Manager) Apply(ctx context.Context, settings leak.Settings, subnets []leak.Subnet) (Result, error) {
	return m.apply(ctx, "Apply", func(s *leak.Settings) { *s = settings.Clone() }, subnets)
}

// ApplyLeaks is [Manager.Apply] under the stored settings, which it never writes.
func (m *Manager) ApplyLeaks(ctx context.Context, subnets []leak.Subnet) (Result, error) {
	return m.apply(ctx, "ApplyLeaks", nil, subnets)
}

func (m *Manager) apply(ctx context.Context, method string, edit func(*leak.Settings), subnets []leak.Subnet) (Result, error) {
	return m.change(ctx, method, engine.FromDatabase, engine.Fixed(engine.Intent{Draft: func(d *planner.Draft) error { return d.Apply(edit, subnets) }}))
}

// Repair makes the rows match the ledger, the base's too: it restores what is missing or
// altered, and removes orphans. It suspends the leaks whose switch is gone: see [Manager.Suspended].
func (m *Manager) Repair(ctx context.Context) (Result, error) {
	return m.change(ctx, "Repair", engine.FromDatabase, engine.Fixed(engine.Intent{Draft: (*planner.Draft).Repair}))
}

// Configure changes the settings, and converts the leaks in the same
// transaction. edit gets a copy of the stored settings on every attempt.
// Settings that would break a leak are refused.
//
// If the ledger is lost, Configure rebuilds it from the routes. edit then
// starts from the zero settings, in the advertise mode that the rows show. So
// a host that does not set them all should first see that [Manager.Settings]
// succeeds, or it would drop the others, such as the reserved ranges.
func (m *Manager) Configure(ctx context.Context, edit func(*leak.Settings)) (Result, error) {
	return m.change(ctx, "Configure", engine.FromDatabase, func(context.Context, *planner.State) (engine.Intent, error) {
		if edit == nil {
			return engine.Intent{}, errNil("edit")
		}
		return engine.Intent{Draft: func(d *planner.Draft) error { return d.Configure(edit) }}, nil
	})
}

func errNil(what string) error {
	return &leak.Error{Cause: leak.ErrBadInput, Problem: what + " is nil", Remedy: "pass one"}
}
