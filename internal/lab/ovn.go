package lab

import (
	"cmp"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Options say what [Start] starts. The zero value is an empty cloud.
type Options struct {
	// Load is committed to the Northbound database before northd starts. If it
	// inserts no NB_Global row, Start adds one.
	Load []ovsdb.Operation

	// NoNorthd starts only the databases. The Southbound one stays empty, and
	// the Northbound one reports no OVN version.
	NoNorthd bool

	// Old starts OVN 23.03, which has no dynamic routing, in place of the usual one.
	Old bool
}

// OVN is a running control plane: two databases and ovn-northd. Its methods are
// safe for concurrent use, and fail the test on any error.
type OVN struct {
	NB, SB  string // the databases' addresses, such as "unix:/tmp/ovnlab1/nb.sock"
	Dir     string // holds their files, sockets and logs
	Version string // such as "25.03.0"

	box     *sandbox
	nb, sb  client.Client // the lab's own; sb is nil without northd
	version version
	stalls  stalls
}

// Start starts OVN, and returns once northd has caught up. Everything is
// removed when the test ends; if it failed, the daemons' last words are printed.
// The test fails if it stalls northd, unless it calls [OVN.AllowStall].
func Start(t testing.TB, opts Options) *OVN {
	t.Helper()
	box := newSandbox(t)
	if opts.Old {
		box.ovn = withoutDynamicRouting(t)
	}
	version := box.ovn.version
	o := &OVN{
		NB: box.serve(t, northbound), SB: box.serve(t, southbound),
		Dir: box.dir, Version: version.String(),
		box: box, version: version,
	}
	o.nb = o.Client(t)

	load := opts.Load
	if !slices.ContainsFunc(load, insertsGlobal) {
		load = append(slices.Clip(load), wire.Insert(wire.Global, wire.NewUUID(), ovsdb.Row{"nb_cfg": 0}))
	}
	o.transact(t, o.nb, load...)

	if !opts.NoNorthd {
		box.daemon(t, "northd", "ovn-northd", "--ovnnb-db="+o.NB, "--ovnsb-db="+o.SB, "--unixctl="+box.path("northd.ctl"))
		o.sb = o.SBClient(t)
		t.Cleanup(func() { o.failOnStall(t) })
		o.Sync(t)
	}
	return o
}

func insertsGlobal(op ovsdb.Operation) bool {
	return op.Op == ovsdb.OperationInsert && op.Table == wire.Global
}

// Client returns a new connection to the Northbound database, which closes
// when t ends. It has an empty model and reconnects by itself.
func (o *OVN) Client(t testing.TB) client.Client {
	t.Helper()
	return o.box.connect(t, northbound, o.NB)
}

// SBClient is [OVN.Client] for the Southbound database.
func (o *OVN) SBClient(t testing.TB) client.Client {
	t.Helper()
	return o.box.connect(t, southbound, o.SB)
}

// NBCtl runs ovn-nbctl, and returns its output without the last newline.
func (o *OVN) NBCtl(t testing.TB, args ...string) string {
	t.Helper()
	return o.box.run(t, "ovn-nbctl", append([]string{"--db=" + o.NB}, args...)...)
}

// SBCtl runs ovn-sbctl, and returns its output without the last newline.
func (o *OVN) SBCtl(t testing.TB, args ...string) string {
	t.Helper()
	return o.box.run(t, "ovn-sbctl", append([]string{"--db=" + o.SB}, args...)...)
}

// Daemon runs the program at an absolute path until t ends, and fails the test
// if it exits before. Its output goes to name.log in Dir, where it also runs.
func (o *OVN) Daemon(t testing.TB, name, path string, args ...string) {
	t.Helper()
	o.box.daemon(t, name, path, args...)
}

// Recompute makes northd work everything out again, and waits until it has.
func (o *OVN) Recompute(t testing.TB) {
	t.Helper()
	o.box.run(t, "ovn-appctl", "--target="+o.box.path("northd.ctl"), "inc-engine/recompute")
	o.Sync(t)
}

// Sync waits until the Southbound database reflects everything committed to
// the Northbound one, as ovn-nbctl --wait=sb does.
func (o *OVN) Sync(t testing.TB) {
	t.Helper()
	if o.sb == nil {
		t.Fatal("nothing to wait for: this OVN was started with NoNorthd")
	}
	increment := ovsdb.Mutation{Column: "nb_cfg", Mutator: ovsdb.MutateOperationAdd, Value: 1}
	results := o.transact(t, o.nb,
		wire.Mutate(wire.Global, atLeast("nb_cfg", 0), increment),
		wire.Select(wire.Global, []string{"nb_cfg"}))
	if len(results[1].Rows) == 0 {
		t.Fatal("the NB_Global row is gone")
	}
	global := wire.Rows(results[1])[0]

	// With no timeout, the server answers as soon as the guard holds.
	caughtUp := wire.Exists(wire.Global, global.UUID(), atLeast("sb_cfg", global["nb_cfg"]))
	caughtUp.Timeout = nil
	o.transact(t, o.nb, caughtUp)
}

func atLeast(column string, value any) ovsdb.Condition {
	return ovsdb.Condition{Column: column, Function: ovsdb.ConditionGreaterThanOrEqual, Value: value}
}

// Advertised waits for northd, and returns the prefixes that a router
// advertises, each once, ordered by address and then length. A host route is a
// /32 or /128. A router that does not exist advertises nothing.
func (o *OVN) Advertised(t testing.TB, router string) []netip.Prefix {
	t.Helper()
	o.Sync(t)
	results := o.transact(t, o.sb,
		wire.Select("Datapath_Binding", nil, wire.Includes("external_ids", wire.Pair("name", router))),
		wire.Select("Advertised_Route", []string{"datapath", "ip_prefix"}))
	datapaths := map[string]bool{}
	for _, row := range wire.Rows(results[0]) {
		datapaths[row.UUID()] = true
	}
	var prefixes []netip.Prefix
	for _, row := range wire.Rows(results[1]) {
		if !datapaths[row.String("datapath")] {
			continue
		}
		p, ok := wire.ParsePrefix(row.String("ip_prefix"))
		if !ok {
			t.Fatalf("%s advertises %q, which is not a prefix", router, row.String("ip_prefix"))
		}
		prefixes = append(prefixes, p)
	}
	return SortPrefixes(prefixes)
}

// SortPrefixes puts prefixes in the form that [OVN.Advertised] returns.
func SortPrefixes(prefixes []netip.Prefix) []netip.Prefix {
	return slices.Compact(slices.SortedFunc(slices.Values(prefixes), func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	}))
}

// AdvertisesHosts reports whether this OVN advertises host routes through an
// unnumbered link. 25.03.0 and 25.03.1 do not.
func (o *OVN) AdvertisesHosts() bool { return o.version.advertisesHosts() }

func (o *OVN) transact(t testing.TB, db Transactor, ops ...ovsdb.Operation) []ovsdb.OperationResult {
	t.Helper()
	ctx, cancel := o.box.deadline()
	defer cancel()
	return transact(ctx, t, db, ops...)
}
