package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Concern is the leaks whose rows some changes may have made wrong. The zero value is none.
type Concern struct {
	All     bool
	Subnets map[string]bool // by ID, unless All

	// Topology says that a switch or router changed in a way that may lift a refusal,
	// whether or not a leak depends on it.
	Topology bool
}

// None reports whether no leak is concerned.
func (c Concern) None() bool { return !c.All && len(c.Subnets) == 0 }

// Add widens c to cover another concern too.
func (c *Concern) Add(other Concern) {
	c.All, c.Topology = c.All || other.All, c.Topology || other.Topology
	switch {
	case c.All:
		c.Subnets = nil
	case c.Subnets == nil:
		c.Subnets = maps.Clone(other.Subnets)
	default:
		maps.Copy(c.Subnets, other.Subnets)
	}
}

// Concerned returns the leaks that some changes concern. It follows each changed row to
// the leaks that depend on it, both in the state before and in the one after.
func Concerned(before, after *State, changes []nb.Change) Concern {
	concern := Concern{Subnets: map[string]bool{}}
	old, now := tracer{before, &concern}, tracer{after, &concern}
	for _, c := range changes {
		concern.All = concern.All || before.concernsBase(c, c.Old) || after.concernsBase(c, c.New)
		switch c.Table() {
		case wire.Global:
			concern.All = concern.All || c.Old.Option(nb.OptVersion) != c.New.Option(nb.OptVersion)
		case wire.AddressSet:
			now.ledger(c, before)
		case wire.Router, wire.Switch:
			// A router or switch changes whenever a child comes or goes. Most of those
			// concern nobody, so ask about the child.
			for _, column := range []string{"ports", "static_routes"} {
				for child := range c.Keys(column) {
					old.row(before.rows.Row(child))
					now.row(after.rows.Row(child))
				}
			}
			if c.In("name") || c.In("options") || c.In("enabled") || c.Old == nil || c.New == nil {
				old.row(c.Old)
				now.row(c.New)
			}
		default:
			old.row(c.Old)
			now.row(c.New)
		}
	}
	// Only a full repair removes ports that serve no leak, and none does while a record is damaged.
	if concern.All = concern.All || len(before.damaged) > 0 && len(after.damaged) == 0; concern.All {
		concern.Subnets = nil
	}
	return concern
}

// concernsBase reports whether a change may have damaged the base, or lifted one of its
// faults. row is the changed row as it is in s, which may be before or after the change.
func (s *State) concernsBase(c nb.Change, row *nb.Row) bool {
	prefix := s.rows.BGPRouter().Name + "-"
	switch {
	case row == nil:
		return false
	case row.Table() == wire.Router: // its ports and routes change with every leak, and are traced one by one
		return s.rows.InBase(row) && (c.In("enabled") || c.In("policies") || c.In("external_ids"))
	case s.rows.InBase(row):
		return true
	case s.declared == nil:
		return false
	case row.Table() == wire.BFD: // someone else's session may be in use in place of ours
		return strings.HasPrefix(row.Text("logical_port"), prefix)
	case !s.rows.IsOurs(row) && strings.HasPrefix(row.Name(), prefix): // it may have a name that the base needs
		return true
	case row.Table() != wire.Switch:
		return false
	}
	for port := range c.Keys("ports") {
		if s.rows.InBase(s.rows.Row(port)) {
			return true
		}
	}
	// The base finds an overlay provider's switch by its name, and names a NAT port after its switch.
	isProviders := func(p leak.ProviderNetwork) bool { return p.Switch != "" && p.Switch == row.Name() }
	return c.In("name") && (slices.ContainsFunc(s.declared.Providers, isProviders) || slices.ContainsFunc(s.rows.Named(wire.Switch, row.Name()), s.rows.HasBasePort))
}

// tracer follows rows of one state to the leaks that depend on them.
type tracer struct {
	*State
	concern *Concern
}

func (t tracer) add(key string) { t.addRelated(t.concern.Subnets, key) }

func (t tracer) ledger(c nb.Change, before *State) {
	for key := range c.Keys("external_ids") {
		if id, isRecord := subnetOfKey(key); isRecord {
			t.concern.Subnets[id] = true
			t.concern.Topology = true // a range may have become free
			t.concern.All = t.concern.All || t.leavesPorts(before.record(id))
			continue
		}
		routine := key == ledger.KeyRevision || key == ledger.KeyCount ||
			strings.HasPrefix(key, ledger.QueuePrefix) || strings.HasPrefix(key, ledger.HistoryPrefix)
		t.concern.All = t.concern.All || !routine
	}
}

// leavesPorts reports whether a record of an earlier state had a port that is still
// there, and that no leak uses now. No subnet leads to such a port any more.
func (t tracer) leavesPorts(old *record) bool {
	if !old.readable() {
		return false
	}
	var names []string
	if _, leaked := t.usage.Switch(old.Leak.Switch); !leaked {
		routerPort, switchPort := ledger.LinkNames(t.rows.BGPRouter().Name, old.Leak.Switch)
		names = append(names, routerPort, switchPort)
	}
	if port := old.Handoff.Port; port != "" && !t.usage.LeavesBy(port) {
		names = append(names, port)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.ContainsFunc(slices.Concat(t.rows.Named(wire.RouterPort, name), t.rows.Named(wire.SwitchPort, name)), t.rows.IsOurs)
	})
}

func (t tracer) row(row *nb.Row) {
	if row == nil || t.concern.All {
		return
	}
	switch ours := t.rows.IsOurs(row); {
	case ours && row.Table() == wire.StaticRoute:
		t.concern.Subnets[row.ExternalID(ledger.MarkSubnet)] = true
	case ours && (row.Table() == wire.RouterPort || row.Table() == wire.SwitchPort):
		t.ourPort(row)
	case row.Table() == wire.Router:
		t.router(row)
	case row.Table() == wire.Switch:
		t.concern.Topology = true
		t.add(row.UUID())
		t.add(row.Name())
		t.gatewaysOn(row.Name())
	case row.Table() == wire.SwitchPort:
		t.portName(row.Name())
		t.switchPort(nb.SwitchPort{Row: row})
	case row.Table() == wire.StaticRoute:
		t.concern.All, t.concern.Topology = slices.ContainsFunc(t.rows.Parents(row), t.isBGPRouter), true
	default: // a router port, or what binds one to chassis
		t.portName(row.Name())
		for _, network := range (nb.RouterPort{Row: row}).Networks() {
			t.add(network.Addr().String())
		}
		for _, parent := range t.rows.Parents(row) {
			t.row(parent)
		}
	}
}

func (t tracer) isBGPRouter(router *nb.Row) bool { return router.Name() == t.rows.BGPRouter().Name }

// ourPort concerns the leaks of a link's switch. For a handoff port or an orphan,
// which rarely change, it looks at everything.
func (t tracer) ourPort(port *nb.Row) {
	sw := t.World().LinkedSwitch(port.Name())
	if _, leaked := t.usage.Switch(sw); leaked && t.domain.Settings.Advertise == leak.Hosts {
		t.add(sw)
	} else {
		t.concern.All = true
	}
}

// portName concerns the leaks that need the name of someone else's port.
func (t tracer) portName(name string) {
	if t.World().NeededForHandoff(name) {
		t.concern.All = true
	} else if sw := t.World().LinkedSwitch(name); sw != "" && t.domain.Settings.Advertise == leak.Hosts {
		t.add(sw)
	}
}

// gatewaysOn concerns the leaks whose gateways are on the switches of a name. A handoff
// port's name is made from its switch's, unless another switch has that too.
func (t tracer) gatewaysOn(name string) {
	if !t.usage.HasHandoffs() {
		return
	}
	for _, sw := range nb.As[nb.Switch](t.rows.Named(wire.Switch, name)) {
		for _, port := range t.rows.Ports(sw) {
			if !t.rows.IsOurs(port.Row) {
				t.row(t.rows.Faces(port).Row)
			}
		}
	}
}

func (t tracer) router(router *nb.Row) {
	t.concern.All, t.concern.Topology = t.isBGPRouter(router), true
	if t.concern.All {
		return
	}
	t.add(router.Name())
	t.add(strings.TrimPrefix(router.Name(), nb.NeutronPrefix))
	// A leak whose router's ID is not its name finds the router by its switch.
	for _, port := range nb.As[nb.RouterPort](t.rows.Children(router, "ports")) {
		for _, peer := range t.rows.Peers(port) {
			for _, sw := range t.rows.Parents(peer) {
				t.add(sw.UUID())
			}
		}
	}
}

func (t tracer) switchPort(port nb.SwitchPort) {
	switch port.Type() {
	case "localnet":
		t.concern.All = true
	case "router":
		t.row(t.rows.Faces(port).Row)
	}
	for _, addr := range t.rows.Addresses(port) {
		t.add(addr.String())
	}
	// Any port's addresses can keep its switch from having a link. One that faces a router
	// can decide which router a leak has.
	if t.domain.Settings.Advertise == leak.Hosts || port.Type() == "router" {
		for _, sw := range t.rows.Parents(port.Row) {
			t.add(sw.UUID())
		}
	}
}
