package ovsconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// session is one connection to one server, from its opening to its loss.
//
// Each has a libovsdb client of its own, without that library's reconnection,
// which Close cannot stop, or its inactivity check, which can panic. The price
// is that its watch on the leader leaves one idle goroutine behind each session.
type session struct {
	client client.Client
	member member

	alive context.Context // its cause says why the session ended
	end   context.CancelCauseFunc
}

var errLost = errors.New("the connection was lost")

// newSession takes charge of a connected client, and closes it when the
// session or ctx ends.
func newSession(ctx context.Context, c client.Client, m member) *session {
	s := &session{client: c, member: m}
	s.alive, s.end = context.WithCancelCause(ctx)
	go func() {
		select {
		case <-c.DisconnectNotify():
			s.end(errLost)
		case <-s.alive.Done():
		}
		c.Close()
	}()
	return s
}

// transact returns when the server answers, or when ctx or the session ends.
func (s *session) transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()

	results, err := abandonable(call, func() ([]ovsdb.OperationResult, error) { return s.client.Transact(call, ops...) })
	if broken(err) {
		s.end(errLost) // libovsdb's notice comes later, or never if nobody is waiting for it
	}
	switch {
	case err == nil:
		return results, nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case s.alive.Err() != nil:
		err = context.Cause(s.alive)
	}
	return nil, fmt.Errorf("%s: %w", s.member, err)
}

// broken reports whether err means that its connection is of no more use.
func broken(err error) bool {
	var socket *net.OpError
	return errors.Is(err, client.ErrNotConnected) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &socket)
}

// probe sends empty transactions until the session ends, and ends it when one
// gets no answer.
func (s *session) probe(t timing) {
	for sleep(s.alive, t.probeEvery) {
		ctx, cancel := context.WithTimeout(s.alive, t.probeTimeout)
		_, err := s.transact(ctx)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			s.end(fmt.Errorf("the server did not answer for %v", t.probeTimeout))
		case err != nil:
			s.end(errLost)
		}
	}
}

// abandonable returns what f does, unless ctx ends first. libovsdb ignores its
// context while it waits for a lock, or writes to a peer that does not read.
func abandonable[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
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
