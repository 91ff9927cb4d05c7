package audit

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// AdvertisedQuery returns the selects on the Southbound database whose results
// [CompareAdvertised] takes.
func AdvertisedQuery(router string) []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select("Datapath_Binding", nil, wire.Includes("external_ids", wire.Pair("name", router))),
		SelectAdvertised,
	}
}

// SelectAdvertised reads the routes that all routers advertise.
var SelectAdvertised = wire.Select("Advertised_Route", []string{"datapath", "ip_prefix"})

// Comparison is what the leaks need, held against what OVN advertises.
type Comparison struct {
	Needed  int                     // how many routes
	missing map[netip.Prefix]string // to the ID of the subnet that needs the route
	surplus map[netip.Prefix]bool
}

// CompareAdvertised compares the routes that a BGP router should advertise with
// those that it does.
func CompareAdvertised(state *planner.State, southbound []ovsdb.OperationResult) (c Comparison, err error) {
	if _, err := state.Settings(); err != nil {
		return c, err
	}
	leaks, err := state.Leaks()
	if err != nil {
		return c, err
	}
	tenants, err := tenantSpace(state.Rows(), leaks)
	if err != nil {
		return c, err
	}
	advertised, expected := advertisedRoutes(southbound), map[netip.Prefix]bool{}
	c.missing, c.surplus = map[netip.Prefix]string{}, map[netip.Prefix]bool{}
	for _, l := range leaks {
		for _, p := range routesOf(state, state.Record(l.SubnetID), expected) {
			if c.Needed++; !advertised[p] {
				c.missing[p] = l.SubnetID
			}
		}
	}
	for p := range advertised {
		if !expected[p] && tenants.ContainsPrefix(p) {
			c.surplus[p] = true
		}
	}
	return c, nil
}

// KeepLasting drops the differences that an earlier comparison did not have. In a busy
// cloud some route is always on its way, and only one that stays wrong is a fault.
func (c Comparison) KeepLasting(earlier Comparison) {
	maps.DeleteFunc(c.missing, func(p netip.Prefix, _ string) bool { return earlier.missing[p] == "" })
	maps.DeleteFunc(c.surplus, func(p netip.Prefix, _ bool) bool { return !earlier.surplus[p] })
}

// Agrees reports whether there is no difference.
func (c Comparison) Agrees() bool { return len(c.missing)+len(c.surplus) == 0 }

// Missing returns how many of the needed routes are not advertised.
func (c Comparison) Missing() int { return len(c.missing) }

// Findings reports the differences.
func (c Comparison) Findings() (findings finding.List) {
	const advice = "mend the other findings, and check that ovn-northd is running"
	bySubnet := map[string][]netip.Prefix{}
	for p, id := range c.missing {
		bySubnet[id] = append(bySubnet[id], p)
	}
	for id, missing := range bySubnet {
		findings.Add(leak.NotAdvertised, leak.Broken, id, "OVN does not advertise %s; %s", lowest(3, missing, wire.ComparePrefixes), advice)
	}
	if surplus := slices.Collect(maps.Keys(c.surplus)); len(surplus) > 0 {
		findings.Add(leak.StillAdvertised, leak.Warning, "", "OVN advertises %s, which no leak calls for; %s", lowest(3, surplus, wire.ComparePrefixes), advice)
	}
	return findings.Sorted()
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

// tenantSpace returns the addresses to which only a leak should bring a route: the leaks'
// own, and the networks of routers' ports. It leaves out provider networks, whose routes
// are not ours to judge, even if a tenant has numbered a private subnet like one.
func tenantSpace(rows *nb.Snapshot, leaks []leak.Leak) (*netipx.IPSet, error) {
	// A provider network need not be physical, if the BGP router has an address on its switch.
	provider := map[nb.Segment]bool{}
	for _, port := range rows.BGPRouter().Ports {
		if slices.ContainsFunc(port.Networks(), func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() }) {
			provider[rows.SegmentOf(port)] = true
		}
	}
	var space netipx.IPSetBuilder
	var public []netip.Prefix
	for _, port := range nb.As[nb.RouterPort](rows.Table(wire.RouterPort)) {
		if segment := rows.SegmentOf(port); segment.Physical != "" || provider[segment] {
			public = append(public, port.Networks()...)
		} else if rows.RouterOf(port) != rows.BGPRouter().Router {
			for _, network := range port.Networks() {
				space.AddPrefix(network.Masked())
			}
		}
	}
	for _, network := range public {
		space.RemovePrefix(network.Masked())
	}
	for _, l := range leaks {
		space.AddPrefix(l.CIDR)
	}
	return space.IPSet()
}
