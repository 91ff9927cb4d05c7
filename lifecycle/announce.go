package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// Announcements returns the routes that a host's own BGP should announce in [leak.External]
// mode, by ascending subnet ID. It leaves out a leak whose gateway is lost, whether the
// ledger or only the rows say so. If some records cannot be read, it returns the rest and
// an [leak.ErrLedgerDamaged].
//
// It answers in the other modes too, so that a host can announce before it changes mode.
func (m *Manager) Announcements(ctx context.Context) (_ []leak.Announcement, err error) {
	c := m.begin("Announcements")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	return state.Announcements()
}

// WatchAnnouncements calls announce with all of [Manager.Announcements], at first and
// whenever they change, until ctx ends. It returns ctx's error. It writes nothing, so it
// may run on every node, with or without [Manager.Run], and it hears of changes as Run does.
//
// If announce fails, it is called again within a second. While the database is away or its
// ledger has vanished, announce is not called, so the routes stay as they are. Failures go
// to [Config.Logger].
func (m *Manager) WatchAnnouncements(ctx context.Context, announce func(context.Context, []leak.Announcement) error) error {
	if announce == nil {
		return errNil("announce")
	}
	e := engine.Of(m)
	loop := pace.Loop[bool]{
		Interval: pace.WokenInterval, Done: func(bool, error) {},
		Warn: func(err error) {
			e.Config().Logger.WarnContext(ctx, "cannot follow the leaks; trying again", "error", err)
		},
	}
	var told []leak.Announcement
	upToDate, hadLedger := false, false
	const waiting = true // any router may be on some leak's way, so every change of topology wakes it
	return engine.Run(ctx, e, loop, func(ctx context.Context, _ planner.Concern) (_, _ bool, err error) {
		c := m.begin("WatchAnnouncements")
		defer c.End(&err)
		state, err := c.Read(ctx)
		if err != nil {
			return false, waiting, err
		}
		if hadLedger = hadLedger || state.HasLedger(); hadLedger && !state.HasLedger() {
			return false, waiting, finding.Refusal(leak.ErrLedgerLost, "restore it, or restart this if that was meant", "the ledger has vanished")
		}
		routes, damage := state.Announcements()
		if _, err := state.Settings(); err != nil || damage != nil && !errors.Is(damage, leak.ErrLedgerDamaged) {
			return false, waiting, damage
		}
		if !upToDate || !slices.Equal(routes, told) {
			err = announce(ctx, slices.Clone(routes))
			told, upToDate = routes, err == nil
		}
		return false, waiting, cmp.Or(err, damage)
	})
}
