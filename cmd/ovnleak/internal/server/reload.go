package server

import (
	"context"
	"sync/atomic"
)

// Reloads are the functions that read a server's files again. One that fails must
// leave what it read before in use, and name its file in the error.
type Reloads []func() error

// Load calls read, and adds a function to reloads that calls it again. current returns
// what the last successful call gave, and is safe for concurrent use.
func Load[T any](reloads *Reloads, read func() (T, error)) (current func() T, err error) {
	var latest atomic.Pointer[T]
	reload := func() error {
		value, err := read()
		if err == nil {
			latest.Store(&value)
		}
		return err
	}
	if err := reload(); err != nil {
		return nil, err
	}
	*reloads = append(*reloads, reload)
	return func() T { return *latest.Load() }, nil
}

// reloadOnHangup runs all of the reloads at each hangup, until ctx ends.
func (c *Config) reloadOnHangup(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.Hangups:
		}
		failed := 0
		for _, reload := range c.Reloads {
			if err := reload(); err != nil {
				failed++
				c.Logger.Error("cannot reload a file, so what it held before stays in use", "error", err)
			}
		}
		c.Logger.Info("reloaded", "succeeded", len(c.Reloads)-failed, "failed", failed)
	}
}
