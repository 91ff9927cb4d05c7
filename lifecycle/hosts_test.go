package lifecycle_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

// A hostTopology is the rows of a program that could embed the library, and what must come of leaking its subnets.
type hostTopology struct {
	rows     func() []ovsdb.Operation
	provider leak.ProviderNetwork
	subnets  []hostSubnet
}

type hostSubnet struct {
	cidr, sw, router, nextHop string
	hosts                     string // what hosts mode advertises of it
	workload, port            string // an address, and the switch port that must get its traffic
	findings                  string // in every mode
}

func prefixList(list string) []netip.Prefix { return wire.ParsePrefixes(strings.Fields(list)) }

var (
	ovnKubernetes = hostTopology{lab.OVNKubernetes, leak.ProviderNetwork{PhysicalNetwork: "physnet", Addresses: prefixList("172.18.0.254/16")}, []hostSubnet{
		{"10.244.0.0/24", "node1", "GR_node1", "172.18.0.2", "10.244.0.1 10.244.0.2 10.244.0.5", "10.244.0.5", "default_web", ""},
		{"10.20.0.0/24", "blue_node1", "GR_blue_node1", "172.18.0.2", "10.20.0.1 10.20.0.5", "10.20.0.5", "blue_web", ""},
		{"10.30.0.0/16", "red_ovn_layer2_switch", "GR_red_node1", "172.18.0.2", "10.30.0.1 10.30.0.5 10.30.0.6", "10.30.0.5", "red_vm1", ""},
	}}
	kubeOVN = hostTopology{lab.KubeOVN, leak.ProviderNetwork{PhysicalNetwork: "external", VLAN: 204, Addresses: prefixList("10.5.204.254/24 fc00:204::fe/64")}, []hostSubnet{
		{"192.168.0.0/24", "net1", "vpc1", "10.5.204.101", "192.168.0.1 192.168.0.2", "192.168.0.2", "web.ns1", "info SNAT"},
		{"fd00:1::/64", "net1", "vpc1", "fc00:204::65", "fd00:1::1 fd00:1::2", "fd00:1::2", "web.ns1", ""},
		{"10.16.0.0/16", "ovn-default", "ovn-cluster", "10.5.204.100", "10.16.0.1 10.16.0.5", "10.16.0.5", "dns.kube-system", "warning ReplyRerouted"},
	}}
	incus = hostTopology{lab.Incus, leak.ProviderNetwork{PhysicalNetwork: "UPLINK", Addresses: prefixList("192.0.2.254/24 2001:db8:f::fe/64")}, []hostSubnet{
		{"10.10.1.0/24", "incus-net1-ls-int", "incus-net1-lr", "192.0.2.11", "10.10.1.1 10.10.1.2 10.10.1.50", "10.10.1.2", "incus-net1-instance-c1-eth0", ""},
		{"fd42:1::/64", "incus-net1-ls-int", "incus-net1-lr", "2001:db8:f::11", "fd42:1::1 fd42:1::50 fd42:1::1266:6aff:fe00:101", "fd42:1::50", "incus-net1-instance-c2-eth0", ""},
		{"198.51.100.0/28", "incus-net1-ls-int", "incus-net1-lr", "192.0.2.11", "", "198.51.100.3", "incus-net1-instance-c2-eth0", ""},
		{"10.10.2.0/24", "incus-net2-ls-int", "incus-net2-lr", "192.0.2.12", "10.10.2.1 10.10.2.2", "10.10.2.2", "incus-net2-instance-c3-eth0", "info SNAT"},
		{"10.10.3.0/24", "incus-net3-ls-int", "incus-net3-lr", "192.0.2.13", "10.10.3.1 10.10.3.2", "10.10.3.2", "incus-net3-instance-c4-eth0", ""},
	}}
)

// A hostCloud is a topology's rows on real OVN or on the fake, with a manager in one mode.
type hostCloud struct {
	*lifecycle.Manager
	t    *testing.T
	db   lifecycle.Transactor
	ovn  *lab.OVN
	fake *ovnfake.DB
}

func (h hostTopology) start(t *testing.T, onOVN bool, mode leak.Advertise) hostCloud {
	c := hostCloud{t: t}
	if onOVN {
		c.ovn = lab.Start(t, lab.Options{Load: h.rows()})
		c.db = c.ovn.Client(t)
	} else {
		c.fake = ovnfake.New()
		c.db = c.fake
		lab.Transact(t, c.db, h.rows()...)
	}
	var err error
	c.Manager, err = lifecycle.New(c.db, lifecycle.Config{})
	require.NoError(t, err)
	if mode != leak.External {
		_, err = c.Init(t.Context(), topology.Base{Providers: []leak.ProviderNetwork{h.provider}})
		require.NoError(t, err)
	}
	_, err = c.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = mode })
	require.NoError(t, err)
	return c
}

func (c hostCloud) discover(s hostSubnet) leak.Subnet {
	found, err := c.Discover(c.t.Context(), lifecycle.Search{Switch: s.sw, CIDR: netip.MustParsePrefix(s.cidr)})
	require.NoError(c.t, err)
	require.Len(c.t, found, 1)
	return found[0]
}

// audit returns each finding's severity and code, by the ID of its subnet.
func (c hostCloud) audit() map[string]string {
	findings, err := c.Audit(c.t.Context())
	require.NoError(c.t, err)
	byID := map[string]string{}
	for _, f := range findings {
		byID[f.SubnetID] = strings.TrimSpace(fmt.Sprint(byID[f.SubnetID], " ", f.Severity, " ", f.Code))
	}
	return byID
}

func (c hostCloud) advertised() []netip.Prefix {
	if c.ovn != nil {
		return c.ovn.Advertised(c.t, lifecycle.DefaultRouter)
	}
	return c.fake.Routes(lifecycle.DefaultRouter)
}

func TestEachHostsSubnetsAreDiscoveredAndLeakedInEveryMode(t *testing.T) {
	for name, h := range map[string]hostTopology{"ovn-kubernetes": ovnKubernetes, "kube-ovn": kubeOVN, "Incus": incus} {
		for _, mode := range []leak.Advertise{leak.Prefixes, leak.Hosts, leak.External} {
			t.Run(fmt.Sprint(name, "/", mode, "/fake"), func(t *testing.T) { h.check(h.start(t, false, mode), mode) })
			t.Run(fmt.Sprint(name, "/", mode, "/ovn"), func(t *testing.T) { h.check(h.start(t, true, mode), mode) })
		}
	}
}

func (h hostTopology) check(c hostCloud, mode leak.Advertise) {
	t := c.t
	if mode == leak.Hosts && c.ovn != nil && !c.ovn.AdvertisesHosts() {
		_, err := c.Enable(t.Context(), c.discover(h.subnets[0]))
		require.ErrorIs(t, err, leak.ErrOldOVN)
		return
	}
	var routes []netip.Prefix
	var toAnnounce []leak.Announcement
	findings := map[string]string{}
	for _, s := range h.subnets {
		subnet := c.discover(s)
		result, err := c.Enable(t.Context(), subnet)
		require.NoError(t, err)
		require.Len(t, result.Added, 1)
		assert.Equal(t, []string{s.router, s.nextHop}, []string{result.Added[0].RouterID, result.Added[0].NextHop.String()})

		unadvertised := mode == leak.Hosts && s.hosts == ""
		assert.Equal(t, unadvertised, slices.ContainsFunc(result.Warnings, func(f leak.Finding) bool { return f.Code == leak.RoutedPrefix }), s.cidr)
		if unadvertised {
			findings[subnet.ID] = "broken RoutedPrefix"
		} else if s.findings != "" {
			findings[subnet.ID] = s.findings
		}
		toAnnounce = append(toAnnounce, leak.Announcement{SubnetID: subnet.ID, CIDR: netip.MustParsePrefix(s.cidr), NextHop: netip.MustParseAddr(s.nextHop)})
		routes = append(routes, prefixList(map[leak.Advertise]string{leak.Prefixes: s.cidr, leak.Hosts: s.hosts}[mode])...)
	}
	assert.ElementsMatch(t, routes, c.advertised())
	announcements, err := c.Announcements(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, toAnnounce, announcements)
	assert.Equal(t, findings, c.audit())
	for _, s := range h.subnets {
		// Only the node's bridge can tell which of the routers with one address gets a packet.
		c.assertArrives(s, mode != leak.External && !strings.HasPrefix(s.router, "GR_"))
	}
}

// assertArrives traces a packet to a subnet's workload. The fake can start at the BGP router.
// ovn-trace crosses no physical network, so it starts at the gateway.
func (c hostCloud) assertArrives(s hostSubnet, fromBGPRouter bool) {
	dst := netip.MustParseAddr(s.workload)
	if c.fake != nil {
		from := s.router
		if fromBGPRouter {
			from = lifecycle.DefaultRouter
		}
		path := c.fake.Trace(from, dst)
		assert.Equal(c.t, s.port, path.Port, "%v", path)
		return
	}
	// A router that is not on the workload's network first asks for it, and the trace ends with the answer.
	mac := strings.Fields(c.ovn.NBCtl(c.t, "lsp-get-addresses", s.port))[0]
	assert.Regexp(c.t, fmt.Sprintf(`output\(%q\)|arp\.sha = %s`, s.port, mac), c.ovn.Trace(c.t, s.router, netip.MustParseAddr(s.nextHop), dst))
}

func TestDiscoverySaysWhyItCannot(t *testing.T) {
	for name, tc := range map[string]struct {
		host   hostTopology
		search lifecycle.Search
		cause  error
		says   string
	}{
		"nothing":               {incus, lifecycle.Search{}, leak.ErrBadInput, "give a switch"},
		"host bits":             {incus, lifecycle.Search{CIDR: netip.MustParsePrefix("10.10.1.1/24")}, leak.ErrBadPrefix, "write 10.10.1.0/24"},
		"another node's subnet": {ovnKubernetes, lifecycle.Search{CIDR: netip.MustParsePrefix("10.244.1.0/24")}, leak.ErrNoSwitch, "10.244.1.0/24"},
		"a join switch's range": {ovnKubernetes, lifecycle.Search{CIDR: netip.MustParsePrefix("100.64.0.0/16")}, leak.ErrNoSwitch, "100.64.0.0/16"},
		"an unknown switch":     {ovnKubernetes, lifecycle.Search{Switch: "node2"}, leak.ErrNoSwitch, `"node2"`},
		"an external switch":    {kubeOVN, lifecycle.Search{Switch: "external"}, leak.ErrNotGeneve, "physical"},
		"two tenants":           {kubeOVN, lifecycle.Search{CIDR: netip.MustParsePrefix("192.168.0.0/24")}, leak.ErrAmbiguous, `"net1", "net2"`},
		"the wrong switch":      {kubeOVN, lifecycle.Search{Switch: "net2", CIDR: netip.MustParsePrefix("fd00:1::/64")}, leak.ErrNoRouter, `"net2"`},
		"another's router":      {kubeOVN, lifecycle.Search{Switch: "net2", Router: "vpc1"}, leak.ErrNoGateway, `"vpc1"`},
	} {
		_, err := tc.host.start(t, false, leak.External).Discover(t.Context(), tc.search)
		assert.ErrorIs(t, err, tc.cause, name)
		assert.ErrorContains(t, err, tc.says, name)
	}
}

func TestASwitchGivesItsOwnNetworksAndACIDRAlsoARoutedPrefix(t *testing.T) {
	c := incus.start(t, false, leak.External)
	found, err := c.Discover(t.Context(), lifecycle.Search{Switch: "incus-net1-ls-int"})
	require.NoError(t, err)
	want := leak.Subnet{
		ID: "incus-net1-ls-int@10.10.1.0_24", CIDR: netip.MustParsePrefix("10.10.1.0/24"),
		Network: leak.Network{ID: "incus-net1-ls-int", Type: leak.Geneve, Switch: "incus-net1-ls-int", CIDRs: prefixList("10.10.1.0/24 fd42:1::/64")},
		Router:  leak.Router{ID: "incus-net1-lr", Gateways: []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8:f::11")}},
	}
	require.Len(t, found, 2)
	assert.Equal(t, want, found[0])
	assert.Equal(t, "incus-net1-ls-int@fd42:1::_64", found[1].ID)

	want.ID, want.CIDR = "incus-net1-ls-int@198.51.100.0_28", netip.MustParsePrefix("198.51.100.0/28")
	found, err = c.Discover(t.Context(), lifecycle.Search{CIDR: want.CIDR})
	require.NoError(t, err)
	assert.Equal(t, []leak.Subnet{want}, found)
}

func TestKubeOVNsSecondVPCOverlapsItsFirst(t *testing.T) {
	for _, onOVN := range []bool{false, true} {
		c := kubeOVN.start(t, onOVN, leak.Prefixes)
		_, err := c.Enable(t.Context(), c.discover(kubeOVN.subnets[0]))
		require.NoError(t, err)
		_, err = c.Enable(t.Context(), c.discover(hostSubnet{cidr: "192.168.0.0/24", sw: "net2"}))
		require.ErrorIs(t, err, leak.ErrOverlap)
	}
}

func TestAuditFollowsAChainOfRoutersWhateverTheRoutersID(t *testing.T) {
	named := func(name string) []ovsdb.Condition { return []ovsdb.Condition{wire.Equal("name", name)} }
	remove := func(router string) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationDelete, Table: wire.Router, Where: named(router)}
	}
	update := func(table, name string, row ovsdb.Row) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: named(name), Row: row}
	}
	for name, tc := range map[string]struct {
		subnet int
		damage ovsdb.Operation
		want   string
	}{
		"the cluster router is deleted":  {0, remove("ovn_cluster_router"), "broken InterfaceMissing"},
		"the transit router is deleted":  {2, remove("red_transit_router"), "broken InterfaceMissing"},
		"the cluster router is disabled": {0, update(wire.Router, "ovn_cluster_router", ovsdb.Row{"enabled": false}), "broken RouterDown"},
		"only other networks have the address": {
			0, update(wire.RouterPort, "rtoe-GR_node1", ovsdb.Row{"networks": "172.18.0.9/16"}), "critical NextHopTaken",
		},
		"another has the address and its own MAC": {
			0, update(wire.RouterPort, "rtoe-GR_blue_node1", ovsdb.Row{"mac": "02:00:00:00:00:09"}), "critical NextHopTaken",
		},
		"its SNAT rule loses its match": {0, ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: wire.NAT, Where: []ovsdb.Condition{wire.Equal("type", "snat")}, Row: ovsdb.Row{"match": ""}}, "info SNAT"},
	} {
		for _, id := range []string{ovnKubernetes.subnets[tc.subnet].router, "the host's own"} {
			c := ovnKubernetes.start(t, false, leak.Prefixes)
			s := c.discover(ovnKubernetes.subnets[tc.subnet])
			s.ID, s.Router.ID = "S", id
			_, err := c.Enable(t.Context(), s)
			require.NoError(t, err)
			require.Empty(t, c.audit(), id)
			lab.Transact(t, c.db, tc.damage)
			assert.Equal(t, map[string]string{"S": tc.want}, c.audit(), "%s, with the router ID %q", name, id)
		}
	}
}

func TestARoutersIDMayNameTheInnerRouter(t *testing.T) {
	c := ovnKubernetes.start(t, false, leak.Prefixes)
	s := c.discover(ovnKubernetes.subnets[0])
	s.Router.ID = "ovn_cluster_router"
	_, err := c.Enable(t.Context(), s)
	require.NoError(t, err)
	assert.Empty(t, c.audit())
}

func TestOnlyAPolicyThatDecidesAllOfAWorkloadsRepliesIsReported(t *testing.T) {
	const reported = "warning ReplyRerouted"
	for match, want := range map[string]string{
		"ip4.src == 192.168.0.2":             reported,
		`inport == "vpc2-net2" && ip4`:       reported,
		"ip4.src == {10.9.0.0/16, $tenants}": reported,
		"ip4.src == 192.168.0.200":           "", // a higher policy allows it
		"ip4.src == $ovn.default.node1_ip4":  "",
		"ip6":                                "",
		`inport == "vpc2-external"`:          "",
		"ip4.src == 192.168.0.0/24 && ip4.dst == 169.254.169.254/32": "",
	} {
		h := kubeOVN
		h.rows = func() []ovsdb.Operation {
			s := lab.SketchOf(lab.KubeOVN())
			s.Set(wire.AddressSet, "tenants", ovsdb.Row{"addresses": wire.Set("192.168.0.0/25")})
			s.Policy("vpc2", 400, "ip4.dst == 192.168.0.0/24", "allow")
			s.Policy("vpc2", 300, "ip4.src == 192.168.0.128/25", "allow")
			s.Policy("vpc2", 200, match, "reroute", "192.168.0.9")
			s.Policy("vpc2", 100, "ip4.src == 192.168.0.0/24", "reroute", "10.5.204.254") // out by the gateway
			return s.Operations()
		}
		c := h.start(t, false, leak.External)
		s := c.discover(hostSubnet{cidr: "192.168.0.0/24", sw: "net2"})
		_, err := c.Enable(t.Context(), s)
		require.NoError(t, err)
		assert.Equal(t, want, c.audit()[s.ID], match)
	}
}
