package main

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// providerAddress is an address that a port of the BGP router must hold.
type providerAddress struct {
	port string
	addr netip.Prefix
}

// String returns what --provider takes, with a placeholder for an empty part.
func (p providerAddress) String() string {
	addr := "ADDRESS/LENGTH"
	if p.addr.IsValid() {
		addr = p.addr.String()
	}
	return cmp.Or(p.port, "PORT") + "=" + addr
}

func (p providerAddress) complete() bool { return p.port != "" && p.addr.IsValid() }

// wiring is how the routers are joined to the physical networks.
type wiring struct {
	cloud       *neutron.Cloud
	bgpPorts    []bgpPort
	segments    map[string]segment      // by the name of a switch
	defaultHops map[string][]netip.Addr // by the name of a router: its external subnets' gateways
}

// segment is a layer 2 domain: a physical network and VLAN, or else one switch.
type segment struct {
	physical string
	vlan     int
	isolated string
}

type bgpPort struct {
	name, onSwitch string
	networks       []netip.Prefix
}

// selectRows runs selects in one transaction.
func selectRows(ctx context.Context, db lifecycle.Transactor, selects ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := db.Transact(ctx, selects...)
	if err != nil {
		return nil, err
	}
	return results, wire.Check(len(selects), results)
}

func readWiring(ctx context.Context, nb lifecycle.Transactor, bgpRouter string) (*wiring, error) {
	cloud, err := neutron.Read(ctx, nb)
	if err != nil {
		return nil, err
	}
	results, err := selectRows(ctx, nb,
		wire.Select(wire.Switch, []string{"name", "ports"}),
		wire.Select(wire.SwitchPort, []string{"type", "options", "tag", "tag_request"}, wire.NotEqual("type", "")),
		wire.Select(wire.Router, []string{"name", "ports", "static_routes"}),
		wire.Select(wire.RouterPort, []string{"name", "networks"}),
		wire.Select(wire.StaticRoute, []string{"nexthop", "external_ids"}))
	if err != nil {
		return nil, err
	}
	switchPorts, routerPorts, routes := wire.ByUUID(results[1]), wire.ByUUID(results[3]), wire.ByUUID(results[4])

	w := &wiring{cloud: cloud, segments: map[string]segment{}, defaultHops: map[string][]netip.Addr{}}
	switchOf := map[string]string{} // by the name of a router port
	for _, sw := range wire.Rows(results[0]) {
		name := sw.String("name")
		w.segments[name] = segment{isolated: name}
		for _, uuid := range sw.Strings("ports") {
			switch p := switchPorts[uuid]; p.String("type") {
			case "localnet":
				w.segments[name] = segment{physical: p.Key("options", "network_name"), vlan: cmp.Or(p.Int("tag_request"), p.Int("tag"))}
			case "router":
				switchOf[p.Key("options", "router-port")] = name
			}
		}
	}
	for _, router := range wire.Rows(results[2]) {
		name := router.String("name")
		for _, uuid := range router.Strings("static_routes") {
			// A tenant can add a default route too, but not with this mark.
			hop, err := netip.ParseAddr(routes[uuid].String("nexthop"))
			if err == nil && strings.EqualFold(routes[uuid].Key("external_ids", "neutron:is_ext_gw"), "true") {
				w.defaultHops[name] = append(w.defaultHops[name], hop)
			}
		}
		for _, uuid := range router.Strings("ports") {
			if p := routerPorts[uuid]; name == bgpRouter && switchOf[p.String("name")] != "" {
				w.bgpPorts = append(w.bgpPorts, bgpPort{p.String("name"), switchOf[p.String("name")], p.Prefixes("networks")})
			}
		}
	}
	return w, nil
}

// missing returns the address that would let the BGP router reach a subnet's
// router, and the port for it. Either is empty if the rows leave it open: a
// guess could take an address that is in use. It returns false when no address
// is missing.
func (w *wiring) missing(subnetID string) (guess providerAddress, lacking bool) {
	s := w.cloud.Subnets[subnetID]
	for _, routerID := range s.RouterIDs {
		for _, g := range w.cloud.Routers[routerID].Gateways {
			if g.Addr.Addr().Is4() != s.CIDR.Addr().Is4() || w.reaches(g.Addr.Addr()) {
				continue
			}
			guess, lacking = providerAddress{port: w.providerPort(w.cloud.Networks[g.NetworkID].Switch)}, true
			hops := w.defaultHops["neutron-"+routerID]
			if i := slices.IndexFunc(hops, g.Addr.Contains); i >= 0 {
				guess.addr = netip.PrefixFrom(hops[i], g.Addr.Bits())
			}
			if guess.complete() {
				return guess, true
			}
		}
	}
	return guess, lacking
}

func (w *wiring) reaches(hop netip.Addr) bool {
	return slices.ContainsFunc(w.bgpPorts, func(p bgpPort) bool {
		return slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(hop) })
	})
}

// providerPort returns the one port of the BGP router that carries traffic to
// an external network's switch, or "".
//
// Neutron joins the BGP router to that network twice. Traffic takes the port on
// another switch of the same segment. The port on the switch itself is an
// unnumbered link that only advertises, and must stay unnumbered.
func (w *wiring) providerPort(external string) string {
	var numbered, beside []string
	for _, p := range w.bgpPorts {
		switch {
		case w.segments[p.onSwitch] != w.segments[external]:
		case slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return !n.Addr().IsLinkLocalUnicast() }):
			numbered = append(numbered, p.name)
		case p.onSwitch != external:
			beside = append(beside, p.name)
		}
	}
	switch {
	case len(numbered) == 1:
		return numbered[0]
	case len(numbered) == 0 && len(beside) == 1:
		return beside[0]
	}
	return ""
}
