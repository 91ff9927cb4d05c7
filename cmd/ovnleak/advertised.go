package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// The findings that need the Southbound database.
const (
	notAdvertised   leak.Code = "NotAdvertised"   // a route that a leak needs is absent
	stillAdvertised leak.Code = "StillAdvertised" // a route to a tenant subnet has no leak behind it
)

// northdGrace is how long a difference may last before it counts: ovn-northd
// may be a moment behind a change.
const northdGrace = 2 * time.Second

// expectation is what the Northbound database says of the routes to tenants.
type expectation struct {
	needed  map[string][]netip.Prefix // by subnet ID
	allowed map[netip.Prefix]bool     // those, and others that a link brings with it
	tenants *netipx.IPSet             // where any other route is a surprise
}

// comparison is an expectation held against what is advertised.
type comparison struct {
	wanted, present int
	findings        []leak.Finding
}

// compareAdvertised compares what a BGP router should advertise with what it does.
func compareAdvertised(ctx context.Context, s session, sb lifecycle.Transactor, router string) (comparison, error) {
	giveUp := time.Now().Add(northdGrace)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*northdGrace {
		giveUp = time.Now().Add(time.Until(deadline) / 2)
	}
	for {
		e, err := readExpectation(ctx, s)
		if err != nil {
			return comparison{}, err
		}
		routes, err := readAdvertised(ctx, sb, router)
		if err != nil {
			return comparison{}, fmt.Errorf("reading the advertised routes: %w", err)
		}
		if c := e.compare(routes); len(c.findings) == 0 || time.Now().After(giveUp) {
			return c, nil
		}
		select {
		case <-time.After(northdGrace / 10):
		case <-ctx.Done():
			return comparison{}, ctx.Err()
		}
	}
}

func (e expectation) compare(advertised map[netip.Prefix]bool) comparison {
	var c comparison
	const advice = "mend the other findings, and check that ovn-northd is running"
	for _, id := range slices.Sorted(maps.Keys(e.needed)) {
		needed := e.needed[id]
		missing := slices.DeleteFunc(slices.Clone(needed), func(p netip.Prefix) bool { return advertised[p] })
		c.wanted, c.present = c.wanted+len(needed), c.present+len(needed)-len(missing)
		if len(missing) > 0 {
			c.findings = append(c.findings, leak.Finding{
				Code: notAdvertised, Severity: leak.Broken, SubnetID: id,
				Message: fmt.Sprintf("OVN does not advertise %s; %s", someOf(missing), advice),
			})
		}
	}
	var surplus []netip.Prefix
	for p := range advertised {
		if !e.allowed[p] && e.tenants.ContainsPrefix(p) {
			surplus = append(surplus, p)
		}
	}
	if len(surplus) > 0 {
		c.findings = append(c.findings, leak.Finding{
			Code: stillAdvertised, Severity: leak.Warning,
			Message: fmt.Sprintf("OVN advertises %s, which no leak calls for; %s", someOf(surplus), advice),
		})
	}
	return c
}

// someOf names the lowest few of the prefixes, and counts the rest.
func someOf(prefixes []netip.Prefix) string {
	const most = 3
	slices.SortFunc(prefixes, wire.ComparePrefixes)
	var names []string
	for _, p := range prefixes[:min(len(prefixes), most)] {
		names = append(names, p.String())
	}
	if len(prefixes) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(prefixes)-most)
	}
	return strings.Join(names, ", ")
}

func readAdvertised(ctx context.Context, sb lifecycle.Transactor, router string) (map[netip.Prefix]bool, error) {
	results, err := selectRows(ctx, sb,
		wire.Select("Datapath_Binding", []string{"external_ids"}, wire.Includes("external_ids", wire.Pair("name", router))),
		wire.Select("Advertised_Route", []string{"datapath", "ip_prefix"}))
	if err != nil {
		return nil, err
	}
	datapaths, routes := wire.ByUUID(results[0]), map[netip.Prefix]bool{}
	for _, route := range wire.Rows(results[1]) {
		if p, ok := wire.ParsePrefix(route.String("ip_prefix")); ok && datapaths[route.String("datapath")] != nil {
			routes[p.Masked()] = true
		}
	}
	return routes, nil
}

func readExpectation(ctx context.Context, s session) (expectation, error) {
	settings, err := s.manager.Settings(ctx)
	if err != nil {
		return expectation{}, err
	}
	leaks, err := s.manager.Leaks(ctx)
	if err != nil {
		return expectation{}, err
	}
	cloud, err := neutron.Read(ctx, s.nb)
	if err != nil {
		return expectation{}, err
	}
	var hosts map[string][]host
	if settings.Advertise == leak.Hosts && len(leaks) > 0 {
		if hosts, err = readHosts(ctx, s.nb); err != nil {
			return expectation{}, err
		}
	}
	return expect(settings, leaks, cloud, hosts)
}

// expect works out the routes of the leaks. hosts is by the name of a switch.
func expect(settings leak.Settings, leaks []leak.Leak, cloud *neutron.Cloud, hosts map[string][]host) (e expectation, err error) {
	e = expectation{needed: map[string][]netip.Prefix{}, allowed: map[netip.Prefix]bool{}}
	for _, l := range leaks {
		if discarding := l.GatewayLost && settings.DiscardWithoutGateway; settings.Advertise == leak.Prefixes && !discarding {
			e.needed[l.SubnetID], e.allowed[l.CIDR] = []netip.Prefix{l.CIDR}, true
		}
		var needed []netip.Prefix
		for _, h := range hosts[l.Switch] {
			route := netip.PrefixFrom(h.addr, h.addr.BitLen())
			if e.allowed[route] = true; l.CIDR.Contains(h.addr) && !h.virtual {
				needed = append(needed, route)
			}
		}
		slices.SortFunc(needed, wire.ComparePrefixes)
		e.needed[l.SubnetID] = append(e.needed[l.SubnetID], slices.Compact(needed)...)
	}

	// A tenant may number a private subnet like a provider's, whose routes are
	// not ours to judge.
	var tenants, providers netipx.IPSetBuilder
	for _, n := range cloud.Networks {
		for _, cidr := range n.CIDRs {
			if n.Type == leak.Geneve {
				tenants.AddPrefix(cidr)
			} else {
				providers.AddPrefix(cidr)
			}
		}
	}
	exempt, err := providers.IPSet()
	if err != nil {
		return e, err
	}
	tenants.RemoveSet(exempt)
	for _, l := range leaks {
		tenants.AddPrefix(l.CIDR)
	}
	e.tenants, err = tenants.IPSet()
	return e, err
}

// host is an address on a switch.
type host struct {
	addr    netip.Addr
	virtual bool // advertised only while some port claims it
}

// readHosts returns the addresses on each switch, by its name.
func readHosts(ctx context.Context, nb lifecycle.Transactor) (map[string][]host, error) {
	results, err := selectRows(ctx, nb,
		wire.Select(wire.Switch, []string{"name", "ports"}),
		wire.Select(wire.SwitchPort, []string{"type", "addresses", "dynamic_addresses", "options"}),
		wire.Select(wire.RouterPort, []string{"name", "networks"}))
	if err != nil {
		return nil, err
	}
	ports, networks := wire.ByUUID(results[1]), map[string][]netip.Prefix{}
	for _, p := range wire.Rows(results[2]) {
		networks[p.String("name")] = p.Prefixes("networks")
	}
	hosts := map[string][]host{}
	for _, sw := range wire.Rows(results[0]) {
		name := sw.String("name")
		for _, uuid := range sw.Strings("ports") {
			p := ports[uuid]
			addrs := networks[p.Key("options", "router-port")]
			if p.String("type") != "router" {
				entries := slices.Concat(p.Strings("addresses"), p.Strings("dynamic_addresses"))
				addrs = wire.ParsePrefixes(strings.Fields(strings.Join(entries, " ")))
			}
			for _, a := range addrs {
				hosts[name] = append(hosts[name], host{a.Addr(), p.String("type") == "virtual"})
			}
		}
	}
	return hosts, nil
}
