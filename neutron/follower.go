package neutron

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// FollowerConfig tunes a [Follower]. The zero value is ready to use.
type FollowerConfig struct {
	// Interval is the time between passes when nothing wakes the follower.
	// Zero means one second, or half a minute with Wake or a database that streams.
	Interval time.Duration
	// Wake starts a pass at once. See [Watched].
	Wake <-chan struct{}
	// Logger gets a line for each change and each failed pass. With nil, the
	// changes go to the manager's logger.
	Logger *slog.Logger
	// Observe, if set, is called by Run after every pass.
	Observe func(Pass, error)
}

// Pass is what one look at the database did. It is empty for one that failed.
type Pass struct {
	Result lifecycle.Result
	Leaks  []leak.Leak // as they are afterwards
	// Suspended are the leaks that wait for their switch or router to return.
	Suspended []leak.Leak
	// Misrouted tells of the leaks whose lost gateway address someone else now
	// holds. [leak.Settings.DiscardWithoutGateway] prevents that.
	Misrouted []leak.Finding
}

// Follower keeps leaks in step with Neutron. It ends those whose interface was removed,
// follows gateways and their chassis, and restores wiped rows. While nothing changes it
// writes nothing. Any number can follow one database.
//
// It suspends a leak whose router or network has vanished, and resumes it if the same
// subnet, CIDR, network and router are all back within seven days.
//
// It also follows the gateways of leaks that have the IDs which [lifecycle.Manager.Discover]
// gives. Of those, it suspends its manager's own while their router does not lead to their
// switch. Any other host's leak only has its rows repaired.
//
// It sees states, not history, so it misses an interface that is removed and
// added again between two passes. That leak stays.
type Follower struct {
	nb  lifecycle.Transactor
	m   *lifecycle.Manager
	cfg FollowerConfig

	changeLog *slog.Logger // nil leaves the changes to the manager's logger
}

// NewFollower returns a follower that reads nb and writes through m.
func NewFollower(nb lifecycle.Transactor, m *lifecycle.Manager, cfg FollowerConfig) *Follower {
	changeLog := cfg.Logger
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Follower{nb, m, cfg, changeLog}
}

// Run makes passes until ctx is done, and returns its error. A pass that fails
// is tried again within a second.
//
// It takes the place of [lifecycle.Manager.Run]. Like that, it follows the database live
// if the manager's Transactor streams, and puts back a ledger that vanishes.
// In the history its actor is "ovnleak-follower", unless ctx names another.
func (f *Follower) Run(ctx context.Context) error {
	ctx = lifecycle.WithActor(ctx, cmp.Or(engine.Actor(ctx), "ovnleak-follower"))
	var misrouted []leak.Finding
	loop := pace.Loop[Pass]{
		Interval: f.cfg.Interval, Wake: f.cfg.Wake,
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
	}
	return engine.Run(ctx, engine.Of(f.m), loop, func(ctx context.Context, concern planner.Concern) (Pass, bool, error) {
		pass, err := f.pass(ctx, concern, finding.Followed)
		return pass, len(pass.Suspended) > 0, err
	})
}

// RunOnce makes one pass, in one transaction. If it cannot read the whole cloud,
// it changes nothing.
func (f *Follower) RunOnce(ctx context.Context) (Pass, error) {
	return f.pass(ctx, planner.Concern{All: true}, slices.Clone)
}

// pass follows the leaks that are concerned. relevant picks the warnings to report.
func (f *Follower) pass(ctx context.Context, concern planner.Concern, relevant func([]leak.Finding) []leak.Finding) (Pass, error) {
	result, state, err := engine.Of(f.m).Change(ctx, "CatchUp", engine.InLoop, func(ctx context.Context, state *planner.State) (engine.Intent, error) {
		return f.intent(ctx, state, concern)
	})
	if err != nil {
		return Pass{}, err
	}
	pass := Pass{Result: lifecycle.Result(result), Suspended: planner.LeaksOf(state.Suspended())}
	pass.Result.Warnings = relevant(result.Warnings)
	pass.Leaks, _ = state.Leaks() // the repair has told of any that cannot be read
	if !result.Plan.Empty() {
		f.logFindings(ctx, slog.LevelWarn, pass.Result.Warnings)
	}
	if slices.ContainsFunc(pass.Leaks, func(l leak.Leak) bool { return l.GatewayLost }) {
		if pass.Misrouted, err = f.m.Audit(ctx); err != nil {
			return Pass{}, err
		}
		pass.Misrouted = slices.DeleteFunc(pass.Misrouted, func(f leak.Finding) bool { return f.Code != leak.NextHopTaken })
	}
	return pass, nil
}

func (f *Follower) logFindings(ctx context.Context, level slog.Level, findings []leak.Finding) {
	for _, w := range findings {
		f.cfg.Logger.Log(ctx, level, "finding", "code", w.Code, "subnet", w.SubnetID, "detail", w.Message)
	}
}
