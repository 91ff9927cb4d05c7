package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheRestAfterAFullPassGivesWayToAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const work = 100 * time.Millisecond
		ctx, cancel := context.WithCancel(t.Context())
		changed, start := make(chan struct{}, 1), time.Now()
		var began []time.Duration
		var full []bool
		err := Loop[int]{Changed: changed, Done: func(int, error) {}, Pass: func(_ context.Context, everything bool) (int, error) {
			if began, full = append(began, time.Since(start)), append(full, everything); len(began) == 3 {
				cancel()
			}
			changed <- struct{}{}
			time.Sleep(work)
			return 0, nil
		}}.Run(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, []time.Duration{0, work, 3 * work}, began)
		assert.Equal(t, []bool{true, false, false}, full)
	})
}
