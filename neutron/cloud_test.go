package neutron_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
)

func TestCloudMatchesNeutronsListings(t *testing.T) {
	t.Run("real OVN", func(t *testing.T) {
		ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
		c, err := neutron.Read(t.Context(), ovn.Client(t))
		require.NoError(t, err)
		matchListings(t, c)
	})
	t.Run("newer rows", func(t *testing.T) {
		matchListings(t, newRig(t, func(table string, ids map[string]string) {
			if table == wire.RouterPort && ids["neutron:router_name"] != "" {
				ids["neutron:router_name"] = "neutron-" + ids["neutron:router_name"]
			}
		}).cloud())
	})
	t.Run("older rows", func(t *testing.T) {
		matchListings(t, newRig(t, func(_ string, ids map[string]string) {
			for _, key := range []string{"network_id", "provnet-network-type", "is_ext_gw", "fip_network_id"} {
				delete(ids, "neutron:"+key)
			}
		}).cloud())
	})
}

func TestHostRoutesAreThoseThatNeutronDidNotAdd(t *testing.T) {
	route := func(destination string) neutron.HostRoute {
		return neutron.HostRoute{Destination: netip.MustParsePrefix(destination), NextHop: netip.MustParseAddr("10.1.0.9")}
	}
	r := newRig(t, nil)
	for option, want := range map[string][]neutron.HostRoute{
		"{169.254.169.254/32,10.1.0.2, 10.9.0.0/16,10.1.0.9, 0.0.0.0/0,10.1.0.1}": {route("10.9.0.0/16")},
		"{10.9.0.0/16,10.1.0.9, 0.0.0.0/0,10.1.0.9}":                              {route("10.9.0.0/16"), route("0.0.0.0/0")},
		"{nonsense,10.1.0.9, 10.9.0.0/16}":                                        nil,
	} {
		options := wire.Map(map[string]string{"router": "10.1.0.1", "classless_static_route": option})
		lab.Transact(t, r.db, ovsdb.Operation{
			Op: ovsdb.OperationUpdate, Table: wire.DHCP, Where: []ovsdb.Condition{wire.Equal("cidr", "10.1.0.0/24")}, Row: ovsdb.Row{"options": options},
		})
		s, err := r.cloud().Find("10.1.0.0/24")
		require.NoError(t, err)
		assert.Equal(t, &neutron.DHCP{Gateway: netip.MustParseAddr("10.1.0.1"), HostRoutes: want}, s.DHCP, option)
	}
}

// A live view lacks Neutron's notes on VMs' ports, and reads only those that matter.
func TestALiveViewGivesTheSameCloud(t *testing.T) {
	for name, without := range map[string][]string{
		"as it is":                           nil,
		"DHCP options without their network": {"neutron:network_id"},
	} {
		for _, removed := range [][]string{nil, {"localport"}, {"localport", "router"}} {
			t.Run(fmt.Sprint(name, removed), func(t *testing.T) {
				r := newRig(t, func(_ string, ids map[string]string) {
					maps.DeleteFunc(ids, func(key, _ string) bool { return slices.Contains(without, key) })
				})
				for _, kind := range removed {
					for _, port := range wire.Rows(lab.Transact(t, r.db, wire.Select(wire.SwitchPort, nil, wire.Equal("type", kind)))[0]) {
						lab.Transact(t, r.db, wire.Mutate(wire.Switch, wire.Includes("ports", wire.Refs(port.UUID())), wire.Remove("ports", wire.Refs(port.UUID()))))
					}
				}
				view := live.Open(r.db, live.Config{VMPorts: live.VMAddresses})
				defer view.Close()
				got, err := neutron.Read(t.Context(), live.Held{Transactor: r.db, Rows: view.Rows})
				require.NoError(t, err)
				assert.Equal(t, r.cloud(), got)
			})
		}
	}
}

type fixedIP struct {
	Addr   netip.Addr `json:"ip_address"`
	Subnet string     `json:"subnet_id"`
}

func matchListings(t *testing.T, c *neutron.Cloud) {
	type network struct {
		ID, Name string
		Type     leak.NetworkType `json:"provider:network_type"`
		Scope4   string           `json:"ipv4_address_scope"`
		Scope6   string           `json:"ipv6_address_scope"`
	}
	networks := map[string]network{}
	for _, n := range listing[network](t, "networks") {
		networks[n.ID] = n
	}
	scope := func(networkID string, a netip.Addr) string {
		if a.Is4() {
			return networks[networkID].Scope4
		}
		return networks[networkID].Scope6
	}

	routersOf := map[string][]string{}
	for _, p := range listing[struct {
		Owner  string    `json:"device_owner"`
		Device string    `json:"device_id"`
		IPs    []fixedIP `json:"fixed_ips"`
	}](t, "ports") {
		for _, ip := range p.IPs {
			if p.Owner == "network:router_interface" {
				routersOf[ip.Subnet] = append(routersOf[ip.Subnet], p.Device)
			}
		}
	}

	subnets := listing[struct {
		ID, Name string
		CIDR     netip.Prefix
		Network  string              `json:"network_id"`
		Project  string              `json:"project_id"`
		DHCP     bool                `json:"enable_dhcp"`
		Gateway  netip.Addr          `json:"gateway_ip"`
		Routes   []neutron.HostRoute `json:"host_routes"`
	}](t, "subnets")
	assert.Len(t, c.Subnets, len(subnets))
	cidrsOf := map[string][]netip.Prefix{}
	for _, s := range subnets {
		cidrsOf[s.Network] = append(cidrsOf[s.Network], s.CIDR)
		got := c.Subnets[s.ID]
		assert.ElementsMatch(t, routersOf[s.ID], got.RouterIDs, s.Name)
		if s.CIDR.Addr().Is4() && s.DHCP {
			require.NotNil(t, got.DHCP, s.Name)
			assert.Equal(t, s.Gateway, got.DHCP.Gateway, s.Name)
			assert.ElementsMatch(t, s.Routes, got.DHCP.HostRoutes, s.Name)
		}
		assert.True(t, s.DHCP || got.DHCP == nil, s.Name)
		got.DHCP = nil
		got.RouterIDs, got.ProjectID = nil, cmp.Or(got.ProjectID, s.Project) // a gateway port shows no project
		assert.Equal(t, neutron.Subnet{ID: s.ID, CIDR: s.CIDR, NetworkID: s.Network, ProjectID: s.Project, AddressScope: scope(s.Network, s.CIDR.Addr())}, got, s.Name)
		if len(routersOf[s.ID]) > 0 {
			assert.Equal(t, s.Project, c.Subnets[s.ID].ProjectID, s.Name)
		}
	}

	assert.Len(t, c.Networks, len(networks))
	for id, n := range networks {
		slices.SortFunc(cidrsOf[id], wire.ComparePrefixes)
		assert.Equal(t, neutron.Network{ID: id, Name: n.Name, Type: n.Type, Switch: "neutron-" + id, CIDRs: cidrsOf[id]}, c.Networks[id])
	}

	routers := listing[struct {
		ID, Name string
		Up       bool `json:"admin_state_up"`
		Gateway  struct {
			Network string    `json:"network_id"`
			SNAT    bool      `json:"enable_snat"`
			IPs     []fixedIP `json:"external_fixed_ips"`
		} `json:"external_gateway_info"`
	}](t, "routers")
	assert.Len(t, c.Routers, len(routers))
	for _, r := range routers {
		var gateways []neutron.Gateway
		for _, ip := range r.Gateway.IPs {
			addr := netip.PrefixFrom(ip.Addr, c.Subnets[ip.Subnet].CIDR.Bits())
			gateways = append(gateways, neutron.Gateway{Addr: addr, NetworkID: r.Gateway.Network, AddressScope: scope(r.Gateway.Network, ip.Addr)})
		}
		got := c.Routers[r.ID]
		assert.Equal(t, r.Name, got.Name)
		assert.Equal(t, r.Up, got.AdminUp, r.Name)
		assert.Equal(t, r.Gateway.SNAT, len(got.SNAT) > 0, r.Name)
		assert.ElementsMatch(t, gateways, got.Gateways, r.Name)
	}

	var attached []neutron.FloatingIP
	for _, ip := range listing[struct {
		ID      string
		Addr    netip.Addr `json:"floating_ip_address"`
		Fixed   netip.Addr `json:"fixed_ip_address"`
		Network string     `json:"floating_network_id"`
		Router  string     `json:"router_id"`
		Port    string     `json:"port_id"`
	}](t, "floatingips") {
		if ip.Port != "" {
			attached = append(attached, neutron.FloatingIP{ID: ip.ID, Addr: ip.Addr, FixedAddr: ip.Fixed, NetworkID: ip.Network, RouterID: ip.Router, PortID: ip.Port})
		}
	}
	got := slices.Clone(c.FloatingIPs)
	for i := range got {
		got[i].Distributed = false // the listing does not say
	}
	assert.ElementsMatch(t, attached, got)
}

func TestFloatingIPIsDistributedOnlyWithAMAC(t *testing.T) {
	r := newRig(t, nil)
	hasMAC := map[netip.Addr]bool{}
	for _, nat := range wire.Rows(lab.Transact(t, r.db, wire.Select(wire.NAT, []string{"external_ip", "external_mac"}, wire.Equal("type", "dnat_and_snat")))[0]) {
		hasMAC[netip.MustParseAddr(nat.String("external_ip"))] = nat.String("external_mac") != ""
	}
	require.Subset(t, slices.Collect(maps.Values(hasMAC)), []bool{true, false})
	for _, ip := range r.cloud().FloatingIPs {
		assert.Equal(t, hasMAC[ip.Addr], ip.Distributed, ip.Addr)
	}
}

// SLAAC subnets have no DHCP row, and share one router port.
func TestSubnetsOfOnePortArePairedByItsPeerOrNotAtAll(t *testing.T) {
	const low, high = "2001:db8:a:2::/64", "2001:db8:b::/64"
	for peerList, want := range map[string][2]string{
		high + " " + low: {high, low},
		low + " " + high: {low, high},
		low:              {"invalid Prefix", "invalid Prefix"}, // the peer lags
	} {
		r := newRig(t, nil)
		old := r.choose(low).Subnet
		p := r.routerPort(old.Router.ID, low)
		r.update(wire.RouterPort, p.String("name"), ovsdb.Row{"networks": wire.Set(low, high), "external_ids": wire.Pair("neutron:subnet_ids", "first second")})
		r.update(wire.SwitchPort, strings.TrimPrefix(p.String("name"), "lrp-"), ovsdb.Row{"external_ids": wire.Pair("neutron:cidrs", peerList)})

		c := r.cloud()
		assert.Equal(t, want, [2]string{c.Subnets["first"].CIDR.String(), c.Subnets["second"].CIDR.String()})
		assert.Equal(t, []string{old.Router.ID}, c.Subnets["second"].RouterIDs)
	}
}

func TestFind(t *testing.T) {
	c := newRig(t, nil).cloud()
	plain, err := c.Find("10.1.0.0/24")
	require.NoError(t, err)
	for _, ref := range []string{plain.ID, strings.ToUpper(plain.ID), " " + plain.ID[:8] + "\r"} {
		got, err := c.Find(ref)
		require.NoError(t, err, ref)
		assert.Equal(t, plain, got)
	}
	for ref, want := range map[string]error{"": neutron.ErrNotFound, "plain-v4": neutron.ErrNotFound, "10.0.0.0/24": neutron.ErrAmbiguous, "3": neutron.ErrAmbiguous} {
		_, err := c.Find(ref)
		assert.ErrorIs(t, err, want, ref)
	}
}

func TestChooseSaysWhyASubnetCannotBeLeaked(t *testing.T) {
	r := newRig(t, nil)
	r.enable("10.0.0.0/16")
	for ref, want := range map[string]error{
		"10.6.0.0/24": leak.ErrNoRouter, "10.7.0.0/24": leak.ErrNoGateway, "10.11.0.0/24": leak.ErrNotGeneve,
		"2001:db8:a:2::/64": leak.ErrNoProvider, "9fc3176c": leak.ErrOverlap, "10.1.0.0/24": nil,
	} {
		assert.ErrorIs(t, r.choose(ref).Refusal, want, ref)
	}

	lab.Transact(t, r.db, wire.Insert("DHCP_Options", wire.NewUUID(), ovsdb.Row{"cidr": "10.99.0.0/24", "external_ids": wire.Pair("subnet_id", "portless")}))
	assert.ErrorIs(t, r.choose("portless").Refusal, leak.ErrNoRouter, "its network is unknown")

	r.delete(wire.Switch, r.choose("10.1.0.0/24").Subnet.Network.Switch)
	assert.ErrorIs(t, r.choose("10.1.0.0/24").Refusal, leak.ErrNoSwitch)
}

func TestChoosePicksARouterThatWorksAndKeepsIt(t *testing.T) {
	const cidr = "10.9.0.0/24"
	r := newRig(t, nil)
	s, err := r.cloud().Find(cidr)
	require.NoError(t, err)
	require.Len(t, s.RouterIDs, 2)
	first, second := s.RouterIDs[0], s.RouterIDs[1]
	require.Equal(t, first, r.choose(cidr).Subnet.Router.ID)

	r.update(wire.Router, "neutron-"+first, ovsdb.Row{"enabled": wire.Flag(false)})
	require.Equal(t, second, r.choose(cidr).Subnet.Router.ID, "admin down")
	r.update(wire.Router, "neutron-"+first, ovsdb.Row{"enabled": wire.Flag(true)})

	r.removePort(first, public)
	r.addGateway(first, "198.51.100.7/24")
	require.Equal(t, second, r.enable(cidr).RouterID, "no provider port reaches the first")

	r.addGateway(first, "203.0.113.7/24")
	resolved, ok, err := neutron.NewResolver(r.db, r.m).Subnet(t.Context(), s.ID)
	require.NoError(t, err)
	require.True(t, ok)
	require.Equal(t, second, resolved.Router.ID, "the first works again")
}
