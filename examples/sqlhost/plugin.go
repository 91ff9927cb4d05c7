package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/topology"
)

// owner keeps Sync away from the leaks of others who share the BGP router.
const owner = "sqlhost"

const ovnTimeout = 10 * time.Second

// plugin is the BGP service plugin. Its first four methods are the four handlers
// of Neutron's spec: two decide inside an SQL transaction, and two write to OVN
// after it.
type plugin struct {
	db       *database
	ovn      *lifecycle.Manager
	base     topology.Base
	settings leak.Settings
	log      *slog.Logger
}

// subnetPrecommitUpdate is SUBNET PRECOMMIT_UPDATE, for a flag that changes.
func (p *plugin) subnetPrecommitUpdate(ctx context.Context, s leak.Subnet, leaked bool) error {
	if leaked {
		others, err := p.db.leakedSubnets(ctx)
		if err != nil {
			return err
		}
		if err := p.admit(s, others); err != nil {
			return err
		}
	}
	return p.db.setFlag(ctx, s.ID, leaked)
}

// subnetAfterUpdate is SUBNET AFTER_UPDATE.
func (p *plugin) subnetAfterUpdate(ctx context.Context, subnetID string) (lifecycle.Result, error) {
	return p.follow(ctx, subnetID)
}

// routerInterfaceBeforeDelete is ROUTER_INTERFACE BEFORE_DELETE.
func (p *plugin) routerInterfaceBeforeDelete(ctx context.Context, subnetID string) error {
	return p.db.setFlag(ctx, subnetID, false)
}

// routerInterfaceAfterDelete is ROUTER_INTERFACE AFTER_DELETE. It does not send
// the manager an InterfaceRemoved: by now, the subnet may be attached and leaked again.
func (p *plugin) routerInterfaceAfterDelete(ctx context.Context, subnetID string) error {
	_, err := p.follow(ctx, subnetID)
	return err
}

// admit decides whether s may join the others. It does no I/O, so the SQL lock
// is never held while OVN is slow.
func (p *plugin) admit(s leak.Subnet, others []leak.Subnet) error {
	domain := leak.Domain{Settings: p.settings, BGPRouter: &leak.BGPRouter{
		Name: lifecycle.DefaultRouter, DynamicRouting: true,
		Ports: []leak.Port{{Name: lifecycle.DefaultRouter + "-provider", Networks: p.base.Addresses}},
	}}
	for _, other := range others {
		// Put, not Admit: one whose router has lost its gateway still holds its range.
		if err := domain.Put(leak.Leak{SubnetID: other.ID, CIDR: other.CIDR, Switch: other.Network.Switch}); err != nil {
			return err
		}
	}
	return domain.Admit(owner, s)
}

// follow makes OVN agree with SQL about one subnet. It reads SQL on every attempt
// and takes nothing from the request, so the last commit wins in whatever order
// requests get here.
func (p *plugin) follow(ctx context.Context, subnetID string) (lifecycle.Result, error) {
	want := func(ctx context.Context) (leak.Subnet, bool, error) { return p.db.leakedSubnet(ctx, subnetID) }
	return settle(ctx, func(ctx context.Context) (lifecycle.Result, error) { return p.ovn.Reconcile(ctx, subnetID, want) })
}

// followAll is follow for every subnet, including those that SQL has forgotten.
// One that OVN refuses keeps its flag, and gets another chance the next time.
func (p *plugin) followAll(ctx context.Context) error {
	result, err := settle(ctx, func(ctx context.Context) (lifecycle.Result, error) { return p.ovn.Sync(ctx, p.db.leakedSubnets) })
	for id, refusal := range result.Refused {
		p.log.WarnContext(ctx, "OVN refuses a subnet that has leak_routes set", "subnet", id, "error", refusal)
	}
	for _, finding := range result.Warnings {
		p.log.WarnContext(ctx, finding.String())
	}
	return err
}

// settle repeats a write until it changes nothing, even if the client hangs up,
// and returns the first result. While a write is on its way, another replica can
// change SQL back, find OVN already right, and so write nothing that would stop it.
func settle(ctx context.Context, write func(context.Context) (lifecycle.Result, error)) (lifecycle.Result, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ovnTimeout)
	defer cancel()
	result, err := write(ctx)
	for last := result; err == nil && !last.Plan.Empty(); {
		last, err = write(ctx)
	}
	return result, err
}

// heal brings the BGP router, its settings and its leaks back from any state,
// down to an empty database. When all is well, it changes nothing.
func (p *plugin) heal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ovnTimeout)
	defer cancel()
	if _, err := p.ovn.Init(ctx, p.base); err != nil {
		return fmt.Errorf("creating the BGP router: %w", err)
	}
	if _, err := p.ovn.Configure(ctx, func(s *leak.Settings) { *s = p.settings }); err != nil {
		return fmt.Errorf("configuring the BGP router: %w", err)
	}
	return p.followAll(ctx)
}

// keepHealing heals at each tick, until ctx is done.
func (p *plugin) keepHealing(ctx context.Context, ticks <-chan time.Time) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if err := p.heal(ctx); err != nil {
				p.log.ErrorContext(ctx, "OVN may be behind SQL until the next sync", "error", err)
			}
		}
	}
}
