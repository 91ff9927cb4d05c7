package ovsclient

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// A watchdog reads from a server, and gives up on one that has fallen silent.
//
// Any byte is a sign of life, because the answer to a probe queues behind a
// large reply. Only time spent waiting in Read counts as silence, so a slow
// consumer of a stream is never held against the server.
type watchdog struct {
	conn   net.Conn
	timing timing
	probe  func() // asks the server for an echo, and does not wait; nil waits for ever
}

func (w *watchdog) Read(p []byte) (int, error) {
	if w.probe == nil {
		return w.conn.Read(p)
	}
	n, err := w.readWithin(p, w.timing.probeAfter)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.probe()
		n, err = w.readWithin(p, w.timing.probeTimeout)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the server did not answer for %v", w.timing.probeTimeout)
	}
	return n, err
}

func (w *watchdog) readWithin(p []byte, d time.Duration) (int, error) {
	if err := w.conn.SetReadDeadline(time.Now().Add(d)); err != nil {
		return 0, err
	}
	n, err := w.conn.Read(p)
	if n > 0 {
		return n, nil // an error that lasts comes again with the next read
	}
	return 0, err
}
