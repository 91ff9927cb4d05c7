package lifecycle_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// rig is a fake cloud with a BGP router, a tenant router R, and switches N and N2.
type rig struct {
	outsider
	test  *testing.T
	db    *ovnfake.DB
	cloud *ovnfake.Cloud
}

func newRig(t *testing.T) *rig {
	db := ovnfake.New()
	r := &rig{outsider{t, db}, t, db, ovnfake.NewCloud(t, db)}
	r.cloud.BGPRouter(mainRouter, "203.0.113.1/24")
	r.cloud.Router("R", "203.0.113.10/24")
	r.cloud.Switch("N")
	r.cloud.Switch("N2")
	r.cloud.Attach("R", "N", "10.0.1.1/24")
	r.cloud.Attach("R", "N2", "10.0.2.1/24")
	return r
}

// subnetViaR returns a subnet behind the rig's tenant router.
func subnetViaR(id, cidr, network string) leak.Subnet {
	return geneveSubnet(id, cidr, network, "R", "203.0.113.10")
}

var (
	rigS  = subnetViaR("S", "10.0.1.0/24", "N")
	rigS2 = subnetViaR("S2", "10.0.2.0/24", "N2")
)

// manager returns a new manager that has leaked the subnets.
func (r *rig) manager(subnets ...leak.Subnet) *lifecycle.Manager {
	m := r.managerOn(r.db, lifecycle.Config{})
	if len(subnets) > 0 {
		r.ok(m.Enable(r.test.Context(), subnets...))
	}
	return m
}

func (r *rig) managerOn(nb lifecycle.Transactor, cfg lifecycle.Config) *lifecycle.Manager {
	m, err := lifecycle.New(nb, cfg)
	require.NoError(r.test, err)
	return m
}

func (r *rig) ok(result lifecycle.Result, err error) lifecycle.Result {
	r.test.Helper()
	require.NoError(r.test, err)
	return result
}

// leaked returns the IDs of the leaked subnets, having checked that the rows agree.
func (r *rig) leaked() []string {
	r.test.Helper()
	m := r.manager()
	leaks, err := m.Leaks(r.test.Context())
	require.NoError(r.test, err)
	routed := mapEach(r.markedRows(wire.StaticRoute), func(route wire.Row) string { return route.Key("external_ids", ledger.MarkSubnet) })
	require.ElementsMatch(r.test, subnetIDsOf(leaks), routed, "subnets with a route")
	plan := r.ok(m.DryRun().Repair(r.test.Context())).Plan
	require.True(r.test, plan.Empty(), "the rows need repair:\n%v", plan)
	return subnetIDsOf(leaks)
}

// cost returns the number of transactions that f makes, and of those that write.
func (r *rig) cost(f func()) (transactions, writes int) {
	before := r.db.Stats()
	f()
	after := r.db.Stats()
	return after.Transactions - before.Transactions, after.Writes - before.Writes
}

// writesNothing checks that f leaves the database alone.
func (r *rig) writesNothing(f func()) {
	r.test.Helper()
	before := r.db.Dump()
	_, writes := r.cost(f)
	require.Equal(r.test, before, r.db.Dump())
	require.Zero(r.test, writes, "writes")
}

// managerCall is any write call, with its arguments.
type managerCall = func(context.Context, *lifecycle.Manager) (lifecycle.Result, error)

func enabling(subnets ...leak.Subnet) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
		return m.Enable(ctx, subnets...)
	}
}

func disabling(ids ...string) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
		return m.Disable(ctx, ids...)
	}
}

func handling(e lifecycle.Event) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) { return m.Handle(ctx, e) }
}

func syncing(want func(context.Context) ([]leak.Subnet, error)) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) { return m.Sync(ctx, want) }
}

func reconciling(id string, want func(context.Context) (leak.Subnet, bool, error)) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
		return m.Reconcile(ctx, id, want)
	}
}

func configuring(edit func(*leak.Settings)) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
		return m.Configure(ctx, edit)
	}
}

func applying(settings leak.Settings, subnets ...leak.Subnet) managerCall {
	return func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
		return m.Apply(ctx, settings, subnets)
	}
}

func repairing(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
	return m.Repair(ctx)
}

// changingCalls each change something when S alone is leaked.
var changingCalls = map[string]managerCall{
	"Enable":    enabling(rigS2),
	"Disable":   disabling("S"),
	"Handle":    handling(lifecycle.RouterDeleted{RouterID: "R"}),
	"Reconcile": reconciling("S2", wantingOne(rigS2, true)),
	"Sync":      syncing(wanting(rigS2)),
	"Configure": configuring(func(s *leak.Settings) { s.Advertise = leak.Prefixes }),
	"Apply":     applying(leak.Settings{Advertise: leak.Prefixes}, rigS2),
}

// idleCalls each change nothing when S alone is leaked.
var idleCalls = map[string]managerCall{
	"Enable":         enabling(rigS),
	"Enable nothing": enabling(),
	"Handle":         handling(lifecycle.GatewaySet{RouterID: "R", Gateways: rigS.Router.Gateways}),
	"Reconcile":      reconciling("S", wantingOne(rigS, true)),
	"Sync":           syncing(wanting(rigS)),
	"Repair":         repairing,
	"Configure":      configuring(func(*leak.Settings) {}),
	"Apply":          applying(leak.Settings{}, rigS),
}
