package judge

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/topology"
)

// A host is the rows of a program that manages OVN, and the subnets to leak there.
type host struct {
	name     string
	rows     func(testing.TB) []ovsdb.Operation
	provider leak.ProviderNetwork // of the base, for a host without a BGP router
	subnets  []string             // each a CIDR, a workload's address, and if need be its port
}

func sketched(rows func() []ovsdb.Operation) func(testing.TB) []ovsdb.Operation {
	return func(testing.TB) []ovsdb.Operation { return rows() }
}

func prefixes(list string) []netip.Prefix { return wire.ParsePrefixes(strings.Fields(list)) }

var (
	openStack = host{name: "Neutron", rows: neutronWithoutACLs, subnets: []string{
		"10.1.0.0/24", "10.2.0.0/24", "10.3.0.0/24", "2001:db8:a:3::/64", "2001:db8:a:2::/64", "10.9.0.0/24",
	}}
	ovnKubernetes = host{"ovn-kubernetes", sketched(lab.OVNKubernetes),
		leak.ProviderNetwork{PhysicalNetwork: "physnet", Addresses: prefixes("172.18.0.254/16")},
		[]string{"10.244.0.0/24 10.244.0.5", "10.20.0.0/24 10.20.0.5", "10.30.0.0/16 10.30.0.5"},
	}
	kubeOVN = host{"kube-ovn", sketched(lab.KubeOVN),
		leak.ProviderNetwork{PhysicalNetwork: "external", VLAN: 204, Addresses: prefixes("10.5.204.254/24 fc00:204::fe/64")},
		[]string{"192.168.0.0/24 192.168.0.2 web.ns1", "fd00:1::/64 fd00:1::2", "10.16.0.0/16 10.16.0.5"},
	}
	incus = host{"Incus", sketched(lab.Incus),
		leak.ProviderNetwork{PhysicalNetwork: "UPLINK", Addresses: prefixes("192.0.2.254/24 2001:db8:f::fe/64")},
		[]string{
			"10.10.1.0/24 10.10.1.2", "fd42:1::/64 fd42:1::50", "10.10.2.0/24 10.10.2.2", "10.10.3.0/24 10.10.3.2",
			"198.51.100.0/28 198.51.100.3 incus-net1-instance-c2-eth0",
		},
	}
)

// asGateway gives the BGP router the addresses of the tenants' default gateway, so that replies go by it.
func (h host) asGateway(addresses string) host {
	h.name, h.provider.Addresses = h.name+"-behind-the-BGP-router", prefixes(addresses)
	return h
}

func neutronWithoutACLs(t testing.TB) []ovsdb.Operation {
	ops := slices.DeleteFunc(lab.NeutronCloud(t), func(op ovsdb.Operation) bool { return op.Table == "ACL" })
	for _, op := range ops {
		delete(op.Row, "acls")
	}
	return ops
}

// A setup is a host with settings.
type setup struct {
	host
	mode     leak.Advertise
	delivery leak.Delivery
}

var setups = []setup{
	{openStack, leak.Prefixes, leak.DeliveryHandoff},
	{openStack, leak.Prefixes, leak.DeliveryProvider},
	{openStack, leak.Hosts, leak.DeliveryHandoff},
	{ovnKubernetes, leak.Prefixes, leak.DeliveryProvider},
	{ovnKubernetes, leak.External, leak.DeliveryProvider},
	{kubeOVN, leak.Hosts, leak.DeliveryProvider},
	{kubeOVN, leak.External, leak.DeliveryProvider},
	{kubeOVN.asGateway("10.5.204.1/24 fc00:204::1/64"), leak.Prefixes, leak.DeliveryHandoff},
	{incus, leak.Prefixes, leak.DeliveryHandoff},
	{incus.asGateway("192.0.2.1/24 2001:db8:f::1/64"), leak.Prefixes, leak.DeliveryProvider},
}

func (s setup) String() string { return fmt.Sprint(s.name, ",", s.mode, ",", s.delivery) }

// A target is a workload in a leaked subnet.
type target struct {
	subnet         leak.Subnet
	addr, nextHop  netip.Addr
	port           string
	externalSwitch string // the UUID of the gateway's
	path           []row  // what the healthy path depends on
}

// A cloud is a setup on real OVN, with its subnets leaked.
type cloud struct {
	setup
	t        *testing.T
	ovn      *lab.OVN
	db       lab.Transactor
	manager  *lifecycle.Manager
	healthy  rows
	targets  []target
	findings []leak.Finding // of the healthy cloud
}

func (s setup) start(t *testing.T) *cloud {
	c := &cloud{setup: s, t: t, ovn: lab.Start(t, lab.Options{Load: s.rows(t)})}
	if c.mode == leak.Hosts && !c.ovn.AdvertisesHosts() {
		t.Logf("OVN %s advertises no host routes, so this cloud advertises prefixes", c.ovn.Version)
		c.mode = leak.Prefixes
	}
	db := c.ovn.Client(t)
	manager, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	c.db, c.manager = db, manager
	c.configure()
	for _, subnet := range s.subnets {
		c.targets = append(c.targets, c.leak(strings.Fields(subnet)))
	}
	c.ovn.Sync(t)
	c.healthy = readRows(t, db)
	for i, v := range c.judge(c.targets...) {
		to := c.targets[i]
		require.Equal(t, arrived, v.fate, "the healthy path to %v: %s", to.addr, v.why)
		c.targets[i].path = c.rowsAlong(v.ports, to)
	}
	return c
}

func (c *cloud) configure() {
	settings := leak.Settings{Advertise: c.mode, Delivery: c.delivery}
	if c.name == openStack.name {
		const provider = "bgp-lrp-bgp-lr-main-to-bgp-ls-interconnect-neutron-d46039e8-b9b5-4f8f-bd02-2e6dd171caad"
		settings.Providers = map[string][]netip.Prefix{provider: prefixes("2001:db8:0:1::1/64")}
	} else if c.mode != leak.External {
		c.provider.MAC = lab.MAC("provider")
		_, err := c.manager.Init(c.t.Context(), topology.Base{Providers: []leak.ProviderNetwork{c.provider}, Uplinks: []leak.Uplink{{
			Chassis: "node1", PhysicalNetwork: "fabric", MAC: lab.MAC("uplink"), Addresses: prefixes("100.127.0.2/24 fd7f::2/64"),
			Peers: []netip.Addr{netip.MustParseAddr("100.127.0.1"), netip.MustParseAddr("fd7f::1")},
		}}})
		require.NoError(c.t, err)
	}
	_, err := c.manager.Configure(c.t.Context(), func(s *leak.Settings) { *s = settings })
	require.NoError(c.t, err)
}

// leak leaks one of [host.subnets].
func (c *cloud) leak(fields []string) (to target) {
	all, cidr := readRows(c.t, c.db), netip.MustParsePrefix(fields[0])
	if len(fields) > 1 {
		to.addr = netip.MustParseAddr(fields[1])
	}
	workload := all.first(func(r row) bool {
		i := slices.IndexFunc(addressesOf(r), func(a netip.Addr) bool { return a == to.addr || !to.addr.IsValid() && cidr.Contains(a) })
		return r.String("type") == "" && i >= 0
	})
	if len(fields) > 2 {
		workload = all.port(fields[2])
	}
	require.True(c.t, workload.exists(), "%v has no workload", cidr)
	if to.port = workload.name(); !to.addr.IsValid() {
		to.addr = addressesOf(workload)[slices.IndexFunc(addressesOf(workload), cidr.Contains)]
	}

	to.subnet = c.subnetOf(all.parent(workload).name(), cidr)
	result, err := c.manager.Enable(c.t.Context(), to.subnet)
	require.NoError(c.t, err)
	to.nextHop = result.Added[0].NextHop
	gateway := all.first(func(r row) bool {
		return r.table == wire.Router && strings.TrimPrefix(r.name(), "neutron-") == to.subnet.Router.ID
	})
	for _, port := range all.children(gateway, "ports") {
		if holds(port, to.nextHop) {
			to.externalSwitch = all.switchOf(port.name()).UUID()
		}
	}
	require.NotEmpty(c.t, to.externalSwitch, "%v", to.subnet)
	return to
}

func (c *cloud) subnetOf(sw string, cidr netip.Prefix) leak.Subnet {
	if c.name != openStack.name {
		found, err := c.manager.Discover(c.t.Context(), lifecycle.Search{Switch: sw, CIDR: cidr})
		require.NoError(c.t, err)
		return found[0]
	}
	var listing struct {
		Subnets []struct {
			ID   string
			CIDR netip.Prefix
		}
	}
	require.NoError(c.t, json.Unmarshal(lab.NeutronFile(c.t, "subnets.json"), &listing))
	model, err := neutron.Read(c.t.Context(), c.db)
	require.NoError(c.t, err)
	for _, s := range listing.Subnets {
		if s.CIDR == cidr {
			chosen, err := neutron.Choose(c.t.Context(), c.manager, model, s.ID)
			require.NoError(c.t, err)
			return chosen[0].Subnet
		}
	}
	c.t.Fatalf("Neutron has no subnet %v", cidr)
	return leak.Subnet{}
}

func networksOf(port row) []netip.Prefix { return wire.ParsePrefixes(port.Strings("networks")) }

// addressesOf returns the IP addresses of a switch port.
func addressesOf(port row) (all []netip.Addr) {
	if port.table != wire.SwitchPort {
		return nil
	}
	for word := range strings.FieldsSeq(strings.Join(port.Strings("addresses"), " ") + " " + port.String("dynamic_addresses")) {
		if p, ok := wire.ParsePrefix(word); ok {
			all = append(all, p.Addr())
		}
	}
	return all
}

// rowsAlong returns some ports, their routers and switches, and what in those routers concerns
// a workload. It adds the BGP router's link to the workload's switch, which advertises hosts.
func (c *cloud) rowsAlong(ports []string, to target) []row {
	all, along := c.healthy, rows{}
	for _, port := range all.children(all.parent(all.port(to.port)), "ports") {
		if link := port.Key("options", "router-port"); link != "" && all.parent(all.port(link)).name() == lifecycle.DefaultRouter {
			ports = append(ports, link, port.name())
		}
	}
	for _, name := range ports {
		port := all.port(name)
		parent := all.parent(port)
		along[port.UUID()], along[parent.UUID()] = port, parent
		for _, r := range slices.Concat(all.children(parent, "static_routes"), all.children(parent, "nat"), all.children(parent, "policies")) {
			p, _ := wire.ParsePrefix(r.String("ip_prefix") + r.String("logical_ip"))
			if r.table == wire.Policy || p.Contains(to.addr) || p.Contains(farAway(to.addr)) {
				along[r.UUID()] = r
			}
		}
	}
	return along.where(row.exists)
}
