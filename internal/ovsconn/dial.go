package ovsconn

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

var errDeposed = errors.New("the server is no longer its cluster's leader")

// open returns a session with the first member that will do. changed is called
// for each update of a monitor_cond that the caller then starts.
func (c *Conn) open(ctx context.Context, changed func()) (*session, error) {
	var failures dialError
	for _, m := range c.address.members {
		s, err := c.openMember(ctx, m, changed)
		if err == nil {
			return s, nil
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no answer: %w", err)
		}
		failures = append(failures, fmt.Errorf("%s: %w", m, err))
		if ctx.Err() != nil {
			break
		}
	}
	return nil, failures
}

func (c *Conn) openMember(ctx context.Context, m member, changed func()) (*session, error) {
	if c.opts.Reconnect || len(c.address.members) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timing.dialTimeout)
		defer cancel()
	}
	conn, err := c.dialMember(ctx, m)
	if err != nil {
		return nil, err
	}
	s := newSession(c.alive, conn, m, c.opts.Database, func(n message) error {
		var status statusUpdate
		switch {
		case n.Method == "update2":
			changed()
		case n.Method == "update" && len(n.Params) == 2:
			if err := json.Unmarshal(n.Params[1], &status); err != nil {
				return err
			}
		}
		if _, err := c.judge(status); err != nil {
			return errDeposed
		}
		return nil
	})
	if err := c.vet(ctx, s); err != nil {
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

// statusUpdate is what a server says of its own databases, by row.
type statusUpdate struct {
	Database map[string]struct{ New ovsdb.Row }
}

// vet reports whether a server will do, and has it say when that changes.
func (c *Conn) vet(ctx context.Context, s *session) error {
	var status statusUpdate
	request := map[string]ovsdb.MonitorRequest{"Database": {Columns: []string{"name", "model", "leader", "cid"}}}
	switch err := s.call(ctx, &status, "monitor", "_Server", "status", request); {
	case errors.Is(err, errLost) && s.member.method == "ssl":
		return fmt.Errorf("the server hung up; check that its CA signed our certificate (%w)", err)
	case errors.Is(err, errLost):
		return fmt.Errorf("the server hung up; check that it speaks OVSDB, and not over ssl: (%w)", err)
	case err != nil:
		return err
	}
	found, err := c.judge(status)
	if !found {
		return fmt.Errorf("database %s not found", c.opts.Database)
	}
	return err
}

// judge reports whether status tells of our database, and why its server will not do.
func (c *Conn) judge(status statusUpdate) (found bool, _ error) {
	for _, update := range status.Database {
		switch row := wire.Row(update.New); {
		case row.String("name") != c.opts.Database:
		case c.address.cluster != "" && row.String("cid") != c.address.cluster:
			return true, fmt.Errorf("it is not a member of cluster %s", c.address.cluster)
		case !c.opts.AnyMember && row.String("model") == "clustered" && !row.Bool("leader", false):
			return true, errors.New("it is not its cluster's leader; list every member, with commas between")
		default:
			return true, nil
		}
	}
	return false, nil
}

// dialError holds the failure of each member, and prints on one line.
type dialError []error

func (e dialError) Unwrap() []error { return e }

func (e dialError) Error() string { return strings.ReplaceAll(errors.Join(e...).Error(), "\n", "; ") }
