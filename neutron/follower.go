package neutron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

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
	// OnPass, if set, is called by Run after every pass.
	OnPass func(Pass, error)
}

// Pass is what one look at the database did.
type Pass struct {
	Leaks   []leak.Leak        // as they are afterwards; nil if it failed
	Results []lifecycle.Result // of the calls that changed something
}

// Follower keeps leaks in step with Neutron: it ends those whose interface,
// router or network is gone, follows gateways, and restores wiped rows. While
// nothing changes it writes nothing. Any number can follow one database.
//
// It sees states, not history, so it misses an interface that is removed and
// added again between two passes. That leak stays.
type Follower struct {
	nb  lifecycle.Transactor
	m   *lifecycle.Manager
	cfg FollowerConfig
}

const (
	pollInterval  = time.Second
	wokenInterval = 30 * time.Second
	passTimeout   = 2 * time.Minute        // so that a silent server cannot stall Run
	maxRest       = 500 * time.Millisecond // after a pass, however often it is woken
)

// NewFollower returns a follower that reads nb and writes through m.
func NewFollower(nb lifecycle.Transactor, m *lifecycle.Manager, cfg FollowerConfig) *Follower {
	if cfg.Interval <= 0 {
		if cfg.Interval = pollInterval; cfg.Wake != nil {
			cfg.Interval = wokenInterval
		}
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Follower{nb, m, cfg}
}

// Run makes passes until ctx is done, and returns its error. A pass that fails
// is tried again within a second.
func (f *Follower) Run(ctx context.Context) error {
	wake, interval := f.cfg.Wake, f.cfg.Interval
	var lastErr string
	for {
		started := time.Now()
		passCtx, cancel := context.WithTimeout(ctx, passTimeout)
		pass, err := f.Follow(passCtx)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if f.cfg.OnPass != nil {
			f.cfg.OnPass(pass, err)
		}
		wait := interval
		if err == nil {
			lastErr = ""
		} else if wait = min(wait, pollInterval); err.Error() != lastErr {
			lastErr = err.Error()
			f.cfg.Logger.WarnContext(ctx, "cannot follow Neutron; trying again", "error", err)
		}

		// A busy cloud wakes us without end. Resting as long as the pass took
		// leaves the database time for others.
		next := time.After(wait)
		select {
		case <-time.After(min(time.Since(started), maxRest, wait)):
		case <-ctx.Done():
		}
		select {
		case <-next:
		case _, open := <-wake:
			if !open {
				wake, interval = nil, min(interval, pollInterval)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Follow makes one pass. If it cannot read the whole cloud, it changes nothing.
func (f *Follower) Follow(ctx context.Context) (Pass, error) {
	// The leaks come first, so that none is judged by a cloud older than itself.
	leaks, err := readableLeaks(ctx, f.m)
	if err != nil {
		return Pass{}, err
	}
	var events []lifecycle.Event
	if len(leaks) > 0 {
		cloud, err := readRouting(ctx, f.nb)
		if err != nil {
			return Pass{}, err
		}
		events = cloud.events(leaks)
	}
	var pass Pass
	var errs []error
	for _, e := range events {
		errs = append(errs, f.ifNeeded(ctx, &pass, func(m *lifecycle.Manager) (lifecycle.Result, error) { return m.Handle(ctx, e) }))
	}
	if err := errors.Join(errs...); err != nil {
		return pass, err // a repair could restore a route that should have gone
	}
	if err := f.ifNeeded(ctx, &pass, func(m *lifecycle.Manager) (lifecycle.Result, error) { return m.Repair(ctx) }); err != nil {
		return pass, err
	}
	if len(pass.Results) > 0 {
		leaks, err = readableLeaks(ctx, f.m)
	}
	pass.Leaks = leaks
	return pass, err
}

// ifNeeded makes a call if a dry run shows that it would change something.
// Otherwise even a call that changes nothing may write a fence.
func (f *Follower) ifNeeded(ctx context.Context, pass *Pass, call func(*lifecycle.Manager) (lifecycle.Result, error)) error {
	res, err := call(f.m.DryRun())
	if err != nil || res.Plan.Empty() {
		return err
	}
	if res, err = call(f.m); err != nil || res.Plan.Empty() {
		return err
	}
	pass.Results = append(pass.Results, res)
	for _, l := range res.Removed {
		f.cfg.Logger.InfoContext(ctx, "leak ended", "subnet", l.SubnetID, "cidr", l.CIDR)
	}
	for _, l := range res.Changed {
		f.cfg.Logger.InfoContext(ctx, "leak changed", "subnet", l.SubnetID, "next_hop", l.NextHop, "gateway_lost", l.GatewayLost)
	}
	for _, w := range res.Warnings {
		f.cfg.Logger.WarnContext(ctx, "finding", "code", w.Code, "subnet", w.SubnetID, "detail", w.Message)
	}
	return nil
}
