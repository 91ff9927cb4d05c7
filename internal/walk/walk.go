// Package walk follows a leak's traffic through the Northbound rows as OVN would: from
// the fabric to an address, and its replies back out. It does no I/O. Explanations,
// audits, a subnet's status and the warnings of admission all come from it.
//
// The walk imitates the flows that northd makes, in two steps that call each other:
//
//	router.go  a router takes a packet, and its routes and policies pick a port and a next hop
//	link.go    the packet leaves by that port, and reaches whoever has the next hop
//
// Each returns the rest of the path, so where a router has several equal choices it can
// try them all and report the worst. Matches are evaluated in match.go. ACLs are named, and
// not judged. e2e/judge holds the verdicts against ovn-trace.
//
// The packet has no protocol or ports, and comes from one address outside the cloud, the
// client. It may go to a whole subnet at once, and such a walk ends at the subnet's switch. A row
// that applies to only part of the subnet, such as a route to one VM, "splits" it. The walk passes
// such rows by, and afterwards each workload's address is walked on its own.
package walk

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// Options tune a [Walker]. The zero value suits admission.
type Options struct {
	// Client is where the traffic comes from. Unless it is of the leak's family, an address
	// from the range for benchmarks stands in, which no cloud should single out.
	Client netip.Addr
	// Narrate keeps every hop, and looks at the workload's port. Otherwise a path has only
	// the hops with a finding.
	Narrate bool
	// Focused says that the snapshot lacks what is behind the BGP router's uplinks.
	Focused bool
	// Northbound and Southbound, unless nil, supply the rows that no snapshot holds.
	Northbound, Southbound *Details
}

// Walker walks one snapshot, and indexes each router and segment as it first gets there.
// So many walks take time in proportion to their number. It is not safe for concurrent use.
type Walker struct {
	Options
	world desired.World
	rows  *nb.Snapshot
	bgp   *nb.BGPRouter

	routers   map[*nb.Row]*router
	occupants map[nb.Segment]map[netip.Addr][]nb.Occupant
	sets      map[string]addressSet
	uplinks   *uplinks
	waysOut   map[wayOut]trail

	// Unsure is set once a walk on a focused snapshot has needed the workloads' addresses, which that lacks.
	Unsure bool
}

// New returns a walker.
func New(world desired.World, options Options) *Walker {
	return &Walker{
		Options: options, world: world, rows: world.Rows, bgp: world.Rows.BGPRouter(),
		routers: map[*nb.Row]*router{}, occupants: map[nb.Segment]map[netip.Addr][]nb.Occupant{},
		sets: map[string]addressSet{}, waysOut: map[wayOut]trail{},
	}
}

// journey is one packet's trip, and its reply's.
type journey struct {
	*Walker
	record ledger.Record
	leak   leak.Leak
	sw     nb.Switch // the leak's
	own    nb.Router // that has the leak's gateway, or should have

	target, client netip.Prefix
	reply          bool
	atGateway      bool // the trip starts and ends at the gateway
	forSubnet      bool // it ends at the switch, as a subnet's does, whatever the target

	entered  []*nb.Row     // the router ports that the packet has come in by
	budget   int           // how many more routers it may visit, over all branches
	rerouted string        // the policy that has taken the reply off its route, if any
	arrival  nb.RouterPort // the port that put the packet on the leak's switch
	workload nb.SwitchPort // that got it

	splits    []netip.Addr // an address from each part of the target that a row has singled out
	discarded bool         // a route has discarded the packet

	readTarget, readClient bool // some row's decision has depended on that address
}

// maxVisits bounds a trip whose branches multiply.
const maxVisits = 5000

var standInClients = map[bool]netip.Addr{true: netip.MustParseAddr("198.18.0.1"), false: netip.MustParseAddr("2001:2::1")}

func (w *Walker) journey(r ledger.Record, target netip.Prefix) *journey {
	client := w.Client
	if is4 := target.Addr().Is4(); !client.IsValid() || client.Is4() != is4 {
		client = standInClients[is4]
	}
	j := &journey{Walker: w, record: r, leak: r.Leak, sw: w.rows.Switch(r.SwitchUUID), target: target, client: host(client), budget: maxVisits}
	j.own = j.ownRouter()
	return j
}

func host(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// Address returns the path to one address of a leak.
func (w *Walker) Address(r ledger.Record, addr netip.Addr) leak.Path {
	j := w.journey(r, host(addr))
	return j.path(j.preamble(), j.roundTrip())
}

// Subnet returns the path to a leak's subnet. If the rows single out some of its addresses,
// it also has a hop for each other kind of finding that those meet.
func (w *Walker) Subnet(r ledger.Record) leak.Path { return w.Part(r, r.Leak.CIDR) }

// Part is [Walker.Subnet] for a prefix within the subnet.
func (w *Walker) Part(r ledger.Record, target netip.Prefix) leak.Path {
	j := w.journey(r, target)
	j.forSubnet = true
	preamble, trip := j.preamble(), j.tripToSubnet()
	if !trip.failed() || j.reply || w.Narrate || j.own.Row == nil {
		return j.path(preamble, trip)
	}
	// The packet may not have got as far as the tenant's router. An audit reports that router's faults anyway.
	if !j.own.Enabled() {
		return j.path(preamble, trip, j.routerDown(j.own))
	}
	if behind := j.forward(j.router(j.own), j.gateway()); len(j.splits) == 0 {
		trip = trip.withFindingsOf([]trail{behind})
	}
	return j.path(preamble, trip)
}

// FromGateway returns the part of [Walker.Subnet] that lies behind the leak's gateway, which
// the leak's own rows do not affect. It is empty if the rows do not show the gateway.
func (w *Walker) FromGateway(r ledger.Record) leak.Path {
	j := w.journey(r, r.Leak.CIDR)
	if j.atGateway, j.forSubnet = true, true; r.Leak.GatewayLost || j.gateway().Row == nil {
		return j.path(j.routedPrefix())
	}
	return j.path(j.routedPrefix(), j.tripToSubnet())
}

// Entrance returns the hops of the BGP router that are disabled, and would stop a leak's traffic
// on its way in or out. Unlike a walk, it does not need the leak's own rows.
func (w *Walker) Entrance(r ledger.Record) []leak.Hop {
	j, provider := &journey{Walker: w, leak: r.Leak}, w.bgp.Port(r.Leak.Provider)
	if w.world.Settings.Advertise == leak.External {
		return nil
	}
	if !w.bgp.Enabled() {
		return j.routerDown(w.bgp.Router)
	}
	for _, port := range []*nb.Row{provider.Row, w.rows.Peer(provider).Row, w.rows.Localnet(w.rows.SwitchOf(provider)).Row} {
		if !port.Enabled() {
			return j.disabled(port, w.bgp.Router)
		}
	}
	var disabled trail
	for _, port := range w.bgp.Ports {
		if len(w.rows.Chassis(port)) == 0 {
			continue
		}
		if port.Enabled() {
			return nil
		}
		disabled = j.disabled(port.Row, w.bgp.Router)
	}
	return disabled
}

func (j *journey) path(parts ...trail) leak.Path {
	return leak.Path{SubnetID: j.leak.SubnetID, Hops: slices.Concat(parts...)}
}

func (j *journey) roundTrip() trail {
	t := j.inbound()
	if t.failed() || j.arrival.Row == nil {
		return t
	}
	j.reply = true
	return append(t, j.replyFromWorkload()...).then(func() trail { return j.enter(j.arrival) })
}

func (j *journey) tripToSubnet() trail {
	whole := j.roundTrip()
	if len(j.splits) == 0 {
		return whole
	}
	j.Unsure = j.Unsure || j.Focused
	samples := j.addressesOnSwitch(func(p nb.SwitchPort) bool { return p.Type() != "router" && p.Type() != "localport" })
	if len(samples) == 0 && j.discarded { // a router may discard its subnet, and route to each workload
		samples = j.addressesOnSwitch(func(p nb.SwitchPort) bool { return p.Type() == "router" })
	}
	inUse := len(samples) > 0
	if !inUse && j.rows.RoutedTo(j.sw, j.leak.CIDR).IsValid() { // no row shows which of its addresses are
		samples = slices.Compact(slices.SortedFunc(slices.Values(j.splits), netip.Addr.Compare))
	}
	var working, failing []trail
	for _, addr := range samples {
		one := j.journey(j.record, host(addr))
		one.atGateway, one.forSubnet = j.atGateway, true
		if t := one.roundTrip(); t.failed() {
			failing = append(failing, t)
		} else {
			working = append(working, t)
		}
	}
	switch {
	case whole.failed() && len(working) == 0:
		return whole
	case inUse && len(working) == 0:
		return failing[0]
	case whole.failed():
		whole = working[0]
	}
	for _, t := range failing {
		t = slices.Clone(t)
		t[len(t)-1] = weakened(t[len(t)-1], fmt.Sprintf("for %d of %d addresses tried, ", len(failing), len(samples)))
		working = append(working, t)
	}
	return whole.withFindingsOf(working)
}

// addressesOnSwitch returns the target's addresses that some of its switch's ports have.
func (j *journey) addressesOnSwitch(wanted func(nb.SwitchPort) bool) (addrs []netip.Addr) {
	for _, p := range j.rows.Ports(j.sw) {
		if wanted(p) {
			addrs = append(addrs, slices.DeleteFunc(j.rows.Addresses(p), func(a netip.Addr) bool { return !j.target.Contains(a) })...)
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(addrs), netip.Addr.Compare))
}

// source and destination are those of the packet on its present way.
func (j *journey) source() netip.Prefix {
	if j.reply {
		return j.target
	}
	return j.client
}

func (j *journey) destination() netip.Prefix {
	if j.reply {
		return j.client
	}
	return j.target
}

// traffic names the packet in a message.
func (j *journey) traffic() string {
	if j.reply {
		return "replies"
	}
	return "traffic"
}
