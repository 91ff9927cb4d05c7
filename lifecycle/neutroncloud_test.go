package lifecycle_test

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const (
	neutronBGPRouter = "bgp-lr-main"
	neutronProvider  = "bgp-lrp-bgp-lr-main-to-bgp-ls-interconnect-neutron-d46039e8-b9b5-4f8f-bd02-2e6dd171caad"
)

// neutronGateway6 is the address that Neutron leaves off the provider port.
var neutronGateway6 = netip.MustParsePrefix("2001:db8:0:1::1/64")

// eachSetting runs a test in each mode, with the default delivery and with provider.
func eachSetting(t *testing.T, test func(*testing.T, leak.Settings)) {
	for _, mode := range []leak.Advertise{leak.Prefixes, leak.Hosts} {
		for name, delivery := range map[string]leak.Delivery{"default": 0, "provider": leak.DeliveryProvider} {
			t.Run(mode.String()+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, leak.Settings{Advertise: mode, Delivery: delivery})
			})
		}
	}
}

func TestNeutronCloudOnOVN(t *testing.T) {
	eachSetting(t, func(t *testing.T, settings leak.Settings) {
		ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
		t.Log("OVN", ovn.Version)
		run := newNeutronRun(t, ovn.Client(t), settings, func() []netip.Prefix { return ovn.Advertised(t, neutronBGPRouter) })
		if settings.Advertise == leak.Hosts && !ovn.AdvertisesHosts() {
			run.expectOldOVN()
			return
		}
		run.play()
	})
}

func TestNeutronCloudOnFake(t *testing.T) {
	eachSetting(t, func(t *testing.T, settings leak.Settings) {
		db := ovnfake.NewEmpty()
		lab.Transact(t, db, lab.NeutronCloud(t)...)
		newNeutronRun(t, db, settings, func() []netip.Prefix { return db.Routes(neutronBGPRouter) }).play()
	})
}

// neutronRun drives a manager over the cloud in testdata/neutron-cloud, and
// works out from Neutron's listings alone what must happen.
type neutronRun struct {
	t          *testing.T
	nb         lifecycle.Transactor
	manager    *lifecycle.Manager
	mode       leak.Advertise
	delivery   leak.Delivery
	advertised func() []netip.Prefix

	subnets    []neutronSubnet
	hostRoutes map[string][]netip.Addr // by network ID

	pristine  map[string]string // the database before any leak
	ownRoutes []netip.Prefix    // what the BGP router advertised then: the external network

	leaked      map[string]neutronSubnet // by ID
	hasGateway6 bool
}

func newNeutronRun(t *testing.T, nb lifecycle.Transactor, settings leak.Settings, advertised func() []netip.Prefix) *neutronRun {
	manager, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	r := &neutronRun{
		t: t, nb: nb, manager: manager, mode: settings.Advertise, delivery: settings.Delivery, advertised: advertised,
		subnets: neutronSubnets(t), pristine: lab.Dump(t, nb), ownRoutes: advertised(),
		leaked: map[string]neutronSubnet{},
	}
	require.Len(t, r.subnets, 24)
	require.NoError(t, json.Unmarshal(lab.NeutronFile(t, "host-routes.json"), &r.hostRoutes))
	for _, route := range r.ownRoutes {
		require.True(t, slices.ContainsFunc(r.subnets, func(s neutronSubnet) bool { return s.external && s.CIDR.Contains(route.Addr()) }),
			"%v is advertised before anything is leaked", route)
	}
	return r
}

func (r *neutronRun) play() {
	r.configure(func(s *leak.Settings) { s.Advertise, s.Delivery = r.mode, r.delivery })

	// The cloud as Neutron left it has no way to an IPv6 next hop.
	assert.Equal(r.t, map[string]int{"OK": 13, "NotGeneve": 3, "NoRouter": 2, "NoGateway": 1, "Overlap": 2, "NoProvider": 3}, r.offerAll())
	r.wipeAndRepair()
	r.disableAll()
	r.expectPristine()

	// With one, and in the other order, so that another of the rivals wins.
	r.hasGateway6 = true
	r.configure(func(s *leak.Settings) { s.Providers = map[string][]netip.Prefix{neutronProvider: {neutronGateway6}} })
	slices.Reverse(r.subnets)
	assert.Equal(r.t, map[string]int{"OK": 16, "NotGeneve": 3, "NoRouter": 2, "NoGateway": 1, "Overlap": 2}, r.offerAll())
	r.wipeAndRepair()
	r.disableAll()
	r.hasGateway6 = false
	r.configure(func(s *leak.Settings) { s.Providers = nil })
	r.expectPristine()
}

// expectOldOVN is the whole story of hosts mode on an OVN that cannot do it.
func (r *neutronRun) expectOldOVN() {
	for _, s := range r.subnets {
		want := s.flaw()
		if want == nil {
			want = leak.ErrOldOVN
		}
		_, err := r.manager.Enable(r.t.Context(), s.Subnet)
		assert.ErrorIs(r.t, err, want, s.name)
	}
	r.expectPristine()
}

func (r *neutronRun) configure(edit func(*leak.Settings)) {
	_, err := r.manager.Configure(r.t.Context(), edit)
	require.NoError(r.t, err)
	r.expectRoutes("after Configure")
}

// offerAll enables the subnets one by one, and counts the verdicts.
func (r *neutronRun) offerAll() map[string]int {
	verdicts := map[string]int{}
	for _, s := range r.subnets {
		result, err := r.manager.Enable(r.t.Context(), s.Subnet)
		verdicts[leak.Reason(err)]++
		switch rival, overlaps := r.rival(s); {
		case s.flaw() != nil:
			require.ErrorIs(r.t, err, s.flaw(), s.name)
		case overlaps:
			var overlap *leak.OverlapError
			require.ErrorAs(r.t, err, &overlap, s.name)
			assert.Equal(r.t, leak.OverlapError{CIDR: s.CIDR, Other: rival.CIDR, Kind: leak.OverlapLeak, OtherID: rival.ID}, *overlap)
		case s.CIDR.Addr().Is6() && !r.hasGateway6:
			require.ErrorIs(r.t, err, leak.ErrNoProvider, s.name)
		default:
			require.NoError(r.t, err, s.name)
			require.Len(r.t, result.Added, 1, s.name)
			assert.Equal(r.t, s.CIDR, result.Added[0].CIDR, s.name)
			assert.Equal(r.t, neutronProvider, result.Added[0].Provider, s.name)
			r.leaked[s.ID] = s
		}
		r.expectRoutes("after offering " + s.name)
	}
	r.expectStaticRoutes()
	return verdicts
}

func (r *neutronRun) rival(s neutronSubnet) (neutronSubnet, bool) {
	for _, other := range r.leaked {
		if other.CIDR.Overlaps(s.CIDR) {
			return other, true
		}
	}
	return neutronSubnet{}, false
}

// wipeAndRepair empties the router's routes as Neutron's full sync does, and
// like it, puts back only the default route.
func (r *neutronRun) wipeAndRepair() {
	router := wire.Equal("name", neutronBGPRouter)
	cloud := lab.NeutronCloud(r.t)
	row := cloud[slices.IndexFunc(cloud, func(op ovsdb.Operation) bool { return op.Row["name"] == neutronBGPRouter })].Row
	defaultRoute := cloud[slices.IndexFunc(cloud, func(op ovsdb.Operation) bool { return op.UUID == wire.Row(row).String("static_routes") })]

	lab.Transact(r.t, r.nb, ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: wire.Router, Where: []ovsdb.Condition{router}, Row: ovsdb.Row{"static_routes": wire.Refs()},
	})
	lab.Transact(r.t, r.nb, defaultRoute, wire.Mutate(wire.Router, router, wire.Add("static_routes", wire.Refs(defaultRoute.UUID))))
	require.Empty(r.t, r.staticRoutes())
	if r.mode == leak.Prefixes {
		// Until the repair, OVN may give Neutron's new default route one of our ports.
		left := slices.DeleteFunc(r.advertised(), func(p netip.Prefix) bool { return p.Bits() == 0 })
		assert.Equal(r.t, r.routesWithoutLeaks(), left, "after the wipe")
	}

	result, err := r.manager.Repair(r.t.Context())
	require.NoError(r.t, err)
	assert.Empty(r.t, result.Removed)
	r.expectStaticRoutes()
	r.expectRoutes("after Repair")
}

func (r *neutronRun) disableAll() {
	for _, s := range r.subnets {
		result, err := r.manager.Disable(r.t.Context(), s.ID)
		require.NoError(r.t, err, s.name)
		_, wasLeaked := r.leaked[s.ID]
		assert.Equal(r.t, wasLeaked, len(result.Removed) == 1, s.name)
		delete(r.leaked, s.ID)
		r.expectRoutes("after disabling " + s.name)
	}
}

func (r *neutronRun) routesWithoutLeaks() []netip.Prefix {
	routes := slices.Clone(r.ownRoutes)
	if r.hasGateway6 {
		routes = append(routes, netip.PrefixFrom(neutronGateway6.Addr(), 128))
	}
	return lab.SortPrefixes(routes)
}

func (r *neutronRun) expectRoutes(when string) {
	r.t.Helper()
	want := r.routesWithoutLeaks()
	for _, s := range r.leaked {
		if r.mode == leak.Prefixes {
			want = append(want, s.CIDR)
			continue
		}
		for _, host := range r.hostRoutes[s.Network.ID] {
			want = append(want, netip.PrefixFrom(host, host.BitLen()))
		}
	}
	byText := cmp.Transformer("String", netip.Prefix.String)
	if diff := cmp.Diff(lab.SortPrefixes(want), lab.SortPrefixes(r.advertised()), byText); diff != "" {
		r.t.Fatalf("advertised routes %s (-want +got):\n%s", when, diff)
	}
}

// expectStaticRoutes checks the path that traffic takes, which in hosts mode
// the advertised routes do not show.
func (r *neutronRun) expectStaticRoutes() {
	r.t.Helper()
	var want []string
	for _, s := range r.leaked {
		i := slices.IndexFunc(s.Router.Gateways, func(a netip.Addr) bool { return a.Is4() == s.CIDR.Addr().Is4() })
		want = append(want, s.CIDR.String()+" via "+r.nextHopFor(s.Router.Gateways[i]).String())
	}
	assert.ElementsMatch(r.t, want, r.staticRoutes())
}

// nextHopFor returns a gateway's address, or under handoff the link-local address of its port.
func (r *neutronRun) nextHopFor(gateway netip.Addr) netip.Addr {
	if r.delivery == leak.DeliveryProvider {
		return gateway
	}
	ports := outsider{r.t, r.nb}.rows(wire.RouterPort)
	i := slices.IndexFunc(ports, func(port wire.Row) bool {
		return slices.ContainsFunc(wire.ParsePrefixes(port.Strings("networks")), func(p netip.Prefix) bool { return p.Addr() == gateway })
	})
	mac := strings.Split(ports[i].String("mac"), ":") // Neutron's start with fa:16:3e
	return netip.MustParseAddr("fe80::f816:3eff:fe" + mac[3] + ":" + mac[4] + mac[5])
}

// staticRoutes returns the routes of the leaks.
func (r *neutronRun) staticRoutes() []string {
	var routes []string
	for _, row := range (outsider{r.t, r.nb}).markedRows(wire.StaticRoute) {
		if row.String("ip_prefix") != "::/0" {
			routes = append(routes, row.String("ip_prefix")+" via "+row.String("nexthop"))
			assert.Equal(r.t, r.delivery == leak.DeliveryProvider, row.String("output_port") == neutronProvider)
		}
	}
	return routes
}

func (r *neutronRun) expectPristine() {
	r.t.Helper()
	assert.Equal(r.t, r.ownRoutes, r.advertised())
	if diff := cmp.Diff(r.pristine, dumpWithoutLedger(r.t, r.nb)); diff != "" {
		r.t.Errorf("the database is not as it was (-before +after):\n%s", diff)
	}
}

func dumpWithoutLedger(t *testing.T, nb lifecycle.Transactor) map[string]string {
	dump := lab.Dump(t, nb)
	maps.DeleteFunc(dump, func(key, row string) bool {
		return strings.HasPrefix(key, wire.AddressSet+"/") && strings.Contains(row, `name="ovnleak_`)
	})
	return dump
}

// neutronSubnet is a subnet as Neutron's listings describe it.
type neutronSubnet struct {
	leak.Subnet
	name     string
	external bool
}

// flaw returns the reason why the spec never lets s be leaked, if there is one.
func (s neutronSubnet) flaw() error {
	switch {
	case s.Network.Type != "geneve":
		return leak.ErrNotGeneve
	case s.Router.ID == "":
		return leak.ErrNoRouter
	case len(s.Router.Gateways) == 0:
		return leak.ErrNoGateway
	}
	return nil
}

// neutronSubnets joins the listings, and returns the subnets in order of name.
func neutronSubnets(t *testing.T) []neutronSubnet {
	type fixedIP struct {
		Address  netip.Addr `json:"ip_address"`
		SubnetID string     `json:"subnet_id"`
	}
	var listing struct {
		Subnets []struct {
			ID, Name  string
			CIDR      netip.Prefix
			NetworkID string `json:"network_id"`
			External  bool   `json:"router:external"`
		}
		Networks []struct {
			ID   string
			Type leak.NetworkType `json:"provider:network_type"`
		}
		Routers []struct {
			ID      string
			Gateway struct {
				IPs []fixedIP `json:"external_fixed_ips"`
			} `json:"external_gateway_info"`
		}
		Ports []struct {
			Device string    `json:"device_id"`
			Owner  string    `json:"device_owner"`
			IPs    []fixedIP `json:"fixed_ips"`
		}
	}
	for _, file := range []string{"subnets.json", "networks.json", "routers.json", "ports.json"} {
		require.NoError(t, json.Unmarshal(lab.NeutronFile(t, file), &listing), file)
	}

	cidrs := map[string][]netip.Prefix{} // by network ID
	for _, s := range listing.Subnets {
		cidrs[s.NetworkID] = append(cidrs[s.NetworkID], s.CIDR)
	}
	networks := map[string]leak.Network{}
	for _, n := range listing.Networks {
		networks[n.ID] = leak.Network{ID: n.ID, Type: n.Type, Switch: "neutron-" + n.ID, CIDRs: cidrs[n.ID]}
	}
	gateways := map[string][]netip.Addr{} // by router ID
	for _, r := range listing.Routers {
		for _, ip := range r.Gateway.IPs {
			gateways[r.ID] = append(gateways[r.ID], ip.Address)
		}
	}
	routers := map[string]leak.Router{} // by subnet ID; of two, either will do
	for _, p := range listing.Ports {
		if p.Owner == "network:router_interface" {
			for _, ip := range p.IPs {
				routers[ip.SubnetID] = leak.Router{ID: p.Device, Gateways: gateways[p.Device]}
			}
		}
	}

	var subnets []neutronSubnet
	for _, s := range listing.Subnets {
		subnets = append(subnets, neutronSubnet{
			Subnet: leak.Subnet{ID: s.ID, CIDR: s.CIDR, Network: networks[s.NetworkID], Router: routers[s.ID]},
			name:   s.Name, external: s.External,
		})
	}
	slices.SortFunc(subnets, func(a, b neutronSubnet) int { return strings.Compare(a.name, b.name) })
	return subnets
}
