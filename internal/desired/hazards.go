package desired

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// northd writes a Southbound row for each route that a port advertises, and those
// rows must differ. Where it does not merge two that are equal, its transaction
// fails, and it tries the same one for ever. That is a stall: no change anywhere
// in the cloud takes effect until one of the two is gone.
//
// The other hazard is a default route. A port that advertises its static routes
// takes everyone's along, and a default route would draw all the fabric's traffic.

// Check refuses a leak if the producers would have to leave out one of its rows.
func (w World) Check(r ledger.Record) error {
	if w.external() {
		return nil
	}
	if err := w.handoffNameTaken(r); err != nil {
		return err
	}
	if _, port := w.Exit(r); w.Settings.Advertise == leak.Prefixes {
		return cmp.Or(w.staticHazard(port), w.routeHazard(r))
	}
	if _, theirs := w.existing(w.linkTo(r.Leak.Switch)); theirs != nil {
		return linkNameTaken(theirs)
	}
	return cmp.Or(w.linkHazard(w.Rows.Switch(r.SwitchUUID)), w.routeHazard(r))
}

// CheckProvider refuses the settings' addresses for a port if they are a hazard.
func (w World) CheckProvider(port nb.RouterPort) error {
	_, _, hazard := w.networks(port)
	return hazard
}

// mergesRoutes reports whether northd is known to merge equal routes that come
// from static routes, networks or NAT rules. That began with 25.03.2 and 25.09.1.
func (w World) mergesRoutes() bool {
	var year, month, patch int
	if _, err := fmt.Sscanf(w.Rows.BGPRouter().Version(), "%d.%d.%d", &year, &month, &patch); err != nil {
		return false
	}
	release := []int{year, month, patch}
	stable2503 := year == 25 && month == 3 && patch < 90 // 25.03.90 is the branch that became 25.09
	return slices.Compare(release, []int{25, 9, 1}) >= 0 || stable2503 && patch >= 2
}

const upgradeRemedy = "upgrade to OVN 25.03.2, 25.09.1 or later"

// linkHazard refuses a link to a switch on which one port has an address twice.
// No release of northd merges those.
func (w World) linkHazard(sw nb.Switch) error {
	for _, port := range w.Rows.Ports(sw) {
		if addr, found := repeated(w.Rows.Addresses(port)); found {
			return finding.Refusal(leak.ErrStallsNorthd, "list it once, or set advertise to prefixes",
				"port %q lists the address %v twice, and advertising the hosts of switch %q would stall northd", port.Name(), addr, sw.Name())
		}
	}
	return nil
}

// stallsOnRepeat reports whether northd would stall if the route of a leak, leaving
// by a port, had the prefix of another route that the port advertises.
func (w World) stallsOnRepeat(port string) bool {
	return port != "" && (w.Settings.Advertise == leak.Prefixes || w.advertisesWithoutUs(port)) && !w.mergesRoutes()
}

// routeHazard refuses a leak's route if its port also advertises the same prefix
// for another reason: as someone else's route, or as the port's own network.
func (w World) routeHazard(r ledger.Record) error {
	_, port := w.Exit(r)
	if !w.stallsOnRepeat(port) {
		return nil
	}
	if slices.Contains(w.connectedRoutes(port), r.Leak.CIDR) {
		return finding.Refusal(leak.ErrStallsNorthd, "take that network off the port, or "+upgradeRemedy,
			"port %q advertises %v as its own network, and advertising the leak's route too would stall northd", port, r.Leak.CIDR)
	}
	for _, route := range w.Rows.BGPRouter().Routes {
		if route.Prefix() == r.Leak.CIDR && w.mayLeaveBy(route, port) {
			return finding.Refusal(leak.ErrStallsNorthd, "delete that route, or "+upgradeRemedy,
				"someone else's %v (%s) leaves by port %q as the leak's own would, and advertising both would stall northd", route, route.UUID(), port)
		}
	}
	return nil
}

// staticHazard refuses "static" on a port if it would then advertise someone else's
// default route, or one prefix twice. A route's table and policy make no difference.
func (w World) staticHazard(port string) error {
	var prefixes []netip.Prefix
	for _, route := range w.Rows.BGPRouter().Routes {
		if !w.mayLeaveBy(route, port) {
			continue
		}
		if prefixes = append(prefixes, route.Prefix()); route.Prefix().Bits() > 0 || w.advertisesWithoutUs(port) {
			continue
		}
		remedy := "set delivery to handoff, or advertise to hosts"
		if floats(route) {
			remedy = "set its output_port, or set advertise to hosts"
		}
		return finding.Refusal(leak.ErrDefaultRoute, remedy, "someone else's %v can leave by port %q, which would advertise it with the leaks", route, port)
	}
	if w.mergesRoutes() {
		return nil
	}
	if prefix, found := repeated(prefixes); found {
		return finding.Refusal(leak.ErrOldOVN, "keep only one of them, or "+upgradeRemedy,
			"several static routes to %v leave by port %q, and advertising them would stall northd", prefix, port)
	}
	if prefix, found := repeated(append(prefixes, w.connectedRoutes(port)...)); found {
		return finding.Refusal(leak.ErrOldOVN, "delete that route, or "+upgradeRemedy,
			"a static route to %v leaves by port %q, which advertises that as its own network, and advertising both would stall northd", prefix, port)
	}
	return nil
}

// connectedRoutes returns the networks that a port will advertise as its own, each once.
func (w World) connectedRoutes(name string) []netip.Prefix {
	port := w.Rows.BGPRouter().Port(name)
	if port.Row == nil || !advertisesNetworks(w.Rows.BGPRouter().Redistributes(port)) {
		return nil
	}
	networks, _, _ := w.networks(port)
	var routes []netip.Prefix
	for _, network := range wire.ParsePrefixes(networks) {
		if route := network.Masked(); !route.Addr().IsLinkLocalUnicast() && !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	return routes
}

// advertisesNetworks reports whether a port with this list advertises its networks.
// With "connected-as-host", it advertises their hosts instead.
func advertisesNetworks(list string) bool {
	return lists(list, connected) && !lists(list, connectedAsHost)
}

// advertisesWithoutUs reports whether a provider port advertises its static routes
// by someone else's choice: its owner's, or that of the release before an upgrade.
func (w World) advertisesWithoutUs(name string) bool {
	port := w.Rows.BGPRouter().Port(name)
	if port.Row == nil {
		return false
	}
	// The ledger's note counts even while the port has lost its list.
	addedBeforeUpgrade := w.Upgraded && w.Added.Ports[name].Redistribute != ""
	return addedBeforeUpgrade || lists(w.inEffect(w.theirList(port)), static)
}

// addressHazard refuses to add addresses to a port that would then advertise a
// route twice. theirs are the addresses that it has without us.
func (w World) addressHazard(port nb.RouterPort, theirs, ours []netip.Prefix) error {
	if len(ours) == 0 {
		return nil
	}
	refuse := func(remedy, problem string, args ...any) error {
		return finding.Refusal(leak.ErrStallsNorthd, remedy, "provider port %q "+problem+", which would stall northd", append([]any{port.Name()}, args...)...)
	}
	var addrs []netip.Addr
	var networks []netip.Prefix
	for _, network := range slices.Concat(theirs, ours) {
		addrs, networks = append(addrs, network.Addr()), append(networks, network.Masked())
	}
	list := w.Rows.BGPRouter().Redistributes(port)
	asHosts := lists(list, connectedAsHost)
	if addr, found := repeated(addrs); found && asHosts {
		return refuse("give it that address with one length", "would advertise %v twice", addr)
	}
	if w.mergesRoutes() {
		return nil
	}
	if network, found := repeated(networks); found && advertisesNetworks(list) {
		return refuse("give it one address on that network, or "+upgradeRemedy, "would advertise %v twice", network)
	}
	// Where "static" is ours, staticHazard takes that away instead.
	if w.advertisesWithoutUs(port.Name()) {
		if prefix, found := w.repeatedBy(port, networks, ours); found {
			return refuse("delete someone else's route to it, or "+upgradeRemedy, "would advertise %v twice", prefix)
		}
	}
	// Old releases advertise no hosts through a port without an address. With one,
	// they count the NAT addresses of the routers on its switch among the hosts.
	facesAnotherRouter := func(p nb.SwitchPort) bool { return p.Type() == "router" && p != w.Rows.Peer(port) }
	if asHosts && len(theirs) == 0 && slices.ContainsFunc(w.Rows.Ports(w.Rows.SwitchOf(port)), facesAnotherRouter) {
		return refuse("give the address to a port on a switch of its own, or "+upgradeRemedy, "with an address would advertise its neighbours' NAT addresses twice")
	}
	return nil
}

// repeatedBy returns a prefix that a port with "static" would advertise twice because
// of our addresses: one is on that network, or reaches the next hop of a route to it.
// networks are all that the port would have.
func (w World) repeatedBy(port nb.RouterPort, networks, ours []netip.Prefix) (netip.Prefix, bool) {
	var all, caused []netip.Prefix
	if advertisesNetworks(w.Rows.BGPRouter().Redistributes(port)) {
		all = slices.Clone(networks)
		for _, network := range ours {
			caused = append(caused, network.Masked())
		}
	}
	for _, route := range w.Rows.BGPRouter().Routes {
		if !w.mayLeaveBy(route, port.Name()) {
			continue
		}
		all = append(all, route.Prefix())
		if route.OutputPort() == "" && anyContains(ours, route.NextHop()) {
			caused = append(caused, route.Prefix())
		}
	}
	return repeated(slices.DeleteFunc(all, func(p netip.Prefix) bool { return !slices.Contains(caused, p) }))
}

func anyContains(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// mayLeaveBy reports whether northd can send their route out of a port. To a route
// that names none, it gives any port whose network holds the next hop, and every
// port has the link-local network.
func (w World) mayLeaveBy(route nb.Route, port string) bool {
	switch hop := route.NextHop(); {
	case port == "" || !route.Prefix().IsValid() || route.Text("nexthop") == nb.Discard:
		return false
	case route.OutputPort() != "":
		return route.OutputPort() == port
	case floats(route):
		pinnedTo := w.placeholderPort(route)
		return pinnedTo.Row == nil || pinnedTo.Name() == port
	default:
		return anyContains(w.Rows.BGPRouter().Port(port).Networks(), hop) || anyContains(w.Settings.Providers[port], hop)
	}
}

// floats reports whether northd may give a route any port at all.
func floats(route nb.Route) bool {
	return route.OutputPort() == "" && route.NextHop().Is6() && route.NextHop().IsLinkLocalUnicast()
}

// AlsoAdvertised warns of their routes that "static" on a port takes along.
func (w World) AlsoAdvertised(port string) (warnings finding.List) {
	for _, route := range w.Rows.BGPRouter().Routes {
		switch {
		case !w.mayLeaveBy(route, port):
		case floats(route):
			warnings.Add(leak.ForeignRoute, leak.Warning, "",
				"someone else's %v has no output port, so OVN may pick port %q and advertise it with the leaks; set its output_port, or filter it in the BGP daemon", route, port)
		default:
			warnings.Add(leak.ForeignRoute, leak.Warning, "",
				"someone else's %v leaves by port %q, so it is advertised with the leaks; delete it, or filter it in the BGP daemon", route, port)
		}
	}
	return warnings
}

// repeated returns the first value that a list has twice.
func repeated[T comparable](values []T) (value T, found bool) {
	if len(values) < 2 {
		return value, false
	}
	seen := make(map[T]bool, len(values))
	for _, v := range values {
		if seen[v] {
			return v, true
		}
		seen[v] = true
	}
	return value, false
}
