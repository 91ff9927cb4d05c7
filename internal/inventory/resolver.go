package inventory

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// Resolver is a [neutron.Resolver] that also knows the plain subnets.
type Resolver struct {
	neutrons *neutron.Resolver
	manager  *lifecycle.Manager
}

// NewResolver returns a resolver that chooses routers for m.
func NewResolver(db lifecycle.Transactor, m *lifecycle.Manager) Resolver {
	return Resolver{neutron.NewResolver(db, m), m}
}

// Subnet returns the subnet with exactly this ID, and whether there is one.
func (r Resolver) Subnet(ctx context.Context, id string) (leak.Subnet, bool, error) {
	if discover.SwitchOf(id) == "" {
		return r.neutrons.Subnet(ctx, id)
	}
	subnets, _, err := r.plain(ctx, onSwitchOf(id))
	if i := slices.IndexFunc(subnets, func(s leak.Subnet) bool { return s.ID == id }); i >= 0 {
		return subnets[i], true, nil
	}
	return leak.Subnet{}, false, err
}

// Subnets returns every subnet: Neutron's, and then the plain ones.
func (r Resolver) Subnets(ctx context.Context) ([]leak.Subnet, error) {
	subnets, err := r.neutrons.Subnets(ctx)
	if err != nil {
		return nil, err
	}
	plain, _, err := r.plain(ctx, func(rows *nb.Snapshot) []*nb.Row { return rows.Table(wire.Switch) })
	return append(subnets, plain...), err
}

// Explain returns a better reason, if there is one, for a refusal to leak a subnet that
// the resolver gave no router.
func (r Resolver) Explain(ctx context.Context, id string, refusal error) error {
	if errors.Is(refusal, leak.ErrNoRouter) && discover.SwitchOf(id) != "" {
		if _, undecided, _ := r.plain(ctx, onSwitchOf(id)); undecided[id] != nil {
			return undecided[id]
		}
	}
	return refusal
}

func onSwitchOf(id string) func(*nb.Snapshot) []*nb.Row {
	return func(rows *nb.Snapshot) []*nb.Row { return rows.Named(wire.Switch, discover.SwitchOf(id)) }
}

// plain returns the plain subnets of some switches. One that is undecided has no router.
func (r Resolver) plain(ctx context.Context, switches func(*nb.Snapshot) []*nb.Row) (subnets []leak.Subnet, _ Undecided, _ error) {
	state, err := engine.Of(r.manager).State(ctx)
	if err != nil {
		return nil, nil, err
	}
	cloud := &neutron.Cloud{Networks: map[string]neutron.Network{}, Subnets: map[string]neutron.Subnet{}, Routers: map[string]neutron.Router{}}
	undecided := addPlain(cloud, state, switches(state.Rows()))
	choices, err := neutron.Choose(ctx, r.manager, cloud, slices.Sorted(maps.Keys(cloud.Subnets))...)
	for _, c := range choices {
		if undecided[c.Subnet.ID] != nil {
			c.Subnet.Router = leak.Router{}
		}
		subnets = append(subnets, c.Subnet)
	}
	return subnets, undecided, err
}
