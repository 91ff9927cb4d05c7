package server

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// health decides readiness: there is a connection, and the follower's latest
// pass succeeded.
type health struct {
	connected func() bool
	lastPass  atomic.Pointer[error] // nil before the first
}

func (h *health) observePass(err error) {
	if errors.Is(err, lifecycle.ErrContended) {
		err = nil // a busy database is a working one
	}
	h.lastPass.Store(&err)
}

// problem says why the server is not ready, or is empty. Anyone can read it, so
// it holds no error's text.
func (h *health) problem() string {
	switch last := h.lastPass.Load(); {
	case !h.connected():
		return "no connection to the Northbound database"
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
