package nb_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

func TestAValueIsEditedAsAMapWouldBe(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() map[string]string {
		pairs := map[string]string{}
		for range random.IntN(6) {
			pairs[fmt.Sprint(random.IntN(8))] = fmt.Sprint(random.IntN(3))
		}
		return pairs
	}
	for range 1000 {
		start, remove, add := draw(), draw(), draw()
		value := nb.Map(start)
		got := value.Edited(nb.Map(remove), nb.Map(add))
		require.Equal(t, nb.Map(start), value, "the original")

		maps.DeleteFunc(start, func(key, _ string) bool { return remove[key] != "" })
		maps.Copy(start, add)
		require.Equal(t, nb.Map(start), got)
		require.True(t, got.Includes(nb.Map(add)))
	}
}

func TestAnAbsentRowReadsAsEmptyAlongAnyPath(t *testing.T) {
	rows := nbtest.New(t).Snapshot()
	nowhere := rows.BGPRouter().Port("none")
	assert.Empty(t, rows.RouterOf(nowhere).Name())
	assert.Empty(t, rows.Ports(rows.SwitchOf(nowhere)))
	assert.Empty(t, rows.Chassis(nowhere))
	assert.Zero(t, rows.SegmentOf(nowhere))
}

func TestAColumnSatisfiesWhatOVNReadsItAs(t *testing.T) {
	row := nb.NewRow(wire.StaticRoute, "u", nb.Columns{"policy": nb.Set("dst-ip"), "options": nb.Map(map[string]string{"a": "1", "b": "2"})})
	assert.True(t, row.Satisfies("policy", nil))
	assert.False(t, row.With("policy", nb.Set("src-ip")).Satisfies("policy", nil))
	assert.True(t, row.Satisfies("options", nb.Value{{Key: "a", Value: "1"}}))
	assert.False(t, row.Satisfies("options", nb.Value{{Key: "c"}}), "an empty value is not an absent key")
}

func TestAChangeLeavesTheOldSnapshotAndReindexesTheNew(t *testing.T) {
	c := nbtest.New(t)
	before := c.Snapshot()
	bgp, tenant, gateway := before.BGPRouter().Row, c.Row(wire.Router, "R"), c.Row(wire.RouterPort, "R-gw")
	moved := nb.Set(gateway.UUID())
	after := before.With(map[string]*nb.Row{
		bgp.UUID():    bgp.With("ports", bgp.Get("ports").Edited(nil, moved)),
		tenant.UUID(): tenant.With("ports", tenant.Get("ports").Edited(moved, nil)),
		c.Row(wire.SwitchPort, "public-localnet").UUID(): nil,
	})

	assert.NotNil(t, after.BGPRouter().Port("R-gw").Row)
	assert.Equal(t, nbtest.Router, after.RouterOf(nb.RouterPort{Row: gateway}).Name())
	assert.Empty(t, after.SegmentOf(nb.RouterPort{Row: gateway}).Physical)
	assert.Nil(t, before.BGPRouter().Port("R-gw").Row)
	assert.Equal(t, "physnet1", before.SegmentOf(nb.RouterPort{Row: gateway}).Physical)
}

func TestAGatewayIsFoundByItsRouter(t *testing.T) {
	c := nbtest.New(t)
	gatewayOf := func(routerID string) string {
		l := leak.Leak{CIDR: nbtest.S.CIDR, NextHop: nbtest.S.Router.Gateways[0], RouterID: routerID}
		return c.Snapshot().GatewayOf(ledger.Record{Leak: l, SwitchUUID: c.Row(wire.Switch, "N").UUID()}).Name()
	}
	assert.Equal(t, "R-gw", gatewayOf("R"))
	assert.Equal(t, "R-gw", gatewayOf("the host's own ID"), "by its interface on the subnet")

	c.SetGateway("R")
	c.SetGateway("R2", "203.0.113.10/24")
	assert.Empty(t, gatewayOf("R"), "another tenant has the address now")
	assert.Empty(t, gatewayOf("the host's own ID"))
}

func TestChassisComeInTheOrderThatOVNPrefers(t *testing.T) {
	c := nbtest.New(t)
	chassis := func() []string { return c.Snapshot().Chassis(nb.RouterPort{Row: c.Row(wire.RouterPort, "R-gw")}) }
	c.Bind("R-gw", "b", "c", "a")
	assert.Equal(t, []string{"b", "c", "a"}, chassis())
	c.Group("R-gw", map[string]int{"x": 0, "y": 0, "w": 9, "v": 10})
	assert.Equal(t, []string{"v", "w", "y", "x"}, chassis(), "a group outranks the port's own list")

	assert.False(t, c.Snapshot().BGPRouter().SpansChassis)
	c.Uplink(nbtest.Router, "a")
	c.Bind(nbtest.Provider, "a")
	assert.False(t, c.Snapshot().BGPRouter().SpansChassis)
	c.Uplink(nbtest.Router, "b")
	assert.True(t, c.Snapshot().BGPRouter().SpansChassis)
}

func TestOnlyDifferentVLANsAreProvenApart(t *testing.T) {
	flat, vlan := nb.Segment{Physical: "p"}, nb.Segment{Physical: "p", VLAN: "7"}
	assert.True(t, vlan.ApartFrom(flat))
	assert.False(t, flat.ApartFrom(nb.Segment{Physical: "q"}))
	assert.False(t, vlan.ApartFrom(nb.Segment{Physical: "q"}))
	assert.False(t, vlan.ApartFrom(nb.Segment{}))
}

func TestAddressesKeepRepeatsAndDropIPv6LinkLocalOnes(t *testing.T) {
	c := nbtest.New(t)
	c.Set(c.Row(wire.SwitchPort, "P"), "addresses", "0a:00:00:00:00:01 10.0.1.5 fe80::5", "0a:00:00:00:00:02 10.0.1.5/24", "unknown")
	vm := netip.MustParseAddr("10.0.1.5")
	assert.Equal(t, []netip.Addr{vm, vm}, c.Snapshot().Addresses(nb.SwitchPort{Row: c.Row(wire.SwitchPort, "P")}))
}
