package lifecycle

import (
	"context"
	"time"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Ping reports whether the database answers, and has the BGP router or its
// ledger. Teardown succeeds and reads find nothing when it has neither, so this
// is how to tell a wrong name or address from a router without leaks.
func (m *Manager) Ping(ctx context.Context) (err error) {
	c := m.begin("Ping")
	defer c.End(&err)
	return c.Present(ctx)
}

// Settings returns the stored settings, or the zero value if there never were any.
func (m *Manager) Settings(ctx context.Context) (_ leak.Settings, err error) {
	c := m.begin("Settings")
	defer c.End(&err)
	state, err := c.Current(ctx)
	if err != nil {
		return leak.Settings{}, err
	}
	return state.Settings()
}

// Leaks returns the leaks of every owner, by ascending subnet ID. If some
// records cannot be read, it returns the rest and an [leak.ErrLedgerDamaged].
func (m *Manager) Leaks(ctx context.Context) (_ []leak.Leak, err error) {
	c := m.begin("Leaks")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	return state.Leaks()
}

// Suspended returns the suspended leaks as they last were, by ascending subnet ID.
//
// A leak is suspended when its switch vanishes though nobody ended it. It has no rows
// and holds no range, and other calls report it as removed. But it is remembered for
// seven days, so that a host can tell which subnets to leak again when a database is
// refilled. Leaking it again forgets that record, and so does any call that would end it.
func (m *Manager) Suspended(ctx context.Context) (leaks []leak.Leak, err error) {
	c := m.begin("Suspended")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	return planner.LeaksOf(state.Suspended()), nil
}

// Lookup returns the leak of a subnet, and whether it has one.
func (m *Manager) Lookup(ctx context.Context, subnetID string) (_ leak.Leak, _ bool, err error) {
	c := m.begin("Lookup")
	defer c.End(&err)
	if err := validateIDs("the subnet's ID", subnetID); err != nil {
		return leak.Leak{}, false, err
	}
	state, err := c.Current(ctx, subnetID)
	if err != nil {
		return leak.Leak{}, false, err
	}
	return state.Lookup(subnetID)
}

// CheckEach is [Manager.Check] for each subnet on its own, from one read. It
// returns a refusal or nil for each, in order.
func (m *Manager) CheckEach(ctx context.Context, subnets ...leak.Subnet) (refusals []error, err error) {
	c := m.begin("CheckEach")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range subnets {
		refusals = append(refusals, c.Draft(state).Enable(s))
	}
	return refusals, nil
}

// Audit returns what an operator should know about the leaks, the worst first.
// [leak.Code] lists what it looks for. It reads every port in the database.
func (m *Manager) Audit(ctx context.Context) (_ []Finding, err error) {
	c := m.begin("Audit")
	defer c.End(&err)
	state, err := c.ReadForAudit(ctx)
	if err != nil {
		return nil, err
	}
	details, err := c.ReadInRounds(ctx, audit.Details(state))
	if err != nil {
		return nil, err
	}
	return audit.Findings(state, details, time.Now()), nil
}
