package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/server"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func init() { commands = append(commands, newServeCommand) }

// serveFlags are the flags of serve.
type serveFlags struct {
	listen, tokenFile string
	tlsCert, tlsKey   string
	allowPlain        bool
	stateFile, sb     string
	openStack         server.OpenStack
	openStackCA       string
	logFlags
}

func newServeCommand(a *app) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve {--neutron-url URL --keystone-url URL | --token-file FILE}",
		Short: "Serve the leak_routes API, and keep the leaks in step with Neutron",
		Long: `Serve the leak_routes API, and keep the leaks in step with Neutron: end those
whose router interface is removed, follow gateways, and restore wiped routes.
Without Neutron, it keeps them as "ovnleak repair" does.

With --neutron-url it is a proxy for neutron-server. It adds leak_routes to
subnets, lets those whose Keystone token has --admin-role set it, and passes
everything else through. It refuses to start if Neutron says that it has the
attribute itself. To be told that, it logs in with $OS_USERNAME, $OS_PASSWORD and
$OS_PROJECT_NAME, an application credential or $OS_TOKEN, if those are set.

With --token-file it answers by itself, given that token in X-Auth-Token:
  GET /v2.0/subnets, GET and PUT /v2.0/subnets/ID, GET /v2.0/extensions

Either way, with no token:
  /healthz  200 while the process runs
  /readyz   200 while the database answers and the leaks are followed
  /metrics  for Prometheus

It audits the leaks as "ovnleak doctor" does whenever rows change, counts the
findings in /metrics, and logs each as it appears and clears. With --sb that
includes NotAdvertised, StillAdvertised and UplinkDown.

If the ledger vanishes, it admits nothing and is not ready until it has put the
settings and leaks back: from memory, or after a restart from --state-file.

It starts without the database, and reconnects by itself. --timeout limits each
request. SIGHUP reads the token and the certificates again; if a new file is bad,
the old one stays in use. SIGTERM gives the requests under way ten seconds to
finish, and leaves the leaks in place.`,
		Example: `  (umask 077; openssl rand -hex 32 > token)
  ovnleak serve --token-file token &
  curl -X PUT -H "X-Auth-Token: $(cat token)" -d '{"subnet": {"leak_routes": true}}' \
    http://127.0.0.1:9698/v2.0/subnets/$SUBNET_ID`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hangups, stop := catchHangups()
			defer stop()
			config, err := flags.config(a)
			if err != nil {
				return &usageError{err}
			}
			config.Hangups = hangups
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(30) // the heap is mostly the live view, which the default would double
			}
			return server.Run(cmd.Context(), config)
		},
	}
	f := cmd.Flags()
	f.StringVar(&flags.listen, "listen", "127.0.0.1:9698", "`HOST:PORT` to listen on; port 0 picks a free one, which is logged")
	f.StringVar(&flags.tokenFile, "token-file", "", "serve without Neutron, to those who have the token in this `FILE`")
	f.StringVar(&flags.openStack.Neutron, "neutron-url", "", "be a proxy for the neutron-server at this `URL`")
	f.StringVar(&flags.openStack.Keystone, "keystone-url", "", "`URL` of the Keystone that checks callers' tokens, for --neutron-url")
	f.StringVar(&flags.openStack.Role, "admin-role", "admin", "`NAME` of the Keystone role that may set leak_routes")
	f.StringVar(&flags.openStackCA, "openstack-ca-cert", "", "PEM `FILE` with the authorities of Neutron's and Keystone's certificates (default: the system's)")
	f.StringVar(&flags.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	f.StringVar(&flags.tlsKey, "tls-key", "", "PEM `FILE` with the private key of --tls-cert")
	f.BoolVar(&flags.allowPlain, "allow-plain-http", false, "listen, or reach Neutron and Keystone, beyond loopback without TLS, which shows tokens to the network")
	f.StringVar(&flags.stateFile, "state-file", "", "keep a copy of the ledger in this `FILE`, to restore it from after a restart")
	f.StringVar(&flags.sb, "sb", "", "also audit the Southbound database at this `ADDRESS`, written as for --nb ($OVN_SB_DB is not used)")
	markRivals(cmd, "token-file", "neutron-url", "keystone-url")
	flags.add(cmd)
	return cmd
}

func (f serveFlags) config(a *app) (c server.Config, err error) {
	if c.Listen, err = server.NewEndpoint(f.listen, f.tlsCert, f.tlsKey, f.allowPlain, &c.Reloads); err != nil {
		return c, err
	}
	switch proxy := f.openStack.Neutron != ""; {
	case proxy != (f.openStack.Keystone != ""):
		err = usagef("--neutron-url and --keystone-url go together; give both or neither")
	case proxy && f.tokenFile != "":
		err = usagef("a proxy for Neutron takes Keystone's tokens; leave out --token-file")
	case proxy:
		c.OpenStack = &f.openStack
		err = c.OpenStack.Prepare(f.openStackCA, f.allowPlain, &c.Reloads)
	case f.tokenFile == "":
		err = usagef("the API needs a token: pass --token-file FILE, or else --neutron-url and --keystone-url")
	default:
		c.Token, err = server.Load(&c.Reloads, func() (string, error) { return server.ReadToken(f.tokenFile) })
	}
	if err != nil {
		return c, err
	}
	if c.Logger, err = f.logger(a); err != nil {
		return c, err
	}
	if c.Northbound, err = a.northbound(); err != nil {
		return c, err
	}
	c.Southbound = a.database(ovsclient.Southbound, f.sb)
	c.Timeout, c.StateFile = a.timeout, f.stateFile
	c.Advise = func(ctx context.Context, nb lifecycle.Transactor, m *lifecycle.Manager, err error) error {
		return a.withRemedy(ctx, session{nb: nb, manager: m, router: a.router}, err)
	}
	if c.Manager, err = a.config(); err != nil {
		return c, err
	}
	return c, c.LoadStateFile()
}
