package lifecycle

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/walk"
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
// [leak.Code] lists what it looks for. It reads every port in the database, unless
// [Manager.Run] is following it. Then it reads only the address sets that a policy or NAT rule
// on some leak's way names.
func (m *Manager) Audit(ctx context.Context) (_ []Finding, err error) {
	c := m.begin("Audit")
	defer c.End(&err)
	state, err := c.ReadForAudit(ctx)
	if err != nil {
		return nil, err
	}
	a, options := audit.New(state, time.Now()), walk.Options{Northbound: new(walk.Details)}
	return engine.WithDetails(ctx, c, nil, options, func() []Finding { return a.Findings(options.Northbound) })
}

// ExplainOptions tune [Manager.Explain]. The zero value asks only the Northbound database.
type ExplainOptions struct {
	// From is the client's address. It matters only to routes and policies that single out clients.
	// The default, 198.18.0.1 or 2001:2::1, stands for anyone far away.
	From netip.Addr
	// Southbound, if set, tells what OVN really advertises, and where each port is bound.
	Southbound Transactor
}

// Explain follows traffic from the fabric to a target and its replies back out, as OVN would,
// and says what each hop does. The target is one address, as a /32 or /128, or a leaked subnet.
// A target that no leak covers has a path of one broken hop.
//
// [Manager.Audit] and the warnings of [Manager.Enable] come from the same walk. It names the ACLs
// that apply and does not judge them. It knows no protocols or ports, so a policy on those is a
// [leak.HopUnknown], and it does not evaluate load balancers.
func (m *Manager) Explain(ctx context.Context, target netip.Prefix, opts ExplainOptions) (_ leak.Path, err error) {
	c := m.begin("Explain")
	defer c.End(&err)
	switch {
	case !target.IsValid() || target.Addr().Is4In6():
		return leak.Path{}, finding.Refusal(leak.ErrBadInput, "give an IPv4 or IPv6 prefix", "the target is %v", target)
	case opts.From.IsValid() && opts.From.Is4() != target.Addr().Is4():
		return leak.Path{}, finding.Refusal(leak.ErrBadInput, "give a client of the same family", "%v cannot send to %v", opts.From, target)
	}
	state, err := c.ReadForAudit(ctx)
	if err != nil {
		return leak.Path{}, err
	}
	if _, err := state.Leaks(); err != nil && !errors.Is(err, leak.ErrLedgerDamaged) {
		return leak.Path{}, err
	}
	options := walk.Options{Client: opts.From.WithZone(""), Northbound: new(walk.Details)}
	if opts.Southbound != nil {
		options.Southbound = new(walk.Details)
	}
	return engine.WithDetails(ctx, c, opts.Southbound, options, audit.Explainer(state, target.Masked(), options, time.Now()))
}
