package lifecycle

import (
	"context"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/leak"
)

// WithActor returns a context that names who is behind the calls made with it, such as the
// user of a request. The name goes into the history, and into the origin of each new leak.
// Without one, or with "", the actor is the manager's owner.
//
// A name grants nothing, and is never refused, since that could keep a leak from ending.
// Control characters in it are replaced, and it is cut at [leak.MaxNameLen] bytes.
func WithActor(ctx context.Context, actor string) context.Context {
	return engine.WithActor(ctx, actor)
}

// History returns the latest 1,000 changes to the leaks, the settings and the base, the
// oldest first. With subnet IDs it returns only those among them that are about these
// subnets, which need not exist any more.
func (m *Manager) History(ctx context.Context, subnetIDs ...string) (_ []leak.Change, err error) {
	c := m.begin("History")
	defer c.End(&err)
	if err := validateIDs("a subnet's ID", subnetIDs...); err != nil {
		return nil, err
	}
	state, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	return state.History(subnetIDs...)
}

// Origin returns since when a subnet has been leaked, and by whom, however long ago that
// was. It is zero unless the subnet has a leak, active or suspended.
func (m *Manager) Origin(ctx context.Context, subnetID string) (_ leak.Origin, err error) {
	c := m.begin("Origin")
	defer c.End(&err)
	if err := validateIDs("the subnet's ID", subnetID); err != nil {
		return leak.Origin{}, err
	}
	state, err := c.Current(ctx, subnetID)
	if err != nil {
		return leak.Origin{}, err
	}
	if _, _, err := state.Lookup(subnetID); err != nil {
		return leak.Origin{}, err
	}
	return state.Origin(subnetID), nil
}
