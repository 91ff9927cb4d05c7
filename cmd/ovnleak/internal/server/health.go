package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

const (
	// A database that freezes is noticed within the sum of these.
	probeEvery  = 2 * time.Second
	probeWithin = 5 * time.Second

	// maxContended is how many passes in a row may lose their race to other writers. A
	// busy database is a working one, but not if the follower never gets its turn.
	maxContended = 2
)

// health decides readiness: there is a connection, the database answers on it, and the
// follower's latest pass succeeded.
type health struct {
	connected func() bool
	asked     atomic.Pointer[time.Time] // when the oldest unanswered probe was sent; nil if there is none
	lastPass  atomic.Pointer[error]     // nil before the first
	contended int                       // passes in a row; only the follower's goroutine uses it

	superseded atomic.Bool // Neutron has leak_routes itself, so the follower has stopped
}

func (h *health) observePass(err error) {
	if !errors.Is(err, lifecycle.ErrContended) {
		h.contended = 0
	} else if h.contended++; h.contended <= maxContended {
		err = nil
	}
	h.lastPass.Store(&err)
}

// probe sends empty transactions until ctx ends. The connection has a watchdog of its own,
// but that is far more patient, because a new connection may have to load every row again.
func (h *health) probe(ctx context.Context, db lifecycle.Transactor) {
	for {
		now := time.Now()
		h.asked.CompareAndSwap(nil, &now)
		pause := probeEvery / 10
		if _, err := db.Transact(ctx); err == nil {
			h.asked.Store(nil)
			pause = probeEvery
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// problem says why the server is not ready, or is empty. Anyone can read it, so
// it holds no error's text.
func (h *health) problem() string {
	switch last, asked := h.lastPass.Load(), h.asked.Load(); {
	case h.superseded.Load():
		return "Neutron has leak_routes itself, so the follower has stopped; see the log"
	case !h.connected():
		return "no connection to the Northbound database"
	case asked != nil && time.Since(*asked) > probeWithin:
		return "the Northbound database does not answer"
	case last == nil:
		return "the follower has not finished its first pass"
	case *last != nil:
		return fmt.Sprintf("the follower's latest pass failed (%s); see the log", leak.Reason(*last))
	}
	return ""
}

func (h *health) serveReady(w http.ResponseWriter, r *http.Request) {
	if problem := h.problem(); problem != "" {
		http.Error(w, "not ready: "+problem, http.StatusServiceUnavailable)
		return
	}
	serveLive(w, r)
}

func serveLive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
