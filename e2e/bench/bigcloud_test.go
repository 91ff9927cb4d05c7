package bench

import (
	"context"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovsclient"
)

var deliveries = []leak.Delivery{leak.DeliveryProvider, leak.DeliveryHandoff}

// bigCloud is a Northbound database that holds a [lab.BigCloud]. No northd runs, so
// the server's work is ours alone.
type bigCloud struct {
	address string
	servers []*lab.Server
	nb      *ovsclient.Conn
	subnets []leak.Subnet // in order of address

	leaked, unleaked []leak.Subnet // set by leakATenth
}

// leakATenth leaks every tenth subnet, so that no router has two leaks.
func (c *bigCloud) leakATenth(t testing.TB) *bigCloud {
	t.Helper()
	for i, s := range c.subnets {
		if i%10 == 0 {
			c.leaked = append(c.leaked, s)
		} else {
			c.unleaked = append(c.unleaked, s)
		}
	}
	syncTo(t, manager(t, c.nb), c.leaked)
	return c
}

func (c *bigCloud) dial(t testing.TB) *ovsclient.Conn {
	t.Helper()
	conn, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: c.address, Reconnect: true})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// transact is [lab.Transact] with the patience that the largest clouds need.
func (c *bigCloud) transact(t testing.TB, ops ...ovsdb.Operation) []ovsdb.OperationResult {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	results, err := c.nb.Transact(ctx, ops...)
	require.NoError(t, err)
	require.NoError(t, wire.Check(len(ops), results))
	return results
}

// row returns some columns of the one row that meets the conditions.
func (c *bigCloud) row(t testing.TB, table string, columns []string, where ...ovsdb.Condition) wire.Row {
	t.Helper()
	rows := wire.Rows(c.transact(t, wire.Select(table, columns, where...))[0])
	require.Len(t, rows, 1, "%s where %v", table, where)
	return rows[0]
}

// deliverBy chooses a delivery, which converts the leaks that exist.
func (c *bigCloud) deliverBy(t testing.TB, delivery leak.Delivery) {
	t.Helper()
	m := manager(t, c.nb)
	_, err := m.Configure(t.Context(), func(s *leak.Settings) {
		s.Advertise, s.Delivery, s.SkipVersionCheck = advertise, delivery, true // Only northd writes OVN's version.
	})
	require.NoError(t, err)
	if len(c.leaked) > 0 {
		l, _, err := m.Lookup(t.Context(), c.leaked[0].ID)
		require.NoError(t, err)
		require.Equal(t, delivery == leak.DeliveryHandoff, l.Handoff)
	}
}

// inEachDelivery runs a benchmark's cases once for each delivery, on the same clouds.
func inEachDelivery(b *testing.B, cases func(b *testing.B), clouds ...*bigCloud) {
	for _, delivery := range deliveries {
		b.Run(delivery.String(), func(b *testing.B) {
			for _, c := range clouds {
				c.deliverBy(b, delivery)
			}
			cases(b)
		})
	}
}

// serverCPU returns the time for which the server's main thread ran while f did.
// That thread answers every client.
func (c *bigCloud) serverCPU(t testing.TB, f func()) time.Duration {
	t.Helper()
	process, err := procfs.NewProc(c.servers[0].PID())
	require.NoError(t, err)
	ran := func() time.Duration {
		stat, err := process.Schedstat()
		require.NoError(t, err)
		return time.Duration(stat.RunningNanoseconds)
	}
	before := ran()
	f()
	return ran() - before
}
