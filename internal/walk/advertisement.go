package walk

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// preamble returns the hops before the packet is sent: the leak, and how the fabric hears of it.
// The path goes on even if they are broken, since a fabric can have a static route.
func (j *journey) preamble() trail {
	t := j.note(leak.HopOK, "leak", j.leak.SubnetID, "%v is leaked through router %q, whose gateway is %v", j.leak.CIDR, j.leak.RouterID, j.leak.NextHop)
	for _, name := range nb.RouterNames(j.leak) {
		if namesakes := len(j.rows.Named(wire.Router, name)); namesakes > 1 {
			t = append(t, j.warns(fault{
				kind: "router", name: name, code: leak.Code(leak.Reason(leak.ErrAmbiguous)),
				problem: fmt.Sprintf("%d logical routers are named %q, so the leak cannot follow its gateway", namesakes, name), remedy: "rename or delete all but one",
			})...)
		}
	}
	return append(t, j.advertisement()...)
}

func (j *journey) advertisement() trail {
	name := j.target.String()
	switch mode := j.world.Settings.Advertise; {
	case mode == leak.External:
		return j.note(leak.HopOutside, "advertisement", j.leak.CIDR.String(), "your own BGP must announce it, with the next hop %v", j.leak.NextHop)
	case !j.bgp.Enabled():
		return nil // the router's own hop reports that
	case mode == leak.Prefixes:
		return j.advertisedRoute()
	case !j.forSubnet && len(j.holders(j.rows.Segment(j.sw), j.target.Addr())) == 0:
		return j.routedPrefix().then(func() trail {
			return j.drops(fault{
				kind: "advertisement", name: name, code: leak.PortNotAdvertised, severity: leak.Warning,
				problem: fmt.Sprintf("no port of switch %q has the address, so hosts mode does not advertise it", j.sw.Name()),
				remedy:  "give a port the address, or set advertise to prefixes",
			})
		})
	}
	return j.routedPrefix().then(j.advertisedLink).then(func() trail { return j.advertised(j.target) })
}

// routedPrefix finds a prefix that hosts mode cannot advertise. That mode advertises the
// addresses of a switch's ports, and a prefix that is routed to one has none.
func (j *journey) routedPrefix() trail {
	if j.world.Settings.Advertise != leak.Hosts {
		return nil
	}
	hop := j.rows.RoutedTo(j.sw, j.leak.CIDR)
	if !hop.IsValid() {
		return nil
	}
	return j.drops(fault{
		kind: "advertisement", name: j.leak.CIDR.String(), code: leak.RoutedPrefix,
		problem: fmt.Sprintf("%v is routed to %v and is no network of switch %q, so hosts mode advertises nothing of it", j.leak.CIDR, hop, j.leak.Switch),
		remedy:  "set advertise to prefixes", command: []string{"ovnleak", "settings", "set", "--advertise", leak.Prefixes.String()},
	})
}

// advertisedRoute checks that the leak has a route, out of a port that advertises static routes.
func (j *journey) advertisedRoute() trail {
	if hop, _ := j.world.Exit(j.record); hop == nb.Discard {
		return j.gatewayLost()
	}
	r := j.router(j.bgp.Router)
	advertises := func(route route) bool { return route.out.Row != nil && j.redistributes(route.out, "static") }
	// If the leak's own route does not, another that covers the target will do.
	for _, bits := range append([]int{j.leak.CIDR.Bits()}, r.lengths...) {
		prefix := netip.PrefixFrom(j.target.Addr(), bits).Masked()
		if bits > 0 && bits <= j.target.Bits() && slices.ContainsFunc(r.routes[routeKey{byDestination, "", prefix}], advertises) {
			return j.advertised(prefix)
		}
	}
	if len(r.routes[routeKey{byDestination, "", j.leak.CIDR}]) == 0 {
		return j.ownRouteMissing()
	}
	return j.ownRowsDamaged("advertisement", "its route leaves by no port that advertises static routes")
}

// advertisedLink checks that the leak's switch has a link that advertises its ports' addresses.
func (j *journey) advertisedLink() trail {
	name, _ := ledger.LinkNames(j.bgp.Name, j.leak.Switch)
	for _, link := range nb.As[nb.RouterPort](j.rows.Named(wire.RouterPort, name)) {
		if j.isBGP(j.rows.RouterOf(link)) && j.rows.SwitchOf(link) == j.sw && j.redistributes(link, "connected-as-host") {
			return nil
		}
	}
	return j.ownRowsDamaged("advertisement", "no link advertises the addresses on its switch")
}

func (j *journey) redistributes(port nb.RouterPort, what string) bool {
	return j.bgp.Option(nb.OptDynamicRouting) == "true" && port.Option("dynamic-routing-advertise") != "false" &&
		slices.Contains(strings.Split(j.bgp.Redistributes(port), ","), what)
}

func (j *journey) ownRouteMissing() trail {
	if j.gateway().Row == nil { // which no repair of the route would mend
		return j.gatewayLost()
	}
	if len(j.rows.RoutesOf(j.leak.SubnetID)) > 0 {
		return j.ownRowsDamaged("route", "OVN cannot use its route on the BGP router, or another row overrules it")
	}
	return j.ownRowsDamaged("route", "the BGP router has no route to it")
}

// ownRowsDamaged returns the hop for rows that should follow from the ledger.
func (j *journey) ownRowsDamaged(kind, problem string) trail {
	return j.drops(fault{kind: kind, name: j.leak.CIDR.String(), code: leak.RowMissing, problem: problem, remedy: "run a repair, and heed its warnings"})
}
