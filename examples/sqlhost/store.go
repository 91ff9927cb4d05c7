package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// store is the restapi.Store: it keeps leak_routes in SQL, and fires the subnet handlers.
type store struct{ *plugin }

func (s store) Lookup(ctx context.Context, id string) (leak.Leak, bool, error) {
	subnet, leaked, err := s.db.leakedSubnet(ctx, id)
	return asLeak(subnet), leaked, err
}

func (s store) Leaks(ctx context.Context) (leaks []leak.Leak, err error) {
	subnets, err := s.db.leakedSubnets(ctx)
	for _, subnet := range subnets {
		leaks = append(leaks, asLeak(subnet))
	}
	return leaks, err
}

// Reconcile serves a PUT. Success means that SQL and OVN both have the value,
// and a refusal that neither has.
func (s store) Reconcile(ctx context.Context, id string, want func(context.Context) (leak.Subnet, bool, error)) (lifecycle.Result, error) {
	var turnedOn bool
	err := s.db.inTx(ctx, func(ctx context.Context) error {
		subnet, leaked, err := want(ctx)
		if err != nil {
			return err
		}
		if _, was, err := s.db.leakedSubnet(ctx, id); err != nil || was == leaked {
			return err
		}
		turnedOn = leaked
		return s.subnetPrecommitUpdate(ctx, subnet, leaked)
	})
	if err != nil {
		return lifecycle.Result{}, err
	}

	// This runs even if the flag did not change, so a retry finishes the work.
	result, err := s.subnetAfterUpdate(ctx, id)
	var refusal *leak.Error
	switch {
	case err == nil:
		return result, nil
	case turnedOn && errors.As(err, &refusal):
		// OVN knows what SQL cannot: a missing switch, or someone else's route.
		// Left set, the flag would leak the subnet by surprise once that changed.
		if err = s.takeBack(ctx, id); err == nil {
			return result, refusal
		}
	}
	// The flag stays, and OVN is behind. The cause goes as text, because restapi
	// answers 200 to a refusal when the flag has the value that was asked for.
	return result, fmt.Errorf("%w: SQL committed, but: %s", lifecycle.ErrOutcomeUnknown, err.Error())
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
