package ovnfake

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
)

// A policy is a router policy. It sees a packet once a route has been chosen,
// and can drop the packet or choose another next hop.
type policy struct {
	priority      int64
	match, action string
	chain, jumpTo string
	mark          uint64 // 0 leaves the packet's mark alone

	// These are for a reroute.
	nextHop netip.Addr
	out     *routerPort
}

// addPolicies gives a router the policies that northd would install, highest priority first.
func (b builder) addPolicies(lr *router, rows []row) {
	for _, r := range rows {
		p := policy{
			priority: integerOf(r["priority"].atom()), match: r["match"].atom(), action: r["action"].atom(),
			chain: r["chain"].atom(), jumpTo: r["jump_chain"].atom(),
		}
		p.mark, _ = strconv.ParseUint(r["options"].get("pkt_mark"), 10, 32) // none, or a bad one, is 0
		usable := true
		switch p.action {
		case "reroute":
			p.nextHop, p.out = b.reroute(lr, r)
			usable = p.out != nil
		case "jump":
			usable = p.jumpTo != "" && slices.ContainsFunc(rows, func(other row) bool { return other["chain"].atom() == p.jumpTo })
		}
		// The column nexthop is deprecated, and 26.03 skips a policy that sets it.
		if skipped := r["nexthop"].atom() != "" && !b.network.release.before(26, 3, 0); usable && !skipped {
			lr.policies = append(lr.policies, p)
		}
	}
	slices.SortStableFunc(lr.policies, func(a, b policy) int { return cmp.Compare(b.priority, a.priority) })
}

// reroute returns the lowest of a policy's next hops that has a way out, and
// that way. The port is nil if there is none.
func (b builder) reroute(lr *router, r row) (lowest netip.Addr, out *routerPort) {
	hops := r["nexthops"]
	if len(hops) == 0 {
		hops = r["nexthop"]
	}
	for _, e := range hops {
		hop, err := netip.ParseAddr(e.key)
		leadsThere := func(p *routerPort) bool { return p.reaches(hop) }
		if named := r["output_port"]; len(named) > 0 {
			leadsThere = func(p *routerPort) bool { return p.name == b.rows[routerPortTable][named.atom()].name() }
		}
		if i := slices.IndexFunc(lr.ports, leadsThere); err == nil && i >= 0 && (out == nil || hop.Less(lowest)) {
			lowest, out = hop, lr.ports[i]
		}
	}
	return lowest, out
}

// applyPolicies returns the route that the packet takes, given the one that the
// routing table chose. If it drops the packet, it returns false.
func (t *tracer) applyPolicies(lr *router, chosen route) (route, bool) {
	for chain, visited := "", map[string]bool{}; !visited[chain]; {
		visited[chain] = true
		p, v := t.firstPolicy(lr, chain)
		switch {
		case v == fails:
			return chosen, true
		case v == undecided:
			t.drop("ovnfake cannot tell whether policy %d matches: %s", p.priority, p.match)
			return route{}, false
		case p.action == "drop":
			t.drop("policy %d drops: %s", p.priority, p.match)
			return route{}, false
		case p.action == "jump":
			chain = p.jumpTo
			continue
		case p.action == "reroute":
			chosen = route{nextHop: p.nextHop, out: p.out}
		}
		t.mark = cmp.Or(p.mark, t.mark)
		return chosen, true
	}
	t.drop("the policies of %s jump in a loop", lr.name)
	return route{}, false
}

// firstPolicy returns the first policy of a chain whose match does not fail.
func (t *tracer) firstPolicy(lr *router, chain string) (policy, verdict) {
	for _, p := range lr.policies {
		if p.chain != chain {
			continue
		}
		if v := t.matches(p.match); v != fails {
			return p, v
		}
	}
	return policy{}, fails
}
