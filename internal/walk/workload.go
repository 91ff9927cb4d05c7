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

// A workload is whatever is behind a switch port that faces no router: a VM, a pod or a node.

// arrive ends the way in, at a router port that has the destination for a neighbour.
func (j *journey) arrive(r *router, out nb.RouterPort) trail {
	sw := j.rows.SwitchOf(out)
	switch {
	case sw != j.sw && r.Router == j.own:
		return j.astray(r.Router, "switch", sw.Name(), "its router %q has %v on switch %q, and not on %q", j.leak.RouterID, j.leak.CIDR, sw.Name(), j.sw.Name())
	case sw != j.sw:
		return j.drops(fault{
			kind: "switch", name: sw.Name(), code: leak.Misrouted, severity: leak.Critical,
			problem: fmt.Sprintf("router %q delivers its traffic to switch %q, and not to %q", r.Name(), sw.Name(), j.sw.Name()),
			remedy:  "correct the routes and policies on the way, or stop leaking it",
		})
	case j.forSubnet:
		j.arrival = out
		return j.acls(nb.SwitchPort{})
	}
	j.arrival = out
	addr := j.target.Addr()
	holders := j.holders(j.rows.Segment(sw), addr)
	switch unlisted := j.takerOfUnknown(sw, len(holders) == 0); {
	case len(holders) > 0:
		return fork(holders, func(to nb.Occupant) trail { return j.atWorkload(to.Port, "has the address") })
	case unlisted.Row != nil:
		return j.note(leak.HopOutside, "port", unlisted.Name(), "no port lists %v, but this one takes unknown addresses, and may answer", addr)
	case j.hasLoadBalancers(sw.Row) || j.hasLoadBalancers(r.Row):
		return j.note(leak.HopUnknown, "port", "", "no port has %v; it may be a load balancer's, which is not evaluated", addr)
	}
	return j.drops(fault{
		kind: "port", name: addr.String(), code: leak.AddressUnused, severity: leak.Warning,
		problem: fmt.Sprintf("no port of switch %q has the address %v", sw.Name(), addr), remedy: "check the address, or give it to a port",
	})
}

func (j *journey) hasLoadBalancers(row *nb.Row) bool {
	rows, _ := j.Northbound.ask(wire.Select(row.Table(), []string{"load_balancer", "load_balancer_group"}, wire.Is(row.UUID())))
	return slices.ContainsFunc(rows, func(r *nb.Row) bool { return len(r.Get("load_balancer"))+len(r.Get("load_balancer_group")) > 0 })
}

// throughWorkload hands the packet to a workload as its next hop. What that does with it, no row says.
func (j *journey) throughWorkload(out nb.RouterPort, port nb.SwitchPort) trail {
	f := fault{kind: "port", name: port.Name()}
	onSwitch := j.rows.SwitchOf(out) == j.sw
	switch {
	case j.reply && port == j.workload:
		return j.astray(j.rows.RouterOf(out), "port", port.Name(), "replies are sent back to port %q, where they came from", port.Name())
	case j.reply && j.isBGP(j.rows.RouterOf(out)):
		return j.asNextHop(port).then(func() trail { return j.note(leak.HopOutside, "port", port.Name(), "replies leave OVN here") })
	case j.reply:
		f.code, f.problem = leak.ReplyRerouted, cmp.Or(j.rerouted, fmt.Sprintf("a route sends its replies to port %q", port.Name()))+", and not out by its gateway"
		f.remedy = "check that they reach the fabric from there with their own source, or add a policy of higher priority that allows them"
	case onSwitch && j.rows.RoutedTo(j.sw, j.leak.CIDR).IsValid():
		j.arrival = out
		return j.atWorkload(port, "is where the prefix is routed to").then(func() trail {
			return j.note(leak.HopOutside, "port", port.Name(), "OVN does not know the address, so this workload must take it or forward it")
		})
	case onSwitch && j.target.IsSingleIP() && slices.Contains(j.rows.Addresses(port), j.target.Addr()):
		j.arrival = out
		return j.atWorkload(port, "has the address")
	default:
		f.code, f.problem = leak.Misrouted, fmt.Sprintf("its traffic is handed to port %q, which must forward it", port.Name())
		f.remedy = "check that it does, or correct the routes and policies on the way"
	}
	return j.asNextHop(port).then(func() trail { return j.warns(f) })
}

// asNextHop checks that a workload's port takes a packet which is for someone else.
func (j *journey) asNextHop(port nb.SwitchPort) trail {
	if j.forSubnet {
		return nil
	}
	return j.admits(port, j.destination().Addr())
}

// admits checks that a workload's port lets the packets of an address pass.
func (j *journey) admits(port nb.SwitchPort, addr netip.Addr) trail {
	switch details := j.portDetails(port); {
	case !details.Enabled():
		return j.disabled(port.Row, nb.Router{})
	case !securityAllows(port, details.Get("port_security").Keys(), addr):
		return j.blocked(fault{
			kind: "port", name: port.Name(), remedy: "add the address to it",
			problem: fmt.Sprintf("the port security of %q does not allow %v", port.Name(), addr),
		}, false)
	}
	return nil
}

// portDetails returns the columns of a workload's port that a snapshot leaves out.
func (j *journey) portDetails(port nb.SwitchPort) *nb.Row {
	rows, _ := j.Northbound.ask(wire.Select(wire.SwitchPort, []string{"enabled", "port_security"}, wire.Is(port.UUID())))
	if len(rows) == 0 {
		return port.Row
	}
	return rows[0]
}

// atWorkload ends the way in at a port. Its faults are its tenant's, so a subnet's walk leaves them out.
func (j *journey) atWorkload(port nb.SwitchPort, role string) trail {
	if j.forSubnet {
		return nil
	}
	j.workload = port
	return append(j.acls(port), j.admits(port, j.target.Addr())...).then(func() trail {
		if port.Type() == "remote" {
			return j.note(leak.HopOutside, "port", port.Name(), "it %s, and is in another OVN zone", role)
		}
		return j.boundWorkload(port, role)
	})
}

// securityAllows reports whether port security lets an address's packets pass. Each entry is a
// MAC address, and then the addresses or networks that go with it, or none to allow any.
func securityAllows(port nb.SwitchPort, entries []string, addr netip.Addr) bool {
	listed := strings.ToLower(strings.Join(append(port.Get("addresses").Keys(), port.Text("dynamic_addresses")), " "))
	allows := func(p netip.Prefix) bool {
		return p.Addr() == addr || p == p.Masked() && p.Contains(addr)
	}
	return len(entries) == 0 || slices.ContainsFunc(entries, func(entry string) bool {
		words := strings.Fields(strings.ToLower(strings.ReplaceAll(entry, ",", " ")))
		return len(words) > 0 && strings.Contains(listed, words[0]) && (len(words) == 1 || slices.ContainsFunc(wire.ParsePrefixes(words[1:]), allows))
	})
}

// replyFromWorkload starts the way back. OVN does not know a workload's own routes.
func (j *journey) replyFromWorkload() trail {
	if !j.forSubnet && j.workload.Row == nil { // the router itself answers, or a workload that OVN does not know
		return nil
	}
	t := j.note(leak.HopOutside, "port", j.workload.Name(), "the workload must send its replies to the router at %v", j.arrival.Networks())
	return append(t, j.plugged(j.rows.Peer(j.arrival), j.arrival)...)
}

// maxACLs is the most that a hop names.
const maxACLs = 12

// acls names the ACLs of the leak's switch, and of a port's groups.
func (j *journey) acls(port nb.SwitchPort) (t trail) {
	if !j.Narrate {
		return nil
	}
	holders, _ := j.Northbound.ask(wire.Select(wire.Switch, []string{"name", "acls"}, wire.Is(j.sw.UUID())))
	if port.Row != nil {
		groups, _ := j.Northbound.ask(wire.Select(portGroup, []string{"name", "acls"}, wire.Includes("ports", wire.Refs(port.UUID()))))
		holders = slices.Concat(holders, slices.SortedFunc(slices.Values(groups), func(a, b *nb.Row) int { return strings.Compare(a.Name(), b.Name()) }))
	}
	for _, holder := range holders {
		uuids := holder.Get("acls").Keys()
		var rules []string
		for _, uuid := range uuids[:min(len(uuids), maxACLs)] {
			rows, _ := j.Northbound.ask(wire.Select("ACL", []string{"direction", "priority", "action", "match"}, wire.Is(uuid)))
			for _, acl := range rows {
				rules = append(rules, fmt.Sprintf("%s %s %s %.200q", acl.Text("direction"), cmp.Or(acl.Text("priority"), "0"), acl.Text("action"), acl.Text("match")))
			}
		}
		if slices.Sort(rules); len(uuids) > maxACLs {
			rules = append(rules, fmt.Sprintf("and %d more", len(uuids)-maxACLs))
		}
		if len(rules) > 0 {
			t = append(t, j.note(leak.HopOK, "acl", holder.Name(), "not judged: %s", strings.Join(rules, ", "))...)
		}
	}
	return t
}
