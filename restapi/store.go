package restapi

import (
	"context"
	"errors"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Resolver knows the host's subnets.
type Resolver interface {
	// Subnet returns the subnet with this ID, and whether there is one.
	Subnet(ctx context.Context, id string) (leak.Subnet, bool, error)
	// Subnets returns them all, in any order.
	Subnets(ctx context.Context) ([]leak.Subnet, error)
}

// Store knows the subnets, and keeps their leak_routes flags. [ManagerStore]
// keeps them in OVN. A host that has its own database implements it.
type Store interface {
	Resolver
	// Leaked returns a subnet's flag.
	Leaked(ctx context.Context, id string) (bool, error)
	// LeakedIDs returns the subnets whose flag is set, in any order.
	LeakedIDs(ctx context.Context) ([]string, error)
	// SetLeaked sets a subnet's flag, and returns the subnet and any warnings for
	// the log. Setting the present value should succeed. The client is told of
	// [ErrNotFound], of [ErrPending], and of an error that matches one of
	// package leak's classes, with its text.
	SetLeaked(ctx context.Context, id string, leaked bool) (leak.Subnet, []leak.Finding, error)
}

// The errors of a [Store].
var (
	// ErrNotFound means that there is no such subnet: HTTP 404.
	ErrNotFound = errors.New("no such subnet")
	// ErrPending means that the flag is stored and OVN is behind: HTTP 503,
	// whatever else the error matches.
	ErrPending = errors.New("the change is stored, and OVN does not have it yet; try again")
)

// ManagerStore returns a store in which a subnet's flag is whether m leaks it.
func ManagerStore(m *lifecycle.Manager, subnets Resolver) Store { return managerStore{subnets, m} }

type managerStore struct {
	Resolver
	m *lifecycle.Manager
}

func (s managerStore) Leaked(ctx context.Context, id string) (bool, error) {
	_, leaked, err := s.m.Lookup(ctx, id)
	return leaked, err
}

func (s managerStore) LeakedIDs(ctx context.Context) ([]string, error) {
	leaks, err := s.m.Leaks(ctx)
	ids := make([]string, len(leaks))
	for i, l := range leaks {
		ids[i] = l.SubnetID
	}
	return ids, err
}

func (s managerStore) SetLeaked(ctx context.Context, id string, leaked bool) (leak.Subnet, []leak.Finding, error) {
	var subnet leak.Subnet
	result, err := s.m.Reconcile(ctx, id, func(ctx context.Context) (_ leak.Subnet, _ bool, err error) {
		if subnet, err = resolve(ctx, s, id); err != nil && !leaked {
			// A suspended leak's subnet is often unknown, and the leak would return with it.
			suspended, _ := s.m.Suspended(ctx) // without an answer, the first error stands
			if i := slices.IndexFunc(suspended, func(l leak.Leak) bool { return l.SubnetID == id }); i >= 0 {
				subnet, err = suspended[i].Subnet(), nil
			}
		}
		return subnet, leaked, err
	})
	if refusalStatus(err) != 0 && subnet.ID == id {
		// The rules are for changing the flag, not for keeping it.
		if present, unknown := s.Leaked(ctx, id); unknown == nil && present == leaked {
			return subnet, []leak.Finding{{
				Code: leak.Code(leak.Reason(err)), Severity: leak.Warning, SubnetID: id,
				Message: "leak_routes keeps a value that would now be refused: " + err.Error(),
			}}, nil
		}
	}
	return subnet, result.Warnings, err
}

func resolve(ctx context.Context, r Resolver, id string) (leak.Subnet, error) {
	s, ok, err := r.Subnet(ctx, id)
	if err == nil && !ok {
		err = subnetNotFound(id)
	}
	return s, err
}
