package planner

import (
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// The revision guards the ledger against other managers. Everyone else edits
// rows without touching it, so each row that a plan relies on has a guard too.

// maxListedPorts is the most ports that a guard lists, to notice a new one on
// the BGP router. Past it, the cost of a call would grow with the leaks; a new
// port is then noticed at the next full read.
const maxListedPorts = 256

// ledgerGuard guards the revision, the settings and the given records.
func (s *State) ledgerGuard(records map[string]string) ovsdb.Operation {
	switch l := s.ledger; {
	case l.uuid == "":
		return wire.Absent(wire.AddressSet, "name", ledger.Name(s.name))
	case l.revision == "":
		return wire.Exists(wire.AddressSet, l.uuid, wire.Equal("external_ids", wire.Map(l.unsealed)))
	default:
		header := map[string]string{ledger.KeyVersion: ledger.Version, ledger.KeyRevision: l.revision}
		maps.Copy(header, records)
		if l.settings != "" {
			header[ledger.KeySettings] = l.settings
		}
		return wire.Exists(wire.AddressSet, l.uuid, wire.Equal("name", ledger.Name(s.name)), wire.Includes("external_ids", wire.Map(header)))
	}
}

func (p *differ) relyOnSwitch(r *record) {
	if p.guardedSwitches[r.pin] {
		return
	}
	p.guardedSwitches[r.pin] = true
	if p.narrow && p.admitted[r.leak.Switch] {
		p.guards = append(p.guards, wire.Exactly(wire.Switch, []string{r.pin}, wire.Equal("name", r.leak.Switch)))
	} else {
		p.guards = append(p.guards, wire.Exists(wire.Switch, r.pin))
	}
}

func (p *differ) relyOnRoute(subnetID string, r route) {
	s := p.set(routeRows, r.parent)
	if s.keep = append(s.keep, r.uuid); !p.narrow {
		return
	}
	empty := ovsdb.Row{"policy": wire.Set(), "route_table": ""}
	where := []ovsdb.Condition{
		wire.Equal("ip_prefix", r.prefix.String()), wire.Equal("nexthop", r.nextHop),
		wire.Includes("external_ids", wire.Map(map[string]string{ledger.MarkRouter: p.base.name, ledger.MarkSubnet: subnetID})),
	}
	if r.port == "" {
		empty["output_port"] = wire.Set()
	} else {
		where = append(where, wire.Equal("output_port", wire.Optional(r.port)))
	}
	p.guards = append(p.guards, wire.Holds(wire.StaticRoute, r.uuid, empty, where...))
}

func (p *differ) relyOnPort(kind *rowKind, port row, sw string) {
	if p.narrow || kind == routerPortRows { // those share one guard, however many
		s := p.set(kind, port.parent)
		s.keep = append(s.keep, port.uuid)
	}
	if !p.narrow {
		return
	}
	where := []ovsdb.Condition{marked(p.base.name)}
	for column, value := range kind.columns(p.base.name, sw) {
		switch column {
		case "external_ids":
		case "options":
			where = append(where, wire.Includes(column, value))
		default:
			where = append(where, wire.Equal(column, value))
		}
	}
	if kind == routerPortRows {
		p.guards = append(p.guards, wire.Holds(kind.table, port.uuid, ovsdb.Row{"networks": wire.Set()}, where...))
	} else {
		p.guards = append(p.guards, wire.Exists(kind.table, port.uuid, where...))
	}
}

func (p *differ) allGuards() []ovsdb.Operation {
	guards := append([]ovsdb.Operation{p.base.ledgerGuard(p.reliedOn)}, p.guards...)
	for _, s := range p.sets {
		// A mutation of a parent that is gone would commit, and do nothing.
		if members := slices.Concat(s.keep, s.remove); len(members) > 0 {
			guards = append(guards, wire.Exists(s.kind.parentTable, s.parent, wire.Includes(s.kind.column, wire.Refs(members...))))
		} else if !p.guardedSwitches[s.parent] {
			guards = append(guards, wire.Exists(s.kind.parentTable, s.parent))
		}
	}
	if p.base.router.fault != nil {
		return guards
	}
	relies := len(p.admitted) > 0 || len(p.guardedSwitches) > 0 || p.whole
	if relies {
		guards = append(guards, p.base.surroundingGuards()...)
	}
	listed := len(p.base.router.ports)+p.base.links.Len() <= maxListedPorts
	for _, port := range p.base.router.ports {
		if p.editedPorts[port.uuid] || relies && (listed || len(port.networks) > 0) {
			guards = append(guards, p.portGuard(port))
		}
	}
	return guards
}

// surroundingGuards cover what admission reads besides ports: the router, the
// OVN version and other people's routes.
func (s *State) surroundingGuards() []ovsdb.Operation {
	b := &s.router
	options := map[string]string{}
	if b.dynamic != "" {
		options[optDynamicRouting] = b.dynamic
	}
	if b.redistribute != "" {
		options[optRedistribute] = b.redistribute
	}
	var where []ovsdb.Condition
	if len(options) > 0 {
		where = append(where, wire.Includes("options", wire.Map(options)))
	}
	if ports := s.portsOfRouter(); len(ports) > 0 {
		where = append(where, wire.Equal("ports", wire.Refs(ports...)))
	}
	guards := []ovsdb.Operation{
		wire.Exactly(wire.Router, []string{b.uuid}, wire.Equal("name", s.name)),
		wire.Exists(wire.Router, b.uuid, where...),
	}
	switch {
	case b.version != "":
		guards = append(guards, wire.Exists(wire.Global, b.global, wire.Includes("options", wire.Pair(optVersion, b.version))))
	case len(b.globalOptions) > 0: // northd may yet report a version that is too old
		guards = append(guards, wire.Exists(wire.Global, b.global, wire.Equal("options", wire.Map(b.globalOptions))))
	case b.global != "":
		guards = append(guards, wire.Holds(wire.Global, b.global, ovsdb.Row{"options": wire.Map(nil)}))
	}
	watched := []ovsdb.Condition{
		wire.Excludes("external_ids", wire.Pair(ledger.MarkKind, ledger.KindRoute)),
		wire.Excludes("external_ids", wire.Pair(ledger.MarkRouter, s.name)),
		wire.NotEqual("ip_prefix", default4), wire.NotEqual("ip_prefix", default6),
	}
	if len(b.watched) == 0 {
		guards = append(guards, wire.Absent(wire.StaticRoute, "route_table", "", watched...))
	} else {
		guards = append(guards, wire.Exactly(wire.StaticRoute, b.watched, append(watched, wire.Equal("route_table", ""))...))
	}
	for _, r := range b.routes {
		guards = append(guards, wire.Exists(wire.StaticRoute, r.uuid, wire.Equal("ip_prefix", r.text)))
	}
	return guards
}

// portsOfRouter returns all the BGP router's ports, or nil if they are too many.
func (s *State) portsOfRouter() []string {
	if len(s.router.ports)+s.links.Len() > maxListedPorts {
		return nil
	}
	var uuids []string
	for _, p := range s.router.ports {
		uuids = append(uuids, p.uuid)
	}
	s.links.Scan(func(_ string, l *link) bool {
		if l.routerPort.parent != "" {
			uuids = append(uuids, l.routerPort.uuid)
		}
		return true
	})
	return uuids
}

func (p *differ) portGuard(port port) ovsdb.Operation {
	empty, where := ovsdb.Row{}, []ovsdb.Condition{wire.Equal("name", port.name)}
	if len(port.networks) == 0 {
		empty["networks"] = wire.Set()
	} else {
		where = append(where, wire.Equal("networks", wire.Set(port.networks...)))
	}
	// No condition says that a key is absent, so this guards the whole map,
	// where the list matters.
	matters := p.editedPorts[port.uuid] || p.next.domain.Settings.Advertise == leak.Prefixes && p.next.providers[port.name] > 0
	switch {
	case !matters:
	case len(port.options()) == 0:
		empty["options"] = wire.Map(nil)
	default:
		where = append(where, wire.Equal("options", wire.Map(port.options())))
	}
	if len(empty) == 0 {
		return wire.Exists(wire.RouterPort, port.uuid, where...)
	}
	return wire.Holds(wire.RouterPort, port.uuid, empty, where...)
}
