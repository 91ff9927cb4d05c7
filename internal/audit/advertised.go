package audit

import (
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// AdvertisedQuery returns the selects on the Southbound database whose results
// [CompareAdvertised] takes.
func AdvertisedQuery(router string) []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select("Datapath_Binding", nil, wire.Includes("external_ids", wire.Pair("name", router))),
		wire.Select("Advertised_Route", []string{"datapath", "ip_prefix"}),
	}
}

// Comparison is what the leaks need, held against what OVN advertises.
type Comparison struct {
	Needed, Present int // how many routes
	Findings        finding.List
}

// CompareAdvertised compares the routes that a BGP router should advertise with
// those that it does. networks are all that the cloud has, leaked or not.
func CompareAdvertised(state *planner.State, networks []leak.Network, southbound []ovsdb.OperationResult) (c Comparison, err error) {
	if _, err := state.Settings(); err != nil {
		return c, err
	}
	leaks, err := state.Leaks()
	if err != nil {
		return c, err
	}
	tenants, err := tenantSpace(networks, leaks)
	if err != nil {
		return c, err
	}
	const advice = "mend the other findings, and check that ovn-northd is running"
	advertised, expected := advertisedRoutes(southbound), map[netip.Prefix]bool{}
	for _, l := range leaks {
		needed := routesOf(state, state.Record(l.SubnetID), expected)
		missing := slices.DeleteFunc(slices.Clone(needed), func(p netip.Prefix) bool { return advertised[p] })
		c.Needed, c.Present = c.Needed+len(needed), c.Present+len(needed)-len(missing)
		if len(missing) > 0 {
			c.Findings.Add(leak.NotAdvertised, leak.Broken, l.SubnetID, "OVN does not advertise %s; %s", lowest(3, missing, wire.ComparePrefixes), advice)
		}
	}
	var surplus []netip.Prefix
	for p := range advertised {
		if !expected[p] && tenants.ContainsPrefix(p) {
			surplus = append(surplus, p)
		}
	}
	if len(surplus) > 0 {
		c.Findings.Add(leak.StillAdvertised, leak.Warning, "", "OVN advertises %s, which no leak calls for; %s", lowest(3, surplus, wire.ComparePrefixes), advice)
	}
	return c, nil
}

// routesOf returns the routes that a leak needs. It adds them to expected, along
// with the others that its link may bring.
func routesOf(state *planner.State, r ledger.Record, expected map[netip.Prefix]bool) (needed []netip.Prefix) {
	if world := state.World(); world.Settings.Advertise == leak.Prefixes {
		if _, exit := world.Exit(r); exit == "" {
			return nil // OVN advertises no route that discards
		}
		expected[r.Leak.CIDR] = true
		return []netip.Prefix{r.Leak.CIDR}
	}
	rows := state.Rows()
	for _, p := range rows.Ports(rows.Switch(r.SwitchUUID)) {
		for _, addr := range rows.Addresses(p) {
			expected[hostRoute(addr)] = true
			if r.Leak.CIDR.Contains(addr) && p.Type() != "virtual" { // which is advertised only while a VM claims it
				needed = append(needed, hostRoute(addr))
			}
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(needed), wire.ComparePrefixes))
}

func advertisedRoutes(southbound []ovsdb.OperationResult) map[netip.Prefix]bool {
	datapaths, routes := wire.ByUUID(southbound[0]), map[netip.Prefix]bool{}
	for _, route := range wire.Rows(southbound[1]) {
		if p, ok := wire.ParsePrefix(route.String("ip_prefix")); ok && datapaths[route.String("datapath")] != nil {
			routes[p.Masked()] = true
		}
	}
	return routes
}

// tenantSpace returns the addresses to which only a leak should bring a route. A
// tenant may number a private subnet like a provider's, whose routes are not ours to judge.
func tenantSpace(networks []leak.Network, leaks []leak.Leak) (*netipx.IPSet, error) {
	var space netipx.IPSetBuilder
	each := func(private bool, do func(netip.Prefix)) {
		for _, n := range networks {
			for _, cidr := range n.CIDRs {
				if private == (n.Type == leak.Geneve) {
					do(cidr)
				}
			}
		}
	}
	each(true, space.AddPrefix)
	each(false, space.RemovePrefix)
	for _, l := range leaks {
		space.AddPrefix(l.CIDR)
	}
	return space.IPSet()
}
