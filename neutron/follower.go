package neutron

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// FollowerConfig tunes a [Follower]. The zero value polls every second.
type FollowerConfig struct {
	// Interval is the time between passes when nothing wakes the follower.
	// Zero means one second, or with Wake half a minute.
	Interval time.Duration
	// Wake starts a pass at once. See [Watched].
	Wake <-chan struct{}
	// Logger gets a line for each change and each failed pass. Nil discards them.
	Logger *slog.Logger
	// Observe, if set, is called by Run after every pass.
	Observe func(Pass, error)
}

// Pass is what one look at the database did. It is empty for one that failed.
type Pass struct {
	Result lifecycle.Result
	Leaks  []leak.Leak // as they are afterwards
	// Misrouted tells of the leaks whose lost gateway address someone else now
	// holds. [leak.Settings.DiscardWithoutGateway] prevents that.
	Misrouted []leak.Finding
}

// Follower keeps leaks in step with Neutron: it ends those whose interface,
// router or network is gone, follows gateways and their chassis, and restores wiped rows. While
// nothing changes it writes nothing. Any number can follow one database.
//
// It sees states, not history, so it misses an interface that is removed and
// added again between two passes. That leak stays.
type Follower struct {
	nb  lifecycle.Transactor
	m   *lifecycle.Manager
	cfg FollowerConfig
}

// NewFollower returns a follower that reads nb and writes through m.
func NewFollower(nb lifecycle.Transactor, m *lifecycle.Manager, cfg FollowerConfig) *Follower {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Follower{nb, m, cfg}
}

// Run makes passes until ctx is done, and returns its error. A pass that fails
// is tried again within a second.
func (f *Follower) Run(ctx context.Context) error {
	var misrouted []leak.Finding
	return pace.Loop[Pass]{
		Interval: f.cfg.Interval, Wake: f.cfg.Wake,
		Pass: func(ctx context.Context) (Pass, error) { return f.pass(ctx, true) },
		Warn: func(err error) { f.cfg.Logger.WarnContext(ctx, "cannot follow Neutron; trying again", "error", err) },
		Done: func(pass Pass, err error) {
			if err == nil && !slices.Equal(misrouted, pass.Misrouted) {
				misrouted = pass.Misrouted
				f.logFindings(ctx, slog.LevelError, misrouted)
			}
			if f.cfg.Observe != nil {
				f.cfg.Observe(pass, err)
			}
		},
	}.Run(ctx)
}

// RunOnce makes one pass, in one transaction. If it cannot read the whole cloud,
// it changes nothing.
func (f *Follower) RunOnce(ctx context.Context) (Pass, error) { return f.pass(ctx, false) }

func (f *Follower) pass(ctx context.Context, moreWillFollow bool) (pass Pass, err error) {
	if err := f.m.Ping(ctx); err != nil {
		return Pass{}, err
	}
	missed := func(ctx context.Context, leaks []leak.Leak) ([]lifecycle.Event, error) {
		if pass.Leaks = leaks; len(leaks) == 0 {
			return nil, nil
		}
		cloud, err := readRouting(ctx, f.nb) // after the leaks, so that none is judged by an older cloud
		if err != nil {
			return nil, err
		}
		return cloud.events(leaks), nil
	}
	// A dry run comes first, since even a call that changes nothing may write a fence.
	if pass.Result, err = f.m.DryRun().CatchUp(ctx, missed); err == nil && !pass.Result.Plan.Empty() {
		if pass.Result, err = f.m.CatchUp(ctx, missed); err == nil {
			if moreWillFollow {
				pass.Result.Warnings = finding.Followed(pass.Result.Warnings)
			}
			f.logChanges(ctx, pass.Result)
			pass.Leaks, err = readableLeaks(ctx, f.m)
		}
	}
	if err == nil && slices.ContainsFunc(pass.Leaks, func(l leak.Leak) bool { return l.GatewayLost }) {
		pass.Misrouted, err = f.m.Audit(ctx)
		pass.Misrouted = slices.DeleteFunc(pass.Misrouted, func(f leak.Finding) bool { return f.Code != leak.NextHopTaken })
	}
	if err != nil {
		return Pass{}, err
	}
	return pass, nil
}

func (f *Follower) logChanges(ctx context.Context, res lifecycle.Result) {
	for _, l := range res.Removed {
		f.cfg.Logger.InfoContext(ctx, "leak ended", "subnet", l.SubnetID, "cidr", l.CIDR)
	}
	for _, l := range res.Changed {
		f.cfg.Logger.InfoContext(ctx, "leak changed", "subnet", l.SubnetID, "next_hop", l.NextHop, "gateway_lost", l.GatewayLost)
	}
	f.logFindings(ctx, slog.LevelWarn, res.Warnings)
}

func (f *Follower) logFindings(ctx context.Context, level slog.Level, findings []leak.Finding) {
	for _, w := range findings {
		f.cfg.Logger.Log(ctx, level, "finding", "code", w.Code, "subnet", w.SubnetID, "detail", w.Message)
	}
}
