package walk

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// This file has the step from the BGP router to the tenant's gateway. It differs from other
// steps in that the ledger says who must answer. Anyone else would get another tenant's traffic.

// ownRouter returns the leak's router. A host's ID for it need not be a row's name, and then
// the router is known by its way to the subnet. If that is cut further in, it is still the
// router that has the next hop and a route towards the subnet.
func (j *journey) ownRouter() nb.Router {
	own := j.rows.TenantRouter(j.leak, j.sw)
	if names := nb.RouterNames(j.leak); slices.Contains(names[:], own.Name()) || j.rows.Gateway(own, j.leak.NextHop).Row != nil {
		return own
	}
	for _, holder := range j.rows.RoutersWith(j.leak.NextHop) {
		if len(j.rows.RoutesFor(holder, j.leak.CIDR)) > 0 {
			return holder
		}
	}
	return own
}

func (j *journey) gateway() nb.RouterPort { return j.rows.Gateway(j.own, j.leak.NextHop) }

// inbound follows the packet from where its journey starts.
func (j *journey) inbound() trail {
	switch {
	case j.atGateway && j.rows.SwitchOf(j.gateway()).Row != nil:
		return j.plugged(j.rows.Peer(j.gateway()), j.gateway()).then(func() trail { return j.enter(j.gateway()) })
	case j.atGateway:
		return j.enter(j.gateway())
	case j.world.Settings.Advertise == leak.External:
		return j.toGateway(nb.RouterPort{}, j.leak.NextHop)
	case !j.bgp.Enabled():
		return j.routerDown(j.bgp.Router)
	}
	t, in := j.fromFabric()
	return append(t, j.forward(j.router(j.bgp.Router), in)...) // a broken uplink must not hide a worse fault further in
}

// isOwnExit reports whether a route of the BGP router goes where the ledger says.
func (j *journey) isOwnExit(r *router, by route) bool {
	hop, port := j.world.Exit(j.record)
	return j.isBGP(r.Router) && by.out.Name() == port && by.hop.String() == hop
}

// toGateway takes the packet from a port of the BGP router, or with none from the provider network, to the gateway.
func (j *journey) toGateway(out nb.RouterPort, hop netip.Addr) trail {
	sw := j.rows.SwitchOf(out)
	if out.Row == nil {
		sw = j.rows.SwitchOf(j.gateway())
	}
	holders := slices.DeleteFunc(j.holders(j.rows.Segment(sw), hop), func(o nb.Occupant) bool { return j.twins(o.Router) })
	if i := slices.IndexFunc(holders, func(o nb.Occupant) bool { return o.Router.Row == nil || o.Router != j.own }); i >= 0 {
		return j.drops(fault{
			kind: "port", name: holders[i].Port.Name(), code: leak.NextHopTaken, severity: leak.Critical,
			problem: fmt.Sprintf("its next hop %v now belongs to %s, which receives its traffic", hop, holders[i].Name),
			remedy:  "stop leaking it, or give it its router's present gateway",
		})
	}
	if len(holders) == 0 && !j.leak.GatewayLost { // a router also answers for the address of an SNAT rule
		holders = slices.DeleteFunc(slices.Clone(j.occupants[j.rows.Segment(sw)][hop]), func(o nb.Occupant) bool { return !o.SNAT || o.Router != j.own })
	}
	if len(holders) == 0 || j.leak.GatewayLost && out.Row == nil {
		return j.gatewayLost()
	}
	t, gateway := j.cross(j.bgp.Router, sw, holders[0]), j.rows.Faces(holders[0].Port)
	if out.Row == nil {
		t = j.fromOutside(holders[0])
	}
	t = t.then(func() trail { return j.answered(out, holders[0], hop) })
	return t.then(func() trail { return j.atOwnGateway(out, gateway) }).then(func() trail { return j.deliver(out, holders[0]) })
}

// fromOutside takes the packet from a fabric that sends straight to the gateway onto the gateway's switch.
func (j *journey) fromOutside(gateway nb.Occupant) trail {
	if j.rows.Localnet(gateway.Switch).Row != nil {
		return j.fromPhysicalNetwork(gateway)
	}
	if slices.ContainsFunc(j.rows.Ports(gateway.Switch), func(p nb.SwitchPort) bool { return p.Type() != "router" }) {
		return j.note(leak.HopOutside, "switch", gateway.Switch.Name(), "it has no localnet port, so a workload on it must bring the traffic")
	}
	return j.drops(fault{
		kind: "switch", name: gateway.Switch.Name(), code: leak.GatewayLost, remedy: "give it a localnet port",
		problem: fmt.Sprintf("its gateway's switch %q has no way in from the fabric", gateway.Switch.Name()),
	})
}

func (j *journey) atOwnGateway(out, gateway nb.RouterPort) trail {
	chassis := j.rows.Chassis(gateway)
	switch {
	case j.leak.GatewayLost:
		return j.warns(j.gatewayIsBack())
	case j.leak.Handoff && !slices.Equal(j.rows.Chassis(out), chassis):
		return j.drops(j.outOfStep())
	case j.gateway().Row == nil: // it has answered for its link-local address, or for an SNAT rule's
		return j.warns(fault{
			kind: "port", name: gateway.Name(), code: leak.GatewayLost, remedy: "set the gateway again, or stop leaking it",
			problem: fmt.Sprintf("its router %q has lost the gateway %v, so its traffic may stop at any time", j.leak.RouterID, j.leak.NextHop),
		})
	case len(chassis) == 0:
		return j.note(leak.HopOK, "port", gateway.Name(), "the gateway %v", j.leak.NextHop)
	}
	return j.bound("port", gateway, "the gateway %v, for chassis %q", j.leak.NextHop, chassis)
}

func (j *journey) outOfStep() fault {
	return fault{
		kind: "port", name: j.record.Handoff.Port, code: leak.HandoffOutOfStep,
		problem: "its route no longer matches the chassis and MAC address of its gateway, so its traffic can be lost",
		remedy:  "run a repair, and keep ovnleak serve running",
	}
}

func (j *journey) gatewayIsBack() fault {
	return fault{
		kind: "port", name: j.gateway().Name(), code: leak.GatewayLost, severity: leak.Warning,
		problem: fmt.Sprintf("its router has the gateway %v again, and the ledger says otherwise", j.leak.NextHop), remedy: "enable it again",
	}
}

// gatewayLost says why the gateway does not get the packet.
func (j *journey) gatewayLost() trail {
	gateway, mismatch := j.gateway(), segmentMismatch(j.rows, j.leak, j.gateway())
	f := fault{kind: "port", name: gateway.Name(), code: leak.GatewayLost, remedy: "set the gateway again, or stop leaking it"}
	switch {
	case gateway.Row == nil:
		f.name, f.problem = j.leak.NextHop.String(), fmt.Sprintf("its router %q has lost the gateway %v, so its traffic is dropped", j.leak.RouterID, j.leak.NextHop)
		if nb.IsNeutrons(j.own.Row) {
			f.command = []string{"openstack", "router", "set", "--external-gateway", "NETWORK", strings.TrimPrefix(j.own.Name(), nb.NeutronPrefix)}
		}
	case j.rows.SwitchOf(gateway).Row == nil:
		f.problem = fmt.Sprintf("its gateway, port %q, is on no switch, so its traffic is dropped", gateway.Name())
	case j.leak.GatewayLost:
		f = j.gatewayIsBack()
	case j.leak.Handoff:
		f = j.outOfStep()
	default:
		f.code, f.problem, f.remedy = leak.Code(leak.Reason(leak.ErrNoProvider)), mismatch, JoinRemedy
	}
	return j.drops(f)
}

// JoinRemedy is the remedy for a gateway that the BGP router cannot reach.
const JoinRemedy = "give the BGP router a port there, or give the tenant's router a gateway on a network that it is on"

// SegmentMismatch returns an error if a leak's provider port is not on the layer 2
// segment of its gateway, though their addresses are on one network.
func SegmentMismatch(rows *nb.Snapshot, r ledger.Record) error {
	gateway := rows.GatewayOf(r)
	near, far := rows.SegmentOf(rows.BGPRouter().Port(r.Leak.Provider)), rows.SegmentOf(gateway)
	if unknown := (nb.Segment{}); near == far || near == unknown || far == unknown {
		return nil
	}
	return finding.About(r.Leak.SubnetID, finding.Refusal(leak.ErrNoProvider, JoinRemedy, "%s", segmentMismatch(rows, r.Leak, gateway)))
}

func segmentMismatch(rows *nb.Snapshot, l leak.Leak, gateway nb.RouterPort) string {
	return fmt.Sprintf("its gateway %v is on %v, and provider port %q is on %v",
		l.NextHop, rows.SegmentOf(gateway), l.Provider, rows.SegmentOf(rows.BGPRouter().Port(l.Provider)))
}

// twins reports whether another router shares the gateway's address by design. On a node of
// ovn-kubernetes, every network's gateway router has the node's address and MAC address, each
// on an external switch of its own. Flows on the node's bridge then tell their traffic apart.
func (j *journey) twins(other nb.Router) bool {
	if chassis := j.own.Option("chassis"); chassis == "" || chassis != other.Option("chassis") {
		return false
	}
	p, q := j.gateway(), j.rows.Gateway(other, j.leak.NextHop)
	return p.Row != nil && q.Row != nil && p.Text("mac") == q.Text("mac") && j.rows.SwitchOf(p) != j.rows.SwitchOf(q)
}
