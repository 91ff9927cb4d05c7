package ovsclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
)

// open returns a session with the first member that will do. When the leader is
// wanted, a relay does only if nothing else will: some deployments let their
// clients reach nothing but relays.
func (c *Conn) open(ctx context.Context) (*session, error) {
	var failures dialError
	for _, acceptRelay := range []bool{false, true} {
		for i, m := range c.address.members {
			if acceptRelay && !errors.Is(failures[i], errRelay) {
				continue
			}
			s, err := c.openMember(ctx, m, acceptRelay || len(c.address.members) == 1)
			if err == nil {
				return s, nil
			}
			if errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("no answer: %w", err)
			}
			failures = append(failures, fmt.Errorf("%s: %w", m, err))
			if ctx.Err() != nil {
				return nil, failures
			}
		}
	}
	return nil, failures
}

func (c *Conn) openMember(ctx context.Context, m member, acceptRelay bool) (*session, error) {
	if c.opts.Reconnect || len(c.address.members) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timing.dialTimeout)
		defer cancel()
	}
	conn, err := c.dialMember(ctx, m)
	if err != nil {
		return nil, err
	}
	s := newSession(c.alive, m, c.opts.Database)
	var known status
	s.onStatus = func(updates []byte) (err error) {
		if known, err = known.after(updates); err != nil {
			return err
		}
		return c.judge.check(known, acceptRelay)
	}
	s.run(conn, c.timing, c.opts.Reconnect)
	if err := s.vet(ctx); err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

func (c *Conn) dialMember(ctx context.Context, m member) (net.Conn, error) {
	if m.method != "ssl" {
		return new(net.Dialer).DialContext(ctx, m.method, m.target)
	}
	config, err := loadTLS(c.opts) // each time, so that renewed certificates need no restart
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", m.target)
}

// vet returns why the server will not do, or nil. From then on the server
// reports each change of its status, and the session ends when it no longer does.
func (s *session) vet(ctx context.Context) error {
	// Without this, the server would hang up on us at a schema conversion.
	s.post(nil, "set_db_change_aware", true)
	accepted := make(chan struct{})
	s.post(func(m message) error {
		err := m.refusal()
		if err == nil {
			err = s.onStatus(m.result)
		}
		if err == nil {
			close(accepted)
		}
		return err
	}, "monitor_cond", "_Server", "status", statusRequest(s.database))
	select {
	case <-accepted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.alive.Done():
	}
	switch err := context.Cause(s.alive); {
	case !errors.Is(err, errLost):
		return err
	case s.member.method == "ssl":
		return fmt.Errorf("the server hung up; check that its CA signed our certificate (%w)", err)
	default:
		return fmt.Errorf("the server hung up; check that it speaks OVSDB, and not over ssl: (%w)", err)
	}
}

// dialError holds the failure of each member, and prints on one line.
type dialError []error

func (e dialError) Unwrap() []error { return e }

func (e dialError) Error() string { return strings.ReplaceAll(errors.Join(e...).Error(), "\n", "; ") }
