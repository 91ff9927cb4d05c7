package topology

import (
	"net/netip"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Enable plans to leak the subnets, all or none, with owner as the owner of
// those that are new.
func (s *State) Enable(owner string, subnets ...leak.Subnet) (Plan, error) {
	return s.planFor(owner, func(d *planner.Draft) error { return d.Enable(subnets...) })
}

// Reconcile is [State.Enable] for one subnet, except that its leak follows a gateway
// that was lost or changed, where Enable would refuse.
func (s *State) Reconcile(owner string, subnet leak.Subnet) (Plan, error) {
	return s.planFor(owner, func(d *planner.Draft) error { return d.Reconcile(subnet) })
}

// Disable plans to end the leaks of these subnets.
func (s *State) Disable(subnetIDs ...string) (Plan, error) {
	return s.plan(func(d *planner.Draft) error { return d.Disable(planner.Requested, subnetIDs...) })
}

// DisableFunc plans to end the leaks that match, suspended or not. It serves for the
// events in which an interface, a network or a router is deleted.
func (s *State) DisableFunc(match func(leak.Leak) bool) (Plan, error) {
	return s.plan(func(d *planner.Draft) error { return d.DisableFunc(planner.Requested, match) })
}

// SetGateways plans for the leaks through a router to follow its present addresses.
// With none, they have lost their gateway.
func (s *State) SetGateways(routerID string, gateways ...netip.Addr) (Plan, error) {
	return s.plan(func(d *planner.Draft) error {
		return d.SetGateways(func(l leak.Leak) bool { return l.RouterID == routerID }, gateways)
	})
}

// Sync plans to make these the leaks of an owner, as far as the rules allow. It returns
// the refusals by subnet ID.
func (s *State) Sync(owner string, subnets []leak.Subnet) (plan Plan, refused map[string]error, err error) {
	plan, err = s.planFor(owner, func(d *planner.Draft) (err error) {
		refused, err = d.Sync(subnets)
		return err
	})
	return plan, refused, err
}

// Apply plans to make these the settings, and the leaks of an owner, all or nothing. With
// nil settings, the stored ones stay.
func (s *State) Apply(owner string, settings *leak.Settings, subnets []leak.Subnet) (Plan, error) {
	var edit func(*leak.Settings)
	if settings != nil {
		edit = func(stored *leak.Settings) { *stored = settings.Clone() }
	}
	return s.planFor(owner, func(d *planner.Draft) error { return d.Apply(edit, subnets) })
}

// Configure plans to make these the settings, and to convert the leaks.
func (s *State) Configure(settings leak.Settings) (Plan, error) {
	return s.plan(func(d *planner.Draft) error {
		return d.Configure(func(stored *leak.Settings) { *stored = settings.Clone() })
	})
}

// Repair plans to make the rows match the ledger.
func (s *State) Repair() (Plan, error) { return s.plan((*planner.Draft).Repair) }

// Base returns the base, and whether there is one.
func (s *State) Base() (Base, bool) {
	if base := s.rows.Base(); base != nil {
		return Base(desired.Public(*base)), true
	}
	return Base{}, false
}

// Init plans to create the BGP router, unless it exists.
func (s *State) Init(base Base) (Plan, error) {
	return s.plan(func(d *planner.Draft) error { return d.Init(desired.Base(base).Declared()) })
}

// SetBase plans to make this the base, as the manager's EditBase does.
func (s *State) SetBase(base Base) (Plan, error) {
	return s.plan(func(d *planner.Draft) error {
		return d.EditBase(func(ledger.Base) ledger.Base { return desired.Base(base).Declared() })
	})
}

// Join plans to give a chassis an uplink.
func (s *State) Join(uplink leak.Uplink, opts JoinOptions) (Plan, error) {
	return s.plan(func(d *planner.Draft) error { return d.Join(uplink, !opts.NoAdvertiseNAT) })
}

// Leave plans to remove the uplinks of a chassis.
func (s *State) Leave(chassis string, opts LeaveOptions) (Plan, error) {
	return s.plan(func(d *planner.Draft) error { return d.Leave(chassis, opts.PhysicalNetwork, opts.Force) })
}

// Deinit plans to remove the base.
func (s *State) Deinit() (Plan, error) { return s.plan((*planner.Draft).Deinit) }
