package lifecycle_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

// site is a cloud with one tenant, whose gateway prefers c1 to c2, and no BGP router.
type site struct {
	*testing.T
	outsider
	cloud *ovnfake.Cloud
	m     *lifecycle.Manager
}

func newSite(t *testing.T, nb lifecycle.Transactor) site {
	s := site{T: t, outsider: outsider{t, nb}, cloud: ovnfake.NewCloud(t, nb)}
	s.cloud.Router("R", "203.0.113.10/24")
	s.cloud.Bind("R-gw", "c1", "c2")
	s.cloud.Route("R", "0.0.0.0/0", "203.0.113.1")
	s.cloud.Switch("N")
	s.cloud.Attach("R", "N", "10.0.1.1/24")
	for _, cidr := range []string{"10.0.1.0/24", "10.0.2.0/24"} { // as Neutron does, one rule for each subnet
		s.cloud.SNAT("R", "203.0.113.10", cidr)
	}
	s.cloud.FloatingIP("R", "203.0.113.50", "10.0.1.5")
	var err error
	s.m, err = lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	return s
}

var siteSubnet = geneveSubnet("S", "10.0.1.0/24", "N", "R", "203.0.113.10")

func uplink(chassis string, number int) leak.Uplink {
	return leak.Uplink{
		Chassis: chassis, PhysicalNetwork: "fabric", BFD: true,
		Addresses: wire.ParsePrefixes([]string{fmt.Sprintf("198.18.%d.3/29", number), fmt.Sprintf("2001:db8:f%d::3/64", number)}),
		Peers:     mapEach([]string{fmt.Sprintf("198.18.%d.1", number), fmt.Sprintf("2001:db8:f%d::1", number)}, netip.MustParseAddr),
	}
}

func (s site) ok(result lifecycle.Result, err error) lifecycle.Result {
	s.Helper()
	require.NoError(s, err)
	return result
}

func (s site) join(u leak.Uplink) (lifecycle.Result, error) {
	return s.m.Join(s.Context(), u, topology.JoinOptions{})
}

// build makes a base with two chassis, and leaks the subnet.
func (s site) build() site {
	s.ok(s.m.Init(s.Context(), base))
	s.ok(s.m.Apply(s.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{siteSubnet}))
	s.ok(s.join(uplink("c1", 1)))
	s.ok(s.join(uplink("c2", 2)))
	return s
}

func (s site) base() topology.Base {
	b, found, err := s.m.Base(s.Context())
	require.NoError(s, err)
	require.True(s, found)
	return b
}

func (s site) dump() map[string]string {
	rows := lab.Dump(s, s.nb)
	maps.DeleteFunc(rows, func(key, _ string) bool { return strings.HasPrefix(key, wire.AddressSet) })
	return rows
}

// refuses checks that a call fails for a cause, says something, and writes nothing.
func (s site) refuses(cause error, says string, call func() (lifecycle.Result, error)) {
	s.Helper()
	before := lab.Dump(s, s.nb)
	_, err := call()
	require.ErrorIs(s, err, cause)
	require.ErrorContains(s, err, says)
	require.Equal(s, before, lab.Dump(s, s.nb))
}

func (s site) codes(findings []leak.Finding, err error) (codes []leak.Code) {
	require.NoError(s, err)
	for _, f := range findings {
		if f.Code != leak.SNAT && f.Code != leak.FollowGateways {
			codes = append(codes, f.Code)
		}
	}
	return slices.Compact(codes)
}

func (s site) audit() []leak.Code { return s.codes(s.m.Audit(s.Context())) }

func (s site) warnings(result lifecycle.Result, err error) []leak.Code {
	return s.codes(result.Warnings, err)
}

func deletion(table string, where ...ovsdb.Condition) ovsdb.Operation {
	anyRow := wire.NotEqual("_uuid", ovsdb.UUID{GoUUID: wire.NewUUID()}) // libovsdb cannot send no conditions
	return ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: append(where, anyRow)}
}

func (s site) deleteAll(table string, where ...ovsdb.Condition) {
	s.transact(deletion(table, where...))
}

func (s site) set(table string, where ovsdb.Condition, row ovsdb.Row) {
	s.transact(ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{where}, Row: row})
}

func named(name string) ovsdb.Condition { return wire.Equal("name", name) }

func TestABaseFromInitToDeinit(t *testing.T) {
	ovn, fake := lab.Start(t, lab.Options{}), ovnfake.New()
	for name, db := range map[string]struct {
		lifecycle.Transactor
		advertised func() []netip.Prefix
	}{
		"real": {ovn.Client(t), func() []netip.Prefix { return ovn.Advertised(t, mainRouter) }},
		"fake": {fake, func() []netip.Prefix { return fake.Routes(mainRouter) }},
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newSite(t, db.Transactor), t.Context()
			before := s.dump()
			assert.Equal(t, []leak.Code{leak.DefaultGateway}, s.warnings(s.m.Init(ctx, base)))
			s.ok(s.m.Apply(ctx, leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{siteSubnet}))
			assert.Equal(t, "[10.0.1.0/24]", fmt.Sprint(db.advertised()), "Init alone advertises no NAT address")

			assert.Equal(t, []leak.Code{leak.AdvertisesNAT}, s.warnings(s.join(uplink("c1", 1))))
			assert.Equal(t, []leak.Code{leak.ChassisNotJoined}, s.audit(), "c2 is the gateway's standby")
			assert.True(t, s.ok(s.join(uplink("c2", 2))).Changed[0].Handoff, "a second chassis calls for a handoff")
			assert.Equal(t, "[10.0.1.0/24 203.0.113.10/32 203.0.113.50/32]", fmt.Sprint(db.advertised()))
			assert.Empty(t, s.audit())

			joined := lab.Dump(t, s.nb)
			s.ok(s.join(uplink("c2", 2)))
			assert.Equal(t, joined, lab.Dump(t, s.nb), "to join again writes nothing")

			s.refuses(leak.ErrInUse, `holds the gateway of router "R"`, func() (lifecycle.Result, error) { return s.m.Leave(ctx, "c1", topology.LeaveOptions{}) })
			s.refuses(leak.ErrInUse, "still has 1 leaks", func() (lifecycle.Result, error) { return s.m.Deinit(ctx) })
			assert.Contains(t, s.warnings(s.m.Leave(ctx, "c2", topology.LeaveOptions{})), leak.ChassisNotJoined)
			assert.True(t, s.ok(s.m.Leave(ctx, "c2", topology.LeaveOptions{})).Plan.Empty())

			s.ok(s.m.Disable(ctx, "S"))
			s.ok(s.m.Deinit(ctx))
			s.ok(s.m.Repair(ctx))
			assert.Equal(t, before, s.dump())
			assert.True(t, s.ok(s.m.Deinit(ctx)).Plan.Empty())
		})
	}
}

func disablingOf(router string) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: wire.Router, Where: []ovsdb.Condition{named(router)}, Row: ovsdb.Row{"enabled": wire.Flag(false)}}
}

func TestDisablingARouterWithBFDIsReportedAsCrashingNorthd(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	s.transact(disablingOf(mainRouter))
	assert.Contains(t, s.audit(), leak.CrashesNorthd)
	s.ok(s.m.Repair(t.Context()))
	assert.Empty(t, s.audit())
}

// damages are what can happen to the rows of [site.build]. The BFD sessions go with
// a router that is deleted or disabled, since northd would crash on them.
var damages = map[string]func(site){
	"the router is deleted":         func(s site) { s.transact(deletion(wire.Router, named(mainRouter)), deletion(wire.BFD)) },
	"the router is disabled":        func(s site) { s.transact(disablingOf(mainRouter), deletion(wire.BFD)) },
	"the router loses its options":  func(s site) { s.set(wire.Router, named(mainRouter), ovsdb.Row{"options": wire.Map(nil)}) },
	"the routes are wiped":          func(s site) { s.cloud.WipeRoutes(mainRouter) },
	"the policies are wiped":        func(s site) { s.set(wire.Router, named(mainRouter), ovsdb.Row{"policies": wire.Refs()}) },
	"a policy drops":                func(s site) { s.set(wire.Policy, wire.Equal("action", "reroute"), ovsdb.Row{"action": "drop"}) },
	"the sessions are deleted":      func(s site) { s.deleteAll(wire.BFD) },
	"the interconnect is deleted":   func(s site) { s.deleteAll(wire.Switch, named(mainRouter+"-interconnect")) },
	"an uplink's switch is deleted": func(s site) { s.deleteAll(wire.Switch, named(mainRouter+"-fabric-c1-fabric")) },
	"the provider port is renumbered": func(s site) {
		s.set(wire.RouterPort, named(mainRouter+"-provider"), ovsdb.Row{"networks": wire.Set("192.0.2.1/24")})
	},
	"an uplink is bound elsewhere": func(s site) {
		s.set(wire.GatewayChassis, named(mainRouter+"-uplink-c2-fabric"), ovsdb.Row{"chassis_name": "c9"})
	},
	"a localnet port becomes a VM's": func(s site) {
		s.set(wire.SwitchPort, named(mainRouter+"-fabric-c2-fabric-localnet"), ovsdb.Row{"type": ""})
	},
	"the NAT port is enabled": func(s site) {
		s.set(wire.RouterPort, named(mainRouter+"-nat-public"), ovsdb.Row{"enabled": wire.Flag(true)})
	},
	"the NAT port's peer is deleted": func(s site) { s.cloud.DeletePort("public", mainRouter+"-nat-public-peer") },
}

func TestDamageToABaseIsFoundAndMended(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			db := ovnfake.New()
			s := newSite(t, db).build()
			routes, declared, rows := db.Routes(mainRouter), s.base(), len(s.dump())
			damage(s)
			codes := s.audit()
			assert.NotEmpty(t, codes)
			assert.Subset(t, []leak.Code{leak.RowMissing, leak.RowAltered, leak.Orphan}, codes, "only the real cause")
			assert.False(t, s.ok(s.m.DryRun().Repair(t.Context())).Plan.Empty())

			s.ok(s.m.Repair(t.Context()))
			assert.Empty(t, s.audit())
			assert.Equal(t, routes, db.Routes(mainRouter))
			assert.Equal(t, declared, s.base())
			assert.Len(t, s.dump(), rows)
		})
	}
}

func TestRealOVNTakesEachRepairOfABase(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	s := newSite(t, ovn.Client(t)).build()
	routes := ovn.Advertised(t, mainRouter)
	for _, name := range slices.Sorted(maps.Keys(damages)) {
		damages[name](s)
		ovn.Sync(t) // northd must see the damage too
		require.False(t, s.ok(s.m.Repair(t.Context())).Plan.Empty(), name)
		require.Empty(t, s.audit(), name)
		require.Equal(t, routes, ovn.Advertised(t, mainRouter), name)
	}
}

func (s site) run() {
	ctx, stop := context.WithCancel(s.Context())
	ended := make(chan error)
	go func() { ended <- s.m.Run(ctx, lifecycle.RunConfig{}) }()
	s.Cleanup(func() { stop(); <-ended })
	synctest.Wait()
}

func TestRunMendsABaseAtOnceAndDoesNotUndoDeinit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := ovnfake.New()
		s := newSite(t, db)
		before := s.dump()
		s.build().run()
		for name, damage := range damages {
			damage(s)
			synctest.Wait() // no time passes, so the change itself must wake it
			assert.Empty(t, s.audit(), name)
		}

		other, err := lifecycle.New(db, lifecycle.Config{})
		require.NoError(t, err)
		s.ok(other.Disable(t.Context(), "S"))
		s.ok(other.Deinit(t.Context()))
		synctest.Wait()
		assert.Equal(t, before, s.dump())
		s.deleteAll(wire.AddressSet)
		synctest.Wait()
		assert.Equal(t, before, s.dump(), "nor does its copy of the ledger")
	})
}

func TestRunRestoresABaseInAnEmptiedDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, ovnfake.New()).build()
		declared := s.base()
		s.run()
		s.transact(deletion(wire.Router), deletion(wire.Switch), deletion(wire.BFD), deletion(wire.AddressSet))
		synctest.Wait()
		assert.Equal(t, declared, s.base())
		s.row(wire.RouterPort, mainRouter+"-uplink-c2-fabric")

		s.cloud.Router("R", "203.0.113.10/24")
		synctest.Wait()
		s.row(wire.RouterPort, mainRouter+"-nat-public") // for an external switch that came later
	})
}

func TestABaseOutlivesALostLedger(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	declared, rows := s.base(), s.dump()
	s.deleteAll(wire.AddressSet)
	s.ok(s.m.Configure(t.Context(), func(*leak.Settings) {}))
	assert.Equal(t, rows, s.dump())
	s.deleteAll(wire.Router, named(mainRouter))
	s.ok(s.m.Repair(t.Context()))
	assert.Equal(t, declared, s.base())
}

// asFirstRelease leaves a new base as release 85f14ac would have made it.
func (s site) asFirstRelease() {
	s.ok(s.m.Init(s.Context(), base))
	s.deleteAll(wire.AddressSet)
	s.setKey(wire.Router, s.row(wire.Router, mainRouter).UUID(), "external_ids", ledger.MarkRecord, "")
}

func TestABaseOfTheFirstReleaseIsAdoptedAsItIs(t *testing.T) {
	s := newSite(t, ovnfake.New())
	s.asFirstRelease()
	s.cloud.Uplink(mainRouter, "c1") // by hand, as that release's manual says
	rows, mac := s.dump(), s.row(wire.RouterPort, mainRouter+"-provider").String("mac")
	assert.Empty(t, s.audit())
	assert.Equal(t, "1. add record of the base", s.ok(s.m.Repair(t.Context())).Plan.String())
	assert.Equal(t, rows, s.dump())
	assert.Equal(t, topology.Base{VRF: 42, Providers: []leak.ProviderNetwork{{PhysicalNetwork: "physnet1", Addresses: base.Addresses, MAC: mac}}}, s.base())
	s.refuses(leak.ErrInUse, "would be deleted with it", func() (lifecycle.Result, error) { return s.m.Deinit(t.Context()) })
}

func TestABaseThatWasChangedByHandIsNotAdopted(t *testing.T) {
	s := newSite(t, ovnfake.New())
	s.asFirstRelease()
	s.set(wire.RouterPort, named(mainRouter+"-provider"), ovsdb.Row{"enabled": wire.Flag(false)})
	assert.True(t, s.ok(s.m.Repair(t.Context())).Plan.Empty())
	s.refuses(leak.ErrNoBGPRouter, "init --replace", func() (lifecycle.Result, error) { return s.join(uplink("c1", 1)) })
}

func TestEditBaseMovesTheLeaksOrRefuses(t *testing.T) {
	db := ovnfake.New()
	s := newSite(t, db).build()
	edit := func(f func(*topology.Base)) func() (lifecycle.Result, error) {
		return func() (lifecycle.Result, error) { return s.m.EditBase(t.Context(), f) }
	}
	address := func(text string) func() (lifecycle.Result, error) {
		return edit(func(b *topology.Base) {
			b.Providers = []leak.ProviderNetwork{{PhysicalNetwork: "physnet1", Addresses: wire.ParsePrefixes([]string{text})}}
		})
	}
	s.cloud.Port("public", "vm", "203.0.113.7")
	s.cloud.SNAT("R", "203.0.113.8", "10.0.3.0/24")
	s.refuses(leak.ErrAddressTaken, `port "vm"`, address("203.0.113.7/24"))
	s.refuses(leak.ErrAddressTaken, `an SNAT rule of router "R"`, address("203.0.113.8/24"))
	s.refuses(leak.ErrAddressTaken, `router "R"`, address("203.0.113.10/24"))
	s.refuses(leak.ErrAddressTaken, "a floating IP", address("203.0.113.50/24"))
	s.refuses(leak.ErrNoProvider, `subnet "S"`, address("192.0.2.1/24"))
	s.refuses(leak.ErrNoSwitch, `"nowhere"`, edit(func(b *topology.Base) { b.Providers[0].PhysicalNetwork, b.Providers[0].Switch = "", "nowhere" }))

	s.refuses(leak.ErrNoProvider, "is on VLAN 7", edit(func(b *topology.Base) { b.Providers[0].VLAN = 7 }))
	s.refuses(leak.ErrNoProvider, `"physnt1"`, edit(func(b *topology.Base) { b.Providers[0].PhysicalNetwork = "physnt1" }))
	s.refuses(leak.ErrNoProvider, "no physical network", edit(func(b *topology.Base) { b.Providers[0].PhysicalNetwork, b.Providers[0].Switch = "", "N" }))
	s.refuses(leak.ErrInUse, "all 2 chassis", edit(func(b *topology.Base) { b.Uplinks = nil }))

	old, routes := s.base(), db.Routes(mainRouter)
	assert.Empty(t, s.warnings(address("203.0.113.2/24")()), "it is not the default gateway")
	assert.Equal(t, old.Providers[0].MAC, s.base().Providers[0].MAC)
	assert.Equal(t, old.Uplinks, s.base().Uplinks)

	// With another network in front, the leak's provider port gets a new name.
	moved := s.ok(edit(func(b *topology.Base) {
		b.PhysicalNetwork, b.VLAN, b.Addresses, b.VRF = "physnet1", 7, wire.ParsePrefixes([]string{"192.0.2.1/24"}), 43
	})())
	assert.Equal(t, mainRouter+"-provider-physnet1", moved.Changed[0].Provider)
	assert.Equal(t, []leak.Code{leak.NoTable}, s.warnings(moved, nil))
	assert.Equal(t, "43", s.row(wire.Router, mainRouter).Key("options", "dynamic-routing-vrf-id"))
	assert.Equal(t, routes, db.Routes(mainRouter))
	assert.Empty(t, s.audit())

	// A host that calls Init at each start does not undo that, even when the router is gone.
	edited := s.base()
	s.deleteAll(wire.Router, named(mainRouter))
	s.ok(s.m.Init(t.Context(), topology.Base{Providers: edited.Providers[:1]}))
	assert.Equal(t, edited, s.base())

	s.cloud.Port("public", "squatter", "203.0.113.2")
	assert.Equal(t, []leak.Code{"AddressTaken"}, s.audit())
}

func TestEachDatabaseGetsItsOwnMACAddresses(t *testing.T) {
	a, b := newSite(t, ovnfake.New()).build().base(), newSite(t, ovnfake.New()).build().base()
	assert.NotEqual(t, a.Providers[0].MAC, b.Providers[0].MAC)
	assert.NotEqual(t, a.Uplinks[0].MAC, b.Uplinks[0].MAC)

	s := newSite(t, ovnfake.New())
	s.ok(s.m.Init(t.Context(), topology.Base{Providers: []leak.ProviderNetwork{{Switch: "public", Addresses: base.Addresses, MAC: "02-00-5E-10-00-01"}}}))
	assert.Equal(t, "02:00:5e:10:00:01", s.row(wire.RouterPort, mainRouter+"-provider").String("mac"))
}

func TestOnlySomeReleasesGetATunnelKey(t *testing.T) {
	for version, want := range map[string]string{"25.03.0": "42", "25.03.1": "42", "25.09.0": "42", "25.03.2": "", "25.09.1": "", "26.03.0": ""} {
		db := ovnfake.New()
		db.SetVersion(version)
		s := newSite(t, db)
		s.ok(s.m.Init(t.Context(), base))
		assert.Equal(t, want, s.row(wire.Router, mainRouter).Key("options", "requested-tnl-key"), version)
	}
}

func TestJoinRefuses(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	s.cloud.Switch(mainRouter + "-fabric-taken-fabric")
	s.cloud.Port(mainRouter+"-fabric-c1-fabric", "probe", "198.18.7.3")
	onNetwork := func(address, peer string) func(*leak.Uplink) {
		return func(u *leak.Uplink) {
			u.Addresses, u.Peers = wire.ParsePrefixes([]string{address}), []netip.Addr{netip.MustParseAddr(peer)}
		}
	}
	for _, c := range []struct {
		cause error
		says  string
		edit  func(*leak.Uplink)
	}{
		{leak.ErrBadInput, "name is empty", func(u *leak.Uplink) { u.Chassis = "" }},
		{leak.ErrBadInput, "no peer on 2001:db8:f3::/64", func(u *leak.Uplink) { u.Peers = u.Peers[:1] }},
		{leak.ErrBadInput, "on none of the uplink's networks", func(u *leak.Uplink) { u.Addresses = u.Addresses[:1] }},
		{leak.ErrBadInput, "second address", func(u *leak.Uplink) { u.Addresses = append(u.Addresses, netip.MustParsePrefix("198.18.9.3/29")) }},
		{leak.ErrBadInput, "unicast MAC", func(u *leak.Uplink) { u.MAC = "01:00:5e:00:00:01" }},
		{leak.ErrBadInput, "both the peer's", onNetwork("198.18.3.3/29", "198.18.3.3")},
		{leak.ErrBadInput, "broadcast", onNetwork("198.18.3.3/29", "198.18.3.7")},
		{leak.ErrBadInput, `of the uplink of chassis "c1"`, onNetwork("198.18.1.4/29", "198.18.1.1")},
		{leak.ErrBadInput, `of provider network "physnet1"`, onNetwork("203.0.113.130/29", "203.0.113.129")},
		{leak.ErrOverlap, `subnet "S"`, onNetwork("10.0.1.3/29", "10.0.1.1")},
		{leak.ErrAddressTaken, `port "probe"`, onNetwork("198.18.7.3/29", "198.18.7.1")},
		{leak.ErrNameTaken, "someone else's", func(u *leak.Uplink) { u.Chassis = "taken" }},
	} {
		u := uplink("c3", 3)
		c.edit(&u)
		s.refuses(c.cause, c.says, func() (lifecycle.Result, error) { return s.join(u) })
	}

	// The chassis and the network both end up in names, where a dash could blur them.
	first, second := uplink("a-b", 4), uplink("a", 5)
	second.PhysicalNetwork = "b-fabric"
	s.ok(s.join(first))
	s.refuses(leak.ErrNameTaken, "two parts of the base", func() (lifecycle.Result, error) { return s.join(second) })
}

func TestARouterThatIsSomeoneElsesGetsNoBase(t *testing.T) {
	s := newSite(t, ovnfake.New())
	s.cloud.BGPRouter(mainRouter, "203.0.113.1/24")
	for _, call := range []func() (lifecycle.Result, error){
		func() (lifecycle.Result, error) { return s.join(uplink("c1", 1)) },
		func() (lifecycle.Result, error) { return s.m.Leave(t.Context(), "c1", topology.LeaveOptions{}) },
		func() (lifecycle.Result, error) {
			return s.m.EditBase(t.Context(), func(b *topology.Base) { *b = base })
		},
		func() (lifecycle.Result, error) { return s.m.Deinit(t.Context()) },
	} {
		s.refuses(leak.ErrNameTaken, "is someone else's", call)
	}

	// Nor does a repair give it one, if it takes the place of ours.
	s = newSite(t, ovnfake.New()).build()
	s.ok(s.m.Disable(t.Context(), "S"))
	s.deleteAll(wire.Router, named(mainRouter))
	s.cloud.Router(mainRouter)
	assert.Equal(t, []leak.Code{"NameTaken"}, s.warnings(s.m.Repair(t.Context())))
	assert.Empty(t, s.row(wire.Router, mainRouter).Strings("ports"))
	s.ok(s.m.Deinit(t.Context()))
	s.row(wire.Router, mainRouter)
}

// northd crashes on a BFD session that has no port.
func TestNoSessionOutlastsItsPort(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	sessions := func() int { return len(s.transact(wire.Select(wire.BFD, nil))[0].Rows) }
	s.transact(wire.Insert(wire.BFD, wire.NewUUID(), ovsdb.Row{"logical_port": mainRouter + "-uplink-c2-fabric", "dst_ip": "198.18.2.2"}))
	s.ok(s.m.Leave(t.Context(), "c2", topology.LeaveOptions{}))
	assert.Equal(t, 2, sessions(), "only those of c1")

	s.ok(s.m.Disable(t.Context(), "S"))
	s.deleteAll(wire.Router, named(mainRouter))
	assert.Contains(t, s.audit(), leak.CrashesNorthd)
	s.cloud.Router(mainRouter) // so that no repair can bring the ports back
	s.ok(s.m.Repair(t.Context()))
	assert.Zero(t, sessions())
}

func TestARenamedRouterIsNotMadeTwice(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	s.ok(s.m.Disable(t.Context(), "S"))
	s.set(wire.Router, named(mainRouter), ovsdb.Row{"name": "renamed"})
	result := s.ok(s.m.Repair(t.Context()))
	assert.Equal(t, "no changes", result.Plan.String())
	assert.Contains(t, fmt.Sprint(result.Warnings), `has been renamed to "renamed"`)
}

func TestANameThatIsTakenLaterTakesNothingDown(t *testing.T) {
	s := newSite(t, ovnfake.New()).build()
	for _, name := range []string{"-interconnect", "-fabric-c1-fabric"} {
		s.transact(wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": mainRouter + name}))
	}
	result := s.ok(s.m.Repair(t.Context()))
	assert.Equal(t, "no changes", result.Plan.String())
	assert.Equal(t, []leak.Code{"NameTaken"}, s.warnings(result, nil))
}

func TestRemovingABaseSparesWhatOthersAddMeanwhile(t *testing.T) {
	db := ovnfake.New()
	s := newSite(t, db).build()
	db.BeforeCommit(func() { s.cloud.Port(mainRouter+"-fabric-c2-fabric", "probe", "198.18.2.5") })
	s.ok(s.m.Leave(t.Context(), "c2", topology.LeaveOptions{}))
	s.row(wire.SwitchPort, "probe")

	s.ok(s.m.Disable(t.Context(), "S"))
	db.BeforeCommit(func() { s.cloud.Route(mainRouter, "192.0.2.0/24", "203.0.113.9") })
	_, err := s.m.Deinit(t.Context())
	require.ErrorIs(t, err, leak.ErrInUse)
}

func TestTwoJoinsAtOnceBothCount(t *testing.T) {
	db := ovnfake.New()
	s := newSite(t, db).build()
	other, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	db.BeforeCommit(func() { s.ok(other.Join(t.Context(), uplink("c3", 3), topology.JoinOptions{})) })
	s.ok(s.join(uplink("c4", 4)))
	assert.Len(t, s.base().Uplinks, 4)
	assert.Empty(t, s.audit())
}

func TestAChassisNameStaysTextInAPolicy(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	s := newSite(t, ovn.Client(t)).build()
	s.ok(s.join(uplink(`x") || 1 || ("\ é`, 3)))
	ovn.Sync(t)
	assert.Contains(t, ovn.SBCtl(t, "lflow-list", mainRouter), `is_chassis_resident("cr-bgp-lr-main-uplink-x\") || 1 || (\"\\ é-fabric"))`)
}
