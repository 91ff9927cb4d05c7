package planner_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// cloud plans and commits on the test cloud.
type cloud struct {
	*nbtest.Cloud
	t *testing.T
}

type call func(*planner.Draft) error

func enable(subnets ...leak.Subnet) call {
	return func(d *planner.Draft) error { return d.Enable(subnets...) }
}

func disable(ids ...string) call {
	return func(d *planner.Draft) error { return d.Disable(planner.Requested, ids...) }
}

func configure(settings leak.Settings) call {
	return func(d *planner.Draft) error { return d.Configure(func(s *leak.Settings) { *s = settings }) }
}

// providers is the setting that gives the provider port these addresses.
func providers(addrs ...string) map[string][]netip.Prefix {
	return map[string][]netip.Prefix{nbtest.Provider: wire.ParsePrefixes(addrs)}
}

var (
	repair   call = (*planner.Draft).Repair
	prefixes      = configure(leak.Settings{Advertise: leak.Prefixes})
)

func newCloud(t *testing.T) cloud { return cloud{nbtest.New(t), t} }

func (c cloud) state() *planner.State { return planner.Load(c.Load(nb.Query(nbtest.Router))) }

func (c cloud) plan(state *planner.State, do call) planner.Plan {
	c.t.Helper()
	draft := state.Draft("owner", time.Now())
	require.NoError(c.t, do(draft))
	return draft.Plan()
}

// commit makes each call from a new state, and returns the last plan.
func (c cloud) commit(calls ...call) (plan planner.Plan) {
	c.t.Helper()
	for _, do := range calls {
		plan = c.plan(c.state(), do)
		c.Do(plan.Operations()...)
	}
	return plan
}

func (c cloud) bgp() *nb.Row             { return c.Row(wire.Router, nbtest.Router) }
func (c cloud) ledger() *nb.Row          { return c.Row(wire.AddressSet, ledger.Name(nbtest.Router)) }
func (c cloud) port(name string) *nb.Row { return c.Row(wire.RouterPort, name) }
func (c cloud) route(to string) *nb.Row  { return c.Row(wire.StaticRoute, to) }
