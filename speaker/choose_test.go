package speaker_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/speaker"
)

const publicNetwork = "d46039e8-b9b5-4f8f-bd02-2e6dd171caad"

func neutronDatabase(t *testing.T) *ovnfake.DB {
	db := ovnfake.NewEmpty()
	lab.Transact(t, db, lab.NeutronCloud(t)...)
	return db
}

func TestChoiceIsThatOfNeutronDynamicRouting(t *testing.T) {
	cloud, err := neutron.Read(t.Context(), neutronDatabase(t))
	require.NoError(t, err)
	var listed []struct {
		Destination netip.Prefix
		NextHop     netip.Addr `json:"next_hop"`
	}
	require.NoError(t, json.Unmarshal(lab.NeutronFile(t, "speaker-routes.json"), &listed))
	var want []speaker.Route
	for _, r := range listed {
		want = append(want, speaker.Route(r))
	}
	rules := speaker.Rules{GatewayNetworks: []string{publicNetwork}}
	require.Equal(t, speaker.Choice{Routes: want}, speaker.Choose(cloud, rules))

	var floating struct {
		FloatingIPs []struct {
			Addr   netip.Addr `json:"floating_ip_address"`
			Router string     `json:"router_id"`
		}
	}
	require.NoError(t, json.Unmarshal(lab.NeutronFile(t, "floatingips.json"), &floating))
	for _, ip := range floating.FloatingIPs {
		if ip.Router != "" {
			want = append(want, speaker.Route{Destination: netip.PrefixFrom(ip.Addr, 32), NextHop: cloud.Routers[ip.Router].Gateways[0].Addr.Addr()})
		}
	}
	rules.FloatingIPs = true
	require.Len(t, want, 13)
	require.ElementsMatch(t, want, speaker.Choose(cloud, rules).Routes)
}

func gatewayOn(network, addr, scope string) neutron.Gateway {
	return neutron.Gateway{Addr: netip.MustParsePrefix(addr), NetworkID: network, AddressScope: scope}
}

// scopedCloud has a dual-stack network behind router R, and a floating IP.
func scopedCloud() *neutron.Cloud {
	return &neutron.Cloud{
		Subnets: map[string]neutron.Subnet{
			"S":  {ID: "S", CIDR: netip.MustParsePrefix("10.0.1.0/24"), NetworkID: "N", AddressScope: "four", RouterIDs: []string{"R"}},
			"S6": {ID: "S6", CIDR: netip.MustParsePrefix("2001:db8:1::/64"), NetworkID: "N", AddressScope: "six", RouterIDs: []string{"R"}},
		},
		Routers: map[string]neutron.Router{"R": {ID: "R", AdminUp: true, Gateways: []neutron.Gateway{
			gatewayOn("public", "203.0.113.10/24", "four"), gatewayOn("public", "2001:db8::10/64", "six"),
		}}},
		FloatingIPs: []neutron.FloatingIP{{ID: "F", Addr: netip.MustParseAddr("203.0.113.50"), NetworkID: "public", RouterID: "R"}},
	}
}

func TestChoose(t *testing.T) {
	const s, s6, f = "10.0.1.0/24 203.0.113.10", "2001:db8:1::/64 2001:db8::10", "203.0.113.50/32 203.0.113.10"
	type world struct {
		*neutron.Cloud
		*speaker.Rules
		r *neutron.Router
		s *neutron.Subnet
	}
	rival := func(id, cidr string) func(world) {
		return func(w world) {
			w.Subnets[id] = neutron.Subnet{ID: id, CIDR: netip.MustParsePrefix(cidr), AddressScope: "four", RouterIDs: []string{"R"}}
		}
	}
	for name, c := range map[string]struct {
		edit func(world)
		want []string
	}{
		"as it is":                 {func(world) {}, []string{s, f, s6}},
		"floating IPs off":         {func(w world) { w.Rules.FloatingIPs = false }, []string{s, s6}},
		"router admin down":        {func(w world) { w.r.AdminUp = false }, nil},
		"another gateway network":  {func(w world) { w.GatewayNetworks = []string{"other"} }, nil},
		"a scope for IPv6 only":    {func(w world) { w.s.AddressScope, w.r.Gateways[0].AddressScope = "", "" }, []string{f, s6}},
		"another scope":            {func(w world) { w.s.AddressScope = "other" }, []string{f, s6}},
		"the other family's scope": {func(w world) { w.s.AddressScope = "six" }, []string{f, s6}},
		"on no router":             {func(w world) { w.s.RouterIDs = nil }, []string{f, s6}},
		"next hop unknown":         {func(w world) { w.r.Gateways[0].Addr = netip.Prefix{} }, []string{s6}},
		"next hop unspecified":     {func(w world) { w.r.Gateways[0].Addr = netip.MustParsePrefix("0.0.0.0/24") }, []string{s6}},
		"two gateway addresses": {
			func(w world) { w.r.Gateways[1] = gatewayOn("public", "203.0.113.9/24", "four") },
			[]string{"10.0.1.0/24 203.0.113.9", s, "203.0.113.50/32 203.0.113.9", f},
		},
		"the scope of another gateway network": {
			func(w world) {
				w.GatewayNetworks = []string{"public", "other"}
				w.r.Gateways = []neutron.Gateway{gatewayOn("public", "203.0.113.10/24", "else"), gatewayOn("other", "198.51.100.10/24", "four")}
			},
			[]string{"10.0.1.0/24 198.51.100.10", f},
		},
		"two routers": {
			func(w world) {
				w.s.RouterIDs = []string{"R", "R2"}
				w.Routers["R2"] = neutron.Router{ID: "R2", AdminUp: true, Gateways: []neutron.Gateway{gatewayOn("public", "203.0.113.20/24", "four")}}
			},
			[]string{s, "10.0.1.0/24 203.0.113.20", f, s6},
		},
		"SNAT": {func(w world) { w.r.SNAT = []netip.Prefix{w.s.CIDR} }, []string{s, f, s6}},
		"SNAT held back": {
			func(w world) { w.r.SNAT, w.HoldBackSNAT = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, true },
			[]string{f, s6, "S: SNAT"},
		},
		"the same CIDR":       {rival("T", "10.0.1.0/24"), []string{f, s6, "S: Overlap", "T: Overlap"}},
		"a neighbouring CIDR": {rival("T", "10.0.2.0/24"), []string{s, "10.0.2.0/24 203.0.113.10", f, s6}},
		"two inside a third": {
			func(w world) { rival("T", "10.0.0.0/16")(w); rival("U", "10.0.9.0/24")(w) },
			[]string{f, s6, "T: Overlap", "S: Overlap", "U: Overlap"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cloud, rules := scopedCloud(), speaker.Rules{GatewayNetworks: []string{"public"}, FloatingIPs: true}
			router, subnet := cloud.Routers["R"], cloud.Subnets["S"]
			c.edit(world{cloud, &rules, &router, &subnet})
			cloud.Routers["R"], cloud.Subnets["S"] = router, subnet

			choice := speaker.Choose(cloud, rules)
			var got []string
			for _, r := range choice.Routes {
				got = append(got, fmt.Sprint(r.Destination, " ", r.NextHop))
			}
			for _, w := range choice.Withheld {
				got = append(got, fmt.Sprint(w.ID, ": ", w.Reason))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func ExampleChoose() {
	cloud := &neutron.Cloud{ // from neutron.Read, or a host's own records
		Subnets: map[string]neutron.Subnet{
			"web": {ID: "web", CIDR: netip.MustParsePrefix("10.0.1.0/24"), AddressScope: "campus", RouterIDs: []string{"r1"}},
			"lab": {ID: "lab", CIDR: netip.MustParsePrefix("10.0.2.0/24"), RouterIDs: []string{"r1"}},
		},
		Routers: map[string]neutron.Router{"r1": {ID: "r1", AdminUp: true, Gateways: []neutron.Gateway{
			{Addr: netip.MustParsePrefix("203.0.113.10/24"), NetworkID: "public", AddressScope: "campus"},
		}}},
	}
	for _, r := range speaker.Choose(cloud, speaker.Rules{GatewayNetworks: []string{"public"}}).Routes {
		fmt.Println(r.Destination, "via", r.NextHop)
	}
	// Output: 10.0.1.0/24 via 203.0.113.10
}
