package walk

import (
	"fmt"
	"slices"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// translate returns what a tenant's NAT rules do to the packet. A connection from the fabric
// is tracked, so its replies keep their source whatever the rules say, with two exceptions:
// a stateless rule, and a distributed floating IP.
func (j *journey) translate(r *router, in nb.RouterPort) (t trail) {
	if len(r.nats) == 0 || j.isBGP(r.Router) {
		return nil
	}
	j.readTarget = true
	if !j.reply {
		return j.translateDestination(r, in)
	}
	var outbound nb.NAT // the rule for connections that the target opens
	for _, nat := range r.nats {
		if nat.Type() == "dnat" || !nat.Logical().Overlaps(j.target) || j.evaluate(parseMatch(nat.Text("match")), in, nb.RouterPort{}) != yes {
			continue
		}
		switch floating := nat.Type() == "dnat_and_snat"; {
		case floating && nat.Option("stateless") == "true" && !j.target.IsSingleIP():
			j.splits = append(j.splits, nat.Logical().Addr())
		case floating && nat.Option("stateless") == "true":
			return j.drops(fault{
				kind: "nat", name: nat.External().String(), code: leak.NoWayBack, severity: leak.Warning,
				problem: fmt.Sprintf("a stateless rule of router %q gives replies from %v the source %v", r.Name(), j.target.Addr(), nat.External()),
				remedy:  "use that address, or make the rule stateful",
			})
		case floating && j.breaksTCP(r, nat):
			t = append(t, j.warns(fault{
				kind: "nat", name: nat.External().String(), code: leak.DistributedFloatingIP,
				problem: fmt.Sprintf("port %q has the distributed floating IP %v, so TCP to its fixed address %v fails unless it is on the gateway's chassis",
					nat.Text("logical_port"), nat.External(), nat.Logical().Addr()),
				remedy: "use the floating IP, remove it, or make it centralised",
			})...)
		case floating && !j.forSubnet:
			t = append(t, j.note(leak.HopOK, "nat", nat.External().String(), "it has this floating IP, which replies do not get")...)
		case !floating && outbound.Row == nil:
			outbound = nat
		}
	}
	if outbound.Row == nil {
		return t
	}
	return append(t, j.hop(leak.HopOK, fault{
		kind: "nat", name: outbound.External().String(), code: leak.SNAT, severity: leak.Info,
		problem: fmt.Sprintf("its outbound connections show the router's address %v", outbound.External()), remedy: "turn SNAT off on the router to keep their own",
	})...)
}

// translateDestination finds a rule that takes the target for one of the router's external addresses.
func (j *journey) translateDestination(r *router, in nb.RouterPort) trail {
	i := slices.IndexFunc(r.nats, func(nat nb.NAT) bool {
		return nat.Type() != "snat" && j.target.Contains(nat.External()) && nat.Logical().Addr() != nat.External()
	})
	switch translates := r.Option("chassis") != "" || len(j.rows.Chassis(in)) > 0; {
	case i < 0 || !translates:
		return nil
	case !j.target.IsSingleIP():
		j.splits = append(j.splits, r.nats[i].External())
		return nil
	}
	return j.blocked(fault{
		kind: "nat", name: j.target.Addr().String(), remedy: "delete that rule, or give it another external address",
		problem: fmt.Sprintf("router %q translates %v to %v", r.Name(), j.target.Addr(), r.nats[i].Logical().Addr()),
	}, false)
}

// breaksTCP reports whether a floating IP keeps its VM from taking TCP at its fixed address.
//
// A distributed floating IP is translated on the VM's chassis, which has not seen the
// connection arrive unless it is also the gateway's. It then sends the VM's data from
// the floating address. Without a localnet port, OVN translates on the gateway's chassis.
func (j *journey) breaksTCP(r *router, nat nb.NAT) bool {
	if !nat.Distributed() || r.Router != j.own {
		return false
	}
	chassis := len(j.rows.Chassis(j.gateway()))
	severalChassis := chassis > 1 || chassis == 1 && j.bgp.SpansChassis
	return severalChassis && j.rows.SegmentOf(j.gateway()).Physical != ""
}
