package ovsconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// open returns a session with the first member that will do. Its client can
// monitor the given tables, and run any operation on any table.
func (c *Conn) open(ctx context.Context, tables map[string]model.Model) (*session, error) {
	var failures dialError
	for _, m := range c.address.members {
		s, err := c.openMember(ctx, m, tables)
		if err == nil {
			return s, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", m, err))
		if ctx.Err() != nil {
			break
		}
	}
	return nil, failures
}

func (c *Conn) openMember(ctx context.Context, m member, tables map[string]model.Model) (*session, error) {
	if c.opts.Reconnect || len(c.address.members) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timing.dialTimeout)
		defer cancel()
	}
	if c.address.cluster != "" {
		if err := c.checkCluster(ctx, m); err != nil {
			return nil, err
		}
	}
	return c.connect(ctx, m, c.opts.Database, tables, client.WithLeaderOnly(!c.opts.AnyMember))
}

// checkCluster reports whether m belongs to the cluster that the address names.
func (c *Conn) checkCluster(ctx context.Context, m member) error {
	s, err := c.connect(ctx, m, "_Server", nil)
	if err != nil {
		return err
	}
	defer s.end(errClosed)
	results, err := s.transact(ctx, wire.Select("Database", []string{"cid"}, wire.Equal("name", c.opts.Database)))
	if err == nil {
		err = wire.Check(1, results)
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(wire.Rows(results[0]), func(r wire.Row) bool { return r.String("cid") == c.address.cluster }) {
		return fmt.Errorf("it is not a member of cluster %s", c.address.cluster)
	}
	return nil
}

func (c *Conn) connect(ctx context.Context, m member, database string, tables map[string]model.Model, opts ...client.Option) (*session, error) {
	dbModel, err := model.NewClientDBModel(database, tables)
	if err != nil {
		return nil, err
	}
	quiet := logr.Discard()
	opts = append(opts, client.WithEndpoint(m.endpoint()), client.WithLogger(&quiet))
	if m.method == "ssl" {
		// Read each time, so that renewed certificates need no restart.
		config, err := loadTLS(c.opts)
		if err != nil {
			return nil, err
		}
		opts = append(opts, client.WithTLSConfig(config))
	}
	ovs, err := client.NewOVSDBClient(dbModel, opts...)
	if err != nil {
		return nil, err
	}
	if _, err := abandonable(ctx, func() (struct{}, error) { return struct{}{}, ovs.Connect(ctx) }); err != nil {
		go ovs.Close() // it waits for Connect
		if ctx.Err() != nil {
			return nil, fmt.Errorf("no answer: %w", ctx.Err())
		}
		return nil, explain(m, err)
	}
	return newSession(c.alive, ovs, m), nil
}

// explain rewords an error of libovsdb's Connect, which has only text to go by.
func explain(m member, err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		if !strings.HasPrefix(err.Error(), "failed to ") {
			break
		}
		err = inner
	}
	text := err.Error()
	hungUp := strings.HasPrefix(text, "listdbs failure") || errors.Is(err, client.ErrNotConnected)
	switch {
	case text == "endpoint is not leader":
		return errors.New("it is not its cluster's leader; list every member, with commas between")
	case hungUp && m.method == "ssl":
		return fmt.Errorf("the server hung up; check that its CA signed our certificate (%w)", err)
	case hungUp:
		return fmt.Errorf("the server hung up; check that it speaks OVSDB, and not over ssl: (%w)", err)
	}
	return err
}

// dialError holds the failure of each member, and prints on one line.
type dialError []error

func (e dialError) Unwrap() []error { return e }

func (e dialError) Error() string { return strings.ReplaceAll(errors.Join(e...).Error(), "\n", "; ") }
