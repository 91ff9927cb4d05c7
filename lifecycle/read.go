package lifecycle

import (
	"context"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Ping reports whether the database answers, and has the BGP router or its
// ledger. Teardown succeeds and reads find nothing when it has neither, so this
// is how to tell a wrong name or address from a router without leaks.
func (m *Manager) Ping(ctx context.Context) (err error) {
	c := m.begin("Ping")
	defer c.end(&err)
	results, err := c.query(ctx, []ovsdb.Operation{
		wire.Select(wire.Router, nil, wire.Equal("name", m.cfg.Router)),
		wire.Select(wire.AddressSet, nil, c.isLedger()...),
	})
	if err != nil || len(results[0].Rows)+len(results[1].Rows) > 0 {
		return err
	}
	return &leak.Error{
		Cause: leak.ErrNoBGPRouter, Problem: fmt.Sprintf("there is no BGP router %q", m.cfg.Router),
		Remedy: "check its name and the database's address, or create it with init",
	}
}

// Settings returns the stored settings, or the zero value if there never were any.
func (m *Manager) Settings(ctx context.Context) (_ leak.Settings, err error) {
	c := m.begin("Settings")
	defer c.end(&err)
	state, err := c.current(ctx)
	if err != nil {
		return leak.Settings{}, err
	}
	return state.Settings()
}

// Leaks returns the leaks of every owner, by ascending subnet ID. If some
// records cannot be read, it returns the rest and an [leak.ErrLedgerDamaged].
func (m *Manager) Leaks(ctx context.Context) (_ []leak.Leak, err error) {
	c := m.begin("Leaks")
	defer c.end(&err)
	state, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	return state.Leaks()
}

// Lookup returns the leak of a subnet, and whether it has one.
func (m *Manager) Lookup(ctx context.Context, subnetID string) (_ leak.Leak, _ bool, err error) {
	c := m.begin("Lookup")
	defer c.end(&err)
	if err := validateIDs("the subnet's ID", subnetID); err != nil {
		return leak.Leak{}, false, err
	}
	state, err := c.current(ctx, subnetID)
	if err != nil {
		return leak.Leak{}, false, err
	}
	return state.Lookup(subnetID)
}

// CheckEach is [Manager.Check] for each subnet on its own, from one read. It
// returns a refusal or nil for each, in order.
func (m *Manager) CheckEach(ctx context.Context, subnets ...leak.Subnet) (refusals []error, err error) {
	c := m.begin("CheckEach")
	defer c.end(&err)
	state, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range subnets {
		refusals = append(refusals, state.Draft(m.cfg.Owner).Enable(s))
	}
	return refusals, nil
}

// Audit returns what an operator should know about the leaks, the worst first.
// [leak.Code] lists what it looks for. It reads every port in the database.
func (m *Manager) Audit(ctx context.Context) (_ []Finding, err error) {
	c := m.begin("Audit")
	defer c.end(&err)
	rows, err := c.snapshot(ctx, nb.AuditQuery(m.cfg.Router))
	if err != nil {
		return nil, err
	}
	return audit.Findings(planner.Load(rows)), nil
}
