package planner

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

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

// The rows of a base, in the order of [QueryBase].
const (
	baseRouter = iota
	baseRouterPort
	baseSwitch
	baseSwitchPort
	baseLocalnet
)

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

// QueryBase returns the transaction whose results [Base.Plan] takes.
func QueryBase(router string) (ops []ovsdb.Operation) {
	for _, r := range baseRows(router) {
		ops = append(ops, wire.Select(r.table, []string{"external_ids"}, wire.Equal("name", r.name)))
	}
	return ops
}

// Plan returns the transaction that creates the router, or nothing if it exists.
// It reuses a switch of ours that outlived an earlier router.
func (b Base) Plan(router string, results []ovsdb.OperationResult) (plan Plan, err error) {
	if err := b.validate(); err != nil || len(results[baseRouter].Rows) > 0 {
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
				return Plan{}, &leak.Error{
					Cause: leak.ErrNameTaken, Problem: fmt.Sprintf("the new BGP router needs the name of %s %q, which is someone else's", r.noun, r.name),
					Remedy: "rename that, or give the BGP router another name",
				}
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

	for i, columns := range b.columns(rows, uuids) {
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

// columns gives the router no list of what to redistribute, so that it
// advertises the leaks and nothing else.
func (b Base) columns(rows []baseRow, uuids []string) []ovsdb.Row {
	options := map[string]string{optDynamicRouting: "true", "mac_binding_age_threshold": macAge}
	if b.VRF != 0 {
		options["dynamic-routing-vrf-id"], options["requested-tnl-key"] = strconv.Itoa(b.VRF), strconv.Itoa(b.VRF)
	}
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
	}
	for _, p := range b.Addresses {
		if p.IsValid() && p == p.Masked() && p.Addr().BitLen()-p.Bits() > 1 {
			return bad("give the router's own address on it, like 203.0.113.1/24", "%v is a network, not an address", p)
		}
	}
	if err := (leak.Settings{Providers: map[string][]netip.Prefix{"provider": b.Addresses}}).Validate(); err != nil {
		return err
	}
	return leak.ValidateName("the physical network's name", b.PhysicalNetwork)
}
