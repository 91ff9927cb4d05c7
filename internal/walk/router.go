package walk

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// enter follows the packet into a router by one of its ports, and on from there.
func (j *journey) enter(in nb.RouterPort) trail {
	r := j.rows.RouterOf(in)
	switch {
	case !r.Enabled():
		return j.routerDown(r)
	case !in.Enabled():
		return j.disabled(in.Row, r)
	case slices.Contains(j.entered, in.Row):
		return j.astray(r, "router", r.Name(), "routes send %s round in a loop through router %q", j.traffic(), r.Name())
	case j.reply && j.isBGP(r):
		return j.wayOut(in)
	}
	return j.forward(j.router(r), in)
}

func (j *journey) routerDown(r nb.Router) trail {
	f := fault{kind: "router", name: r.Name(), code: leak.RouterDown, remedy: "enable the router, or stop leaking it", command: j.enabling(r.Row)}
	switch {
	case j.isBGP(r):
		f.problem, f.remedy, f.shared = fmt.Sprintf("BGP router %q is disabled, so no leak is advertised or carries traffic", r.Name()), "enable it", true
	case r == j.own:
		f.problem = fmt.Sprintf("its router %q is disabled, so its traffic is dropped", j.leak.RouterID)
	default:
		f.problem = fmt.Sprintf("router %q on the way is disabled, so its traffic is dropped", r.Name())
	}
	return j.drops(f)
}

// forward takes the packet through a router's stages: NAT, routes and policies.
func (j *journey) forward(r *router, in nb.RouterPort) trail {
	if j.budget--; j.budget < 0 {
		return j.note(leak.HopUnknown, "router", r.Name(), "the routes branch too often to follow them all")
	}
	j.entered = append(j.entered, in.Row)
	defer func() { j.entered = j.entered[:len(j.entered)-1] }()

	t := j.note(leak.HopOK, "router", r.Name(), "%s", j.describe(r, in))
	if port := r.own[j.target.Addr()]; !j.reply && j.target.IsSingleIP() && port.Row != nil && j.rows.SwitchOf(port) == j.sw {
		j.arrival = port
		return append(t, j.note(leak.HopOK, "port", port.Name(), "%v is the router's own address", j.target.Addr())...)
	}
	return append(t, j.translate(r, in)...).then(func() trail {
		routes := j.routesAt(r, in)
		if len(routes) == 0 {
			return j.noRoute(r)
		}
		way := fork(routes, func(route route) trail { return j.follow(r, in, route) })
		// A default route, or the like, takes traffic for which the router has nothing better.
		// If that ends badly, the fault to report is the route that is missing here.
		specific := routes[0].kind != bySource && routes[0].prefix.Bits() > 0 && (!j.isBGP(r.Router) || routes[0].prefix.Bits() >= j.leak.CIDR.Bits())
		if !j.reply && !specific && way.failed() {
			return j.noRoute(r)
		}
		return way
	})
}

func (j *journey) describe(r *router, in nb.RouterPort) string {
	role := "a router on the way"
	switch {
	case j.isBGP(r.Router):
		role = "the BGP router"
	case r.Router == j.own:
		role = "the tenant's router"
	}
	if in.Row == nil {
		return role
	}
	return fmt.Sprintf("%s, entered by port %q", role, in.Name())
}

func (j *journey) routesAt(r *router, in nb.RouterPort) []route {
	if j.reply {
		j.readTarget = j.readTarget || len(r.prefixes[bySource]) > 0
		j.splits = append(j.splits, r.parts(bySource, j.target)...)
	} else {
		j.splits = slices.Concat(j.splits, r.parts(byDestination, j.target), r.parts(connected, j.target))
	}
	return r.lookup(in.Option("route_table"), j.source(), j.destination())
}

func (j *journey) noRoute(r *router) trail {
	switch id := strings.TrimPrefix(r.Name(), nb.NeutronPrefix); {
	case j.isBGP(r.Router) && j.reply:
		return j.noWayOut()
	case j.isBGP(r.Router):
		return j.ownRouteMissing()
	case j.reply && r.Option(nb.OptDynamicRouting) == "true":
		return j.note(leak.HopOutside, "route", "learned", "the router learns its routes from the fabric")
	case j.reply:
		return j.drops(fault{
			kind: "route", name: j.everything().String(), code: leak.NoWayBack, severity: leak.Warning,
			problem: fmt.Sprintf("router %q has no default route that OVN can use, so replies are dropped", r.Name()),
			remedy:  "give it one, to a neighbour that leads to the fabric",
			command: []string{"ovn-nbctl", "lr-route-add", j.reference(r.Row), j.everything().String(), "NEXT_HOP"},
		})
	case r.Router == j.own:
		t := j.astray(r.Router, "route", j.leak.CIDR.String(), "its router %q has no interface on %v", j.leak.RouterID, j.leak.CIDR)
		if nb.IsNeutrons(r.Row) {
			t[0].Command = []string{"openstack", "router", "add", "subnet", id, j.leak.SubnetID}
		}
		return t
	}
	return j.astray(r.Router, "route", j.leak.CIDR.String(), "router %q on the way has no interface on %v, and no route there", r.Name(), j.leak.CIDR)
}

// everything returns the default route's prefix in the packet's family.
func (j *journey) everything() netip.Prefix { return netip.PrefixFrom(j.target.Addr(), 0).Masked() }

// follow takes one route, unless a policy overrules it.
func (j *journey) follow(r *router, in nb.RouterPort, route route) trail {
	name := route.prefix.String()
	if route.discards() {
		if j.rows.IsOurs(route.row.Row) && j.leak.NextHop.IsValid() && (j.leak.GatewayLost || j.leak.Handoff && j.record.Handoff.Port == "") {
			return j.gatewayLost()
		}
		j.discarded = true
		return j.blocked(fault{
			kind: "route", name: name, problem: fmt.Sprintf("router %q discards %s by its route to %v", r.Name(), j.traffic(), route.prefix),
			remedy: "delete that route", command: []string{"ovn-nbctl", "remove", r.Table(), j.reference(r.Row), "static_routes", route.row.UUID()},
		}, j.reply && route.prefix.Bits() > 0)
	}
	t := j.note(leak.HopOK, "route", name, "%v", route)
	return append(t, j.applyPolicies(r, in, route, "")...)
}

func (r route) String() string {
	switch by := map[bool]string{true: "by source, "}[r.kind == bySource]; {
	case r.out.Row == nil:
		return fmt.Sprintf("%svia %v", by, r.hop)
	case r.hop.IsValid():
		return fmt.Sprintf("%svia %v on port %q", by, r.hop, r.out.Name())
	default:
		return fmt.Sprintf("%sdirectly on port %q", by, r.out.Name())
	}
}

// blocked returns the hop of a row that drops the packet on purpose. If the row singles out
// some clients, an audit only warns.
func (j *journey) blocked(f fault, forSomeClients bool) trail {
	if f.code = leak.Blocked; forSomeClients {
		f.severity, f.problem = leak.Warning, fmt.Sprintf("for the client %v, %s", j.client.Addr(), f.problem)
	}
	return j.drops(f)
}

// applyPolicies lets the policies of a chain decide. Of those that match, the highest win.
func (j *journey) applyPolicies(r *router, in nb.RouterPort, routed route, chain string) (t trail) {
	var winners []policy
	forSomeClients := false
	for _, p := range r.policies {
		if len(winners) > 0 && p.priority < winners[0].priority {
			break
		}
		if p.Text("chain") != chain {
			continue
		}
		j.readClient = false
		switch j.evaluate(p.match, in, routed.out) {
		case yes:
			winners, forSomeClients = append(winners, p), forSomeClients || j.readClient
		case maybe:
			t = append(t, j.note(leak.HopUnknown, "policy", strconv.Itoa(p.priority),
				"cannot tell whether %.300q matches; if it does, its action is %q", p.Text("match"), p.Text("action"))...)
		case no:
		}
	}
	if len(winners) == 0 {
		return append(t, j.leave(r, routed)...)
	}
	return append(t, fork(winners, func(p policy) trail { return j.obey(r, in, routed, p, forSomeClients) })...)
}

func (j *journey) obey(r *router, in nb.RouterPort, routed route, p policy, forSomeClients bool) trail {
	name, match := strconv.Itoa(p.priority), p.Text("match")
	switch action := p.Text("action"); {
	case action == "drop":
		return j.blocked(fault{
			kind: "policy", name: name, problem: fmt.Sprintf("policy %d of router %q drops %s, with the match %.300q", p.priority, r.Name(), j.traffic(), match),
			remedy:  "delete it, or add a policy of higher priority that allows the subnet",
			command: []string{"ovn-nbctl", "lr-policy-del", j.reference(r.Row), p.UUID()},
		}, forSomeClients)
	case action == "reroute":
		if before := j.rerouted; j.reply && !j.isBGP(r.Router) {
			j.rerouted = fmt.Sprintf("policy %d of router %q sends its replies to %v", p.priority, r.Name(), p.exits[0].hop)
			defer func() { j.rerouted = before }()
		}
		return fork(p.exits, func(exit route) trail {
			return append(j.note(leak.HopOK, "policy", name, "%.300q reroutes it %v", match, exit), j.leave(r, exit)...)
		})
	case action == "jump" && j.budget > 0:
		j.budget--
		return append(j.note(leak.HopOK, "policy", name, "%.300q jumps to chain %q", match, p.Text("jump_chain")), j.applyPolicies(r, in, routed, p.Text("jump_chain"))...)
	case action == "allow":
		return append(j.note(leak.HopOK, "policy", name, "%.300q allows it", match), j.leave(r, routed)...)
	default:
		return j.note(leak.HopUnknown, "policy", name, "cannot follow the action %q", action)
	}
}
