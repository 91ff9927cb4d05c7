package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// agreeable says that every transaction committed, at no cost.
type agreeable struct{}

func (agreeable) Transact(_ context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return make([]ovsdb.OperationResult, len(ops)), nil
}

// The part of BenchmarkOneChange that needs no clock.
func TestOneChangeCostsTheSameAmongMoreLeaks(t *testing.T) {
	for _, mode := range modes {
		cost := func(leaks int) (passed reading, allocs float64) {
			c := newCloud(t, mode, leaks+1, 0)
			m, s := manager(t, c.nb), c.subnets[leaks]
			syncTo(t, m, c.subnets[:leaks])
			toggle := func() {
				_, err := m.Enable(t.Context(), s)
				require.NoError(t, err)
				_, err = m.Disable(t.Context(), s.ID)
				require.NoError(t, err)
			}
			passed = c.nb.during(toggle)
			c.nb.to = agreeable{}
			return passed, testing.AllocsPerRun(20, toggle)
		}
		few, fewAllocs := cost(300) // past the size at which a guard lists every port
		many, manyAllocs := cost(1500)
		assert.Equal(t, 2, many.transactions, mode)
		assert.Equal(t, few.operations, many.operations, mode)
		assert.Less(t, manyAllocs, 1.2*fewAllocs, mode)
	}
}

// With VXLAN the limit is low enough to try on northd itself.
func TestLinksStopAtOVNsLimitOfPorts(t *testing.T) {
	const limit = 2047
	c := newCloud(t, leak.Hosts, limit, 1)
	c.SBCtl(t, "chassis-add", "edge", "vxlan", "192.0.2.1")
	c.NBCtl(t, "--wait=sb", "lrp-set-gateway-chassis", provider, "edge")
	m := manager(t, c.nb)

	res, err := m.Sync(t.Context(), func(context.Context) ([]leak.Subnet, error) { return c.subnets, nil })
	require.NoError(t, err)
	require.Len(t, res.Refused, 2)
	for _, refusal := range res.Refused {
		require.ErrorIs(t, refusal, leak.ErrTooManyPorts)
		require.ErrorContains(t, refusal, fmt.Sprintf("limit of %d ports", limit))
	}
	c.Sync(t)
	bound := lab.Transact(t, c.SBClient(t), wire.Select("Port_Binding", nil,
		wire.Equal("datapath", ovsdb.UUID{GoUUID: c.SBCtl(t, "--bare", "--columns=_uuid", "find", "Datapath_Binding", "external_ids:name="+router)})))
	require.Len(t, bound[0].Rows, limit, "every key is in use, and no port lacks one")

	res, err = m.DryRun().Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, c.subnets)
	require.NoError(t, err, "the remedy works")
	require.Len(t, res.Added, 2)
}
