package walk

import (
	"fmt"
	"slices"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// This file has the two ends of a path: the fabric's way into the BGP router, and back out.

// uplinks are the ports by which the fabric reaches the BGP router: those that others have
// bound to chassis, or failing those, any that a default route leaves by.
type uplinks struct {
	all, usable []nb.RouterPort
	fault       trail // of the first that is not usable
}

func (j *journey) findUplinks() *uplinks {
	if j.uplinks != nil {
		return j.uplinks
	}
	r, exits := j.router(j.bgp.Router), map[nb.RouterPort]bool{}
	for key, routes := range r.routes {
		for _, route := range routes {
			exits[route.out] = exits[route.out] || key.prefix.Bits() == 0 && r.own[route.hop].Row == nil
		}
	}
	j.uplinks = new(uplinks)
	ports := slices.DeleteFunc(slices.Clone(j.bgp.Ports), func(p nb.RouterPort) bool { return len(j.rows.Chassis(p)) == 0 })
	if len(ports) == 0 {
		ports = slices.DeleteFunc(slices.Clone(j.bgp.Ports), func(p nb.RouterPort) bool { return !exits[p] })
	}
	for _, port := range ports {
		j.uplinks.all = append(j.uplinks.all, port)
		if t := j.checkUplink(port); !t.failed() {
			j.uplinks.usable = append(j.uplinks.usable, port)
		} else if j.uplinks.fault == nil {
			j.uplinks.fault = t
		}
	}
	for _, route := range j.bgp.Routes {
		name := route.OutputPort()
		if len(j.uplinks.all) == 0 && route.Prefix().Bits() == 0 && name != "" && j.rows.Exit(j.bgp.Router, route).Row == nil {
			j.uplinks.fault = j.drops(fault{
				kind: "uplink", name: name, code: leak.NoUplink, shared: true,
				problem: fmt.Sprintf("the BGP router's default route leaves by port %q, which is gone, and it has no other uplink", name), remedy: "restore that port",
			})
		}
	}
	return j.uplinks
}

// checkUplink checks that frames from the fabric reach a port.
func (j *journey) checkUplink(port nb.RouterPort) trail {
	peers, localnet := nb.As[nb.RouterPort](j.rows.Named(wire.RouterPort, port.Text("peer"))), j.rows.Localnet(j.rows.SwitchOf(port))
	switch {
	case !port.Enabled():
		return j.disabled(port.Row, j.bgp.Router)
	case j.Focused:
		return nil
	case len(peers) > 0 && !peers[0].Enabled():
		return j.disabled(peers[0].Row, j.bgp.Router)
	case len(peers) > 0 && j.rows.RouterOf(peers[0]).Enabled():
		return nil
	case j.rows.SwitchOf(port).Row == nil:
		return j.drops(fault{
			kind: "uplink", name: port.Name(), code: leak.NoUplink, shared: true,
			problem: fmt.Sprintf("uplink %q leads to no switch and no enabled router", port.Name()), remedy: "connect it again",
		})
	case localnet.Row == nil && j.rows.InBase(port.Row):
		return j.drops(fault{
			kind: "uplink", name: port.Name(), code: leak.NoUplink, shared: true,
			problem: fmt.Sprintf("the switch of uplink %q has no localnet port", port.Name()), remedy: "run a repair",
		})
	case !localnet.Enabled():
		return j.disabled(localnet.Row, j.bgp.Router)
	}
	return j.plugged(j.rows.Peer(port), port)
}

// fromFabric returns how the packet gets to the BGP router, and a port that it may come in by.
func (j *journey) fromFabric() (trail, nb.RouterPort) {
	switch u := j.findUplinks(); {
	case len(u.all) == 0 && u.fault == nil:
		return j.note(leak.HopOutside, "uplink", "", "the BGP router has none, so the fabric must send to it over a provider network"), nb.RouterPort{}
	case len(u.usable) == 0:
		return slices.Clip(u.fault), nb.RouterPort{}
	case u.fault != nil:
		return trail{weakened(u.fault[0], fmt.Sprintf("only %d of %d uplinks work: ", len(u.usable), len(u.all)))}, u.usable[0]
	case j.Southbound != nil:
		return j.boundUplinks(u.usable), u.usable[0]
	default:
		return j.note(leak.HopOK, "uplink", u.usable[0].Name(), "one of %d by which the fabric reaches the BGP router", len(u.all)), u.usable[0]
	}
}

// wayOut is the key under which the walker remembers a reply's trail from the BGP router. Unless
// a row looks at the reply's source, the trail depends on nothing else.
type wayOut struct {
	in  nb.RouterPort
	is4 bool
}

// wayOut follows a reply from the BGP router to the fabric. That has a branch for each
// chassis, and is the same for most leaks, so the walker remembers it.
func (j *journey) wayOut(in nb.RouterPort) trail {
	key := wayOut{in, j.target.Addr().Is4()}
	if t, known := j.waysOut[key]; known {
		return t
	}
	j.readTarget = false
	t := slices.Clip(j.forward(j.router(j.bgp.Router), in))
	if !j.readTarget && !slices.ContainsFunc(t, func(h leak.Hop) bool { return h.Finding.SubnetID != "" }) {
		j.waysOut[key] = t
	}
	return t
}

// placeholder ends a reply that no policy has taken off Neutron's placeholder default route.
func (j *journey) placeholder() trail {
	if len(j.findUplinks().all) == 0 {
		return j.noWayOut()
	}
	return j.note(leak.HopOutside, "uplink", "", "that route is Neutron's placeholder and no policy reroutes it, so replies rely on routes learned from the fabric")
}

// noWayOut ends a reply for which the BGP router has no route.
func (j *journey) noWayOut() trail {
	f := fault{kind: "route", name: j.everything().String(), severity: leak.Warning, shared: true}
	if learned := j.learnedRoute(); learned.IsValid() {
		return j.note(leak.HopOutside, "route", learned.String(), "learned from the fabric")
	}
	if len(j.findUplinks().all) == 0 && (len(j.bgp.Routes) == 0 || len(j.router(j.bgp.Router).lookup("", j.target, j.client)) > 0) {
		f.kind, f.name, f.code = "uplink", "", leak.NoUplink
		f.problem, f.remedy = "the BGP router has no uplink, so the replies that tenants send to it are dropped", "join a chassis"
		if f.command = []string{"ovnleak", "chassis", "join", "--help"}; !j.rows.InBase(j.bgp.Row) {
			f.remedy, f.command = "have whatever made the router give it a port on each chassis", nil
		}
		return j.drops(f)
	}
	f.code, f.remedy = leak.NoWayBack, "give its uplinks a peer of that family, or add the route"
	f.problem = fmt.Sprintf("the BGP router has no route to %v, so it drops replies unless it has learned one from the fabric", j.everything())
	f.command = []string{"ovn-nbctl", "lr-route-add", j.reference(j.bgp.Row), j.everything().String(), "NEXT_HOP"}
	return j.drops(f)
}
