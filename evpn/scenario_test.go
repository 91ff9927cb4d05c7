package evpn_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/internal/wire"
)

func TestAMigrationFollowsTheBindingAndNotTheRequest(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	f := c.startAll()
	c.settles(f, fip, "c1", evpn.WorkloadBound)

	c.nb("lsp-set-options vm requested-chassis=c1,c2")
	c.update("vm", ovsdb.Row{"additional_chassis": wire.Refs(c.chassis["c2"])})
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.nb("lsp-set-options vm requested-chassis=c2")
	c.settles(f, fip, "c1", evpn.WorkloadBound)

	c.bind("vm", "c2", false)
	c.settles(f, fip, "", evpn.WorkloadDown)
	assert.False(t, f["c2"].ever.Load())
	c.bind("vm", "c2", true)
	c.settles(f, fip, "c2", evpn.WorkloadBound)

	c.bind("vm", "", false)
	c.settles(f, fip, "", evpn.WorkloadUnbound)
	assert.False(t, f["g1"].ever.Load(), "the gateway never stands in")
}

func TestAnAgentThatMissedAMigrationAnnouncesNothing(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	old := c.start("c1")
	assert.True(t, old.announces(fip))
	old.stop()
	assert.False(t, old.announces(fip), "it withdraws as it ends")

	c.bind("vm", "c2", true)
	restarted := c.start("c1")
	assert.Equal(t, evpn.NotLocal, restarted.reason(fip))
	assert.Empty(t, *restarted.routes.Load())
	assert.False(t, restarted.ever.Load())
}

func TestACentralisedFloatingIPFollowsTheGatewayUntilItHasAMAC(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	nat := c.NBCtl(t, "--bare", "--columns=_uuid", "list", "NAT")
	c.nb("clear NAT " + nat + " external_mac")
	f := c.startAll()
	c.settles(f, fip, "g1", evpn.GatewayBound)

	c.bind("cr-gw", "", false)
	c.settles(f, fip, "", evpn.GatewayUnbound)
	c.bind("cr-gw", "g2", true)
	c.settles(f, fip, "g2", evpn.GatewayBound)
	assert.False(t, f["c1"].ever.Load())

	c.nb("set NAT " + nat + ` external_mac="` + fipMAC + `"`)
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.nb("lr-nat-del edge")
	c.settles(f, fip, "", "")
}

func TestNobodyAnnouncesForAChassisWithoutTheVNI(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	gateway := c.start("g1")
	host := c.start("c1", func(a *agent, _ *evpn.Config) { a.notReady.Store(true) })
	assert.Equal(t, evpn.VNINotReady, host.reason(fip))
	assert.ErrorIs(t, host.status.Load().ReadyErr, assert.AnError)
	assert.False(t, host.ever.Load())

	host.notReady.Store(false)
	await(t, "the route", func() bool { return host.announces(fip) })
	host.notReady.Store(true)
	await(t, "its withdrawal", func() bool { return !host.announces(fip) })
	assert.False(t, gateway.ever.Load())
}

func TestAVirtualPortFollowsItsParent(t *testing.T) {
	t.Parallel()
	const vip = "203.0.113.20"
	c := startCloud(t)
	f := c.startAll()
	c.nb(`lsp-add tenant standby -- lsp-add tenant vip -- lsp-set-type vip virtual
		-- lsp-set-options vip virtual-ip=10.0.0.20 virtual-parents=vm,standby
		-- lr-nat-add edge dnat_and_snat ` + vip + ` 10.0.0.20 vip fa:16:3e:00:00:20`)
	c.bind("standby", "g2", true)
	assert.Empty(t, c.verdict(vip).Owner())

	c.update("vip", ovsdb.Row{"virtual_parent": "vm", "chassis": wire.Refs(c.chassis["c1"]), "up": wire.Flag(true)})
	c.settles(f, vip, "c1", evpn.WorkloadBound)
	c.bind("vm", "c2", true)
	c.settles(f, vip, "c2", evpn.WorkloadBound)
	c.update("vip", ovsdb.Row{"virtual_parent": "standby"})
	c.settles(f, vip, "g2", evpn.WorkloadBound)
	c.update("vip", ovsdb.Row{"virtual_parent": wire.Set()})
	c.settles(f, vip, "", evpn.Unclaimed)
}

func TestANeighboursFloatingIPsAreToldFromAnotherVRFs(t *testing.T) {
	t.Parallel()
	const neighbours, central = "203.0.113.30", "203.0.113.31"
	c := startCloud(t)
	f := c.startAll()
	c.nb(`ls-add blue -- lsp-add blue blue-vm -- lr-add blue-router` +
		plug("blue-router", "public", "blue-gw", "fa:16:3e:00:01:01 203.0.113.2/24") +
		plug("blue-router", "blue", "blue-inside", "fa:16:3e:00:01:02 10.1.0.1/24") + `
		-- lrp-set-gateway-chassis blue-gw g2
		-- lr-nat-add blue-router dnat_and_snat ` + neighbours + ` 10.1.0.5 blue-vm fa:16:3e:00:01:05
		-- lr-nat-add blue-router dnat_and_snat ` + central + ` 10.1.0.6
		-- ls-add apart -- ls-add red -- lsp-add red red-vm -- lr-add red-router` +
		plug("red-router", "apart", "red-gw", "fa:16:3e:00:02:01 203.0.113.2/24") +
		plug("red-router", "red", "red-inside", "fa:16:3e:00:02:02 10.1.0.1/24") + `
		-- lrp-set-gateway-chassis red-gw g2
		-- lr-nat-add red-router dnat_and_snat ` + central + ` 10.1.0.5 red-vm fa:16:3e:00:02:05
		-- lr-nat-add red-router dnat_and_snat ` + fip + ` 10.1.0.6 red-vm fa:16:3e:00:02:06`)
	c.bind("blue-vm", "c2", true)
	c.bind("red-vm", "c2", true)
	c.settles(f, neighbours, "c2", evpn.WorkloadBound)
	c.settles(f, central, "g1", evpn.GatewayBound)
	c.settles(f, fip, "c1", evpn.WorkloadBound)

	c.nb("lr-nat-add blue-router dnat_and_snat " + fip + " 10.1.0.7 blue-vm fa:16:3e:00:01:07")
	c.settles(f, fip, "", evpn.Ambiguous)
}

func TestAFloatingIPWhosePortIsGoneHasNoOwner(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	f := c.startAll()
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.nb("lsp-del vm")
	c.settles(f, fip, "", evpn.WorkloadUnbound)
	assert.False(t, f["g1"].ever.Load())
}

func TestARouteOfSeveralPortsHasOneOwner(t *testing.T) {
	t.Parallel()
	const subnet = "10.0.0.0"
	c := startCloud(t)
	c.nb(`lr-nat-del edge -- ls-add spare` + plug("edge", "spare", "spare-gw", "fa:16:3e:00:00:03 198.51.100.1/24") + `
		-- lrp-set-gateway-chassis spare-gw g2 -- set Logical_Router edge options:dynamic-routing-redistribute=connected`)
	c.bind("cr-spare-gw", "g2", true)
	f := c.startAll()
	c.settles(f, subnet, "g1", evpn.GatewayBound)
	c.settles(f, "198.51.100.0", "g2", evpn.GatewayBound)
	c.bind("cr-gw", "", false)
	c.settles(f, subnet, "g2", evpn.GatewayBound)
	c.bind("cr-gw", "g1", true)
	c.settles(f, subnet, "g1", evpn.GatewayBound)
}

func TestAFloatingIPThatIsNotInNATAddressesFollowsItsVM(t *testing.T) {
	t.Parallel()
	const v6 = "2001:db8::10"
	c := startCloud(t)
	c.nb(`add Logical_Router_Port gw networks "2001:db8::1/64" -- lr-nat-add edge dnat_and_snat ` + v6 + ` fd00::5 vm ` + fipMAC + `
		-- lr-nat-add edge dnat_and_snat 2001:db8::11 fd00::6 -- remove Logical_Switch_Port to-gw options nat-addresses`)
	f := c.startAll()
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.settles(f, v6, "c1", evpn.WorkloadBound)
	c.settles(f, "2001:db8::11", "g1", evpn.GatewayBound)
	c.bind("vm", "", false)
	c.settles(f, v6, "", evpn.WorkloadUnbound)
}

func TestAHostsOwnAddressIsAnOrdinaryRoute(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	c.NBCtl(t, "lsp-set-addresses", "vm", "fa:16:3e:00:00:05 10.0.0.5 fd00::5",
		"--", "lsp-add", "tenant", "vip", "--", "lsp-set-addresses", "vip", "fa:16:3e:00:00:06 10.0.0.20")
	c.nb(`set Logical_Switch tenant other_config:subnet=10.0.7.0/24 -- lsp-add tenant auto -- lsp-set-addresses auto dynamic
		-- lsp-set-type vip virtual -- lsp-set-options vip virtual-ip=10.0.0.20 virtual-parents=vm
		-- set Logical_Router_Port inside options:dynamic-routing-redistribute=connected-as-host`)
	c.update("vip", ovsdb.Row{"virtual_parent": "vm"})
	c.Recompute(t)
	f := c.startAll()
	for _, own := range []string{"10.0.0.5", "fd00::5", "10.0.0.20"} {
		c.settles(f, own, "g1", evpn.GatewayBound)
	}
	advertisements, _, err := evpn.Read(t.Context(), c.sb, "edge")
	require.NoError(t, err)
	for _, a := range advertisements {
		assert.Equal(t, a.Destination.Addr().String() == fip, len(a.Workloads) > 0, a.Destination)
	}
}

func TestTheGatewaysAgentSaysWhenAPortIsNowhere(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	gateway := c.start("g1", func(_ *agent, c *evpn.Config) { c.WithdrawAfter = 2 * time.Second })
	for _, step := range []struct {
		change func()
		want   evpn.Reason
	}{
		{func() { c.bind("vm", "", false) }, evpn.WorkloadUnbound},
		{func() { c.bind("vm", "c2", true) }, evpn.NotLocal},
		{func() { c.nb("lsp-set-type vm virtual"); c.bind("vm", "", false) }, evpn.Unclaimed},
	} {
		step.change()
		await(t, string(step.want), func() bool { return gateway.reason(fip) == step.want })
	}
	assert.False(t, gateway.ever.Load())
}

// rewritePort replaces the gateway port's options, as Neutron does when it updates the port.
const rewritePort = "set Logical_Router_Port gw options={gateway_mtu=1442}"

func TestTheRoutersOptionOutlastsAPortsAndItsLossIsLogged(t *testing.T) {
	t.Parallel()
	const remedy = "options:dynamic-routing-redistribute=nat (or nat,lb) on the Logical_Router"
	c := startCloud(t)
	var log speakertest.Transcript
	logged := func(_ *agent, c *evpn.Config) {
		c.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	f := fleet{"c1": c.start("c1", logged)}
	c.nb(rewritePort)
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.bind("vm", "c2", true)
	c.settles(f, fip, "c2", evpn.WorkloadBound)
	require.NotContains(t, log.String(), remedy, "a chassis that owns no route is no fault")

	c.bind("vm", "c1", true)
	c.nb(`remove Logical_Router edge options dynamic-routing-redistribute
		-- set Logical_Router_Port gw options:dynamic-routing-redistribute=nat`)
	c.settles(f, fip, "c1", evpn.WorkloadBound)
	c.nb(rewritePort)
	c.settles(f, fip, "", "")
	require.Equal(t, 1, strings.Count(log.String(), remedy))

	f["c1"] = c.start("c1", logged)
	require.Equal(t, 2, strings.Count(log.String(), remedy), "an agent that starts afterwards warns too")
	c.nb("set Logical_Router edge options:dynamic-routing-redistribute=nat,lb")
	c.settles(f, fip, "c1", evpn.WorkloadBound)
}

func TestAnAddressThatForwardsPortsFollowsTheGateway(t *testing.T) {
	t.Parallel()
	const own, neighbours = "203.0.113.40", "203.0.113.41"
	c := startCloud(t)
	c.nb(`lr-add blue` + plug("blue", "public", "blue-gw", "fa:16:3e:00:01:01 203.0.113.2/24") + ` -- lrp-set-gateway-chassis blue-gw g2`)
	c.bind("cr-blue-gw", "g2", true)
	f := c.startAll()
	c.nb(`lb-add tcp ` + own + `:80 10.0.0.5:8080 tcp -- lr-lb-add edge tcp -- ls-lb-add tenant tcp
		-- lb-add udp ` + own + `:53 10.0.0.5:53 udp -- lr-lb-add edge udp`)
	c.settles(f, own, "g1", evpn.GatewayBound)
	c.nb(`lb-add blue ` + neighbours + `:80 10.1.0.5:80 tcp -- lr-lb-add blue blue`)
	c.settles(f, neighbours, "g1", evpn.GatewayBound)

	c.bind("cr-gw", "g2", true)
	c.settles(f, own, "g2", evpn.GatewayBound)
	c.nb("lb-del tcp -- lb-del udp")
	c.settles(f, own, "", "")
	c.nb("lb-del blue")
	c.settles(f, neighbours, "", "")
}

func TestAnotherRoutersAddressesCanFollowItsOwnGateway(t *testing.T) {
	t.Parallel()
	const ours, snat, central, forwarded = "203.0.113.40", "203.0.113.2", "203.0.113.31", "2001:db8::41"
	c := startCloud(t)
	c.nb(`lr-nat-add edge snat ` + ours + ` 10.0.0.0/16 -- lr-add blue` + plug("blue", "public", "blue-gw", "fa:16:3e:00:01:01 203.0.113.2/24") + `
		-- lrp-set-gateway-chassis blue-gw g2 -- lr-nat-add blue snat ` + snat + ` 10.1.0.0/24 -- lr-nat-add blue dnat_and_snat ` + central + ` 10.1.0.6
		-- lb-add blue [` + forwarded + `]:80 [fd00::5]:80 tcp -- lr-lb-add blue blue`)
	f := fleet{}
	for _, name := range chassisNames {
		f[name] = c.start(name, func(_ *agent, c *evpn.Config) { c.OwnGateways = true })
	}
	for _, owner := range []string{"g2", "c2", "", "g1"} {
		c.bind("cr-blue-gw", owner, true)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for name, a := range f {
				assert.Equal(t, name == "g1", a.announces(ours), name)
				for _, ip := range []string{snat, central, forwarded} {
					assert.Equal(t, name == owner, a.announces(ip), "%s from %s", ip, name)
					assert.Equal(t, name != owner, a.reason(ip) == evpn.NotLocal, "%s on %s", ip, name)
				}
			}
		}, patience, 2*time.Millisecond, "with the gateway on %q", owner)
	}
}

// The manual advises against "lb" on the releases that this stalls. They are also
// those that advertise no host routes.
func TestAnAddressOfBothNATAndALoadBalancerStallsOnlyTheFirstReleases(t *testing.T) {
	t.Parallel()
	const both = "203.0.113.42"
	c := startCloud(t)
	c.AllowStall()
	c.NBCtl(t, strings.Fields(`lb-add web `+both+`:80 10.0.0.5:80 -- lr-lb-add edge web -- lr-nat-add edge dnat_and_snat `+both+` 10.0.0.9`)...)
	require.Equal(t, !c.AdvertisesHosts(), c.Stalled(t))
	if !c.AdvertisesHosts() {
		c.nb("set Logical_Router edge options:dynamic-routing-redistribute=nat")
		require.False(t, c.Stalled(t))
	}
	require.Equal(t, "g1", c.verdict(both).Owner())
}
