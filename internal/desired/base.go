package desired

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Base is a BGP router, and a switch that joins it to the provider network.
// Package topology documents the fields.
type Base struct {
	PhysicalNetwork string
	VLAN            int
	Addresses       []netip.Prefix
	VRF             int
}

// macAge is how many seconds the router trusts a neighbour's MAC address. With
// no limit, IPv6 never recovers from a gateway that returns with a new one.
const macAge = "300"

const optVRF, optTunnelKey = "dynamic-routing-vrf-id", "requested-tnl-key"

// baseMark is on every row of a base. It names no router, so no repair removes them.
var baseMark = nb.Value{{Key: ledger.MarkKind, Value: ledger.KindBase}}

// baseNames are the names of a base's rows, but for the router's own.
type baseNames struct {
	portPair
	sw, localnet string
}

func namesOfBase(router string) baseNames {
	sw := router + "-interconnect"
	return baseNames{portPair{router + "-provider", sw + "-router"}, sw, sw + "-localnet"}
}

func (n baseNames) ports() []string { return []string{n.routerPort, n.switchPort, n.localnet} }

// Query returns the selects for the snapshot that [Base.Produce] takes.
func (b Base) Query(router string) []ovsdb.Operation {
	names := namesOfBase(router)
	query := []ovsdb.Operation{nb.SelectNamed(wire.Router, router), nb.SelectNamed(wire.Switch, names.sw, "ports", "external_ids")}
	for _, port := range names.ports() {
		query = append(query, nb.SelectNamed(wire.RouterPort, port),
			nb.SelectNamed(wire.SwitchPort, port, "type", "addresses", "options", "tag_request", "external_ids"))
	}
	if b.VRF == 0 {
		return query
	}
	return append(query,
		wire.Select(wire.Global, []string{"options"}),
		wire.Select(wire.Router, []string{"name", "options"}),
		wire.Select(wire.Switch, []string{"name", "other_config"}))
}

// Produce returns the rows of the base, or none if the router exists. It reuses a
// switch that outlived an earlier router, since others may have ports on it.
func (b Base) Produce(rows *nb.Snapshot) (diff.Group, error) {
	router := rows.BGPRouter().Name
	if err := b.validate(); err != nil || len(rows.Named(wire.Router, router)) > 0 {
		return diff.Group{}, err
	}
	names, switchUUID := namesOfBase(router), wire.NewUUID()
	have := rows.Named(wire.Switch, names.sw)
	if len(have) > 0 {
		switchUUID = have[0].UUID()
	}
	for _, port := range names.ports() {
		have = slices.Concat(have, rows.Named(wire.RouterPort, port), rows.Named(wire.SwitchPort, port))
	}
	for _, row := range have {
		if !row.Satisfies("external_ids", baseMark) {
			return diff.Group{}, finding.Refusal(leak.ErrNameTaken, "rename that, or give the BGP router another name",
				"the new BGP router needs the name of %v, which is someone else's", row)
		}
	}
	options, err := b.options(rows)
	if err != nil {
		return diff.Group{}, err
	}
	return diff.Group{Have: have, Want: b.rows(router, switchUUID, options), Mark: baseMark}, nil
}

func (b Base) rows(router, switchUUID string, options map[string]string) []diff.Row {
	var networks []string
	for _, p := range b.Addresses {
		networks = append(networks, p.String())
	}
	var vlan nb.Value
	if b.VLAN != 0 {
		vlan = nb.Set(strconv.Itoa(b.VLAN))
	}
	names, routerUUID := namesOfBase(router), wire.NewUUID()
	return []diff.Row{
		{Table: wire.Router, UUID: routerUUID, Columns: nb.Columns{"name": nb.Set(router), "options": nb.Map(options), "external_ids": baseMark}},
		{Table: wire.RouterPort, Parent: routerUUID, Columns: nb.Columns{
			"name": nb.Set(names.routerPort), "mac": nb.Set(macOf(names.routerPort)), "networks": nb.Set(networks...), "external_ids": baseMark,
		}},
		{Table: wire.Switch, UUID: switchUUID, Columns: nb.Columns{"name": nb.Set(names.sw), "external_ids": baseMark}},
		names.switchPortRow(switchUUID, baseMark),
		{Table: wire.SwitchPort, Parent: switchUUID, Columns: nb.Columns{
			"name": nb.Set(names.localnet), "type": nb.Set("localnet"), "addresses": nb.Set("unknown"), "tag_request": vlan,
			"options": nb.Value{{Key: "network_name", Value: b.PhysicalNetwork}}, "external_ids": baseMark,
		}},
	}
}

// options gives the router no list of what to redistribute, so that it
// advertises the leaks and nothing else.
func (b Base) options(rows *nb.Snapshot) (map[string]string, error) {
	options := map[string]string{nb.OptDynamicRouting: "true", nb.OptMACAge: macAge}
	if b.VRF == 0 {
		return options, nil
	}
	vrf := strconv.Itoa(b.VRF)
	options[optVRF] = vrf

	// Some releases of 2025 take the table's number from the tunnel key. Others do
	// not get one, since northd renumbers whoever had it.
	version := rows.BGPRouter().Version()
	needsKey := version == "" || strings.HasPrefix(version, "25.")
	if needsKey {
		options[optTunnelKey] = vrf
	}
	for _, row := range slices.Concat(rows.Table(wire.Router), rows.Table(wire.Switch)) {
		table := cmp.Or(row.Option(optVRF), row.Option(optTunnelKey))
		key := cmp.Or(row.Option(optTunnelKey), row.Get("other_config").Get(optTunnelKey))
		if table == vrf || needsKey && key == vrf {
			return nil, finding.Refusal(leak.ErrNameTaken, "choose another VRF", "%q has %s as its VRF or tunnel key", row.Name(), vrf)
		}
	}
	return options, nil
}

func (b Base) validate() error {
	bad := func(remedy, format string, args ...any) error {
		return finding.Refusal(leak.ErrBadInput, remedy, format, args...)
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
