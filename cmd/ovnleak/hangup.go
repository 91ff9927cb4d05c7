package main

import (
	"os"
	"os/signal"
	"syscall"
)

// catchHangups keeps SIGHUP from ending the process until stop is called. A daemon with
// nothing to reload need not read the channel. It does not use signal.Ignore, which
// the programs that it starts would inherit.
func catchHangups() (hangups <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	return caught, func() { signal.Stop(caught) }
}
