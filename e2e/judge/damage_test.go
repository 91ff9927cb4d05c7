package judge

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// A damage is a change to the rows. It may well turn out harmless.
type damage struct {
	what        string
	ops         []ovsdb.Operation
	disables    bool // one row
	oneWorkload bool // it concerns a single port or address, which an audit of subnets need not notice
}

// A vandal thinks up damage to the path to one workload.
type vandal struct {
	*rand.Rand
	rows rows
	to   target
}

func oneOf[T any](v vandal, choices ...T) (choice T) {
	if len(choices) == 0 {
		return choice
	}
	return choices[v.IntN(len(choices))]
}

// damage returns one change, or now and then two.
func (v vandal) damage() damage {
	for {
		d := v.change()
		if v.IntN(5) == 0 {
			more := v.change()
			d = damage{what: d.what + "\n  and " + more.what, ops: append(d.ops, more.ops...), oneWorkload: d.oneWorkload || more.oneWorkload}
		}
		if !v.undefined(d) {
			return d
		}
	}
}

// undefined reports whether some damage leaves a route for which OVN has no one answer.
func (v vandal) undefined(d damage) bool {
	for _, router := range v.rows.where(func(r row) bool { return r.table == wire.Router }) {
		routes, changed := map[string]wire.Row{}, []string{}
		for _, route := range v.rows.children(router, "static_routes") {
			routes[route.UUID()] = maps.Clone(route.Row)
		}
		for i, op := range d.ops {
			if op.Table == wire.StaticRoute && op.Op == ovsdb.OperationInsert && d.ops[i+1].Where[0] == wire.Is(router.UUID()) {
				routes[op.UUID], changed = wire.Row(op.Row), append(changed, op.UUID)
			}
			for uuid, route := range routes {
				if slices.Contains(op.Where, wire.Is(uuid)) {
					maps.Copy(route, op.Row)
					changed = append(changed, uuid)
				}
			}
		}
		for _, uuid := range changed {
			route := routes[uuid]
			isDefault := strings.HasSuffix(route.String("ip_prefix"), "/0")
			if isDefault && route.String("policy") == "src-ip" {
				return true // it has the priority of the flow that drops what no route takes
			}
			if strings.HasPrefix(route.String("nexthop"), "fe80:") && !route.Has("output_port") {
				return true // northd picks any port
			}
			for other, twin := range routes {
				crashes := route.String("nexthop") == "discard" || twin.String("nexthop") == "discard"
				stalls := router.name() == lifecycle.DefaultRouter && !isDefault // if it advertises a prefix twice
				if other != uuid && route.String("ip_prefix") == twin.String("ip_prefix") && (crashes || stalls) {
					return true // as northd 25.03.0 does
				}
			}
		}
	}
	return false
}

func (v vandal) change() damage {
	for {
		kind := oneOf(v,
			vandal.disable, vandal.disable, vandal.disable, vandal.remove, vandal.remove, vandal.remove,
			vandal.renumberNetwork, vandal.renumberMAC, vandal.renumberWorkload, vandal.secure, vandal.moveLocalnet, vandal.rejoin,
			vandal.changeRoute, vandal.changeRoute, vandal.addRoute, vandal.addRoute, vandal.addRoute,
			vandal.changePolicy, vandal.addPolicy, vandal.addPolicy, vandal.changeNAT, vandal.handOn, vandal.disableUplinks)
		if d := kind(v); len(d.ops) > 0 {
			return d
		}
	}
}

// pick returns a row of the path from one of these tables, or none.
func (v vandal) pick(tables ...string) row {
	return v.pickIf(func(r row) bool { return slices.Contains(tables, r.table) })
}

func (v vandal) pickIf(fits func(row) bool) row {
	return oneOf(v, slices.DeleteFunc(slices.Clone(v.to.path), func(r row) bool { return !fits(r) })...)
}

func (v vandal) forOneWorkload(r row) bool {
	p, _ := wire.ParsePrefix(r.String("ip_prefix"))
	return r.table == wire.SwitchPort && r.String("type") == "" || p.IsSingleIP()
}

func (v vandal) set(r row, columns ovsdb.Row) damage {
	if !r.exists() {
		return damage{}
	}
	return damage{
		what: fmt.Sprintf("set %s: %v", r.label(), columns), ops: []ovsdb.Operation{wire.Update(r.table, r.UUID(), columns)},
		oneWorkload: v.forOneWorkload(r),
	}
}

func (v vandal) setOption(r row, key, value string) damage {
	options := map[string]string{key: value}
	for k, old := range r.Pairs("options") {
		options[k] = cmp.Or(options[k], old)
	}
	return v.set(r, ovsdb.Row{"options": wire.Map(options)})
}

func (v vandal) add(router row, table string, columns ovsdb.Row) damage {
	uuid := wire.NewUUID()
	return damage{what: fmt.Sprintf("add to %s: %s %v", router.name(), table, columns), ops: []ovsdb.Operation{
		wire.Insert(table, uuid, columns), wire.Mutate(wire.Router, wire.Is(router.UUID()), wire.Add(columnFor[table], wire.Refs(uuid))),
	}}
}

func (v vandal) disable() damage {
	d := v.set(v.pick(wire.Router, wire.RouterPort, wire.SwitchPort), ovsdb.Row{"enabled": false})
	d.disables = true
	return d
}

// disableUplinks leaves the BGP router with one uplink, or with none.
func (v vandal) disableUplinks() damage {
	uplinks := v.rows.uplinks()
	uplinks = uplinks[min(len(uplinks), v.IntN(2)):]
	d := damage{what: fmt.Sprint("disable the last ", len(uplinks), " uplinks")}
	for _, uplink := range uplinks {
		d.ops = append(d.ops, v.set(uplink, ovsdb.Row{"enabled": false}).ops...)
	}
	return d
}

func (v vandal) remove() damage {
	r := v.pick(oneOf(v, wire.Router, wire.Switch, wire.RouterPort, wire.SwitchPort, wire.SwitchPort, wire.StaticRoute, wire.StaticRoute, wire.Policy, wire.NAT))
	if !r.exists() {
		return damage{}
	}
	op := ovsdb.Operation{Op: ovsdb.OperationDelete, Table: r.table, Where: []ovsdb.Condition{wire.Is(r.UUID())}}
	if column, isChild := columnFor[r.table]; isChild {
		parent := v.rows.parent(r)
		op = wire.Mutate(parent.table, wire.Is(parent.UUID()), wire.Remove(column, wire.Refs(r.UUID())))
	}
	return damage{what: "delete " + r.label(), ops: []ovsdb.Operation{op}, oneWorkload: v.forOneWorkload(r)}
}

// near returns an address that differs from a in its last byte, and that no cloud uses.
func (v vandal) near(a netip.Addr) netip.Addr {
	b := a.AsSlice()
	b[len(b)-1] = byte(240 + v.IntN(3))
	a, _ = netip.AddrFromSlice(b)
	return a
}

// elsewhere returns a network of the workload's family that no cloud uses.
func (v vandal) elsewhere() netip.Prefix {
	if v.to.addr.Is4() {
		return netip.MustParsePrefix("172.31.9.1/24")
	}
	return netip.MustParsePrefix("fd99:9::1/64")
}

func (v vandal) newMAC() string {
	return fmt.Sprintf("02:da:00:00:%02x:%02x", v.IntN(256), v.IntN(256))
}

func (v vandal) renumberNetwork() damage {
	port := v.pickIf(func(r row) bool { return len(networksOf(r)) > 0 })
	if !port.exists() {
		return damage{}
	}
	networks := port.Strings("networks")
	i := v.IntN(len(networks))
	old := networksOf(port)[i]
	networks[i] = oneOf(v,
		netip.PrefixFrom(v.near(old.Addr()), old.Bits()), v.elsewhere(),
		netip.PrefixFrom(old.Addr(), old.Addr().BitLen()-v.IntN(3)), netip.PrefixFrom(old.Addr(), old.Bits()-1)).String()
	return v.set(port, ovsdb.Row{"networks": wire.Set(networks...)})
}

func (v vandal) renumberMAC() damage {
	port := v.pickIf(func(r row) bool { return r.table == wire.RouterPort || r.String("type") == "router" })
	if port.table == wire.SwitchPort {
		return v.set(port, ovsdb.Row{"addresses": v.newMAC()})
	}
	return v.set(port, ovsdb.Row{"mac": v.newMAC()})
}

// macOf returns the MAC address of a workload's port.
func macOf(port row) string { return strings.Fields(port.Strings("addresses")[0])[0] }

func (v vandal) renumberWorkload() damage {
	port := v.rows.port(v.to.port)
	addresses := oneOf(v, v.newMAC(), macOf(port))
	for _, a := range addressesOf(port) {
		addresses += " " + oneOf(v, a, v.near(a)).String()
	}
	return v.set(port, ovsdb.Row{"addresses": addresses})
}

// secure sets the workload's port security. It never allows the workload's whole
// network, which ovn-controller honours and ovn-trace takes for one address.
func (v vandal) secure() damage {
	port := v.rows.port(v.to.port)
	allowed := oneOf(v, "", v.to.addr.String(), v.near(v.to.addr).String(), v.elsewhere().Masked().String())
	return v.set(port, ovsdb.Row{"port_security": strings.TrimSpace(oneOf(v, macOf(port), macOf(port), v.newMAC()) + " " + allowed)})
}

func (v vandal) moveLocalnet() damage {
	port := v.pickIf(func(r row) bool { return r.String("type") == "localnet" })
	if v.IntN(2) == 0 {
		return v.setOption(port, "network_name", "another")
	}
	return v.set(port, ovsdb.Row{"tag": 999, "tag_request": 999})
}

// rejoin makes a port name a counterpart that does not exist.
func (v vandal) rejoin() damage {
	port := v.pickIf(func(r row) bool { return r.Has("peer") && r.table == wire.RouterPort || r.String("type") == "router" })
	if port.table == wire.RouterPort {
		return v.set(port, ovsdb.Row{"peer": "nowhere"})
	}
	return v.setOption(port, "router-port", "nowhere")
}

// nextHop returns an address in the workload's family for a router to send to: a
// neighbour's, a free one on one of its networks, or one on none of them.
func (v vandal) nextHop(router row) string {
	var neighbours, free []netip.Addr
	for _, port := range v.rows.children(router, "ports") {
		var held []netip.Addr
		for _, other := range append(v.rows.children(v.rows.switchOf(port.name()), "ports"), v.rows.port(port.String("peer"))) {
			if other.String("type") == "" {
				held = append(held, addressesOf(other)...)
			}
			for _, p := range networksOf(v.rows.port(cmp.Or(other.Key("options", "router-port"), other.name()))) {
				held = append(held, p.Addr())
			}
		}
		for _, network := range networksOf(port) {
			if network.Addr().Is4() == v.to.addr.Is4() {
				free = append(free, v.near(network.Addr()))
				neighbours = append(neighbours, slices.DeleteFunc(slices.Clone(held), func(a netip.Addr) bool { return !network.Contains(a) || a == network.Addr() })...)
			}
		}
	}
	stray := []netip.Addr{v.elsewhere().Addr(), v.to.nextHop}
	return cmp.Or(oneOf(v, oneOf(v, neighbours, neighbours, free, stray)...), stray[0]).String()
}

// prefix returns one that holds the workload or the client, or now and then neither.
func (v vandal) prefix() netip.Prefix {
	of := func(a netip.Addr, bits int) netip.Prefix { return netip.PrefixFrom(a, bits).Masked() }
	addr, cidr, far := v.to.addr, v.to.subnet.CIDR, farAway(v.to.addr)
	return oneOf(v, cidr, cidr, of(addr, cidr.Bits()+1), of(addr, cidr.Bits()-1), of(addr, addr.BitLen()), of(far, 0), of(far, 15), v.elsewhere().Masked())
}

func (v vandal) changeRoute() damage {
	route := v.pick(wire.StaticRoute)
	if !route.exists() {
		return damage{}
	}
	router := v.rows.parent(route)
	return v.set(route, oneOf(v,
		ovsdb.Row{"nexthop": v.nextHop(router)},
		ovsdb.Row{"nexthop": v.nextHop(router), "output_port": wire.Set()},
		ovsdb.Row{"nexthop": "discard", "output_port": wire.Set()},
		ovsdb.Row{"output_port": oneOf(v, v.rows.children(router, "ports")...).name()},
		ovsdb.Row{"output_port": oneOf(v, wire.Set(), wire.Set("nowhere"))},
		ovsdb.Row{"ip_prefix": v.prefix().String()},
		ovsdb.Row{"policy": oneOf(v, "src-ip", "dst-ip")},
		ovsdb.Row{"route_table": "another"}))
}

func (v vandal) addRoute() damage {
	router, prefix, policy := v.pick(wire.Router), v.prefix(), oneOf(v, "dst-ip", "dst-ip", "src-ip")
	if twin := v.pick(wire.StaticRoute); twin.exists() && v.IntN(3) == 0 { // for ECMP
		router, policy = v.rows.parent(twin), cmp.Or(twin.String("policy"), "dst-ip")
		prefix, _ = wire.ParsePrefix(twin.String("ip_prefix"))
	}
	d := v.add(router, wire.StaticRoute, ovsdb.Row{
		"ip_prefix": prefix.String(), "policy": policy, "nexthop": oneOf(v, v.nextHop(router), v.nextHop(router), "discard"),
	})
	d.oneWorkload = prefix.IsSingleIP()
	return d
}

// handOn reroutes the subnet's traffic to one of its workloads.
func (v vandal) handOn() damage {
	ports := v.rows.children(v.rows.parent(v.rows.port(v.to.port)), "ports")
	port := oneOf(v, ports...)
	i := slices.IndexFunc(addressesOf(port), v.to.subnet.CIDR.Contains)
	router := v.pickIf(func(r row) bool {
		return r.table == wire.Router && slices.ContainsFunc(ports, func(p row) bool {
			return v.rows.parent(v.rows.port(p.Key("options", "router-port"))).name() == r.name()
		})
	})
	if port.String("type") != "" || i < 0 {
		return damage{}
	}
	return v.add(router, wire.Policy, ovsdb.Row{
		"priority": 32000, "match": fmt.Sprintf("%s.dst == %v", v.family(), v.to.subnet.CIDR), "action": "reroute", "nexthops": addressesOf(port)[i].String(),
	})
}

// family returns the workload's, as a match names it.
func (v vandal) family() string {
	if v.to.addr.Is4() {
		return "ip4"
	}
	return "ip6"
}

func (v vandal) action(router row) ovsdb.Row {
	action, nextHops := oneOf(v, "drop", "allow", "reroute", "reroute"), []string{}
	if action == "reroute" {
		nextHops = slices.Compact([]string{v.nextHop(router), v.nextHop(router)}[:1+v.IntN(2)])
	}
	return ovsdb.Row{"action": action, "nexthops": wire.Set(nextHops...)}
}

func (v vandal) changePolicy() damage {
	policy := v.pick(wire.Policy)
	if !policy.exists() {
		return damage{}
	}
	return v.set(policy, oneOf(v, v.action(v.rows.parent(policy)), ovsdb.Row{"priority": oneOf(v, 1, 32500)}))
}

func (v vandal) addPolicy() damage {
	router, prefix := v.pick(wire.Router), v.prefix()
	match := fmt.Sprintf("%s.%s == %v", v.family(), oneOf(v, "src", "dst"), prefix)
	if v.IntN(4) == 0 {
		match += fmt.Sprintf(" && inport == %q", oneOf(v, v.rows.children(router, "ports")...).name())
	}
	columns := v.action(router)
	// Which of two policies with one priority wins is not defined, so these differ.
	columns["match"], columns["priority"] = match, oneOf(v, 100, 31500)+v.IntN(300)
	d := v.add(router, wire.Policy, columns)
	d.oneWorkload = prefix.IsSingleIP()
	return d
}

func (v vandal) changeNAT() damage {
	rule := v.pick(wire.NAT)
	external, err := netip.ParseAddr(rule.String("external_ip"))
	if err != nil {
		return damage{}
	}
	return v.set(rule, oneOf(v, ovsdb.Row{"external_ip": v.near(external).String()}, ovsdb.Row{"match": ""}))
}
