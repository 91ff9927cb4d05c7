package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// planRoute leaves a live leak with exactly one route, the right one.
func (p *differ) planRoute(r *record) {
	id, router := r.leak.SubnetID, p.next.router.uuid
	want := pathOf(r.leak, p.next.domain.Settings)
	routes, _ := p.next.routes.Get(id)
	right := slices.IndexFunc(routes, func(rt route) bool { return rt.sound && rt.parent == router && rt.path == want })
	for i, rt := range routes {
		if i != right {
			p.removeRoute(rt)
			p.fault(leak.RowAltered, leak.Critical, id, "it has an altered or second %v", rt.path)
		}
	}
	if right < 0 {
		rt := route{row{wire.NewUUID(), router, true}, want, r.text}
		p.insert(routeRows, rt.row, rt.columns(p.next.name, id))
		p.step(Add, "%v", want)
		p.next.routes.Set(id, []route{rt})
		if len(routes) == 0 && p.base.record(id) == r {
			p.fault(leak.RowMissing, leak.Broken, id, "its %v is missing", want)
		}
		return
	}
	rt := routes[right]
	p.relyOnRoute(id, rt)
	if rt.record == r.text && len(routes) == 1 {
		return
	}
	if rt.record != r.text {
		rt.record = r.text
		p.setKey(wire.StaticRoute, rt.uuid, "external_ids", ledger.MarkRecord, r.text)
		if p.base.record(id) == r {
			p.step(Change, "the copy of the record on %v", want)
			p.fault(leak.RowAltered, leak.Warning, id, "the copy of its record on %v differs from the ledger", want)
		}
	}
	p.next.routes.Set(id, []route{rt})
}

func (p *differ) pruneRoutes(id string, before *record) {
	routes, _ := p.next.routes.Delete(id)
	for _, rt := range routes {
		p.removeRoute(rt)
		if before == nil {
			p.fault(leak.Orphan, leak.Warning, "", "%v belongs to no leak", rt.path)
		}
	}
}

func (p *differ) removeRoute(rt route) {
	p.unlink(routeRows, rt.row, p.next.name)
	p.step(Remove, "%v", rt.path)
}

// planLink gives a live leak's switch its link, in hosts mode.
func (p *differ) planLink(r *record) {
	n, id, sw := p.next, r.leak.SubnetID, r.leak.Switch
	if n.domain.Settings.Advertise != leak.Hosts || n.router.fault != nil {
		return
	}
	if err := n.linkNamesFree(sw); err != nil {
		p.warn(leak.Broken, about(id, err))
		return
	}
	before := n.link(sw)
	after := link{
		p.planPort(routerPortRows, before.routerPort, n.router.uuid, r),
		p.planPort(switchPortRows, before.switchPort, r.pin, r),
	}
	if after != before {
		n.links.Set(sw, &after)
	}
}

// planPort returns one end of a link as it should be. An altered port is
// replaced rather than mended, which also undoes changes to columns we never read.
func (p *differ) planPort(kind *rowKind, have row, parent string, r *record) row {
	router, sw := p.next.name, r.leak.Switch
	if have.sound && have.parent == parent {
		p.relyOnPort(kind, have, sw)
		return have
	}
	name := kind.name(router, sw)
	switch {
	case have.uuid != "":
		p.removePort(kind, have, sw)
		p.fault(leak.RowAltered, leak.Critical, r.leak.SubnetID, "its %s %q was altered", kind.noun, name)
	case p.base.record(r.leak.SubnetID) == r:
		p.fault(leak.RowMissing, leak.Broken, r.leak.SubnetID, "its %s %q is missing", kind.noun, name)
	}
	if have.uuid == "" && p.narrow {
		p.nameGuards = append(p.nameGuards, wire.Absent(kind.table, "name", name))
	}
	port := row{wire.NewUUID(), parent, true}
	p.insert(kind, port, kind.columns(router, sw))
	p.step(Add, "%s %q", kind.noun, name)
	return port
}

// pruneLinks removes the links that the touched subnets were the last to need.
func (p *differ) pruneLinks(ids []string) {
	left := map[string]bool{}
	for _, id := range ids {
		if r := p.base.record(id); r != nil {
			left[r.leak.Switch] = true
		}
	}
	switches := slices.Sorted(maps.Keys(left))
	if p.whole && len(p.next.damaged) == 0 { // else a link may belong to a record that we cannot read
		switches = p.next.links.Keys()
	}
	for _, sw := range switches {
		_, needed := p.next.users.Get(sw)
		if needed && (p.next.domain.Settings.Advertise == leak.Hosts || p.next.settingsKnown() != nil) {
			continue
		}
		l, had := p.next.links.Delete(sw)
		if !had {
			continue
		}
		p.removePort(switchPortRows, l.switchPort, sw)
		p.removePort(routerPortRows, l.routerPort, sw)
		if needed || !left[sw] {
			p.fault(leak.Orphan, leak.Warning, "", "the link to %q belongs to no leak", strings.TrimPrefix(sw, renamed))
		}
	}
}

func (p *differ) removePort(kind *rowKind, port row, sw string) {
	if port.uuid == "" {
		return
	}
	name, wasRenamed := strings.CutPrefix(sw, renamed)
	if !wasRenamed {
		name = kind.name(p.next.name, sw)
	}
	p.unlink(kind, port, p.next.name)
	p.step(Remove, "%s %q", kind.noun, name)
}

// planProviders gives other people's ports the values that the settings and
// the leaks need, and takes back those that they no longer do.
func (p *differ) planProviders() {
	n := p.next
	if n.settingsKnown() != nil || n.router.fault != nil {
		return
	}
	settings, added := n.domain.Settings, map[string]ledger.Added{}
	n.router.ports = slices.Clone(n.router.ports)
	for i, before := range n.router.ports {
		after, a := before, n.ledger.added[before.name]
		wantStatic := settings.Advertise == leak.Prefixes && n.providers[before.name] > 0
		if wantStatic {
			err := n.staticIsSafe(before.name)
			p.warn(leak.Critical, err)
			wantStatic = err == nil
		}
		after.networks, a.Networks = before.withNetworks(settings.Providers[before.name], a.Networks)
		after.redistribute = before.redistribute.withStatic(wantStatic, n.router.redistribute, &a)
		if wantStatic && after.redistribute != before.redistribute {
			p.warnings = append(p.warnings, n.alsoAdvertised(before.name)...)
		}
		if len(a.Networks) > 0 || a.Redistribute != "" {
			added[before.name] = a
		}
		p.planProvider(before, after)
		n.router.ports[i] = after
	}
	if !maps.EqualFunc(added, n.ledger.added, ledger.Added.Equal) {
		n.ledger.added, n.ledger.addedRaw = added, ledger.EncodeAdded(added, n.ledger.addedRaw)
		p.keys[ledger.KeyAdded] = n.ledger.addedRaw
	}
}

func (p *differ) planProvider(before, after port) {
	changes := len(p.edits)
	for _, network := range before.networks {
		if !slices.Contains(after.networks, network) {
			p.edits = append(p.edits, wire.Mutate(wire.RouterPort, wire.Is(before.uuid), wire.Remove("networks", wire.Set(network))))
			p.step(Remove, "address %s from port %q", network, before.name)
		}
	}
	for _, network := range after.networks {
		if !slices.Contains(before.networks, network) {
			p.edits = append(p.edits, wire.Mutate(wire.RouterPort, wire.Is(before.uuid), wire.Add("networks", wire.Set(network))))
			p.step(Add, "address %s to port %q", network, before.name)
			p.fault(leak.RowMissing, leak.Broken, "", "provider port %q lacks the address %s", before.name, network)
		}
	}
	switch list := after.redistribute; {
	case list == before.redistribute:
	case list.set:
		p.setKey(wire.RouterPort, before.uuid, "options", optRedistribute, list.list)
		p.step(Change, "port %q to redistribute %q", before.name, list.list)
		p.fault(leak.RowMissing, leak.Broken, "", "provider port %q should redistribute %q", before.name, list.list)
	default:
		p.edits = append(p.edits, wire.Mutate(wire.RouterPort, wire.Is(before.uuid), wire.Remove("options", wire.Set(optRedistribute))))
		p.step(Change, "port %q to redistribute what its router does", before.name)
		p.fault(leak.Orphan, leak.Warning, "", "provider port %q has a redistribute list that no leak needs", before.name)
	}
	if len(p.edits) > changes {
		p.editedPorts[before.uuid] = true
	}
}
