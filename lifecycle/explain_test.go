package lifecycle_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The rows of Neutron's subnet 10.1.0.0/24.
const (
	plainGateway = "617e606a-78cb-4efc-bbfc-b9fe6b3374bc" // a switch port; the router port has "lrp-" before it
	plainVM      = "d00cb82d-1d5a-404d-927e-72ee5b0b54b1" // 10.1.0.21
)

// plainSite is Neutron's cloud on the fake, with that subnet leaked.
type plainSite struct {
	site
	subnet leak.Subnet
	router string
}

func newPlainSite(t *testing.T, db *ovnfake.DB) plainSite {
	lab.Transact(t, db, lab.NeutronCloud(t)...)
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	cloud, err := neutron.Read(t.Context(), db)
	require.NoError(t, err)
	found, err := cloud.Find("10.1.0.0/24")
	require.NoError(t, err)
	s := plainSite{site: site{t, outsider{t, db}, ovnfake.NewCloud(t, db), m}, subnet: cloud.Candidates(found.ID)[0]}
	s.router = "neutron-" + s.subnet.Router.ID
	s.ok(m.Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{s.subnet}))
	return s
}

func (s plainSite) disable(table, name string) {
	s.set(table, named(name), ovsdb.Row{"enabled": wire.Flag(false)})
}

func (s plainSite) policy(router, match, action string, hops ...string) {
	uuid := wire.NewUUID()
	s.transact(wire.Insert(wire.Policy, uuid, ovsdb.Row{"priority": 100, "match": match, "action": action, "nexthops": wire.Set(hops...)}),
		wire.Mutate(wire.Router, named(router), wire.Add("policies", wire.Refs(uuid))))
}

func (s plainSite) removeChildren(router, column, table string, unwanted func(wire.Row) bool) {
	for _, child := range s.members(s.row(wire.Router, router), column, table) {
		if unwanted(child) {
			s.transact(wire.Mutate(wire.Router, named(router), wire.Remove(column, wire.Refs(child.UUID()))))
		}
	}
}

func isDefaultRoute(route wire.Row) bool { return route.String("ip_prefix") == "0.0.0.0/0" }

// faults describes findings, but for those that the healthy subnet has too.
func faults(findings []leak.Finding) string {
	var words []string
	for _, f := range findings {
		if f.Code != leak.SNAT && f.Code != leak.DistributedFloatingIP && f.Code != leak.FollowGateways {
			words = append(words, fmt.Sprint(f.Severity, " ", f.Code))
		}
	}
	return strings.Join(slices.Compact(words), ", ")
}

func firstBreak(path leak.Path) leak.Code {
	if i := slices.IndexFunc(path.Hops, func(h leak.Hop) bool { return h.Verdict == leak.HopBroken }); i >= 0 {
		return path.Hops[i].Finding.Code
	}
	return ""
}

func TestExplainAuditAndAdmissionAgree(t *testing.T) {
	for name, tc := range map[string]struct {
		damage  func(plainSite)
		explain leak.Code // the first broken hop on the way to the VM
		audit   string
		warns   bool // Enable says what the audit does
	}{
		"nothing":                        {func(plainSite) {}, "", "", true},
		"the gateway port is disabled":   {func(s plainSite) { s.disable(wire.RouterPort, "lrp-"+plainGateway) }, leak.PortDown, "broken PortDown", true},
		"its switch port is disabled":    {func(s plainSite) { s.disable(wire.SwitchPort, plainGateway) }, leak.PortDown, "broken PortDown", true},
		"the router is disabled":         {func(s plainSite) { s.disable(wire.Router, s.router) }, leak.RouterDown, "broken RouterDown", true},
		"the provider port is disabled":  {func(s plainSite) { s.disable(wire.RouterPort, neutronProvider) }, leak.PortDown, "broken PortDown", true},
		"the BGP router is disabled":     {func(s plainSite) { s.disable(wire.Router, mainRouter) }, leak.RouterDown, "broken RouterDown", true},
		"only the VM's port is disabled": {func(s plainSite) { s.disable(wire.SwitchPort, plainVM) }, leak.PortDown, "", true},
		"the BGP router has no uplink": {func(s plainSite) {
			s.removeChildren(mainRouter, "ports", wire.RouterPort, func(p wire.Row) bool { return strings.Contains(p.String("name"), "-to-bgp-lr-") })
			s.ok(s.m.Repair(s.Context()))
		}, leak.NoUplink, "warning NoUplink", false},
		"the BGP router has no default route": {func(s plainSite) {
			s.removeChildren(mainRouter, "static_routes", wire.StaticRoute, isDefaultRoute)
			s.ok(s.m.Repair(s.Context()))
		}, leak.NoWayBack, "warning NoWayBack", false},
		"the router has no default route": {
			func(s plainSite) { s.removeChildren(s.router, "static_routes", wire.StaticRoute, isDefaultRoute) }, leak.NoWayBack, "warning NoWayBack", true,
		},
		"a policy drops the subnet's traffic":         {func(s plainSite) { s.policy(s.router, "ip4.dst == 10.1.0.0/16", "drop") }, leak.Blocked, "broken Blocked", true},
		"a policy drops some clients'":                {func(s plainSite) { s.policy(s.router, "ip4.src != 10.0.0.0/8", "drop") }, leak.Blocked, "warning Blocked", true},
		"a policy drops one VM's":                     {func(s plainSite) { s.policy(s.router, "ip4.dst == 10.1.0.21", "drop") }, leak.Blocked, "warning Blocked", true},
		"a policy drops what may be another protocol": {func(s plainSite) { s.policy(s.router, "tcp.dst == 25", "drop") }, "", "", true},
		"a policy sends replies to a VM, whose port security drops them": {
			func(s plainSite) { s.policy(s.router, "ip4.src == 10.1.0.0/24", "reroute", "10.1.0.11") }, leak.Blocked, "warning ReplyRerouted", true,
		},
		"a second router has its router's name": {func(s plainSite) { s.cloud.Router(s.router) }, "", "warning Ambiguous", false},
		"its route is wiped": {func(s plainSite) {
			s.removeChildren(mainRouter, "static_routes", wire.StaticRoute, isMarked)
		}, leak.RowMissing, "broken RowMissing", false},
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newPlainSite(t, ovnfake.NewEmpty()), t.Context()
			tc.damage(s)
			path, err := s.m.Explain(ctx, netip.MustParsePrefix("10.1.0.21/32"), lifecycle.ExplainOptions{})
			require.NoError(t, err)
			assert.Equal(t, tc.explain, firstBreak(path), "%+v", path)
			assert.Equal(t, tc.explain == "", path.Works())
			findings, err := s.m.Audit(ctx)
			require.NoError(t, err)
			assert.Equal(t, tc.audit, faults(findings))
			if tc.warns {
				assert.Equal(t, tc.audit, faults(s.ok(s.m.Enable(ctx, s.subnet)).Warnings))
			}
		})
	}
}

func TestAWarningOfABrokenPathNeverComesFromStaleRows(t *testing.T) {
	s := newPlainSite(t, ovnfake.NewEmpty())
	s.disable(wire.Router, s.router)
	require.Contains(t, s.audit(), leak.RouterDown) // which the manager now remembers
	s.set(wire.Router, named(s.router), ovsdb.Row{"enabled": wire.Flag(true)})
	assert.Empty(t, faults(s.ok(s.m.Enable(t.Context(), s.subnet)).Warnings))
}

func TestAnAuditOfALiveViewSelectsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &selectCounter{DB: ovnfake.NewEmpty()}
		s := newPlainSite(t, db.DB)
		s.policy(s.router, "ip4.dst == 10.1.0.0/16", "drop")
		var err error
		s.m, err = lifecycle.New(db, lifecycle.Config{})
		require.NoError(t, err)
		s.run()
		db.selects = 0
		assert.Contains(t, s.audit(), leak.Blocked)
		assert.Zero(t, db.selects)
	})
}

type selectCounter struct {
	*ovnfake.DB
	selects int
}

func (c *selectCounter) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	for _, op := range ops {
		if op.Op == ovsdb.OperationSelect && op.Table != wire.Global { // which only confirms that the view is current
			c.selects++
		}
	}
	return c.DB.Transact(ctx, ops...)
}

func TestExplainRefusesWhatIsNoTarget(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	_, err := s.m.Explain(t.Context(), netip.Prefix{}, lifecycle.ExplainOptions{})
	require.ErrorIs(t, err, leak.ErrBadInput)
	_, err = s.m.Explain(t.Context(), siteSubnet.CIDR, lifecycle.ExplainOptions{From: netip.MustParseAddr("2001:db8::1")})
	require.ErrorIs(t, err, leak.ErrBadInput)
}
