package lifecycle_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/database/inmemory"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-kubernetes/libovsdb/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// Hosts' unit tests run on libovsdb's in-memory server, which reads operations
// differently from ovsdb-server in many small ways.

func TestInMemoryServerCarriesALeakThroughItsLife(t *testing.T) {
	for mode, linked := range map[leak.Advertise]bool{leak.Hosts: true, leak.Prefixes: false} {
		t.Run(mode.String(), func(t *testing.T) {
			ctx, c := t.Context(), newInMemoryCloud(t)
			before := dumpWithoutLedger(t, c.nb)
			m := c.manager(c.nb)
			c.must(m.Configure(ctx, func(s *leak.Settings) { s.Advertise = mode }))

			a, b := c.subnet("a", "10.0.1.0/24"), c.subnet("b", "10.0.2.0/24")
			assert.Len(t, c.must(m.Enable(ctx, a, b)).Added, 2)
			c.expect(linked, a, b)

			leaked := lab.Dump(t, c.nb)
			c.must(m.Enable(ctx, a))
			_, err := m.Enable(ctx, c.subnet("c", "10.0.0.0/16"))
			require.ErrorIs(t, err, leak.ErrOverlap)
			assert.Equal(t, leaked, lab.Dump(t, c.nb), "neither a repeat nor a refusal writes")

			c.WipeRoutes("bgp-lr-main")
			c.must(m.Repair(ctx))
			c.expect(linked, a, b)

			c.WipeRoutes("bgp-lr-main")
			c.must(m.Enable(ctx, a, b))
			c.expect(linked, a, b)

			findings, err := m.Audit(ctx)
			require.NoError(t, err)
			assert.Empty(t, findings)

			other := map[leak.Advertise]leak.Advertise{leak.Hosts: leak.Prefixes, leak.Prefixes: leak.Hosts}[mode]
			c.must(m.Configure(ctx, func(s *leak.Settings) { s.Advertise = other }))
			c.expect(!linked, a, b)
			c.must(m.Configure(ctx, func(s *leak.Settings) { s.Advertise = mode }))

			c.must(m.Disable(ctx, a.ID))
			c.expect(linked, b)
			c.must(m.Disable(ctx, b.ID))
			assert.Equal(t, before, dumpWithoutLedger(t, c.nb))
		})
	}
}

func TestInMemoryServerCarriesAHandoffThroughItsLife(t *testing.T) {
	ctx, c := t.Context(), newInMemoryCloud(t)
	c.Uplink("bgp-lr-main", "z", "y", "x")
	c.Bind("r-gw", "x", "y")
	m, a := c.manager(c.nb), c.subnet("a", "10.0.1.0/24")
	require.True(t, c.must(m.Enable(ctx, a)).Added[0].Handoff)
	require.True(t, c.must(m.Enable(ctx, a)).Plan.Empty())
	c.must(m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.Prefixes }))
	c.Bind("r-gw", "z", "x")
	require.Len(t, c.must(m.Repair(ctx)).Changed, 1)
	require.True(t, c.must(m.Repair(ctx)).Plan.Empty())
	c.must(m.Disable(ctx, a.ID))
	require.Empty(t, outsider{t, c.nb}.markedRows(wire.RouterPort))
}

// Past 256 routes, the guards search for routes instead of listing them.
func TestInMemoryServerTakesAnEnableAmongManyLeaks(t *testing.T) {
	ctx, c := t.Context(), newInMemoryCloud(t)
	m := c.manager(c.nb)
	var many []leak.Subnet
	for i := range 260 {
		s := c.subnet("b", fmt.Sprintf("10.%d.%d.0/24", 1+i>>8, i&255))
		s.ID = fmt.Sprint("many-", i)
		many = append(many, s)
	}
	c.must(m.Apply(ctx, leak.Settings{Advertise: leak.Prefixes}, many))
	assert.Len(t, c.must(m.Enable(ctx, c.subnet("a", "10.0.1.0/24"))).Added, 1)
}

func TestInMemoryServerFailsTheLoserOfARace(t *testing.T) {
	for name, hasLedger := range map[string]bool{"to create the ledger": false, "to change the ledger": true} {
		t.Run(name, func(t *testing.T) {
			ctx, c := t.Context(), newInMemoryCloud(t)
			winner, won := c.manager(c.nb), c.subnet("a", "10.0.1.0/24")
			if hasLedger {
				c.must(winner.Configure(ctx, func(s *leak.Settings) { s.WholeNetworksOnly = true }))
			}
			loser := c.manager(&overtaken{Transactor: c.nb, rival: func() { c.must(winner.Enable(ctx, won)) }})

			_, err := loser.Enable(ctx, c.subnet("c", "10.0.0.0/16"))
			var overlap *leak.OverlapError
			require.ErrorAs(t, err, &overlap)
			assert.Equal(t, won.ID, overlap.OtherID)
			c.expect(true, won)
		})
	}
}

func TestInMemoryServerCarriesABaseThroughItsLife(t *testing.T) {
	s := newSite(t, startInMemoryServer(t))
	before := s.dump()
	s.build()
	s.deleteAll(wire.Router, named(mainRouter))
	s.ok(s.m.Repair(t.Context()))
	assert.Empty(t, s.audit())
	s.ok(s.m.Disable(t.Context(), "S"))
	s.ok(s.m.Deinit(t.Context()))
	assert.Equal(t, before, s.dump())
}

// overtaken lets a rival act just before the first transaction that inserts a row.
type overtaken struct {
	lifecycle.Transactor
	rival func()
}

func (o *overtaken) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if o.rival != nil && slices.ContainsFunc(ops, func(op ovsdb.Operation) bool { return op.Op == ovsdb.OperationInsert }) {
		o.rival()
		o.rival = nil
	}
	return o.Transactor.Transact(ctx, ops...)
}

// inMemoryCloud has a BGP router, and a tenant router on the switches a, b and c.
type inMemoryCloud struct {
	*ovnfake.Cloud
	t  *testing.T
	nb client.Client
}

func newInMemoryCloud(t *testing.T) inMemoryCloud {
	nb := startInMemoryServer(t)
	c := inMemoryCloud{ovnfake.NewCloud(t, nb), t, nb}
	c.BGPRouter("bgp-lr-main", "203.0.113.1/24")
	c.Router("r", "203.0.113.10/24")
	addDefaultRoutes(c.Cloud, "r", "203.0.113.10/24")
	for sw, addr := range map[string]string{"a": "10.0.1.1/24", "b": "10.0.2.1/24", "c": "10.0.0.1/16"} {
		c.Switch(sw)
		c.Attach("r", sw, addr)
	}
	return c
}

func (inMemoryCloud) subnet(sw, cidr string) leak.Subnet {
	return leak.Subnet{
		ID:      "on-" + sw,
		CIDR:    netip.MustParsePrefix(cidr),
		Network: leak.Network{ID: sw, Type: leak.Geneve, Switch: sw},
		Router:  leak.Router{ID: "r", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
}

func (c inMemoryCloud) manager(nb lifecycle.Transactor) *lifecycle.Manager {
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(c.t, err)
	return m
}

func (c inMemoryCloud) must(result lifecycle.Result, err error) lifecycle.Result {
	c.t.Helper()
	require.NoError(c.t, err)
	return result
}

// expect checks that exactly these subnets are leaked, with links or without.
func (c inMemoryCloud) expect(linked bool, subnets ...leak.Subnet) {
	c.t.Helper()
	var want, got []string
	for _, s := range subnets {
		want = append(want, "leak "+s.ID, "route "+s.CIDR.String()+" via 203.0.113.10")
		if linked {
			want = append(want, "bgp-lrp-bgp-lr-main-to-"+s.Network.Switch, "bgp-lsp-"+s.Network.Switch+"-to-bgp-lr-main")
		}
	}
	if !linked {
		want = append(want, "static on bgp-lr-main-provider")
	}

	leaks, err := c.manager(c.nb).Leaks(c.t.Context())
	require.NoError(c.t, err)
	for _, l := range leaks {
		got = append(got, "leak "+l.SubnetID)
	}
	results := lab.Transact(c.t, c.nb,
		wire.Select(wire.StaticRoute, []string{"ip_prefix", "nexthop"}, wire.NotEqual("ip_prefix", "0.0.0.0/0")),
		wire.Select(wire.RouterPort, []string{"name", "options"}),
		wire.Select(wire.SwitchPort, []string{"name"}))
	for _, route := range wire.Rows(results[0]) {
		got = append(got, "route "+route.String("ip_prefix")+" via "+route.String("nexthop"))
	}
	for _, port := range slices.Concat(wire.Rows(results[1]), wire.Rows(results[2])) {
		name := port.String("name")
		if strings.Contains(name, "-to-") {
			got = append(got, name)
		}
		if strings.Contains(port.Key("options", "dynamic-routing-redistribute"), "static") {
			got = append(got, "static on "+name)
		}
	}
	assert.ElementsMatch(c.t, want, got)
}

// startInMemoryServer returns a client of an empty server.
func startInMemoryServer(t *testing.T) client.Client {
	var schema ovsdb.DatabaseSchema
	text, err := os.ReadFile("testdata/inmemory.ovsschema")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &schema))
	clientModel, err := model.NewClientDBModel(schema.Name, inMemoryModels())
	require.NoError(t, err)
	serverModel, errs := model.NewDatabaseModel(schema, clientModel)
	require.Empty(t, errs)

	quiet := logr.Discard()
	db := inmemory.NewDatabase(map[string]model.ClientDBModel{schema.Name: clientModel}, &quiet)
	srv, err := server.NewOvsdbServer(db, &quiet, serverModel)
	require.NoError(t, err)
	socket := filepath.Join(lab.SocketDir(t), "nb.sock")
	served := make(chan error, 1)
	go func() { served <- srv.Serve("unix", socket) }()
	require.Eventually(t, srv.Ready, time.Minute, time.Millisecond)
	t.Cleanup(func() {
		srv.Close()
		assert.NoError(t, <-served)
	})

	nb, err := client.NewOVSDBClient(clientModel, client.WithEndpoint("unix:"+socket), client.WithLogger(&quiet))
	require.NoError(t, err)
	require.NoError(t, nb.Connect(t.Context()))
	t.Cleanup(nb.Close)
	return nb
}

// inMemoryModels is a host's model, cut down to testdata/inmemory.ovsschema.
func inMemoryModels() map[string]model.Model {
	return map[string]model.Model{
		wire.Global: &struct {
			UUID    string            `ovsdb:"_uuid"`
			Options map[string]string `ovsdb:"options"`
		}{},
		wire.AddressSet: &struct {
			UUID        string            `ovsdb:"_uuid"`
			Name        string            `ovsdb:"name"`
			Addresses   []string          `ovsdb:"addresses"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.Router: &struct {
			UUID         string            `ovsdb:"_uuid"`
			Name         string            `ovsdb:"name"`
			Enabled      *bool             `ovsdb:"enabled"`
			Ports        []string          `ovsdb:"ports"`
			StaticRoutes []string          `ovsdb:"static_routes"`
			Policies     []string          `ovsdb:"policies"`
			NAT          []string          `ovsdb:"nat"`
			Options      map[string]string `ovsdb:"options"`
			ExternalIDs  map[string]string `ovsdb:"external_ids"`
		}{},
		wire.RouterPort: &struct {
			UUID        string            `ovsdb:"_uuid"`
			Name        string            `ovsdb:"name"`
			MAC         string            `ovsdb:"mac"`
			Chassis     []string          `ovsdb:"gateway_chassis"`
			Group       *string           `ovsdb:"ha_chassis_group"`
			Networks    []string          `ovsdb:"networks"`
			Enabled     *bool             `ovsdb:"enabled"`
			Options     map[string]string `ovsdb:"options"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.StaticRoute: &struct {
			UUID        string            `ovsdb:"_uuid"`
			IPPrefix    string            `ovsdb:"ip_prefix"`
			Nexthop     string            `ovsdb:"nexthop"`
			OutputPort  *string           `ovsdb:"output_port"`
			Policy      *string           `ovsdb:"policy"`
			BFD         *string           `ovsdb:"bfd"`
			RouteTable  string            `ovsdb:"route_table"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.Policy: &struct {
			UUID        string            `ovsdb:"_uuid"`
			Priority    int               `ovsdb:"priority"`
			Match       string            `ovsdb:"match"`
			Action      string            `ovsdb:"action"`
			Nexthops    []string          `ovsdb:"nexthops"`
			BFDSessions []string          `ovsdb:"bfd_sessions"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.BFD: &struct {
			UUID        string            `ovsdb:"_uuid"`
			LogicalPort string            `ovsdb:"logical_port"`
			DstIP       string            `ovsdb:"dst_ip"`
			MinTx       *int              `ovsdb:"min_tx"`
			MinRx       *int              `ovsdb:"min_rx"`
			DetectMult  *int              `ovsdb:"detect_mult"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.GatewayChassis: &struct {
			UUID        string `ovsdb:"_uuid"`
			Name        string `ovsdb:"name"`
			ChassisName string `ovsdb:"chassis_name"`
			Priority    int    `ovsdb:"priority"`
		}{},
		wire.HAGroup: &struct {
			UUID    string   `ovsdb:"_uuid"`
			Chassis []string `ovsdb:"ha_chassis"`
		}{},
		wire.HAChassis: &struct {
			UUID        string `ovsdb:"_uuid"`
			ChassisName string `ovsdb:"chassis_name"`
			Priority    int    `ovsdb:"priority"`
		}{},
		wire.NAT: &struct {
			UUID        string  `ovsdb:"_uuid"`
			Type        string  `ovsdb:"type"`
			ExternalMAC *string `ovsdb:"external_mac"`
			LogicalPort *string `ovsdb:"logical_port"`
			ExternalIP  string  `ovsdb:"external_ip"`
			LogicalIP   string  `ovsdb:"logical_ip"`
		}{},
		wire.Switch: &struct {
			UUID        string            `ovsdb:"_uuid"`
			Name        string            `ovsdb:"name"`
			Ports       []string          `ovsdb:"ports"`
			OtherConfig map[string]string `ovsdb:"other_config"`
			ExternalIDs map[string]string `ovsdb:"external_ids"`
		}{},
		wire.SwitchPort: &struct {
			UUID             string            `ovsdb:"_uuid"`
			Name             string            `ovsdb:"name"`
			Type             string            `ovsdb:"type"`
			Addresses        []string          `ovsdb:"addresses"`
			Enabled          *bool             `ovsdb:"enabled"`
			DynamicAddresses *string           `ovsdb:"dynamic_addresses"`
			Tag              *int              `ovsdb:"tag"`
			TagRequest       *int              `ovsdb:"tag_request"`
			Options          map[string]string `ovsdb:"options"`
			ExternalIDs      map[string]string `ovsdb:"external_ids"`
		}{},
	}
}
