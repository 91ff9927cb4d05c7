package bench

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

const router, provider = lifecycle.DefaultRouter, "to-provider"

var modes = []leak.Advertise{leak.Hosts, leak.Prefixes}

// cloud is a real Northbound database with a BGP router and a switch for each
// subnet. Names have the length of Neutron's.
type cloud struct {
	*lab.OVN
	nb       *meter
	subnets  []leak.Subnet
	mode     leak.Advertise
	provider string // the port's UUID
}

func subnet(i int) leak.Subnet {
	network := wire.NewUUID()
	cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24)
	return leak.Subnet{
		ID: wire.NewUUID(), CIDR: cidr,
		Network: leak.Network{ID: network, Type: leak.Geneve, Switch: "neutron-" + network},
		Router:  leak.Router{ID: wire.NewUUID(), Gateways: []netip.Addr{netip.AddrFrom4([4]byte{100, 65, byte(i >> 8), byte(i)})}},
	}
}

// newCloud starts a cloud in which nothing is leaked. It runs northd only if
// the networks have ports, so that otherwise the cores are the contestants' own.
func newCloud(t testing.TB, mode leak.Advertise, networks, portsEach int) *cloud {
	t.Helper()
	c := &cloud{mode: mode, provider: wire.NewUUID()}
	ops := c.base()
	for i := range networks {
		s := subnet(i)
		c.subnets = append(c.subnets, s)
		var ports []string
		for addr := s.CIDR.Addr().Next(); len(ports) < portsEach; addr = addr.Next() {
			id, a := wire.NewUUID(), addr.As4()
			ports = append(ports, id)
			ops = append(ops, wire.Insert(wire.SwitchPort, id, ovsdb.Row{
				"name": id, "addresses": wire.Set(fmt.Sprintf("fa:16:3e:%02x:%02x:%02x %v", a[1], a[2], a[3], addr)),
			}))
		}
		ops = append(ops, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": s.Network.Switch, "ports": wire.Refs(ports...)}))
	}
	c.OVN = lab.Start(t, lab.Options{Load: ops, NoNorthd: portsEach == 0})
	c.nb = &meter{to: c.Client(t)}
	c.configure(t)
	return c
}

func (c *cloud) base() []ovsdb.Operation {
	peer := wire.NewUUID()
	return []ovsdb.Operation{
		wire.Insert(wire.RouterPort, c.provider, ovsdb.Row{"name": provider, "mac": "02:00:00:00:00:01", "networks": wire.Set("100.64.0.1/10")}),
		wire.Insert(wire.Router, wire.NewUUID(), ovsdb.Row{"name": router, "ports": wire.Refs(c.provider), "options": wire.Pair("dynamic-routing", "true")}),
		wire.Insert(wire.SwitchPort, peer, ovsdb.Row{"name": "to-bgp", "type": "router", "addresses": wire.Set("router"), "options": wire.Pair("router-port", provider)}),
		wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": "provider", "ports": wire.Refs(peer)}),
	}
}

func (c *cloud) configure(t testing.TB) {
	t.Helper()
	_, err := manager(t, c.nb).Configure(t.Context(), func(s *leak.Settings) { s.Advertise, s.SkipVersionCheck = c.mode, true })
	require.NoError(t, err)
}

// unleak removes the leaks' rows, whoever made them. The ledger stays.
func (c *cloud) unleak(t testing.TB) {
	t.Helper()
	lab.Transact(t, c.nb,
		update(wire.Router, wire.Equal("name", router), ovsdb.Row{"ports": wire.Refs(c.provider), "static_routes": wire.Refs()}),
		update(wire.RouterPort, wire.Is(c.provider), ovsdb.Row{"options": wire.Map(nil)}),
		update(wire.Switch, wire.NotEqual("name", "provider"), ovsdb.Row{"ports": wire.Refs()}))
}

func update(table string, where ovsdb.Condition, row ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{where}, Row: row}
}

func manager(t testing.TB, nb lifecycle.Transactor) *lifecycle.Manager {
	t.Helper()
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	return m
}

func syncTo(t testing.TB, m *lifecycle.Manager, subnets []leak.Subnet) lifecycle.Result {
	t.Helper()
	res, err := m.Sync(t.Context(), func(context.Context) ([]leak.Subnet, error) { return subnets, nil })
	require.NoError(t, err)
	require.Empty(t, res.Refused)
	return res
}

// meter counts what passes to a database.
type meter struct {
	to lifecycle.Transactor
	reading
}

type reading struct {
	transactions, operations, writes int
	waited                           time.Duration
}

func (m *meter) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	m.transactions++
	m.operations += len(ops)
	for _, op := range ops {
		if op.Op != ovsdb.OperationSelect && op.Op != ovsdb.OperationWait {
			m.writes++
		}
	}
	defer func(start time.Time) { m.waited += time.Since(start) }(time.Now())
	return m.to.Transact(ctx, ops...)
}

// during returns what passed while f ran.
func (m *meter) during(f func()) reading {
	m.reading = reading{}
	f()
	return m.reading
}
