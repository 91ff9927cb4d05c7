package lifecycle

import (
	"context"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// Init creates the BGP router, for a cloud that has none, and declares it in the ledger
// as the base. From then on [Manager.Repair] and [Manager.Run] restore its rows, and
// [Manager.Audit] checks them. If a router has that name, Init leaves it alone and
// returns an empty plan; [Manager.EditBase] changes one that Init made.
//
// It refuses an address that a port or a NAT rule on that network has. It cannot see
// physical routers, so it warns of an address that is the tenants' default gateway.
// If an earlier base has lost its router, what base leaves out stays as it was.
func (m *Manager) Init(ctx context.Context, base topology.Base) (Result, error) {
	result, err := engine.Of(m).Init(ctx, desired.Base(base).Declared())
	return Result(result), err
}

// Base returns the base, and whether there is one. A BGP router that Init did not make has none.
func (m *Manager) Base(ctx context.Context) (_ topology.Base, _ bool, err error) {
	c := m.begin("Base")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return topology.Base{}, false, err
	}
	if base := state.Base(); base != nil {
		return topology.Base(desired.Public(*base)), true, nil
	}
	_, err = state.Settings()
	return topology.Base{}, false, err
}

// EditBase changes the base, and moves the leaks onto it in the same transaction. On
// every attempt, edit gets a copy of the base, or the zero value if there is none yet.
// It refuses what [Manager.Init] or [Manager.Leave] would, a base that would break a
// leak, and a BGP router that is someone else's.
func (m *Manager) EditBase(ctx context.Context, edit func(*topology.Base)) (Result, error) {
	return m.changeBase(ctx, "EditBase", func(d *planner.Draft) error {
		if edit == nil {
			return errNil("edit")
		}
		return d.EditBase(func(declared ledger.Base) ledger.Base {
			base := topology.Base(desired.Public(declared))
			edit(&base)
			return desired.Base(base).Declared()
		})
	})
}

// Join gives a chassis an uplink, in place of any that it has on the same physical
// network. What VMs send from that chassis then leaves by its own uplinks. A new uplink
// also turns [topology.Base.AdvertiseNAT] on, and the result says so. Package frr writes
// what the chassis itself needs.
//
// Join every chassis that can hold a tenant's gateway or a distributed floating IP.
func (m *Manager) Join(ctx context.Context, uplink leak.Uplink, opts topology.JoinOptions) (Result, error) {
	return m.changeBase(ctx, "Join", func(d *planner.Draft) error { return d.Join(uplink, !opts.NoAdvertiseNAT) })
}

// Leave removes the uplinks of a chassis. One that has none is no error. It refuses, with
// [leak.ErrInUse], a chassis that a tenant's gateway prefers, unless it is the last.
//
// Stop the chassis's BGP daemon from advertising first. On OVN 25.03.0, a chassis that
// has a VM keeps its routes after it has left, and drops the traffic that they draw.
func (m *Manager) Leave(ctx context.Context, chassis string, opts topology.LeaveOptions) (Result, error) {
	return m.changeBase(ctx, "Leave", func(d *planner.Draft) error { return d.Leave(chassis, opts.PhysicalNetwork, opts.Force) })
}

// Deinit removes the base, with its uplinks. Only the ledger stays. It refuses, with
// [leak.ErrInUse], while any leak is active or suspended, or someone else has a row on
// the router.
func (m *Manager) Deinit(ctx context.Context) (Result, error) {
	return m.changeBase(ctx, "Deinit", (*planner.Draft).Deinit)
}

func (m *Manager) changeBase(ctx context.Context, method string, draft func(*planner.Draft) error) (Result, error) {
	return m.change(ctx, method, engine.OfBase, engine.Fixed(engine.Intent{Draft: draft}))
}
