// Package inventory lists the subnets that an operator can name, with the status of
// each, and leaks them by name.
//
// They are Neutron's subnets, the plain ones that discovery finds on other switches, and
// the strays: those that only the ledger knows. A stray either has gone from the rows
// while its leak remains, or is embedded, which means that some other host leaked it
// under IDs of its own.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// Inventory is the subnets at one moment.
type Inventory struct {
	Cloud   *neutron.Cloud // with the strays among its subnets
	manager *lifecycle.Manager
	state   *planner.State
	stray   map[string]bool // by subnet ID
	// suspended holds what to say of each suspended leak, by subnet ID.
	suspended map[string]leak.Finding
	undecided Undecided
	// focused says that only the rows around a few of Neutron's networks were read, so
	// that the plain subnets are missing.
	focused bool
}

// Status is what is known of one subnet.
type Status struct {
	neutron.Choice
	Origin     leak.Origin
	Project    string
	Network    neutron.Network
	Router     neutron.Router // that it is leaked through, or would be
	trouble    leak.Finding   // why it carries no traffic, though it would not be refused
	suspension leak.Finding   // if its leak is suspended
}

// errNotInNeutron is the cause of a stray's refusal.
var errNotInNeutron notInNeutronError

type notInNeutronError struct{}

func (notInNeutronError) Error() string  { return "Neutron's rows do not show the subnet" }
func (notInNeutronError) Reason() string { return "NotInNeutron" }
func (notInNeutronError) Unwrap() error  { return leak.ErrInvalid }

// Read returns the inventory.
func Read(ctx context.Context, nb lifecycle.Transactor, m *lifecycle.Manager) (*Inventory, error) {
	state, err := engine.Of(m).State(ctx)
	if err != nil {
		return nil, err
	}
	leaks, err := state.Leaks()
	if err != nil && !errors.Is(err, leak.ErrLedgerDamaged) { // every subnet's refusal tells of that
		return nil, err
	}
	cloud, err := neutron.Read(ctx, nb)
	if err != nil {
		return nil, err
	}
	inv := &Inventory{Cloud: cloud, manager: m, state: state, stray: map[string]bool{}, suspended: map[string]leak.Finding{}, focused: engine.Of(m).Focused()}
	if !inv.focused {
		inv.undecided = addPlain(cloud, state, state.Rows().Table(wire.Switch))
	}
	inv.addStrays(slices.Concat(leaks, planner.LeaksOf(state.Suspended())))
	for _, r := range state.Suspended() {
		inv.suspended[r.Leak.SubnetID] = planner.SuspendedFinding(r)
	}
	return inv, nil
}

func (inv *Inventory) addStrays(leaks []leak.Leak) {
	for _, l := range leaks {
		if _, known := inv.Cloud.Subnets[l.SubnetID]; !known {
			inv.Cloud.Subnets[l.SubnetID] = neutron.Subnet{ID: l.SubnetID, CIDR: l.CIDR, NetworkID: l.NetworkID}
			inv.stray[l.SubnetID] = true
		}
	}
}

// IDs returns every subnet's ID, in order of address.
func (inv *Inventory) IDs() []string {
	subnets := inv.Cloud.Subnets
	return slices.SortedFunc(maps.Keys(subnets), func(a, b string) int {
		return cmp.Or(wire.ComparePrefixes(subnets[a].CIDR, subnets[b].CIDR), cmp.Compare(a, b))
	})
}

// Find returns the IDs of the subnets that a user named, each once.
func (inv *Inventory) Find(ctx context.Context, refs ...string) ([]string, error) {
	ids := make([]string, len(refs))
	for i, ref := range refs {
		s, err := inv.find(ref)
		if errors.Is(err, neutron.ErrNotFound) {
			if err := inv.addEnded(ctx); err != nil {
				return nil, err
			}
			s, err = inv.find(ref)
		}
		if err != nil {
			return nil, err
		}
		if inv.focused && isPlain(s) {
			return nil, engine.ErrOutOfFocus
		}
		ids[i] = s.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// addEnded adds the leaks whose network has vanished, and that no repair has suspended yet.
func (inv *Inventory) addEnded(ctx context.Context) error {
	result, err := inv.manager.DryRun().Repair(ctx)
	if err != nil && !errors.As(err, new(*leak.Error)) {
		return err
	}
	inv.addStrays(result.Removed)
	return nil
}

// Status returns the status of each of the subnets.
func (inv *Inventory) Status(ctx context.Context, ids ...string) ([]Status, error) {
	choices, err := neutron.Choose(ctx, inv.manager, inv.Cloud, ids...)
	if err != nil {
		return nil, err
	}
	statuses, walker := make([]Status, len(ids)), walk.New(inv.state.World(), walk.Options{Focused: inv.focused})
	for i, c := range choices {
		s := inv.Cloud.Subnets[ids[i]]
		switch undecided := inv.undecided[s.ID]; {
		case Embedded(c.Leak):
			c.Refusal = nil
		case c.Leaked && len(inv.state.Rows().Named(wire.Router, c.Leak.RouterID)) > 1:
			c.Refusal = finding.About(s.ID, finding.Refusal(leak.ErrAmbiguous, "rename or delete all but one", "several logical routers are named %q", c.Leak.RouterID))
		case inv.stray[s.ID] && isPlain(s):
			c.Refusal = &leak.Error{
				SubnetID: s.ID, Cause: leak.ErrNoRouter,
				Problem: "no router has it on its switch any more", Remedy: "stop leaking it, or attach it to a router again",
			}
		case inv.stray[s.ID]:
			c.Refusal = &leak.Error{
				SubnetID: s.ID, Cause: errNotInNeutron,
				Problem: "Neutron's rows no longer show it", Remedy: "stop leaking it, or attach it to a router again",
			}
		case undecided != nil:
			c.Refusal, c.Subnet.Router = undecided, leak.Router{}
		}
		status := Status{Choice: c, Project: s.ProjectID, Network: inv.Cloud.Networks[s.NetworkID]}
		status.Network.ID, status.Origin = s.NetworkID, inv.state.Origin(s.ID)
		routerID := cmp.Or(c.Leak.RouterID, c.Subnet.Router.ID)
		status.Router = neutron.Router{ID: routerID, Name: inv.Cloud.Routers[routerID].Name}
		if status.trouble = inv.trouble(walker, c); inv.focused && (status.trouble.Code != "" || walker.Unsure) {
			return nil, engine.ErrOutOfFocus // a row that was not read may mend it
		}
		status.suspension = inv.suspended[s.ID]
		statuses[i] = status
	}
	return statuses, nil
}

// Embedded reports whether some other host made a leak under IDs of its own, on a switch
// that is not Neutron's. The rows say nothing about those IDs.
func Embedded(l leak.Leak) bool {
	return l.SubnetID != "" && !nb.OnNeutronsSwitch(l) && !discover.Made(l)
}

// trouble returns the finding that breaks a subnet's path: its leak's, or that from the
// gateway that it would be leaked through.
func (inv *Inventory) trouble(walker *walk.Walker, c neutron.Choice) leak.Finding {
	var path leak.Path
	rows := inv.state.Rows()
	switches := rows.Named(wire.Switch, c.Subnet.Network.Switch)
	family := slices.IndexFunc(c.Subnet.Router.Gateways, func(hop netip.Addr) bool { return hop.Is4() == c.Subnet.CIDR.Addr().Is4() })
	switch _, leaked := inv.state.Domain().Lookup(c.Leak.SubnetID); {
	case leaked && (rows.BGPRouter().Row != nil || inv.state.Domain().Settings.Advertise == leak.External):
		if path = walker.FromGateway(inv.state.Record(c.Leak.SubnetID)); path.Works() { // the tenant's own faults come first
			path = walker.Subnet(inv.state.Record(c.Leak.SubnetID))
		}
	case c.Refusal == nil && len(switches) == 1 && family >= 0:
		s := c.Subnet
		path = walker.FromGateway(ledger.Record{
			SwitchUUID: switches[0].UUID(),
			Leak:       leak.Leak{SubnetID: s.ID, CIDR: s.CIDR, Switch: s.Network.Switch, RouterID: s.Router.ID, NextHop: s.Router.Gateways[family]},
		})
	}
	for _, hop := range path.Hops {
		if hop.Verdict == leak.HopBroken {
			return hop.Finding
		}
	}
	return leak.Finding{}
}

// Why returns the subnet's suspension, or else its refusal, or else its trouble, in its
// parts. They are empty if it has none.
func (s Status) Why() (reason, problem, remedy string) {
	if f := cmp.Or(s.suspension, s.trouble); s.Refusal == nil || f.Code == leak.Suspended {
		problem, remedy, _ = strings.Cut(f.Message, "; ")
		return string(f.Code), problem, remedy
	}
	refusal := &leak.Error{Problem: s.Refusal.Error()}
	errors.As(s.Refusal, &refusal)
	return leak.Reason(s.Refusal), refusal.Problem, refusal.Remedy
}

// Enable leaks the subnets. One that is already leaked is never refused: what
// would refuse it now is a warning.
func (inv *Inventory) Enable(ctx context.Context, ids ...string) (lifecycle.Result, error) {
	statuses, err := inv.Status(ctx, ids...)
	if err != nil {
		return lifecycle.Result{}, err
	}
	var subnets []leak.Subnet
	var warnings finding.List
	for _, s := range statuses {
		switch reason, problem, remedy := s.Why(); {
		case Embedded(s.Leak): // only its host knows what it should be
		case !s.Leaked && (inv.stray[s.Subnet.ID] || inv.undecided[s.Subnet.ID] != nil):
			return lifecycle.Result{}, s.Refusal
		case !s.Leaked || s.Refusal == nil:
			subnets = append(subnets, s.Subnet)
		case !errors.Is(s.Refusal, leak.ErrPartialNetwork): // which this very call may mend
			warnings.Add(leak.Code(reason), leak.Warning, s.Subnet.ID, "it stays leaked, though %s; %s", problem, remedy)
		}
	}
	result, err := inv.manager.Enable(ctx, subnets...)
	result.Warnings = append(result.Warnings, warnings...)
	return result, err
}

// Candidates is [neutron.Cloud.Candidates], and gives an embedded leak as it is.
func Candidates(cloud *neutron.Cloud, leaks []leak.Leak) func(subnetID string) []leak.Subnet {
	embedded := map[string][]leak.Subnet{}
	for _, l := range leaks {
		if Embedded(l) {
			subnet := l.Subnet()
			if l.GatewayLost {
				subnet.Router.Gateways = nil // or applying it would bring the gateway back
			}
			embedded[l.SubnetID] = []leak.Subnet{subnet}
		}
	}
	return func(id string) []leak.Subnet { return append(cloud.Candidates(id), embedded[id]...) }
}
