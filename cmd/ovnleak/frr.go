package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/frr"
	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/topology"
)

func init() { commands = append(commands, newFRRCommand) }

func newFRRCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "frr",
		Short: "Print FRR's configuration, or keep its prefix lists in step",
		Long: `Print an IPv4 and an IPv6 prefix list that let only leaked subnets out of the BGP
router's VRF: every route within them in hosts mode, and only their CIDRs in
prefixes mode. Both lists deny the rest, floating IPs too unless you pass
--provider-ranges. Match them in the route map that exports OVN's routes:

  route-map from-ovn permit 10
   match ip address prefix-list ovnleak
  route-map from-ovn permit 20
   match ipv6 address prefix-list ovnleak

The output deletes each list and builds it anew, so no stale entry stays. Meanwhile
the list permits too little, never too much. Use it only to permit, as above.

--watch prints nothing, and keeps the lists of the running bgpd in step through
vtysh. It sends only differences, and leaves the lists as they are while the
database is away. Run it on each chassis.

--chassis and the AS numbers print the whole configuration of a chassis that has
joined, with comments on what its Open vSwitch and its peers need. Give all chassis
one AS. With --chassis, the lists have the provider ranges if the base advertises
NAT, and --watch empties them once that chassis has left.`,
		Example: `  ovnleak frr --provider-ranges > lists.conf && vtysh -f lists.conf
  ovnleak frr --chassis node1 --local-as 65001 --peer-as 65000 > /etc/frr/frr.conf
  ovnleak frr --chassis node1 --watch`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		source  frr.Source
		chassis frr.Chassis
		logs    logFlags
	)
	f := cmd.Flags()
	f.StringVar(&source.Name, "name", frr.DefaultName, "`NAME` of both lists")
	f.BoolVar(&source.ProviderRanges, "provider-ranges", false, "also permit the floating IPs and gateway addresses of the provider networks")
	asConf := f.Bool("frr-conf", false, "do not delete the old lists first: for frr.conf and frr-reload, not for vtysh -f")
	f.Func("chassis", "the system-id `NAME` of the chassis that this FRR is on", func(text string) error {
		source.Chassis = text
		return leak.ValidateName("it", text)
	})
	for name, flag := range map[string]struct {
		usage string
		into  *uint32
	}{"local-as": {"the chassis's AS `NUMBER`", &chassis.LocalAS}, "peer-as": {"its peers' AS `NUMBER`", &chassis.PeerAS}} {
		f.Func(name, flag.usage, func(text string) (err error) {
			*flag.into, err = parseAS(text)
			return err
		})
	}
	watch := f.Bool("watch", false, "keep a running FRR's lists in step, until stopped")
	vtysh := f.String("vtysh", "vtysh", "the `COMMAND` by which --watch reaches FRR, split at spaces, such as \"vtysh -N blue\"")
	logs.add(cmd)
	markRivals(cmd, "watch", "local-as", "peer-as", "frr-conf")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := frr.ValidateName(source.Name); err != nil {
			return usagef("--name: %w", err)
		}
		source.Router = a.router
		someAS, bothAS := chassis.LocalAS != 0 || chassis.PeerAS != 0, chassis.LocalAS != 0 && chassis.PeerAS != 0
		switch {
		case *watch && (someAS || *asConf):
			return usagef("--watch keeps only the lists; load the rest first, without --watch")
		case *watch:
			return a.watchFRR(cmd.Context(), frr.WatchConfig{Source: source, Vtysh: strings.Fields(*vtysh)}, logs)
		case source.Chassis != "" && bothAS:
			chassis.Name = source.Chassis
			return a.printFRR(cmd.Context(), source, func(ctx context.Context, s session, filter frr.Filter) (string, error) {
				base, err := s.base(ctx)
				if err != nil {
					return "", err
				}
				chassis.Base, chassis.Filter = topology.Base(desired.Public(base)), filter
				return chassis.Config()
			})
		case source.Chassis != "" || someAS:
			return usagef("a chassis's configuration needs all of --chassis, --local-as and --peer-as")
		}
		return a.printFRR(cmd.Context(), source, func(_ context.Context, _ session, filter frr.Filter) (string, error) {
			if *asConf {
				return filter.Config()
			}
			return filter.Commands()
		})
	}
	return cmd
}

func (a *app) printFRR(ctx context.Context, source frr.Source, render func(context.Context, session, frr.Filter) (string, error)) error {
	return a.connect(ctx, func(ctx context.Context, s session) error {
		filter, err := source.Read(ctx, s.conn)
		if err != nil {
			return err
		}
		text, err := render(ctx, s, filter)
		if err == nil {
			_, err = io.WriteString(a.stdout, text)
		}
		return err
	})
}

func (a *app) watchFRR(ctx context.Context, cfg frr.WatchConfig, logs logFlags) (err error) {
	_, stop := catchHangups()
	defer stop()
	if cfg.Logger, err = logs.logger(a); err != nil {
		return err
	}
	options, err := a.northbound()
	if err != nil {
		return err
	}
	options.Reconnect, options.Logger = true, cfg.Logger
	conn, err := ovsclient.Dial(ctx, options)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = frr.Watch(ctx, conn, cfg); errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
