package judge

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// A fate is what becomes of a packet. A greater one is better.
type fate int

const (
	dropped  fate = iota
	handedOn      // to a workload other than the one that it is for
	arrived       // at its workload, or for a reply, outside OVN
)

func (f fate) String() string { return [...]string{"drops", "is handed on", "works"}[f] }

// A verdict is the judge's on one path.
type verdict struct {
	fate  fate
	why   string   // where it was last dropped
	ports []string // those that the packet and its reply passed
}

const (
	fabricMAC = "02:fa:b0:00:00:01"
	maxHops   = 40 // more routers and switches than this are a loop
)

// placeholder is the next hop of the default routes on Neutron's BGP router.
var placeholder = netip.MustParseAddr("fe80::8c32:97ff:fe3d:4198")

// farAway returns the client's address in the family of another.
func farAway(like netip.Addr) netip.Addr {
	if like.Is4() {
		return netip.MustParseAddr("198.18.0.1")
	}
	return netip.MustParseAddr("2001:2::1")
}

// A trip follows a packet and its reply.
type trip struct {
	*verdict
	*tracer
	rows      rows
	to        target
	isReply   bool
	delivered []frame // to the workload
}

// judge finds out whether the paths to some workloads work.
func (c *cloud) judge(targets ...target) (verdicts []verdict) {
	advertised := c.ovn.Advertised(c.t, lifecycle.DefaultRouter)
	tracer, all := startTracer(c.t, c.ovn), readRows(c.t, c.db)
	defer tracer.stop()
	for _, to := range targets {
		v := verdict{why: "it is not advertised"}
		if c.mode == leak.External || slices.ContainsFunc(advertised, func(p netip.Prefix) bool { return p.Bits() > 0 && p.Contains(to.addr) }) {
			(&trip{verdict: &v, tracer: tracer, rows: all, to: to}).andBack(c.mode)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// andBack follows the packet, and then its reply.
func (tr *trip) andBack(mode leak.Advertise) {
	packet := frame{data, fabricMAC, "", farAway(tr.to.addr), tr.to.addr}
	if mode == leak.External {
		tr.fate = tr.fromExternalSwitch(packet)
	} else {
		tr.fate = tr.fromUplink(packet)
	}
	tr.isReply = true
	for _, f := range tr.delivered {
		if tr.fate != dropped {
			tr.fate = min(tr.fate, tr.enter(tr.to.port, frame{data, f.ethDst, f.ethSrc, f.dst, f.src}, 0))
		}
	}
}

// uplinks returns the BGP router's ports towards the fabric: Neutron's, or those of a base.
func (all rows) uplinks() []row {
	return slices.DeleteFunc(all.children(all.router(lifecycle.DefaultRouter), "ports"), func(port row) bool {
		return !strings.Contains(port.name(), "-to-bgp-lr-") && !strings.Contains(port.name(), "-uplink-")
	})
}

func (tr *trip) fromUplink(packet frame) fate {
	for _, uplink := range tr.rows.uplinks() {
		packet.ethDst = uplink.String("mac")
		if tr.rows.port(uplink.String("peer")).exists() && uplink.Has("peer") && uplink.enabled() {
			return tr.enter(uplink.name(), packet, 0)
		}
		if localnet := tr.rows.localnetOf(tr.rows.switchOf(uplink.name())); localnet.exists() {
			return tr.enter(localnet.name(), packet, 0)
		}
	}
	return tr.drop("the BGP router has no uplink")
}

// fromExternalSwitch plays a physical router that has a route to the leak's next hop.
func (tr *trip) fromExternalSwitch(packet frame) fate {
	localnet := tr.rows.localnetOf(tr.rows[tr.to.externalSwitch])
	if !localnet.exists() {
		return tr.drop("the external switch has no localnet port")
	}
	neighbour := tr.to.nextHop.AsSlice()
	neighbour[len(neighbour)-1] = 253
	from, _ := netip.AddrFromSlice(neighbour)
	answers := map[string][]string{}
	for _, port := range append(tr.sameSegment(localnet.name()), localnet.name()) {
		more, _ := tr.inquire(port, ask(fabricMAC, from, tr.to.nextHop), port)
		for mac := range more {
			answers[mac] = append(answers[mac], port)
		}
	}
	if len(answers) == 0 {
		return tr.drop("nobody answers for %v", tr.to.nextHop)
	}
	worst := arrived
	for _, mac := range slices.Sorted(maps.Keys(answers)) {
		packet.ethDst = mac
		worst = min(worst, tr.carry(output{frame: packet}, 0, answers[mac]))
	}
	return worst
}

func (tr *trip) drop(format string, args ...any) fate {
	tr.why = fmt.Sprintf(format, args...)
	if tr.isReply {
		tr.why = "the reply: " + tr.why
	}
	return dropped
}

// reached is the fate of a packet that leaves OVN: right for a reply, and wrong on the way in.
func (tr *trip) reached(outside string) fate {
	if tr.isReply {
		return arrived
	}
	return tr.drop("it leaves by %s", outside)
}

// enter follows a packet from a port. If it is for a physical network, the bridges there
// have learned that its MAC address is behind these localnet ports, if any.
func (tr *trip) enter(inport string, f frame, hops int, behind ...string) fate {
	tr.ports = append(tr.ports, inport)
	if hops > maxHops {
		return tr.drop("it loops through %s", inport)
	}
	if !tr.rows.parent(tr.rows.port(inport)).enabled() {
		return tr.drop("OVN has no port %s", inport) // and ovn-trace would refuse it
	}
	worst := arrived
	for _, p := range tr.passes(inport, f) {
		best := dropped // of the copies that a switch floods
		if p.asksFor == placeholder && slices.ContainsFunc(tr.rows.uplinks(), row.enabled) {
			best = tr.reached("the placeholder route")
		} else if len(p.outputs) == 0 {
			tr.drop("nothing comes of what enters by %s", inport)
		}
		for _, out := range p.outputs {
			if p.asksFor != placeholder {
				best = max(best, tr.leave(out, f, hops+1, behind))
			}
		}
		if worst = min(worst, best); worst == dropped {
			break
		}
	}
	return worst
}

// leave follows what a router or a switch has made of a packet.
func (tr *trip) leave(out output, packet frame, hops int, behind []string) fate {
	tr.ports = append(tr.ports, out.port)
	switch {
	case out.peer != "" && out.kind == question:
		return tr.resolve(out, packet, hops)
	case out.peer != "":
		return tr.enter(out.peer, out.frame, hops)
	case out.portType == "localnet":
		return tr.carry(out, hops, behind)
	case out.portType == "patch" || out.portType == "l3gateway" || tr.rows.port(out.port).String("type") == "router":
		return tr.drop("%s is joined to nothing", out.port)
	case out.port == tr.to.port && tr.isReply:
		return tr.drop("it comes back to the workload")
	case out.port == tr.to.port:
		if !slices.Contains(tr.delivered, out.frame) {
			tr.delivered = append(tr.delivered, out.frame)
		}
		return arrived
	case tr.isReply:
		return arrived
	}
	return handedOn
}

// resolve finds the next hop that a router asks for, and sends the packet to each that answers.
func (tr *trip) resolve(asked output, packet frame, hops int) fate {
	answers, left := tr.inquire(asked.peer, asked.frame, asked.port)
	if len(answers) == 0 && left != "" && !tr.heldBehind(left, asked.dst) {
		tr.ports = append(tr.ports, asked.peer, left)
		return tr.reached(fmt.Sprint(left, " for ", asked.dst)) // a physical router may answer
	} else if len(answers) == 0 {
		return tr.drop("nobody answers %s for %v", asked.port, asked.dst)
	}
	worst := arrived
	for _, mac := range slices.Sorted(maps.Keys(answers)) {
		packet.ethSrc, packet.ethDst = asked.ethSrc, mac
		worst = min(worst, tr.enter(asked.peer, packet, hops, answers[mac]...))
	}
	return worst
}

// heldBehind reports whether a router of OVN has an address on the segment of a localnet
// port. No physical router has it too, so none answers when that router does not.
func (tr *trip) heldBehind(localnet string, addr netip.Addr) bool {
	return slices.ContainsFunc(append(tr.sameSegment(localnet), localnet), func(name string) bool {
		return tr.rows.heldOn(tr.rows.parent(tr.rows.port(name)), addr)
	})
}

// heldOn reports whether a router's port on a switch has an address.
func (all rows) heldOn(sw row, addr netip.Addr) bool {
	return slices.ContainsFunc(all.children(sw, "ports"), func(port row) bool { return holds(all.port(port.Key("options", "router-port")), addr) })
}

// holds reports whether a router's port has an address.
func holds(port row, addr netip.Addr) bool {
	has := func(p netip.Prefix) bool { return p.Addr() == addr }
	return port.table == wire.RouterPort && (linkLocal(port.String("mac")) == addr || slices.ContainsFunc(networksOf(port), has))
}

// inquire puts a question that enters by inport, and returns what [trip.spread] does.
//
// ovn-trace aborts on the action by which a router answers a neighbour solicitation. So for
// a router's IPv6 address the judge makes the answer, and traces only its way back.
func (tr *trip) inquire(inport string, q frame, asker string) (answers map[string][]string, left string) {
	holders := tr.rows.where(func(r row) bool { return q.dst.Is6() && holds(r, q.dst) })
	if len(holders) == 0 {
		return tr.spread(inport, q, asker, "")
	}
	answers, left = tr.spread(inport, ask(q.ethSrc, q.src, netip.MustParseAddr("2001:2::dead")), asker, "")
	for _, holder := range holders {
		peer := tr.rows.peerOf(holder.name())
		if holder.name() == asker || !holder.enabled() || !tr.rows.parent(holder).enabled() || !peer.exists() {
			continue
		}
		more, _ := tr.spread(peer.name(), frame{answer, holder.String("mac"), q.ethSrc, q.src, q.dst}, asker, "")
		merge(answers, more)
	}
	return answers, left
}

func merge(answers, more map[string][]string) {
	for mac, ports := range more {
		answers[mac] = append(answers[mac], ports...)
	}
}

// spread follows a question or an answer until answers get to the port asker. It returns their
// MAC addresses, each with the localnet ports by which it got onto the physical network, and a
// localnet port by which the question left. via is the port by which f itself got onto it.
func (tr *trip) spread(inport string, f frame, asker, via string) (answers map[string][]string, left string) {
	answers = map[string][]string{}
	follow := func(inport string, f frame, via string) {
		more, _ := tr.spread(inport, f, asker, via)
		merge(answers, more)
	}
	for _, out := range tr.passes(inport, f)[0].outputs {
		switch {
		case out.kind == answer && (out.peer == asker || out.port == asker):
			answers[out.ethSrc] = append(answers[out.ethSrc], strings.Fields(via)...)
		case out.peer != "" && (out.kind == question || tr.rows.port(out.peer).table == wire.SwitchPort):
			follow(out.peer, out.frame, via)
		case out.portType == "localnet":
			if out.kind == question {
				left = out.port
			}
			for _, other := range tr.sameSegment(out.port) {
				if out.kind == answer {
					follow(other, out.frame, out.port)
				} else {
					follow(other, out.frame, "")
				}
			}
		}
	}
	return answers, left
}

// sameSegment returns the other localnet ports with the physical network and the VLAN of one.
func (tr *trip) sameSegment(localnet string) (names []string) {
	one := tr.rows.port(localnet)
	for _, other := range tr.rows.where(func(r row) bool { return r.table == wire.SwitchPort && r.String("type") == "localnet" }) {
		if other.name() != localnet && other.Key("options", "network_name") == one.Key("options", "network_name") && other.Int("tag") == one.Int("tag") {
			names = append(names, other.name())
		}
	}
	return names
}

// carry takes a packet over a physical network.
func (tr *trip) carry(out output, hops int, behind []string) fate {
	// Where several gateway routers have one address and MAC address, as in
	// ovn-kubernetes, the node's bridge knows which of them a packet is for.
	sw := tr.rows[tr.to.externalSwitch]
	if own := tr.rows.localnetOf(sw).name(); slices.Contains(behind, own) && tr.rows.heldOn(sw, tr.to.nextHop) {
		behind = []string{own}
	}
	if len(behind) == 0 { // so it is flooded
		behind = slices.DeleteFunc(tr.sameSegment(out.port), func(other string) bool { return len(tr.passes(other, out.frame)[0].outputs) == 0 })
	}
	if len(behind) == 0 {
		return tr.reached(out.port)
	}
	worst := arrived
	for _, localnet := range behind {
		worst = min(worst, tr.enter(localnet, out.frame, hops))
	}
	return worst
}
