package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/restapi"
)

// store is the restapi.Store: it keeps leak_routes in SQL, and fires the subnet handlers.
type store struct{ *plugin }

func (s store) Subnet(ctx context.Context, id string) (leak.Subnet, bool, error) {
	return s.db.subnet(ctx, id)
}

func (s store) Subnets(ctx context.Context) ([]leak.Subnet, error) {
	return s.db.subnetsWhere(ctx, "true")
}

func (s store) Leaked(ctx context.Context, id string) (bool, error) {
	_, leaked, err := s.db.leakedSubnet(ctx, id)
	return leaked, err
}

func (s store) LeakedIDs(ctx context.Context) (ids []string, err error) {
	subnets, err := s.db.leakedSubnets(ctx)
	for _, subnet := range subnets {
		ids = append(ids, subnet.ID)
	}
	return ids, err
}

// SetLeaked serves a PUT. Success means that SQL and OVN both have the value,
// and a refusal that neither has.
func (s store) SetLeaked(ctx context.Context, id string, leaked bool) (subnet leak.Subnet, _ []leak.Finding, err error) {
	var turnedOn bool
	err = s.db.inTx(ctx, func(ctx context.Context) (err error) {
		var found bool
		if subnet, found, err = s.Subnet(ctx, id); !found {
			return cmp.Or(err, restapi.ErrNotFound)
		}
		if was, err := s.Leaked(ctx, id); err != nil || was == leaked {
			return err
		}
		turnedOn = leaked
		return s.subnetPrecommitUpdate(ctx, subnet, leaked)
	})
	if err != nil {
		return subnet, nil, err
	}

	// This runs even if the flag did not change, so a retry finishes the work.
	result, err := s.subnetAfterUpdate(ctx, id)
	var refusal *leak.Error
	switch {
	case err == nil:
		return subnet, result.Warnings, nil
	case turnedOn && errors.As(err, &refusal):
		// OVN knows what SQL cannot: a missing switch, or someone else's route.
		// Left set, the flag would leak the subnet by surprise once that changed.
		if err = s.takeBack(ctx, id); err == nil {
			return subnet, nil, refusal
		}
	}
	return subnet, nil, fmt.Errorf("%w: %w", restapi.ErrPending, err)
}

// takeBack clears a flag that OVN refused, and undoes any sync that saw it set.
func (s store) takeBack(ctx context.Context, id string) error {
	if err := s.db.setFlag(context.WithoutCancel(ctx), id, false); err != nil {
		return err
	}
	if _, err := s.follow(ctx, id); err != nil {
		s.log.ErrorContext(ctx, "OVN may be behind SQL until the next sync", "subnet", id, "error", err)
	}
	return nil
}
