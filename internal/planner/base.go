package planner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Base is topology.Base, which documents it.
type Base struct {
	PhysicalNetwork string
	VLAN            int
	Addresses       []netip.Prefix
	VRF             int
}

// macAge is how many seconds the router trusts a neighbour's MAC address. With
// no limit, IPv6 never recovers from a gateway that returns with a new one.
const macAge = "300"

// The rows of a base, in the order of [Base.Query].
const (
	baseRouter = iota
	baseRouterPort
	baseSwitch
	baseSwitchPort
	baseLocalnet

	// A port's name is unique among both kinds of port, so each of the three is
	// also sought in the other table.
	baseNamesakes
	_
	_

	// These are read only for a VRF.
	baseGlobal
	baseAllRouters
	baseAllSwitches
)

const optVRF, optTunnelKey = "dynamic-routing-vrf-id", "requested-tnl-key"

type baseRow struct{ noun, table, name string }

func baseRows(router string) []baseRow {
	return []baseRow{
		baseRouter:     {"router", wire.Router, router},
		baseRouterPort: {"router port", wire.RouterPort, router + "-provider"},
		baseSwitch:     {"switch", wire.Switch, router + "-interconnect"},
		baseSwitchPort: {"switch port", wire.SwitchPort, router + "-interconnect-router"},
		baseLocalnet:   {"switch port", wire.SwitchPort, router + "-interconnect-localnet"},
	}
}

// Query returns the transaction whose results [Base.Plan] takes.
func (b Base) Query(router string) (ops []ovsdb.Operation) {
	rows := baseRows(router)
	for _, r := range rows {
		ops = append(ops, wire.Select(r.table, []string{"external_ids"}, wire.Equal("name", r.name)))
	}
	name := []string{"name"}
	ops = append(ops,
		wire.Select(wire.SwitchPort, name, wire.Equal("name", rows[baseRouterPort].name)),
		wire.Select(wire.RouterPort, name, wire.Equal("name", rows[baseSwitchPort].name)),
		wire.Select(wire.RouterPort, name, wire.Equal("name", rows[baseLocalnet].name)))
	if b.VRF == 0 {
		return ops
	}
	return append(ops,
		wire.Select(wire.Global, []string{"options"}),
		wire.Select(wire.Router, []string{"name", "options"}),
		wire.Select(wire.Switch, []string{"name", "other_config"}))
}

func nameTaken(noun, name string) error {
	return &leak.Error{
		Cause: leak.ErrNameTaken, Problem: fmt.Sprintf("the new BGP router needs the name of %s %q, which is someone else's", noun, name),
		Remedy: "rename that, or give the BGP router another name",
	}
}

// options gives the router no list of what to redistribute, so that it
// advertises the leaks and nothing else.
func (b Base) options(results []ovsdb.OperationResult) (map[string]string, error) {
	options := map[string]string{optDynamicRouting: "true", "mac_binding_age_threshold": macAge}
	if b.VRF == 0 {
		return options, nil
	}
	vrf := strconv.Itoa(b.VRF)
	options[optVRF], options[optTunnelKey] = vrf, vrf
	for _, global := range wire.Rows(results[baseGlobal]) {
		// Only some releases of 2025 go by the key, and northd renumbers whoever had it.
		if version := global.Key("options", optVersion); version != "" && !strings.HasPrefix(version, "25.") {
			delete(options, optTunnelKey)
		}
	}
	_, keyed := options[optTunnelKey]
	for _, r := range slices.Concat(wire.Rows(results[baseAllRouters]), wire.Rows(results[baseAllSwitches])) {
		table := cmp.Or(r.Key("options", optVRF), r.Key("options", optTunnelKey))
		if table == vrf || keyed && cmp.Or(r.Key("options", optTunnelKey), r.Key("other_config", optTunnelKey)) == vrf {
			return nil, &leak.Error{
				Cause: leak.ErrNameTaken, Problem: fmt.Sprintf("%q has %s as its VRF or tunnel key", r.String("name"), vrf),
				Remedy: "choose another VRF",
			}
		}
	}
	return options, nil
}

// Plan returns the transaction that creates the router, or nothing if it exists.
// It reuses a switch of ours that outlived an earlier router.
func (b Base) Plan(router string, results []ovsdb.OperationResult) (plan Plan, err error) {
	if err := b.validate(); err != nil || len(results[baseRouter].Rows) > 0 {
		return plan, err
	}
	for _, result := range results[baseNamesakes:baseGlobal] {
		if ports := wire.Rows(result); len(ports) > 0 {
			return plan, nameTaken("port", ports[0].String("name"))
		}
	}
	options, err := b.options(results)
	if err != nil {
		return plan, err
	}
	say := func(action string, r baseRow) {
		plan.steps = append(plan.steps, step{action, func() string { return fmt.Sprintf("%s %q", r.noun, r.name) }})
	}
	rows := baseRows(router)
	uuids := make([]string, len(rows))
	var leftover []string
	for i, r := range rows {
		uuids[i] = wire.NewUUID()
		for _, found := range wire.Rows(results[i]) {
			if i == baseRouterPort || found.Key("external_ids", ledger.MarkKind) != ledger.KindBase {
				return Plan{}, nameTaken(r.noun, r.name)
			}
			if i > baseSwitch {
				leftover = append(leftover, found.UUID())
			}
		}
	}
	plan.guards = append(plan.guards, wire.Absent(wire.Router, "name", router))
	if old := wire.Rows(results[baseSwitch]); len(old) > 0 {
		// Others may have added ports to it, so it keeps its place and theirs.
		uuids[baseSwitch] = old[0].UUID()
		plan.guards = append(plan.guards, wire.Exists(wire.Switch, uuids[baseSwitch]))
	} else {
		plan.guards = append(plan.guards, wire.Absent(wire.Switch, "name", rows[baseSwitch].name))
	}

	for i, columns := range b.columns(rows, uuids, options) {
		if i == baseSwitch && len(results[i].Rows) > 0 {
			mutations := []ovsdb.Mutation{wire.Add("ports", columns["ports"])}
			if len(leftover) > 0 {
				mutations = append(mutations, wire.Remove("ports", wire.Refs(leftover...)))
			}
			plan.writes = append(plan.writes, wire.Mutate(wire.Switch, wire.Is(uuids[i]), mutations...))
			continue
		}
		columns["name"], columns["external_ids"] = rows[i].name, wire.Pair(ledger.MarkKind, ledger.KindBase)
		plan.writes = append(plan.writes, wire.Insert(rows[i].table, uuids[i], columns))
		if len(results[i].Rows) > 0 {
			say(Change, rows[i])
		} else {
			say(Add, rows[i])
		}
	}
	return plan, nil
}

func (b Base) columns(rows []baseRow, uuids []string, options map[string]string) []ovsdb.Row {
	var networks []string
	for _, p := range b.Addresses {
		networks = append(networks, p.String())
	}
	slices.Sort(networks)
	localnet := ovsdb.Row{"type": "localnet", "addresses": wire.Set("unknown"), "options": wire.Pair("network_name", b.PhysicalNetwork)}
	if b.VLAN != 0 {
		localnet["tag_request"] = ovsdb.OvsSet{GoSet: []any{b.VLAN}}
	}
	port := rows[baseRouterPort].name
	return []ovsdb.Row{
		baseRouter:     {"ports": wire.Refs(uuids[baseRouterPort]), "options": wire.Map(options)},
		baseRouterPort: {"mac": macOf(port), "networks": wire.Set(slices.Compact(networks)...)},
		baseSwitch:     {"ports": wire.Refs(uuids[baseSwitchPort], uuids[baseLocalnet])},
		baseSwitchPort: {"type": "router", "addresses": wire.Set("router"), "options": wire.Pair(optRouterPort, port)},
		baseLocalnet:   localnet,
	}
}

func (b Base) validate() error {
	bad := func(remedy, format string, args ...any) error {
		return &leak.Error{Cause: leak.ErrBadInput, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
	}
	switch {
	case len(b.Addresses) == 0:
		return bad("give the provider network's gateway address, like 203.0.113.1/24", "the BGP router would have no address")
	case b.VLAN < 0 || b.VLAN > 4094:
		return bad("give 1 to 4094, or 0 for none", "%d is not a VLAN", b.VLAN)
	case b.VRF < 0 || b.VRF >= 1<<24-1<<16 || 253 <= b.VRF && b.VRF <= 255:
		return bad("give 1 to 16711679, but not the kernel's own 253 to 255", "%d cannot be the VRF's table", b.VRF)
	case strings.ContainsAny(b.PhysicalNetwork, ":,"):
		return bad("give only the part of its bridge mapping before the colon", "%.255q is not a physical network's name", b.PhysicalNetwork)
	}
	for i, p := range b.Addresses {
		const remedy = "give the router's own address and the network's length, like 203.0.113.1/24"
		switch a, roomy := p.Addr(), p.Addr().BitLen()-p.Bits() > 1; {
		case !p.IsValid():
			return bad(remedy, "an address is not a prefix")
		case p.IsSingleIP():
			return bad(remedy, "%v reaches no tenant router", p)
		case roomy && p == p.Masked():
			return bad(remedy, "%v is a network, not an address", p)
		case roomy && a.Is4() && !p.Contains(a.Next()):
			return bad(remedy, "%v is a broadcast address", p)
		case slices.ContainsFunc(b.Addresses[:i], func(q netip.Prefix) bool { return q.Addr() == a && q != p }):
			return bad(remedy, "%v is given with two lengths", a)
		case (leak.Settings{Providers: map[string][]netip.Prefix{"provider": {p}}}).Validate() != nil:
			return bad(remedy, "%v is on no unicast network", p)
		}
	}
	return leak.ValidateName("the physical network's name", b.PhysicalNetwork)
}
