package neutron_test

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// follow makes a pass, and checks that a second finds nothing to write.
func (r rig) follow() []leak.Leak {
	f := neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{})
	pass, err := f.RunOnce(r.Context())
	require.NoError(r, err)
	writes := r.db.Stats().Writes
	again, err := f.RunOnce(r.Context())
	require.NoError(r, err)
	require.Equal(r, pass.Leaks, again.Leaks)
	require.True(r, again.Result.Plan.Empty())
	require.Equal(r, writes, r.db.Stats().Writes)
	return pass.Leaks
}

func TestFollowerEndsALeakWithWhatItDependsOn(t *testing.T) {
	for name, change := range map[string]func(rig, leak.Leak){
		"interface": func(r rig, l leak.Leak) { r.removePort(l.RouterID, l.CIDR.String()) },
		"network":   func(r rig, l leak.Leak) { r.delete(wire.Switch, l.Switch) },
		"router":    func(r rig, l leak.Leak) { r.delete(wire.Router, "neutron-"+l.RouterID) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			other, l := r.enable("10.8.0.0/24"), r.enable("10.1.0.0/24")
			require.Len(t, r.follow(), 2)
			change(r, l)
			require.Equal(t, []leak.Leak{other}, r.follow())
			require.NotContains(t, r.db.Dump(), "ovnleak:leak:"+l.SubnetID)
		})
	}
}

func TestFollowerIgnoresAnotherTenantsSubnetWithTheSameCIDR(t *testing.T) {
	r := newRig(t, nil)
	l := r.enable("9fc3176c")
	r.removePort(r.choose("92b25e8f").Subnet.Router.ID, l.CIDR.String())
	require.Equal(t, []leak.Leak{l}, r.follow())
}

func TestFollowerFollowsTheGateway(t *testing.T) {
	r := newRig(t, nil)
	l := r.enable("10.1.0.0/24")

	r.removePort(l.RouterID, public)
	l.GatewayLost = true
	require.Equal(t, []leak.Leak{l}, r.follow())

	r.addGateway(l.RouterID, "198.51.100.11/24")
	require.Equal(t, []leak.Leak{l}, r.follow(), "no provider port reaches it")

	r.addGateway(l.RouterID, "203.0.113.11/24")
	l.GatewayLost, l.NextHop = false, netip.MustParseAddr("203.0.113.11")
	l.Handoff = false // the new port is bound to no chassis
	require.Equal(t, []leak.Leak{l}, r.follow())
}

func TestFollowerTellsWhenAnotherRouterTakesALostGateway(t *testing.T) {
	r := newRig(t, nil)
	_, err := r.m.Configure(t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryProvider })
	require.NoError(t, err)
	l, other := r.enable("10.1.0.0/24"), r.enable("10.8.0.0/24")
	r.removePort(l.RouterID, public)
	lab.Transact(t, r.db, ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: wire.RouterPort, Where: []ovsdb.Condition{wire.Is(r.routerPort(other.RouterID, public).UUID())},
		Row: ovsdb.Row{"networks": wire.Set(l.NextHop.String() + "/24")},
	})
	pass, err := neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{}).RunOnce(t.Context())
	require.NoError(t, err)
	require.Len(t, pass.Misrouted, 1)
	require.Equal(t, l.SubnetID, pass.Misrouted[0].SubnetID)
}

func TestFollowerEndsALeakThoughTheLedgerIsLost(t *testing.T) {
	r := newRig(t, nil)
	other, l := r.enable("10.8.0.0/24"), r.enable("10.1.0.0/24")
	r.delete(wire.AddressSet, "ovnleak_bgp_lr_main")
	r.removePort(l.RouterID, l.CIDR.String())
	f := neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{})
	pass, err := f.RunOnce(t.Context())
	require.NoError(t, err)
	require.Equal(t, []leak.Leak{other}, pass.Leaks)
	require.Equal(t, leak.Code("LedgerLost"), pass.Result.Warnings[0].Code)
	_, err = f.RunOnce(t.Context())
	require.ErrorIs(t, err, leak.ErrLedgerLost)
}

func TestFollowerLeavesOtherHostsLeaksAlone(t *testing.T) {
	r := newRig(t, nil)
	ovnfake.NewCloud(t, r.db).Switch("pods")
	res, err := r.m.Enable(t.Context(), leak.Subnet{
		ID: "pods", CIDR: netip.MustParsePrefix("10.128.0.0/14"), Network: leak.Network{ID: "pods", Type: leak.Geneve, Switch: "pods"},
		Router: leak.Router{ID: "gr", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.9")}},
	})
	require.NoError(t, err)
	require.Equal(t, res.Added, r.follow())
}

func TestANewFollowerWritesNothingWhenIdle(t *testing.T) {
	r := newRig(t, nil)
	r.enable("10.1.0.0/24")
	before := r.db.Stats().Writes
	var err error
	r.m, err = lifecycle.New(r.db, lifecycle.Config{})
	require.NoError(t, err)
	require.Len(t, r.follow(), 1)
	require.Equal(t, before, r.db.Stats().Writes)
}

type transactorFunc func() ([]ovsdb.OperationResult, error)

func (f transactorFunc) Transact(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return f()
}

func TestAFailedReadNeverLooksLikeAnEmptyCloud(t *testing.T) {
	for name, nb := range map[string]transactorFunc{
		"lost connection": func() ([]ovsdb.OperationResult, error) { return nil, errors.New("not connected") },
		"no results":      func() ([]ovsdb.OperationResult, error) { return nil, nil },
		"rejected": func() ([]ovsdb.OperationResult, error) {
			return slices.Repeat([]ovsdb.OperationResult{{Error: "permission error"}}, 16), nil
		},
	} {
		r := newRig(t, nil)
		r.enable("10.1.0.0/24")
		before := r.db.Dump()
		_, err := neutron.NewFollower(nb, r.m, neutron.FollowerConfig{}).RunOnce(t.Context())
		require.Error(t, err, name)
		require.Equal(t, before, r.db.Dump(), name)
	}
}

func TestRunRestoresWipedRoutes(t *testing.T) {
	for name, interval := range map[string]time.Duration{"woken": time.Hour, "polling": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			l := r.enable("10.1.0.0/24")
			vm := netip.MustParseAddr("10.1.0.2")
			reached := r.db.Trace(lifecycle.DefaultRouter, vm).Port
			require.NotEmpty(t, reached)

			ctx, cancel := context.WithCancel(t.Context())
			wake, passes, done := make(chan struct{}, 1), make(chan neutron.Pass), make(chan error)
			go func() {
				done <- neutron.NewFollower(r.db, r.m, neutron.FollowerConfig{Interval: interval, Wake: wake, Observe: func(p neutron.Pass, _ error) {
					select {
					case passes <- p:
					case <-ctx.Done():
					}
				}}).Run(ctx)
			}()
			<-passes
			ovnfake.NewCloud(t, r.db).WipeRoutes(lifecycle.DefaultRouter)
			if name == "woken" {
				wake <- struct{}{}
			}
			pass := <-passes
			for pass.Result.Plan.Empty() {
				pass = <-passes
			}
			require.Equal(t, []leak.Leak{l}, pass.Leaks)
			require.Equal(t, reached, r.db.Trace(lifecycle.DefaultRouter, vm).Port)
			cancel()
			require.ErrorIs(t, <-done, context.Canceled)
		})
	}
}
