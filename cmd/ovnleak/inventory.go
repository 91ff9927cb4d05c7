package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
)

// inventory is the subnets that a user can name: Neutron's, and those that only
// the ledger still knows.
type inventory struct {
	session
	cloud *neutron.Cloud  // with the strays among its subnets
	stray map[string]bool // by subnet ID
}

// subnetStatus is what is known of one subnet.
type subnetStatus struct {
	neutron.Choice
	project string
	network neutron.Network
	router  neutron.Router // that it is leaked through, or would be
	trouble leak.Finding   // why it carries no traffic, though it would not be refused
}

// errNotInNeutron is the cause of a stray's refusal.
var errNotInNeutron notInNeutronError

type notInNeutronError struct{}

func (notInNeutronError) Error() string  { return "Neutron's rows do not show the subnet" }
func (notInNeutronError) Reason() string { return "NotInNeutron" }
func (notInNeutronError) Unwrap() error  { return leak.ErrInvalid }

func (s session) inventory(ctx context.Context) (*inventory, error) {
	leaks, err := s.manager.Leaks(ctx)
	if err != nil && !errors.Is(err, leak.ErrLedgerDamaged) { // every subnet's refusal tells of that
		return nil, err
	}
	cloud, err := neutron.Read(ctx, s.nb)
	if err != nil {
		return nil, err
	}
	inv := &inventory{s, cloud, map[string]bool{}}
	inv.addStrays(leaks)
	return inv, nil
}

func (inv *inventory) addStrays(leaks []leak.Leak) {
	for _, l := range leaks {
		if _, known := inv.cloud.Subnets[l.SubnetID]; !known {
			inv.cloud.Subnets[l.SubnetID] = neutron.Subnet{ID: l.SubnetID, CIDR: l.CIDR, NetworkID: l.NetworkID}
			inv.stray[l.SubnetID] = true
		}
	}
}

// ids returns every subnet's ID, in order of address.
func (inv *inventory) ids() []string {
	subnets := inv.cloud.Subnets
	return slices.SortedFunc(maps.Keys(subnets), func(a, b string) int {
		return cmp.Or(wire.ComparePrefixes(subnets[a].CIDR, subnets[b].CIDR), cmp.Compare(a, b))
	})
}

// find returns the IDs of the subnets that a user named, each once.
func (inv *inventory) find(ctx context.Context, refs ...string) ([]string, error) {
	ids := make([]string, len(refs))
	for i, ref := range refs {
		s, err := inv.cloud.Find(ref)
		if errors.Is(err, neutron.ErrNotFound) {
			if err := inv.addEnded(ctx); err != nil {
				return nil, err
			}
			s, err = inv.cloud.Find(ref)
		}
		if err != nil {
			return nil, err
		}
		ids[i] = s.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// addEnded adds the leaks that ended with their network, and whose rows remain.
func (inv *inventory) addEnded(ctx context.Context) error {
	result, err := inv.manager.DryRun().Repair(ctx)
	if err != nil && !errors.As(err, new(*leak.Error)) {
		return err
	}
	inv.addStrays(result.Removed)
	return nil
}

// status returns the status of each of the subnets.
func (inv *inventory) status(ctx context.Context, ids ...string) ([]subnetStatus, error) {
	choices, err := neutron.Choose(ctx, inv.manager, inv.cloud, ids...)
	if err != nil {
		return nil, err
	}
	statuses := make([]subnetStatus, len(ids))
	for i, c := range choices {
		s := inv.cloud.Subnets[ids[i]]
		if embedded(c.Leak) {
			c.Refusal = nil
		} else if inv.stray[s.ID] {
			c.Refusal = &leak.Error{
				SubnetID: s.ID, Cause: errNotInNeutron,
				Problem: "Neutron's rows no longer show it", Remedy: "stop leaking it, or attach it to a router again",
			}
		}
		status := subnetStatus{Choice: c, project: s.ProjectID, network: inv.cloud.Networks[s.NetworkID]}
		status.network.ID = s.NetworkID
		routerID := cmp.Or(c.Leak.RouterID, c.Subnet.Router.ID)
		status.router = neutron.Router{ID: routerID, Name: inv.cloud.Routers[routerID].Name}
		if !embedded(c.Leak) {
			status.trouble = trouble(c.Leak, s, inv.cloud.Routers[routerID])
		}
		statuses[i] = status
	}
	return statuses, nil
}

// embedded reports whether some other host made a leak, of a switch that is not
// Neutron's. Neutron's rows say nothing about it.
func embedded(l leak.Leak) bool { return l.SubnetID != "" && l.Switch != "neutron-"+l.NetworkID }

// trouble judges the router that a subnet is leaked through, or would be. A
// refusal is about the best of its routers, which may be another.
func trouble(l leak.Leak, s neutron.Subnet, r neutron.Router) leak.Finding {
	f := leak.Finding{Severity: leak.Broken, SubnetID: s.ID}
	const again = "; leak it again, which picks a router and address that work"
	switch leaked := l.SubnetID != ""; {
	case leaked && !slices.Contains(s.RouterIDs, l.RouterID):
		f.Code, f.Message = leak.InterfaceMissing, "its router no longer has an interface on it"+again
	case leaked && (l.GatewayLost || !slices.ContainsFunc(r.Gateways, func(g neutron.Gateway) bool { return g.Addr.Addr() == l.NextHop })):
		f.Code, f.Message = leak.GatewayLost, "its router has lost the gateway "+l.NextHop.String()+again
	case r.ID != "" && !r.AdminUp:
		f.Code, f.Message = leak.RouterDown, "its router is disabled, so its traffic is dropped; enable the router"
	}
	return f
}

// refusal returns the subnet's refusal, or else its trouble, in its parts. They
// are empty if it has neither.
func (s subnetStatus) refusal() (reason, problem, remedy string) {
	if s.Refusal == nil {
		problem, remedy, _ = strings.Cut(s.trouble.Message, "; ")
		return string(s.trouble.Code), problem, remedy
	}
	refusal := &leak.Error{Problem: s.Refusal.Error()}
	errors.As(s.Refusal, &refusal)
	return leak.Reason(s.Refusal), refusal.Problem, refusal.Remedy
}
