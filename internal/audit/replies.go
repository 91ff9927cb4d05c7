package audit

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// auditSNAT reports a rule that translates what a subnet sends to the fabric.
func (a *auditor) auditSNAT(l leak.Leak, way []nb.Router) {
	for _, router := range way {
		for _, nat := range a.nats(router) {
			if nat.Type() == "snat" && nat.Logical().Overlaps(l.CIDR) && !onlyToSomeDestinations(a.details.Row(nat.UUID()).Text("match")) {
				a.Add(leak.SNAT, leak.Info, l.SubnetID,
					"its outbound connections show the router's address %v; turn SNAT off on the router to keep their own", nat.External())
				return
			}
		}
	}
}

// auditPolicies reports a policy that takes a subnet's replies off the way that its traffic came by.
func (a *auditor) auditPolicies(l leak.Leak, sw nb.Switch, way []nb.Router) {
	for i, router := range way {
		onTheWay := func(hop netip.Prefix) bool {
			if i == 0 {
				return a.rows.Gateway(router, l.NextHop).OnLink(hop.Addr())
			}
			return a.rows.Gateway(way[i-1], hop.Addr()).Row != nil
		}
		for _, policy := range a.decidingPolicies(router, sw, l.CIDR) {
			hops := wire.ParsePrefixes(policy.Get("nexthops").Keys())
			if astray := slices.DeleteFunc(hops, onTheWay); policy.Text("action") == "reroute" && len(astray) > 0 {
				a.Add(leak.ReplyRerouted, leak.Warning, l.SubnetID,
					"policy %d of router %q sends its replies to %v, and not out by its gateway; "+
						"check that they reach the fabric from there with their own source, or add a policy of higher priority that allows them",
					priority(policy), router.Name(), astray[0].Addr())
				return
			}
		}
	}
}

// decidingPolicies returns those of a router's policies that are the first to match what
// some address of a subnet sends, wherever to.
func (a *auditor) decidingPolicies(router nb.Router, sw nb.Switch, cidr netip.Prefix) (deciding []*nb.Row) {
	policies := a.details.Children(router.Row, "policies")
	slices.SortStableFunc(policies, func(p, q *nb.Row) int { return cmp.Compare(priority(q), priority(p)) })
	var undecided netipx.IPSetBuilder
	undecided.AddPrefix(cidr)
	for _, policy := range policies {
		sources := slices.DeleteFunc(a.sources(policy, sw, cidr), func(p netip.Prefix) bool { return !p.Overlaps(cidr) })
		if len(sources) == 0 {
			continue
		}
		if left, _ := undecided.IPSet(); slices.ContainsFunc(sources, left.OverlapsPrefix) { // only invalid prefixes give errors
			deciding = append(deciding, policy)
		}
		for _, source := range sources {
			undecided.RemovePrefix(source)
		}
	}
	return deciding
}

// sources returns the addresses all of whose traffic from a subnet's switch a policy matches.
func (a *auditor) sources(policy *nb.Row, sw nb.Switch, cidr netip.Prefix) []netip.Prefix {
	m, understood := parseSourceMatch(policy.Text("match"))
	otherFamily := m.family != "" && (m.family == "ip4") != cidr.Addr().Is4()
	isInport := func(port nb.RouterPort) bool { return a.rows.SwitchOf(port) == sw }
	switch {
	case !understood, otherFamily, m.inport != "" && !slices.ContainsFunc(nb.As[nb.RouterPort](a.rows.Named(wire.RouterPort, m.inport)), isInport):
		return nil
	case m.anySource():
		return []netip.Prefix{cidr}
	}
	sources := m.prefixes
	for _, name := range m.sets {
		for _, set := range a.details.Named(wire.AddressSet, name) {
			sources = append(sources, wire.ParsePrefixes(set.Get("addresses").Keys())...)
		}
		for _, group := range a.details.Named(portGroup, groupOf(name)) {
			for _, port := range nb.As[nb.SwitchPort](a.rows.Children(group, "ports")) {
				for _, addr := range a.rows.Addresses(port) {
					sources = append(sources, hostRoute(addr))
				}
			}
		}
	}
	return sources
}

func priority(policy *nb.Row) int {
	n, _ := strconv.Atoi(policy.Text("priority")) // zero is empty
	return n
}
