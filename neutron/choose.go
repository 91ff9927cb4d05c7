package neutron

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Choice is how a subnet is leaked, or would be.
type Choice struct {
	Subnet  leak.Subnet // with the router to use
	Leak    leak.Leak
	Leaked  bool
	Refusal error // why Enable would refuse Subnet on its own; nil if it would not
}

// Choose picks a router for each subnet: the one that it is leaked through
// while that can carry the traffic, and else the first of its
// [Cloud.Candidates] that m would accept. It reads twice, however many subnets
// there are. An unknown one is an [ErrNotFound].
func Choose(ctx context.Context, m *lifecycle.Manager, c *Cloud, subnetIDs ...string) ([]Choice, error) {
	if len(subnetIDs) == 0 {
		return nil, nil
	}
	leaks, err := readableLeaks(ctx, m)
	if err != nil {
		return nil, err
	}
	byID := make(map[string]leak.Leak, len(leaks))
	for _, l := range leaks {
		byID[l.SubnetID] = l
	}
	var all []leak.Subnet
	counts := make([]int, len(subnetIDs))
	for i, id := range subnetIDs {
		candidates := c.Candidates(id)
		if len(candidates) == 0 {
			return nil, notFound(id)
		}
		if at := slices.IndexFunc(candidates, func(s leak.Subnet) bool { return s.Router.ID == byID[id].RouterID }); at > 0 &&
			c.handicap(candidates[at]) == c.handicap(candidates[0]) {
			candidates[0], candidates[at] = candidates[at], candidates[0]
		}
		all, counts[i] = append(all, candidates...), len(candidates)
	}
	refusals, err := m.CheckEach(ctx, all...)
	if err != nil {
		return nil, err
	}
	choices := make([]Choice, len(subnetIDs))
	for i, n := range counts {
		best := max(0, slices.IndexFunc(refusals[:n], func(refusal error) bool {
			return refusal == nil || errors.Is(refusal, leak.ErrPartialNetwork) // which is no fault of the router
		}))
		l, leaked := byID[subnetIDs[i]]
		choices[i] = Choice{all[best], l, leaked, refusals[best]}
		all, refusals = all[n:], refusals[n:]
	}
	return choices, nil
}

// readableLeaks leaves it to admission and repair to report a damaged record.
func readableLeaks(ctx context.Context, m *lifecycle.Manager) ([]leak.Leak, error) {
	leaks, err := m.Leaks(ctx)
	if errors.Is(err, leak.ErrLedgerDamaged) {
		return leaks, nil
	}
	return leaks, err
}

// Resolver finds subnets for package restapi. It reads the database on every
// call, unless its manager is following that live. It is safe for concurrent use.
type Resolver struct {
	nb lifecycle.Transactor
	m  *lifecycle.Manager
}

// NewResolver returns a resolver that chooses routers for m.
func NewResolver(nb lifecycle.Transactor, m *lifecycle.Manager) *Resolver { return &Resolver{nb, m} }

// Subnet returns the subnet with exactly this ID, and whether there is one.
func (r *Resolver) Subnet(ctx context.Context, id string) (leak.Subnet, bool, error) {
	c, err := r.read(ctx, id)
	if err != nil {
		return leak.Subnet{}, false, err
	}
	if _, ok := c.Subnets[id]; !ok {
		return leak.Subnet{}, false, nil
	}
	subnets, err := r.resolve(ctx, c, []string{id})
	if err != nil {
		return leak.Subnet{}, false, err
	}
	return subnets[0], true, nil
}

// Subnets returns every subnet, by ascending ID.
func (r *Resolver) Subnets(ctx context.Context) ([]leak.Subnet, error) {
	c, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	return r.resolve(ctx, c, slices.Sorted(maps.Keys(c.Subnets)))
}

// read returns a cloud that is right about these subnets, or without any about all.
func (r *Resolver) read(ctx context.Context, subnetIDs ...string) (*Cloud, error) {
	if e := engine.Of(r.m); e.Live() {
		return Read(ctx, e.Held(subnetIDs))
	}
	return Read(ctx, r.nb)
}

// resolve asks the manager only where there is a choice.
func (r *Resolver) resolve(ctx context.Context, c *Cloud, ids []string) ([]leak.Subnet, error) {
	hasChoice := func(id string) bool { return len(c.Subnets[id].RouterIDs) > 1 }
	choices, err := Choose(ctx, r.m, c, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !hasChoice(id) })...)
	if err != nil {
		return nil, err
	}
	subnets := make([]leak.Subnet, len(ids))
	for i, id := range ids {
		if hasChoice(id) {
			subnets[i], choices = choices[0].Subnet, choices[1:]
		} else {
			subnets[i] = c.Candidates(id)[0]
		}
	}
	return subnets, nil
}
