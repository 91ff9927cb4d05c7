package ovsclient

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// keep opens one session after another, until c is closed. It logs the first
// failure of an outage, and then one a minute.
func (c *Conn) keep() {
	ctx, log := c.alive, c.log
	pause := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))
	var complained time.Time
	for {
		s, err := c.reopen(ctx)
		if err == nil {
			log.Info("connected", "server", s.member.String())
			<-s.finished // so that two sessions never deliver to one stream
			pause.Reset()
			complained = time.Time{}
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			log.Warn("disconnected", "server", s.member.String(), "error", context.Cause(s.alive))
		case time.Since(complained) > time.Minute:
			log.Warn("cannot connect; still trying", "error", err)
			complained = time.Now()
		}
		if !sleep(ctx, pause.NextBackOff()) {
			return
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
