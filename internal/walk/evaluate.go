package walk

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// truth is whether a packet meets a match. In this order, "and" is min and "or" is max.
type truth int

const (
	no truth = iota
	maybe
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// evaluate returns whether the packet meets a match, between two ports of a router.
func (j *journey) evaluate(m match, in, out nb.RouterPort) truth {
	t := j.holds(m, in, out)
	if t != no && slices.ContainsFunc(m.sets(), func(name string) bool { return j.addressSet(name).exists == no }) {
		return no // ovn-controller cannot parse such a match, and installs no flow
	}
	return t
}

func (j *journey) holds(m match, in, out nb.RouterPort) (t truth) {
	switch m.op {
	case "&&":
		for t = yes; t != no && len(m.operands) > 0; m.operands = m.operands[1:] {
			t = min(t, j.holds(m.operands[0], in, out))
		}
		return t
	case "||":
		for t = no; t != yes && len(m.operands) > 0; m.operands = m.operands[1:] {
			t = max(t, j.holds(m.operands[0], in, out))
		}
		return t
	}
	protocol, _, isField := strings.Cut(m.field, ".")
	absent := slices.Contains(absentProtocols[j.target.Addr().Is4()], protocol)
	if absent && isField {
		return no // a field implies its protocol, even under a negation
	}
	if !absent {
		t = j.test(m, in, out)
	}
	if m.negated {
		return yes - t
	}
	return t
}

// absentProtocols are those that the packet certainly is not, by whether it is IPv4.
var absentProtocols = map[bool][]string{
	true:  {"ip6", "icmp6", "arp", "rarp", "igmp", "nd", "nd_ns", "nd_na", "nd_rs", "nd_ra", "mldv1", "mldv2"},
	false: {"ip4", "icmp4", "arp", "rarp", "igmp", "nd", "nd_ns", "nd_na", "nd_rs", "nd_ra", "mldv1", "mldv2"},
}

// test evaluates a leaf of a match, without its negation.
func (j *journey) test(m match, in, out nb.RouterPort) truth {
	switch m.field + m.op {
	case "", "1", "ip", "ip4", "ip6":
		return yes
	case "0", "ip.mcast", "ip4.mcast", "ip6.mcast", "eth.mcast", "eth.bcast":
		return no
	case "inport==":
		return truthOf(m.names(in.Name()))
	case "outport==":
		return truthOf(m.names(out.Name()))
	case "ip4.src==", "ip6.src==":
		return j.among(m.values, j.source())
	case "ip4.dst==", "ip6.dst==":
		return j.among(m.values, j.destination())
	case "is_chassis_resident": // the packet may be on any chassis, so also on that one
		name, _ := strconv.Unquote(strings.Join(m.values, ""))
		return truthOf(len(j.rows.Named(wire.SwitchPort, name))+len(j.rows.Named(wire.RouterPort, strings.TrimPrefix(name, "cr-"))) > 0)
	}
	return maybe
}

// among returns whether some addresses, networks and address sets hold the target or the client.
func (j *journey) among(values []string, addrs netip.Prefix) (t truth) {
	isTarget := addrs == j.target
	j.readTarget = j.readTarget || isTarget
	for _, value := range values {
		var covers, overlaps bool
		part := addrs.Addr() // which must stand for a set's members
		if name, isSet := strings.CutPrefix(value, "$"); isSet {
			set := j.addressSet(name)
			if set.exists == maybe {
				t = max(t, maybe)
			}
			covers, overlaps = set.ContainsPrefix(addrs), set.OverlapsPrefix(addrs)
		} else if prefix, ok := parseAddresses(value); ok {
			covers, overlaps, part = nb.Covers(prefix, addrs), prefix.Overlaps(addrs), prefix.Addr()
			if prefix.Bits() == 0 && covers {
				return yes
			}
		} else {
			t = max(t, maybe)
		}
		if t = max(t, truthOf(covers)); overlaps && !covers {
			j.splits = append(j.splits, part)
		}
	}
	j.readClient = j.readClient || !isTarget
	return t
}

const portGroup = "Port_Group"

type addressSet struct {
	*netipx.IPSet
	exists truth // maybe until it has been read
}

// addressSet returns an address set, or the one that northd makes of a port group's addresses.
func (w *Walker) addressSet(name string) addressSet {
	if set, known := w.sets[name]; known {
		return set
	}
	rows, answered := w.Northbound.ask(nb.SelectNamed(wire.AddressSet, name, "addresses"))
	var members netipx.IPSetBuilder
	for _, row := range rows {
		for _, text := range row.Get("addresses").Keys() {
			if prefix, ok := parseAddresses(text); ok {
				members.AddPrefix(prefix)
			}
		}
	}
	if group := strings.TrimSuffix(strings.TrimSuffix(name, "_ip4"), "_ip6"); group != name {
		groups, _ := w.Northbound.ask(nb.SelectNamed(portGroup, group, "ports"))
		for _, group := range groups {
			for _, port := range nb.As[nb.SwitchPort](w.rows.Children(group, "ports")) {
				for _, addr := range w.rows.Addresses(port) {
					members.Add(addr)
				}
			}
		}
		rows = slices.Concat(rows, groups)
	}
	set := addressSet{exists: maybe}
	if set.IPSet, _ = members.IPSet(); answered { // only invalid prefixes give errors
		set.exists = truthOf(len(rows) > 0)
	}
	w.sets[name] = set
	return set
}
