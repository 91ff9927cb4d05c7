package ovsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// The names of OVN's databases.
const (
	Northbound = "OVN_Northbound"
	Southbound = "OVN_Southbound"
)

// ErrOptions matches the errors of [Dial] that no server could put right: a
// malformed address, or a TLS file that is missing or unreadable.
var ErrOptions = errors.New("bad connection options")

var errClosed = errors.New("the connection is closed")

// Options say where and how to connect.
type Options struct {
	// Address is unix:PATH, tcp:HOST[:PORT] or ssl:HOST[:PORT], or a cluster's
	// list of those with commas between. An entry cid:UUID names the cluster.
	Address string
	// Database is [Northbound], [Southbound] or the name of another. Empty means Northbound.
	Database string
	// PrivateKey, Certificate and CACert are the PEM files for ssl: addresses.
	PrivateKey, Certificate, CACert string
	// ServerName is the host name that an ssl: connection asks for (SNI), in place
	// of the address's. Like Open vSwitch, it does not look for it in the certificate.
	ServerName string
	// AnyMember accepts a cluster's followers, whose reads can be stale.
	// Without it, a relay is used only when no other listed server will do.
	AnyMember bool
	// Reconnect connects in the background, and again whenever the connection
	// is lost or the server falls silent. Dial then does not wait.
	Reconnect bool
	// Logger hears of connections made and lost in the background. Nil discards that.
	Logger *slog.Logger
}

// timing holds the waits, which tests shorten.
type timing struct {
	dialTimeout  time.Duration // for one member, when there is something else to try
	probeAfter   time.Duration // how long a server may be silent before it is asked for an echo
	probeTimeout time.Duration // a server answers nobody during a large transaction
	grace        time.Duration // how long a transaction waits for a connection
	rollback     time.Duration // how long a leader stays behind before its cluster counts as rolled back
}

// Conn is a connection to one database. It is safe for concurrent use.
type Conn struct {
	opts    Options
	address address
	timing  timing
	log     *slog.Logger
	judge   *judge

	alive context.Context
	close context.CancelCauseFunc

	mu      sync.Mutex
	session *session      // nil after a failure to open one; it may have ended
	failure error         // why session is nil
	changed chan struct{} // closed when session is replaced

	streams    map[uint64]*stream // by ID
	lastStream uint64
}

// Dial connects. ctx bounds only the call; [Conn.Close] ends the connection.
func Dial(ctx context.Context, opts Options) (*Conn, error) {
	return dial(ctx, opts, timing{
		dialTimeout:  5 * time.Second,
		rollback:     30 * time.Second,
		probeAfter:   5 * time.Second,
		probeTimeout: 30 * time.Second,
		grace:        3 * time.Second,
	})
}

func dial(ctx context.Context, opts Options, t timing) (*Conn, error) {
	opts.Database = cmp.Or(opts.Database, Northbound)
	addr, err := parseAddress(opts.Address)
	if err == nil && slices.ContainsFunc(addr.members, func(m member) bool { return m.method == "ssl" }) {
		_, err = loadTLS(opts)
	}
	if err != nil {
		return nil, optionsError{err}
	}
	c := &Conn{
		opts: opts, address: addr, timing: t,
		log:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("database", opts.Database),
		failure: errors.New("no server has answered yet"),
		changed: make(chan struct{}),
		streams: map[uint64]*stream{},
		judge: &judge{
			database: opts.Database, cluster: addr.cluster, leaderOnly: !opts.AnyMember,
			patience: t.rollback, progress: map[string]progress{},
		},
	}
	c.alive, c.close = context.WithCancelCause(context.Background())
	if opts.Reconnect {
		go c.keep()
	} else if _, err := c.reopen(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to %s: %w", opts.Database, err)
	}
	return c, nil
}

type optionsError struct{ error }

func (e optionsError) Unwrap() []error { return []error{ErrOptions, e.error} }

// Transact runs a transaction. It sends it at most once, and not at all if ctx
// has ended. With [Options.Reconnect] it first waits a few seconds for a
// connection, which is enough for a cluster to elect a leader.
//
// To each write of a lifecycle.Manager it adds a comment, which "ovsdb-tool show-log"
// prints. That has no place among the results.
func (c *Conn) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	s, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	if comment := wire.Comment(ctx); comment != "" && !s.refusesComments.Load() {
		results, err := s.transact(ctx, append([]ovsdb.Operation{{Op: ovsdb.OperationComment, Comment: &comment}}, ops...)...)
		if err != nil || len(results) == 0 {
			return nil, err
		}
		if results[0].Error == "" {
			return results[1:], nil
		}
		// The server has no such operation, and so has committed nothing.
		s.refusesComments.Store(true)
	}
	return s.transact(ctx, ops...)
}

// Connected reports whether there is a connection now.
func (c *Conn) Connected() bool {
	s, _, _ := c.current()
	return s != nil
}

// Close ends the connection, its streams, and the calls that are waiting.
func (c *Conn) Close() { c.close(errClosed) }

// reopen opens a session, and starts the streams' monitors on it before any
// transaction can use it.
func (c *Conn) reopen(ctx context.Context) (*session, error) {
	s, err := c.open(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session, c.failure = s, err; err == nil {
		for _, st := range c.streams {
			s.startMonitor(st)
		}
		close(c.changed)
		c.changed = make(chan struct{})
	}
	return s, err
}

// current returns the live session. If there is none it returns a channel that
// closes when there may be, and the reason.
func (c *Conn) current() (*session, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.failure != nil:
		return nil, c.changed, c.failure
	case c.session.alive.Err() != nil:
		return nil, c.changed, context.Cause(c.session.alive)
	}
	return c.session, nil, nil
}

// await returns the live session, waiting for one if that can help.
func (c *Conn) await(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(c.timing.grace); ; {
		s, changed, why := c.current()
		if s != nil {
			return s, nil
		}
		if c.opts.Reconnect {
			select {
			case <-changed:
				continue
			case <-time.After(time.Until(deadline)):
			case <-c.alive.Done():
				why = errClosed
			case <-ctx.Done():
				why = fmt.Errorf("%w: %w", why, ctx.Err())
			}
		}
		return nil, fmt.Errorf("not connected to %s: %w", c.opts.Database, why)
	}
}
