package evpn_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
)

func TestALostDatabaseWithdrawsAfterTheStatedTime(t *testing.T) {
	t.Parallel()
	const limit = 2 * time.Second
	for name, lose := range map[string]func(*agent){
		"silent": func(a *agent) { a.cutOff.Store(true) },
		"closed": func(a *agent) { a.sb.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startCloud(t).start("c1", func(_ *agent, c *evpn.Config) { c.WithdrawAfter = limit })
			await(t, "the route", func() bool { return a.announces(fip) })
			lose(a)
			await(t, "its withdrawal", func() bool { return !a.announces(fip) })
			assert.GreaterOrEqual(t, time.Since(a.status.Load().LastRead), limit, "a short loss withdraws nothing")
			await(t, "the status", func() bool { s := a.status.Load(); return s.ReadErr != nil && s.Verdicts == nil && s.Announced == 0 })

			if a.cutOff.Swap(false) {
				await(t, "its return", func() bool { return a.announces(fip) })
			}
		})
	}
}

func TestAStalledReadDoesNotHideTheLossOfTheVNI(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	a := c.start("c1")
	await(t, "the route", func() bool { return a.announces(fip) })
	a.cutOff.Store(true)
	c.bind("cr-gw", "g2", true)
	await(t, "a read", a.stalled.Load)
	a.notReady.Store(true)
	await(t, "its withdrawal", func() bool { return !a.announces(fip) })
}

func TestAnAgentNeedsNoWorkingWatch(t *testing.T) {
	t.Parallel()
	for name, watch := range map[string]evpn.WatchFunc{
		"none":   nil,
		"silent": func(context.Context, ...ovsdb.Operation) (<-chan struct{}, error) { return nil, nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCloud(t)
			f := fleet{"c2": c.start("c2", func(_ *agent, c *evpn.Config) { c.Watch, c.WithdrawAfter = watch, time.Second })}
			c.bind("vm", "c2", true)
			c.settles(f, fip, "c2", evpn.WorkloadBound)
			c.nb("lr-nat-del edge")
			c.settles(f, fip, "", "")
		})
	}
}

func TestAnAgentOutlivesItsChassisRow(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	a := c.start("c1")
	c.SBCtl(t, "chassis-del", "c1")
	await(t, "the fault", func() bool { return a.status.Load().ReadErr != nil })
	assert.ErrorIs(t, a.status.Load().ReadErr, evpn.ErrName)
	assert.False(t, a.announces(fip))

	c.addChassis("c1")
	await(t, "the new row", func() bool { return a.status.Load().ReadErr == nil })
	c.bind("vm", "c1", true)
	c.settles(fleet{"c1": a}, fip, "c1", evpn.WorkloadBound)
}

func TestARefusedRouteKeepsNoOtherFromBeingWithdrawn(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	a := c.start("c1")
	refused := netip.MustParsePrefix("203.0.113.11/32")
	a.refused.Store(&refused)
	c.nb("lsp-add tenant second -- lr-nat-add edge dnat_and_snat 203.0.113.11 10.0.0.6 second fa:16:3e:00:00:11")
	c.bind("second", "c1", true)
	await(t, "the refusal", func() bool { return a.status.Load().AnnounceErr != nil })
	assert.True(t, a.announces(fip))

	c.bind("vm", "c2", true)
	await(t, "the withdrawal", func() bool { return !a.announces(fip) })
	a.refused.Store(nil)
	await(t, "another try", func() bool { return a.announces("203.0.113.11") })
}

// crowd adds ports on g2, of which the last few have floating IPs.
func (c *cloud) crowd(ports, floating int) {
	for first := 0; first < ports; first += 500 {
		var nb, sb strings.Builder
		for i := first; i < min(first+500, ports); i++ {
			fmt.Fprintf(&nb, " -- lsp-add tenant p%d", i)
			fmt.Fprintf(&sb, " -- lsp-bind p%d g2", i)
			if i >= ports-floating {
				fmt.Fprintf(&nb, " -- lr-nat-add edge dnat_and_snat 198.18.%[2]d.%[3]d 10.0.%[2]d.%[3]d p%[1]d fa:16:3e:01:%02[2]x:%02[3]x", i, 1+i/250, 1+i%250)
			}
		}
		c.nb(nb.String())
		c.SBCtl(c.t, strings.Fields(sb.String())...)
	}
}

func TestAMigrationReadsNothingOfOtherChassis(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	// Each port that advertises has its own copy of the routes. Keep to one, so that rows can be counted.
	c.nb("set Logical_Router_Port inside options:dynamic-routing-redistribute=static")
	c.crowd(300, 20)
	f := fleet{"c1": c.start("c1"), "c2": c.start("c2")}
	bystander := c.start("g1")

	// The start of a watch can cost a read at any time, so the cheapest one counts.
	var moved, idle []int64
	for i := range 20 {
		f["c1"].rows.Store(0)
		bystander.rows.Store(0)
		to := chassisNames[(i+1)%2]
		c.bind("vm", to, true)
		c.settles(f, fip, to, evpn.WorkloadBound)
		if to == "c1" {
			moved, idle = append(moved, f["c1"].rows.Load()), append(idle, bystander.rows.Load())
		}
	}
	assert.EqualValues(t, 3, slices.Min(moved), "the VM, the gateway and the chassis")
	assert.Zero(t, slices.Min(idle))
	assert.Less(t, f["c1"].largest.Load(), int64(30), "the most rows in one transaction")
}

func TestNewAgentRefusesABadConfig(t *testing.T) {
	for want, spoil := range map[string]func(*evpn.Config){
		"its chassis":      func(c *evpn.Config) { c.Chassis = "" },
		"from 1 to":        func(c *evpn.Config) { c.Template.VNI = 1 << 24 },
		"a route target":   func(c *evpn.Config) { c.Template.Targets = nil },
		"unicast":          func(c *evpn.Config) { c.Template.RouterMAC[0] = 1 },
		"a second or more": func(c *evpn.Config) { c.WithdrawAfter = -1 },
		"a VTEP":           func(c *evpn.Config) { c.Template.VTEP = netip.Addr{} },
	} {
		c := config("c1")
		spoil(&c)
		_, err := evpn.NewAgent(nil, nil, c)
		assert.ErrorContains(t, err, want)
	}
}

func TestInterfaceUp(t *testing.T) {
	links, err := net.Interfaces()
	require.NoError(t, err)
	require.NotEmpty(t, links)
	for _, link := range links {
		assert.Equal(t, link.Flags&net.FlagUp != 0, evpn.InterfaceUp(link.Name)(t.Context()) == nil, link.Name)
	}
	assert.ErrorContains(t, evpn.InterfaceUp("vxlan-absent")(t.Context()), "interface vxlan-absent")
}
