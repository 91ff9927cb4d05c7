package lifecycle_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

var base = topology.Base{PhysicalNetwork: "physnet1", Addresses: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")}, VRF: 42}

func TestInitLeadsFromAnEmptyDatabaseToAnAdvertisedRoute(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	nb := ovn.Client(t)
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	ovnfake.NewCloud(t, nb).Switch("N")
	steps := func(res lifecycle.Result, err error) int {
		require.NoError(t, err)
		return len(res.Plan.Steps())
	}

	require.Equal(t, 6, steps(m.DryRun().Init(t.Context(), base)))
	require.Equal(t, 6, steps(m.Init(t.Context(), base)))
	steps(m.Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{rigS}))
	require.Equal(t, []netip.Prefix{rigS.CIDR}, ovn.Advertised(t, mainRouter))
	key := ovn.SBCtl(t, "--bare", "--columns=tunnel_key", "find", "Datapath_Binding", "external_ids:name="+mainRouter)
	require.Equal(t, strings.HasPrefix(ovn.Version, "25.03.0"), key == "42", "only an OVN that goes by the key gets one")
	require.Equal(t, `"42"`, ovn.NBCtl(t, "get", wire.Router, mainRouter, "options:dynamic-routing-vrf-id"))
	require.Zero(t, steps(m.Repair(t.Context())), "a repair leaves the base alone")

	// A host's clean-up deletes the router. Its switch is reused, and the leak returns.
	ovn.NBCtl(t, "--wait=sb", "lr-del", mainRouter, "--", "lsp-add", mainRouter+"-interconnect", "theirs")
	tagged := base
	tagged.VLAN = 101
	steps(m.Init(t.Context(), tagged))
	require.Zero(t, steps(m.Repair(t.Context())))
	require.Equal(t, []netip.Prefix{rigS.CIDR}, ovn.Advertised(t, mainRouter))
	require.Equal(t, "101", ovn.NBCtl(t, "lsp-get-tag", mainRouter+"-interconnect-localnet"))
	require.Contains(t, ovn.NBCtl(t, "lsp-list", mainRouter+"-interconnect"), "theirs")
}

func TestInitLeavesAnExistingRouterAlone(t *testing.T) {
	r := newRig(t)
	r.writesNothing(func() { require.True(t, r.ok(r.manager().Init(t.Context(), base)).Plan.Empty()) })
}

func TestTwoInitsAtOnceMakeOneRouter(t *testing.T) {
	r := &rig{test: t, db: ovnfake.New()}
	r.db.BeforeCommit(func() { r.ok(r.manager().Init(t.Context(), base)) })
	require.True(t, r.ok(r.manager().Init(t.Context(), base)).Plan.Empty())
	require.Len(t, lab.Transact(t, r.db, wire.Select(wire.Router, nil))[0].Rows, 1)
}

func TestInitRefuses(t *testing.T) {
	r := &rig{test: t, db: ovnfake.New()}
	addresses := func(texts ...string) func(*topology.Base) {
		return func(b *topology.Base) { b.Addresses = mapEach(texts, netip.MustParsePrefix) }
	}
	for want, edit := range map[string]func(*topology.Base){
		"no address":       func(b *topology.Base) { b.Addresses = nil },
		"is a network":     addresses("203.0.113.0/24"),
		"not a prefix":     func(b *topology.Base) { b.Addresses = []netip.Prefix{{}} },
		"name is empty":    func(b *topology.Base) { b.PhysicalNetwork = "" },
		"reaches no":       addresses("203.0.113.1/32"),
		"broadcast":        addresses("203.0.113.255/24"),
		"two lengths":      addresses("203.0.113.1/24", "203.0.113.1/25"),
		"no unicast":       addresses("203.0.113.1/2"),
		"before the colon": func(b *topology.Base) { b.PhysicalNetwork = "physnet1:br-ex" },
		"not a VLAN":       func(b *topology.Base) { b.VLAN = 4095 },
		"kernel's own 2":   func(b *topology.Base) { b.VRF = 254 },
	} {
		b := base
		edit(&b)
		r.writesNothing(func() {
			_, err := r.manager().Init(t.Context(), b)
			require.ErrorIs(t, err, leak.ErrBadInput)
			require.ErrorContains(t, err, want)
		})
	}
	lab.Transact(t, r.db, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": mainRouter + "-interconnect"}))
	r.writesNothing(func() {
		_, err := r.manager().Init(t.Context(), base)
		require.ErrorIs(t, err, leak.ErrNameTaken)
	})
}
