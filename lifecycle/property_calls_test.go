package lifecycle_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// The universe is small, so that calls collide. A repeated value is likelier.
var (
	modelOwners    = []string{"blue", "green"}
	modelSwitches  = []string{"n0", "n1", "n2"}
	modelRouters   = []string{"r0", "r1"}
	modelSubnetIDs = []string{"s0", "s1", "s2", "s3", "s4"}
	modelReserved  = netip.MustParsePrefix("10.9.0.0/16")
	modelCIDRs     = []string{
		"10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24", "2001:db8:a::/64", "2001:db8:b::/64", "10.1.0.0/24",
		"10.0.0.0/22", "10.0.1.128/25", "2001:db8:a::/48", "10.9.1.0/24",
	}
	modelGateways = [][]string{
		{"203.0.113.10", "2001:db8::10"},
		{"203.0.113.11", "2001:db8::11"},
		{"203.0.113.11", "203.0.113.10", "2001:db8::11", "2001:db8::10"},
		{"198.51.100.7", "203.0.113.12", "2001:db8::12"},
		{"203.0.113.10"},
		nil,
	}
)

func (w *modelWorld) drawOwner(t *rapid.T) string {
	return rapid.SampledFrom(modelOwners).Draw(t, "owner")
}

// drawSubnetIDs returns 1 to most IDs, in order.
func drawSubnetIDs(t *rapid.T, most int) []string {
	ids := rapid.SliceOfNDistinct(rapid.SampledFrom(modelSubnetIDs), 1, most, rapid.ID).Draw(t, "subnets")
	return slices.Sorted(slices.Values(ids))
}

// drawSubnets returns 1 to most subnets, in order. Most are valid.
func drawSubnets(t *rapid.T, most int) []leak.Subnet {
	return mapEach(drawSubnetIDs(t, most), func(id string) leak.Subnet {
		s := geneveSubnet(id,
			rapid.SampledFrom(modelCIDRs).Draw(t, "CIDR"),
			rapid.SampledFrom(modelSwitches).Draw(t, "switch"),
			rapid.SampledFrom(modelRouters).Draw(t, "router"),
			rapid.SampledFrom(modelGateways).Draw(t, "gateways")...)
		switch rapid.IntRange(0, 30).Draw(t, "flaw") {
		case 20:
			s.Router = leak.Router{}
		case 21:
			s.Router.Gateways = []netip.Addr{netip.MustParseAddr("198.51.100.7")}
		}
		return s
	})
}

// steady returns s as a level-triggered host would report it. A leaked subnet
// keeps its CIDR, and while it has no gateway, its network and router too.
func (m *leakModel) steady(s leak.Subnet) leak.Subnet {
	l, leaked := m.leaks[s.ID]
	if !leaked {
		return s
	}
	s.CIDR = l.CIDR
	if s.Router.ID != "" && len(gatewaysFor(s.CIDR, s.Router.Gateways)) == 0 {
		s.Network, s.Router.ID = l.Subnet().Network, l.RouterID
	}
	return s
}

func (w *modelWorld) drawCall(t *rapid.T, owner string) modelCall {
	switch kind := rapid.SampledFrom([]string{"sync", "event", "enable", "disable", "reconcile", "configure", "repair"}).Draw(t, "call"); kind {
	case "sync":
		return w.drawSync(t, owner)
	case "event":
		return w.drawEvent(t, owner)
	case "enable":
		return w.drawEnable(t, owner)
	case "disable":
		return w.disable(owner, drawSubnetIDs(t, 2))
	case "reconcile":
		return w.drawReconcile(t, owner)
	case "configure":
		return w.drawConfigure(t, owner)
	default:
		return w.repair(owner)
	}
}

func (w *modelWorld) drawEnable(t *rapid.T, owner string) modelCall {
	subnets := drawSubnets(t, 2)
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Enable(ctx, subnets...)
		},
		means: func(m *leakModel) verdict { return m.enable(owner, subnets) },
	}
}

func (w *modelWorld) disable(owner string, ids []string) modelCall {
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Disable(ctx, ids...)
		},
		means: func(m *leakModel) verdict {
			return m.remove(func(l leak.Leak) bool { return slices.Contains(ids, l.SubnetID) })
		},
	}
}

func (w *modelWorld) repair(owner string) modelCall {
	return modelCall{
		owner: owner,
		do:    func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) { return m.Repair(ctx) },
		means: (*leakModel).repair,
	}
}

func (w *modelWorld) drawSync(t *rapid.T, owner string) modelCall {
	subnets := drawSubnets(t, len(modelSubnetIDs))
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Sync(ctx, func(context.Context) ([]leak.Subnet, error) { return mapEach(subnets, w.model.steady), nil })
		},
		means: func(m *leakModel) verdict { return m.sync(owner, mapEach(subnets, m.steady)) },
	}
}

func (w *modelWorld) drawReconcile(t *rapid.T, owner string) modelCall {
	s, leaked := drawSubnets(t, 1)[0], rapid.Bool().Draw(t, "leaked")
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Reconcile(ctx, s.ID, func(context.Context) (leak.Subnet, bool, error) { return w.model.steady(s), leaked, nil })
		},
		means: func(m *leakModel) verdict {
			if leaked {
				return m.reconcile(owner, m.steady(s))
			}
			return m.remove(func(l leak.Leak) bool { return l.SubnetID == s.ID })
		},
	}
}

func (w *modelWorld) drawConfigure(t *rapid.T, owner string) modelCall {
	advertise := rapid.SampledFrom([]leak.Advertise{leak.Hosts, leak.Prefixes}).Draw(t, "advertise")
	discard := rapid.Bool().Draw(t, "discard")
	edit := func(s *leak.Settings) {
		s.Advertise, s.DiscardWithoutGateway = advertise, discard
		if !slices.ContainsFunc(w.model.sorted(), func(l leak.Leak) bool { return l.CIDR.Overlaps(modelReserved) }) {
			s.Reserved = []netip.Prefix{modelReserved}
		}
	}
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Configure(ctx, edit)
		},
		means: func(m *leakModel) verdict {
			edit(&m.settings)
			return verdict{}
		},
	}
}

func (w *modelWorld) drawEvent(t *rapid.T, owner string) modelCall {
	router, ids := rapid.SampledFrom(modelRouters).Draw(t, "router"), drawSubnetIDs(t, 3)
	gateways := mapEach(rapid.SampledFrom(modelGateways).Draw(t, "gateways"), netip.MustParseAddr)
	event := rapid.SampledFrom([]lifecycle.Event{
		lifecycle.GatewayRemoved{RouterID: router},
		lifecycle.GatewaySet{RouterID: router, Gateways: gateways},
		lifecycle.InterfaceRemoved{RouterID: router, SubnetIDs: ids},
		lifecycle.SubnetDeleted{SubnetID: ids[0]},
		lifecycle.NetworkDeleted{NetworkID: rapid.SampledFrom(modelSwitches).Draw(t, "network")},
		lifecycle.RouterDeleted{RouterID: router},
	}).Draw(t, "event")
	return modelCall{
		owner: owner,
		do: func(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
			return m.Handle(ctx, event)
		},
		means: func(m *leakModel) verdict { return m.handle(event) },
	}
}

func (m *leakModel) handle(event lifecycle.Event) verdict {
	switch e := event.(type) {
	case lifecycle.GatewayRemoved:
		return m.setGateways(e.RouterID, nil)
	case lifecycle.GatewaySet:
		return m.setGateways(e.RouterID, e.Gateways)
	case lifecycle.InterfaceRemoved:
		return m.remove(func(l leak.Leak) bool { return l.RouterID == e.RouterID && slices.Contains(e.SubnetIDs, l.SubnetID) })
	case lifecycle.SubnetDeleted:
		return m.remove(func(l leak.Leak) bool { return l.SubnetID == e.SubnetID })
	case lifecycle.NetworkDeleted:
		return m.remove(func(l leak.Leak) bool { return l.NetworkID == e.NetworkID })
	case lifecycle.RouterDeleted:
		return m.remove(func(l leak.Leak) bool { return l.RouterID == e.RouterID })
	}
	panic(fmt.Sprintf("the model has no %T", event))
}
