// Package pace times the passes of a loop that follows a database.
package pace

import (
	"context"
	"time"
)

// WokenInterval is the usual time between passes of a loop that is also woken.
const WokenInterval = 30 * time.Second

const (
	pollInterval = time.Second
	passTimeout  = 2 * time.Minute        // so that a silent server cannot stall the loop
	maxRest      = 500 * time.Millisecond // after a pass, however often it is woken
)

// Loop says when to make a pass, and whom to tell.
type Loop[T any] struct {
	// Interval is the time between passes when nothing wakes the loop. Zero
	// means one second, or with Wake half a minute.
	Interval time.Duration
	Wake     <-chan struct{}
	// Changed also starts a pass, but one that need not look at everything: its
	// sender knows what has changed. Such a pass does not put off the next full one.
	Changed <-chan struct{}

	Pass func(ctx context.Context, everything bool) (T, error)
	Done func(T, error) // after every pass
	Warn func(error)    // after one that failed, unless the last failed the same way
}

// Run makes passes until ctx is done, and returns its error. A pass that fails
// is tried again within a second.
func (l Loop[T]) Run(ctx context.Context) error {
	if l.Interval <= 0 {
		if l.Interval = pollInterval; l.Wake != nil {
			l.Interval = WokenInterval
		}
	}
	var lastErr string
	var next <-chan time.Time
	for everything := true; ; {
		started := time.Now()
		passCtx, cancel := context.WithTimeout(ctx, passTimeout)
		result, err := l.Pass(passCtx, everything)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		l.Done(result, err)
		wait := l.Interval
		if err == nil {
			lastErr = ""
		} else if wait = min(wait, pollInterval); err.Error() != lastErr {
			lastErr = err.Error()
			l.Warn(err)
		}

		if everything || err != nil {
			next = time.After(wait)
		}

		// A busy cloud wakes us without end. Resting as long as the pass took
		// leaves the database time for others. A full pass is the slowest and
		// the rarest, so a known change may cut the pause after it short.
		var urgent <-chan struct{}
		if everything && err == nil {
			urgent = l.Changed
		}
		select {
		case <-time.After(min(time.Since(started), maxRest, wait)):
		case <-urgent:
			everything = false
			continue
		case <-ctx.Done():
		}
		everything = true
		select {
		case <-next:
		case <-l.Changed:
			everything = err != nil
		case _, open := <-l.Wake:
			if !open {
				l.Wake, l.Interval = nil, min(l.Interval, pollInterval)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
