package ovnfake

import (
	"cmp"
	"slices"
	"strings"
)

// This file says on which chassis a router port lives, and how a packet gets there.
//
// Most router ports are distributed: every chassis has a copy. A bound port
// lives on one chassis at a time, its active chassis. No chassis is ever down
// here, so the active one is always the port's first choice.

// A binding ties a router port to a chassis.
type binding struct {
	active string // empty if the port's HA_Chassis_Group has no members
}

// bindingOf returns the binding of a router's port, or nil if the port is distributed.
func (b builder) bindingOf(lr *router, port row) *binding {
	if chassis, ok := lr.options.lookup("chassis"); ok {
		return &binding{active: chassis}
	}
	// northd ignores gateway_chassis on a port that also has a group.
	if group := port["ha_chassis_group"]; len(group) > 0 {
		members := b.rows[haGroupTable][group.atom()]["ha_chassis"]
		return &binding{active: firstChoice(b.follow(haChassisTable, members))}
	}
	if members := port["gateway_chassis"]; len(members) > 0 {
		return &binding{active: firstChoice(b.follow(gatewayChassisTable, members))}
	}
	return nil
}

// firstChoice returns the name of the chassis with the highest priority. Among
// equals, ovn-controller prefers the name that sorts last.
func firstChoice(members []row) string {
	if len(members) == 0 {
		return ""
	}
	return slices.MaxFunc(members, func(a, b row) int {
		return cmp.Or(
			cmp.Compare(integerOf(a["priority"].atom()), integerOf(b["priority"].atom())),
			strings.Compare(a["chassis_name"].atom(), b["chassis_name"].atom()))
	})["chassis_name"].atom()
}

// reachedByTunnel reports whether OVN carries a packet for this bound port to
// its active chassis, when the packet comes from the port's switch or peer.
func (p *routerPort) reachedByTunnel() bool {
	if p.link != nil && p.link.sw.hasLocalnet {
		// The switch hands the frame to the physical network instead.
		return false
	}
	if _, wholeRouterIsBound := p.router.options.lookup("chassis"); wholeRouterIsBound {
		return true
	}
	// northd redirects a switch's traffic only to a router that has one bound port.
	hasBoundSibling := slices.ContainsFunc(p.router.ports, func(other *routerPort) bool { return other != p && other.bound != nil })
	return p.link != nil && !hasBoundSibling
}

// moveTo takes the packet to the chassis where a router port lives, if it has
// to move and can. Otherwise it drops the packet and returns false.
func (t *tracer) moveTo(p *routerPort, byTunnel bool) bool {
	switch {
	case !t.followsChassis || p.bound == nil:
		return true
	case p.bound.active == "":
		t.drop("port %s is active on no chassis", p.name)
		return false
	case p.bound.active != t.chassis && !byTunnel:
		t.drop("port %s takes traffic on chassis %s, not on %s", p.name, p.bound.active, t.chassis)
		return false
	}
	t.chassis = p.bound.active
	return true
}
