package ovsconn

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// keep opens one session after another, until ctx ends. It logs the first
// failure of an outage, and then one a minute.
func (c *Conn) keep(ctx context.Context, log *slog.Logger, open func(context.Context) (*session, error)) {
	pause := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))
	var complained time.Time
	for {
		s, err := open(ctx)
		if err == nil {
			log.Info("connected", "server", s.member.String())
			s.probe(c.timing)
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
