package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/progress"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// app is what every command shares: the global flags and the output streams.
type app struct {
	stdout, stderr io.Writer
	vmPorts        live.VMPorts   // a command that needs none says so
	progress       *progress.Line // nil unless standard error is a terminal

	flags                           *pflag.FlagSet // the global ones, which follow
	nb                              string
	privateKey, certificate, caCert string
	sslServerName                   string
	noLeaderOnly                    bool
	router, owner                   string
	timeout                         time.Duration // zero is no limit

	fromEnvironment []string // each flag that a variable gave, in words
	defaultAdvice   string   // how to name another database; empty unless a default socket is in use
}

func (a *app) addFlags(root *cobra.Command) {
	a.timeout, a.vmPorts = 30*time.Second, live.VMAddresses
	f := root.PersistentFlags()
	f.StringVar(&a.nb, "nb", "", "Northbound database's `ADDRESS`: unix:FILE, tcp:HOST:PORT, ssl:HOST:PORT, or a cluster's list with commas (default $OVN_NB_DB, or ovnnb_db.sock in $OVN_RUNDIR or /var/run/ovn)")
	f.StringVarP(&a.privateKey, "private-key", "p", "", "PEM `FILE` with the private key for an ssl: address")
	f.StringVar(&a.certificate, "certificate", "", "PEM `FILE` with that key's certificate")
	f.StringVarP(&a.caCert, "ca-cert", "C", "", "PEM `FILE` with the authority that signed the database's certificate")
	f.StringVar(&a.sslServerName, "ssl-server-name", "", "host `NAME` to ask an ssl: address for (SNI), as a proxy may need; it is not checked against the certificate")
	f.BoolVar(&a.noLeaderOnly, "no-leader-only", false, "accept any member of a cluster, though its answers may be stale")
	f.StringVar(&a.router, "router", lifecycle.DefaultRouter, "`NAME` of the BGP router")
	f.StringVar(&a.owner, "owner", lifecycle.DefaultOwner, "`NAME` recorded as the owner of new leaks")
	f.VarP((*seconds)(&a.timeout), "timeout", "t", "give up after this `TIME`, such as 30 or 30s; 0 is no limit")
	a.flags = f
}

// seconds is a duration flag that also takes a bare number, as ovn-nbctl's does.
type seconds time.Duration

func (s *seconds) String() string { return time.Duration(*s).String() }
func (*seconds) Type() string     { return "duration" }

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("give seconds, such as 30, or a duration, such as 1m30s")
	}
	*s = seconds(d)
	return nil
}

// northbound returns how to reach the Northbound database.
func (a *app) northbound() (ovsclient.Options, error) {
	addr := a.requiredAddress(a.flags.Lookup("nb"), "OVN_NB_DB", "ovnnb_db.sock")
	if addr == "" {
		return ovsclient.Options{}, usagef("no Northbound database: pass --nb ADDRESS or set OVN_NB_DB, to something like unix:/run/ovn/ovnnb_db.sock or ssl:HOST:6641")
	}
	return a.database(ovsclient.Northbound, addr), nil
}

// address returns a flag's value if it was given, and else the variable's. So
// an empty flag, as from a script's unset variable, never reaches another cloud.
func address(flag *pflag.Flag, variable string) string {
	if flag.Changed {
		return flag.Value.String()
	}
	return os.Getenv(variable)
}

// database returns how to reach either database at an address.
func (a *app) database(name, addr string) ovsclient.Options {
	return ovsclient.Options{
		Address: addr, Database: name, AnyMember: a.noLeaderOnly,
		PrivateKey: a.privateKey, Certificate: a.certificate, CACert: a.caCert, ServerName: a.sslServerName,
	}
}

// config returns the manager's configuration.
func (a *app) config() (lifecycle.Config, error) {
	if err := cmp.Or(leak.ValidateName("--router", a.router), leak.ValidateName("--owner", a.owner)); err != nil {
		return lifecycle.Config{}, &usageError{err}
	}
	return lifecycle.Config{Router: a.router, Owner: a.owner}, nil
}

// withTimeout limits ctx to --timeout.
func (a *app) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, a.timeout)
}

// session is a connection to the Northbound database, and a manager on it. Outside
// [session.near], the first read loads a live view, and the others share it.
type session struct {
	conn    lifecycle.Transactor // the bare connection
	nb      lifecycle.Transactor
	manager *lifecycle.Manager
	router  string
}

// state returns the ledger and the rows, as they are at one moment.
func (s session) state(ctx context.Context) (*planner.State, error) {
	return engine.Of(s.manager).State(ctx)
}

// base returns the base, or why there is none.
func (s session) base(ctx context.Context) (base ledger.Base, err error) {
	err = s.near(ctx, nil, func() error {
		state, err := s.state(ctx)
		if err == nil {
			base, err = state.RequireBase()
		}
		return err
	})
	return base, err
}

// near does work that needs only the ledger and the rows around the named subnets.
func (s session) near(ctx context.Context, refs []string, work func() error) error {
	return inventory.Near(ctx, s.nb, s.manager, refs, work)
}

// connect does one command's work in a session, all within --timeout. A
// refusal comes back with the command that lifts it, where there is one.
func (a *app) connect(ctx context.Context, work func(context.Context, session) error) error {
	return a.dial(ctx, func(ctx context.Context, s session) error {
		if err := s.manager.Ping(ctx); err != nil { // a mistyped --router must not look like "no leaks"
			return err
		}
		return work(ctx, s)
	})
}

// dial is connect for work that needs no BGP router.
func (a *app) dial(ctx context.Context, work func(context.Context, session) error) error {
	options, err := a.northbound()
	if err != nil {
		return err
	}
	config, err := a.config()
	if err != nil {
		return err
	}
	return a.inTime(lifecycle.WithActor(ctx, loginName()), func(ctx context.Context) error {
		dialed, err := ovsclient.Dial(ctx, options)
		if err != nil {
			return a.explainDefault(err)
		}
		conn := narratedConn{dialed, a.progress}
		defer conn.Close()
		manager, err := lifecycle.New(conn, config)
		if err != nil {
			return err
		}
		defer engine.Of(manager).Follow(a.vmPorts)()
		s := session{conn, engine.Of(manager).Held(nil), manager, a.router}
		return a.withRemedy(ctx, s, work(ctx, s))
	})
}

// inTime does work within --timeout, and says so if that is why it failed. It
// shows progress meanwhile.
func (a *app) inTime(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := a.withTimeout(ctx)
	defer cancel()
	a.progress.Start("connecting")
	defer a.progress.Stop()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("gave up after %v (--timeout): %w", a.timeout, err)
	}
	return err
}
