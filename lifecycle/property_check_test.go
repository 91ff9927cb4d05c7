package lifecycle_test

import (
	"net/netip"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// check compares the world with the model.
func (w *modelWorld) check(t *rapid.T) {
	// A third manager reads, so that the two keep their stale caches.
	reader, err := lifecycle.New(countWrites(w.db, &w.writes), lifecycle.Config{})
	require.NoError(t, err)
	for _, m := range []*lifecycle.Manager{reader, w.managers[modelOwners[0]]}[:rapid.IntRange(1, 2).Draw(t, "readers")] {
		leaks, err := m.Leaks(t.Context())
		require.NoError(t, err)
		require.Equal(t, w.model.sorted(), append([]leak.Leak(nil), leaks...))
	}
	db := outsider{t, w.db}
	w.checkRoutes(t, db)
	w.checkLinks(t, db)
	w.checkAdvertised(t)
	w.checkForeignRows(t, db)
	require.Zero(t, w.writes.Load(), "writes by a reader")
}

// requireBetween requires that got has no duplicate, all of must, and nothing
// else but what is in may.
func requireBetween[T comparable](t *rapid.T, what string, got, must, may []T) {
	for _, v := range must {
		require.Contains(t, got, v, what)
	}
	for i, v := range got {
		require.Contains(t, slices.Concat(must, may), v, what)
		require.Equal(t, i, slices.Index(got, v), "%s: %v is there twice", what, v)
	}
}

func (w *modelWorld) checkRoutes(t *rapid.T, db outsider) {
	type route struct{ subnet, prefix, nextHop string }
	var must, may []route
	for id, l := range w.model.leaks {
		r := route{id, l.CIDR.String(), l.NextHop.String()}
		if w.model.discards(l) {
			r.nextHop = "discard"
		}
		if w.model.wiped[id] {
			may = append(may, r)
		} else {
			must = append(must, r)
		}
	}
	for _, l := range w.model.dead {
		// A dead leak's route must not compete with a live one's.
		if !slices.ContainsFunc(w.model.sorted(), func(live leak.Leak) bool { return live.CIDR.Overlaps(l.CIDR) }) {
			may = append(may, route{l.SubnetID, l.CIDR.String(), l.NextHop.String()}, route{l.SubnetID, l.CIDR.String(), "discard"})
		}
	}
	requireBetween(t, "routes", mapEach(db.markedRows(wire.StaticRoute), func(r wire.Row) route {
		return route{r.Key("external_ids", ledger.MarkSubnet), r.String("ip_prefix"), r.String("nexthop")}
	}), must, may)
}

// linked returns the switches that must have a link.
func (m *leakModel) linked() []string {
	if m.settings.Advertise != leak.Hosts {
		return nil
	}
	return mapEach(m.sorted(), func(l leak.Leak) string { return l.Switch })
}

func (w *modelWorld) checkLinks(t *rapid.T, db outsider) {
	names := func(table string) []string {
		return mapEach(db.markedRows(table), func(r wire.Row) string { return r.String("name") })
	}
	routerPort := func(sw string) string { return "bgp-lrp-" + mainRouter + "-to-" + sw }
	switchPort := func(sw string) string { return "bgp-lsp-" + sw + "-to-" + mainRouter }
	leftOver := mapEach(w.model.dead, func(l leak.Leak) string { return routerPort(l.Switch) })
	requireBetween(t, "router ports", names(wire.RouterPort), mapEach(w.model.linked(), routerPort), leftOver)
	requireBetween(t, "switch ports", names(wire.SwitchPort), mapEach(w.model.linked(), switchPort), nil)
}

func (w *modelWorld) checkAdvertised(t *rapid.T) {
	must := mapEach(w.model.linked(), func(sw string) netip.Prefix { return netip.PrefixFrom(vmAddress(sw), 32) })
	var may []netip.Prefix
	if w.model.settings.Advertise == leak.Prefixes {
		may = mapEach(w.model.dead, func(l leak.Leak) netip.Prefix { return l.CIDR })
		for id, l := range w.model.leaks {
			switch {
			case w.model.discards(l):
			case w.model.wiped[id]:
				may = append(may, l.CIDR)
			default:
				must = append(must, l.CIDR)
			}
		}
		may = append(may, netip.MustParsePrefix("198.51.100.0/24")) // the operator's, through the provider port
	}
	got := slices.DeleteFunc(w.db.Routes(mainRouter), func(p netip.Prefix) bool { return onProviderNetwork(p.Addr()) })
	requireBetween(t, "advertised routes", got, must, may)
}

func (w *modelWorld) checkForeignRows(t *rapid.T, db outsider) {
	got := db.foreignRows()
	if w.model.settings.Advertise == leak.Prefixes && len(w.model.leaks)+len(w.model.dead) > 0 {
		got[w.providerPort] = w.foreign[w.providerPort] // it redistributes static routes
	}
	require.Equal(t, w.foreign, got, "other people's rows")
}
