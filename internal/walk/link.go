package walk

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// leave follows the packet out of a router, to whoever has a route's next hop.
func (j *journey) leave(r *router, by route) trail {
	out, hop := by.out, cmp.Or(by.hop, j.destination().Addr())
	switch {
	case j.reply && j.isBGP(r.Router) && hop.IsLinkLocalUnicast() && r.own[hop].Row != nil:
		return j.placeholder()
	case out.Row == nil && r.own[hop].Row != nil: // whichever port northd picks
		return j.nobodyAnswers(r, r.own[hop], hop)
	case out.Row == nil:
		return j.note(leak.HopUnknown, "port", "", "no port is named for the link-local next hop %v, so northd picks any", hop)
	case !out.Enabled():
		return j.disabled(out.Row, r.Router)
	case j.reply && j.Focused && j.isBGP(r.Router):
		return nil
	case out.Text("peer") != "":
		return j.toPeer(r, out, hop)
	}
	plug, sw := j.rows.Peer(out), j.rows.SwitchOf(out)
	switch {
	case sw.Row == nil:
		return j.astray(r.Router, "port", out.Name(), "router %q sends %s out of port %q, which is on no switch", r.Name(), j.traffic(), out.Name())
	case !plug.Enabled():
		return j.disabled(plug.Row, r.Router)
	case j.reply && j.atGateway && out == j.gateway():
		return nil
	}
	t := j.note(leak.HopOK, "switch", sw.Name(), "%s", j.describeSwitch(sw))
	switch {
	case !j.reply && j.isOwnExit(r, by):
		return append(t, j.toGateway(out, hop)...)
	case !j.reply && !by.hop.IsValid():
		return append(t, j.arrive(r, out)...)
	}
	return append(t, j.toNeighbour(r, out, hop)...)
}

func (j *journey) describeSwitch(sw nb.Switch) string {
	if sw == j.sw {
		return "the subnet's switch"
	}
	if segment := j.rows.Segment(sw); segment.Physical != "" {
		return "a switch on " + segment.String()
	}
	return "a switch on the way"
}

// toPeer crosses two router ports that name each other.
func (j *journey) toPeer(r *router, out nb.RouterPort, hop netip.Addr) trail {
	for _, peer := range nb.As[nb.RouterPort](j.rows.Named(wire.RouterPort, out.Text("peer"))) {
		answers := hop == peer.LinkLocal() || slices.ContainsFunc(peer.Networks(), func(n netip.Prefix) bool { return n.Addr() == hop })
		if peer.Text("peer") == out.Name() && answers {
			return j.enter(peer)
		}
	}
	return j.nobodyAnswers(r, out, hop)
}

func (j *journey) nobodyAnswers(r *router, out nb.RouterPort, hop netip.Addr) trail {
	return j.astray(r.Router, "port", out.Name(), "router %q sends %s to %v on port %q, where nothing has that address", r.Name(), j.traffic(), hop, out.Name())
}

// holders returns the ports of a segment that answer for an address.
func (w *Walker) holders(segment nb.Segment, addr netip.Addr) []nb.Occupant {
	if w.occupants[segment] == nil {
		w.occupants[segment] = w.rows.Occupants(segment)
	}
	holders := slices.DeleteFunc(slices.Clone(w.occupants[segment][addr]), func(o nb.Occupant) bool { return o.SNAT })
	slices.SortFunc(holders, func(x, y nb.Occupant) int { return strings.Compare(x.Name, y.Name) })
	return holders
}

// toNeighbour takes the packet across a switch, and a physical network behind it, to a next hop.
func (j *journey) toNeighbour(r *router, out nb.RouterPort, hop netip.Addr) trail {
	sw := j.rows.SwitchOf(out)
	holders := slices.DeleteFunc(j.holders(j.rows.Segment(sw), hop), func(o nb.Occupant) bool { return j.rows.Faces(o.Port) == out })
	if near := slices.DeleteFunc(slices.Clone(holders), func(o nb.Occupant) bool { return o.Switch != sw }); len(near) > 0 {
		holders = near // the router knows their MAC addresses, and asks nobody
	}
	switch localnet, unlisted := j.rows.Localnet(sw), j.takerOfUnknown(sw, len(holders) == 0); {
	case r.own[hop] == out: // a router gets no answer for its own address
	case len(holders) > 0:
		return fork(holders, func(to nb.Occupant) trail {
			return j.cross(r.Router, sw, to).then(func() trail { return j.answered(out, to, hop) }).then(func() trail { return j.deliver(out, to) })
		})
	case j.reply && localnet.Row != nil:
		return j.throughLocalnet(localnet, r.Router).then(func() trail {
			return j.note(leak.HopOutside, "network", localnet.Option("network_name"), "replies leave OVN for %v, on %v", hop, j.rows.Segment(sw))
		})
	case unlisted.Row != nil:
		return j.throughWorkload(out, unlisted)
	}
	return j.nobodyAnswers(r, out, hop)
}

// takerOfUnknown returns a workload's port that may answer for addresses that OVN does not know.
// It looks only if that is needed, since a switch may have thousands.
func (j *journey) takerOfUnknown(sw nb.Switch, needed bool) nb.SwitchPort {
	if needed && j.rows.Localnet(sw).Row == nil {
		for _, p := range j.rows.Ports(sw) {
			if p.TakesUnknown() && p.Type() != "router" {
				return p
			}
		}
	}
	return nb.SwitchPort{}
}

// cross takes a frame from a switch to that of a port, over their physical network if they differ.
func (j *journey) cross(from nb.Router, sw nb.Switch, to nb.Occupant) trail {
	if to.Switch == sw {
		return nil
	}
	return j.throughLocalnet(j.rows.Localnet(sw), from).then(func() trail { return j.fromPhysicalNetwork(to) })
}

// answered checks that a router on another switch answers ARP for its address. It
// does so only if the request comes from that address's network.
func (j *journey) answered(out nb.RouterPort, to nb.Occupant, hop netip.Addr) trail {
	theirs := j.rows.Faces(to.Port).Networks()
	i := slices.IndexFunc(theirs, func(n netip.Prefix) bool { return n.Addr() == hop })
	if i < 0 || !hop.Is4() || out.Row == nil || j.rows.SwitchOf(out) == to.Switch ||
		slices.ContainsFunc(out.Networks(), func(n netip.Prefix) bool { return theirs[i].Contains(n.Addr()) }) {
		return nil
	}
	return j.astray(j.rows.RouterOf(out), "port", out.Name(), "port %q has no address in %v, so %s does not answer it for %v", out.Name(), theirs[i].Masked(), to.Name, hop)
}

func (j *journey) throughLocalnet(localnet nb.SwitchPort, from nb.Router) trail {
	switch {
	case !localnet.Enabled():
		return j.disabled(localnet.Row, from)
	case !localnet.TakesUnknown():
		return j.drops(fault{
			kind: "port", name: localnet.Name(), code: leak.PortDown, shared: j.isBGP(from),
			problem: fmt.Sprintf("localnet port %q lacks the address \"unknown\", so no frame leaves by it", localnet.Name()), remedy: "give it that address",
			command: []string{"ovn-nbctl", "lsp-set-addresses", j.reference(localnet.Row), "unknown"},
		})
	}
	return nil
}

func (j *journey) fromPhysicalNetwork(to nb.Occupant) trail {
	localnet := j.rows.Localnet(to.Switch)
	t := j.note(leak.HopOutside, "network", localnet.Option("network_name"), "%v carries it to switch %q", j.rows.Segment(to.Switch), to.Switch.Name())
	if !localnet.Enabled() {
		return append(t, j.disabled(localnet.Row, to.Router)...)
	}
	return t
}

// deliver hands the packet to the port that has its next hop.
func (j *journey) deliver(out nb.RouterPort, to nb.Occupant) trail {
	if to.Router.Row == nil {
		return j.throughWorkload(out, to.Port)
	}
	in := j.rows.Faces(to.Port)
	return j.plugged(to.Port, in).then(func() trail { return j.enter(in) })
}

// plugged checks that a switch hands frames to a router's port. It does so for that port's
// MAC address, whatever addresses the switch's own port lists.
func (j *journey) plugged(plug nb.SwitchPort, in nb.RouterPort) trail {
	if !plug.Enabled() {
		return j.disabled(plug.Row, j.rows.RouterOf(in))
	}
	return nil
}
