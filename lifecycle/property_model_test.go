package lifecycle_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
)

// leakModel is what managers must do, written the slow and obvious way. It
// shares no logic with them.
type leakModel struct {
	settings leak.Settings
	switches map[string]bool      // those that exist
	leaks    map[string]leak.Leak // by subnet ID
	wiped    map[string]bool      // subnets whose route may be missing
	dead     []leak.Leak          // ended with their switch; their rows may remain
}

// modelProviderNetworks are the networks of the BGP router's provider port.
var modelProviderNetworks = []string{"203.0.113.1/24", "2001:db8::1/64"}

func onProviderNetwork(a netip.Addr) bool {
	return slices.ContainsFunc(modelProviderNetworks, func(n string) bool { return netip.MustParsePrefix(n).Contains(a) })
}

func (m *leakModel) clone() *leakModel {
	return &leakModel{m.settings, maps.Clone(m.switches), maps.Clone(m.leaks), maps.Clone(m.wiped), slices.Clone(m.dead)}
}

func (m *leakModel) sorted() []leak.Leak {
	return slices.SortedFunc(maps.Values(m.leaks), func(a, b leak.Leak) int { return strings.Compare(a.SubnetID, b.SubnetID) })
}

// verdict is the model's answer to a call: for each refused subnet, the causes
// of which the manager may name any.
type verdict struct {
	refused map[string][]error
	partial bool // the call succeeds despite refusals
}

func (v verdict) fails() bool { return len(v.refused) > 0 && !v.partial }

func gatewaysFor(cidr netip.Prefix, gateways []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(gateways), func(a netip.Addr) bool { return a.Is4() != cidr.Addr().Is4() })
}

// pickNextHop returns current while it is listed, else the lowest reachable gateway.
func pickNextHop(cidr netip.Prefix, current netip.Addr, gateways []netip.Addr) (netip.Addr, bool) {
	reachable := slices.DeleteFunc(gatewaysFor(cidr, gateways), func(a netip.Addr) bool { return !onProviderNetwork(a) })
	switch {
	case len(reachable) == 0:
		return netip.Addr{}, false
	case slices.Contains(reachable, current):
		return current, true
	}
	return slices.MinFunc(reachable, netip.Addr.Compare), true
}

// admit leaks s, or returns every reason not to.
func (m *leakModel) admit(owner string, s leak.Subnet, old leak.Leak) (causes []error) {
	hop, reachable := pickNextHop(s.CIDR, old.NextHop, s.Router.Gateways)
	overlaps := slices.ContainsFunc(m.settings.Reserved, s.CIDR.Overlaps) ||
		slices.ContainsFunc(m.sorted(), func(l leak.Leak) bool { return l.SubnetID != s.ID && l.CIDR.Overlaps(s.CIDR) })
	hasGateway := len(gatewaysFor(s.CIDR, s.Router.Gateways)) > 0
	for cause, applies := range map[error]bool{
		leak.ErrNoRouter:   s.Router.ID == "",
		leak.ErrNoGateway:  s.Router.ID != "" && !hasGateway,
		leak.ErrNoProvider: hasGateway && !reachable,
		leak.ErrNoSwitch:   !m.switches[s.Network.Switch],
		leak.ErrOverlap:    overlaps,
	} {
		if applies {
			causes = append(causes, cause)
		}
	}
	if len(causes) > 0 {
		return causes
	}
	if old.SubnetID != "" {
		owner = old.Owner
	}
	m.leaks[s.ID] = leak.Leak{
		SubnetID: s.ID, CIDR: s.CIDR, NextHop: hop, NetworkID: s.Network.ID, Switch: s.Network.Switch,
		RouterID: s.Router.ID, Owner: owner, Provider: mainRouter + "-provider",
	}
	delete(m.wiped, s.ID)
	return nil
}

func (m *leakModel) enable(owner string, subnets []leak.Subnet) verdict {
	v := verdict{refused: map[string][]error{}}
	old := maps.Clone(m.leaks)
	for _, s := range subnets {
		delete(m.leaks, s.ID)
	}
	for _, s := range subnets {
		if causes := m.admit(owner, s, old[s.ID]); causes != nil {
			v.refused[s.ID] = causes
		}
	}
	// The call is all or nothing, so it may name an overlap with a refused subnet.
	for _, a := range subnets {
		for _, b := range subnets {
			if a.ID != b.ID && a.CIDR.Overlaps(b.CIDR) {
				v.refused[a.ID] = append(v.refused[a.ID], leak.ErrOverlap)
			}
		}
	}
	return v
}

// reconcile is the level-triggered form of enable, for one subnet. A leak whose
// only change is to have no usable gateway has lost it, and the call succeeds.
func (m *leakModel) reconcile(owner string, s leak.Subnet) verdict {
	l, leaked := m.leaks[s.ID]
	causes := m.admit(owner, s, l)
	if causes == nil {
		return verdict{}
	}
	if leaked && l.Switch == s.Network.Switch && l.RouterID == s.Router.ID {
		l.GatewayLost = true
		m.leaks[s.ID] = l
		return verdict{}
	}
	return verdict{refused: map[string][]error{s.ID: causes}}
}

// sync needs subnets in ID order, with the present CIDR for those that are leaked.
func (m *leakModel) sync(owner string, subnets []leak.Subnet) verdict {
	m.remove(func(l leak.Leak) bool {
		return l.Owner == owner && !slices.ContainsFunc(subnets, func(s leak.Subnet) bool { return s.ID == l.SubnetID })
	})
	v := verdict{refused: map[string][]error{}, partial: true}
	for _, s := range subnets {
		maps.Copy(v.refused, m.reconcile(owner, s).refused)
		if m.leaks[s.ID].GatewayLost && len(gatewaysFor(s.CIDR, s.Router.Gateways)) > 0 && v.refused[s.ID] == nil {
			v.refused[s.ID] = []error{leak.ErrNoProvider} // it has a gateway, which nothing reaches
		}
	}
	return v
}

func (m *leakModel) remove(match func(leak.Leak) bool) verdict {
	maps.DeleteFunc(m.leaks, func(_ string, l leak.Leak) bool { return match(l) })
	m.dead = slices.DeleteFunc(m.dead, match)
	return verdict{}
}

// setGateways follows a router's new addresses. A leak that they cannot serve
// has lost its gateway.
func (m *leakModel) setGateways(router string, gateways []netip.Addr) verdict {
	for id, l := range m.leaks {
		if l.RouterID != router {
			continue
		}
		hop, ok := pickNextHop(l.CIDR, l.NextHop, gateways)
		if l.GatewayLost = !ok; ok {
			l.NextHop = hop
		}
		m.leaks[id] = l
	}
	return verdict{}
}

func (m *leakModel) repair() verdict {
	m.dead = nil
	clear(m.wiped)
	return verdict{}
}

// modelMishap is the loss of a switch. The zero value is a wipe of the routes.
type modelMishap struct {
	deleted  string
	replaced bool // by another switch with its name
}

func (m *leakModel) suffer(mishap modelMishap) {
	if !mishap.replaced {
		delete(m.switches, mishap.deleted)
	}
	for _, l := range m.sorted() {
		switch mishap.deleted {
		case "":
			m.wiped[l.SubnetID] = true
		case l.Switch:
			delete(m.leaks, l.SubnetID)
			m.dead = append(m.dead, l)
		}
	}
}

// discards reports whether l's route drops traffic.
func (m *leakModel) discards(l leak.Leak) bool {
	return l.GatewayLost && m.settings.DiscardWithoutGateway
}
