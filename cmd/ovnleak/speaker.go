package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/speaker"
)

func init() { commands = append(commands, newSpeakerCommand) }

const speakerHelp = `A subnet is announced when its router is admin up, has a gateway on a gateway
network, and shares that network's address scope in the subnet's family. The
next hop is the router's gateway address. Floating IPs are announced as host
routes the same way, and need no scope. Overlaps are reported and withheld.

With --leaks it announces the leaked subnets instead, in any cloud, and withdraws
one whose gateway is lost. That is for "settings set --advertise external".`

func newSpeakerCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "speaker",
		Short: "Announce tenant routes over BGP, with no BGP router in OVN",
		Long:  "Announce tenant routes over BGP, with no BGP router in OVN.\n\n" + speakerHelp,
		Example: `  ovnleak speaker routes --gateway-network public
  ovnleak speaker run --gateway-network public --local-as 65000 --peer 192.0.2.1,as=65001`,
	}
	cmd.AddCommand(newSpeakerRoutesCommand(a), newSpeakerRunCommand(a))
	return cmd
}

func newSpeakerRoutesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes --leaks | --gateway-network NAME|ID",
		Short: "Print the routes that would be announced, with no BGP session",
		Long:  "Print the routes that would be announced, with no BGP session.\n\n" + speakerHelp,
		Example: `  ovnleak speaker routes --gateway-network public
  ovnleak speaker routes --gateway-network public --no-floating-ips -f json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asked, leaks := addRulesFlags(cmd)
	view := newView(cmd, []column[speaker.Route]{
		{"destination", func(r speaker.Route) cell { return addressCell(r.Destination) }},
		{"next_hop", func(r speaker.Route) cell { return addressCell(r.NextHop) }},
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		a.vmPorts = live.NoVMPorts
		return a.dial(cmd.Context(), func(ctx context.Context, s session) error {
			if *leaks {
				announcements, err := s.manager.Announcements(ctx)
				if err != nil {
					return err
				}
				return view.list(a.stdout, speakerRoutes(announcements))
			}
			cloud, err := neutron.Read(ctx, live.Including(s.nb, nb.SelectPortForwarding()))
			if err != nil {
				return err
			}
			rules, err := resolveNetworks(cloud, *asked)
			if err != nil {
				return err
			}
			choice := speaker.Choose(cloud, rules)
			for _, w := range choice.Withheld {
				fmt.Fprintf(a.stderr, "ovnleak: withheld %v of %s (%s): %s\n", w.Destination, safe(w.ID), w.Reason, safe(w.Message))
			}
			return view.list(a.stdout, choice.Routes)
		})
	}
	return cmd
}

func newSpeakerRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run (--leaks | --gateway-network NAME|ID) --local-as NUMBER --peer PEER...",
		Short: "Announce the routes, and follow the database",
		Long: `Announce the routes, and follow the database. It accepts no routes. A lost
database withdraws nothing, and no session starts before the first read. SIGTERM
withdraws the routes, unless --graceful-restart is set.

` + speakerHelp,
		Example: `  ovnleak speaker run --gateway-network public --local-as 65000 --peer 192.0.2.1,as=65001
  ovnleak speaker run --gateway-network public --local-as 4200000001 --graceful-restart 2m \
    --peer 192.0.2.1,as=65001,bfd --peer 2001:db8::2,as=65001,multihop=2`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asked, leaks := addRulesFlags(cmd)
	flags := addDaemonFlags(cmd)
	cmd.Flags().Var((*seconds)(&flags.config.GracefulRestart), "graceful-restart", "ask the peers to keep the routes for this `TIME` after we stop")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := a.northbound()
		if err != nil {
			return err
		}
		return flags.run(cmd.Context(), a, false, func(ctx context.Context, d daemon) error {
			options.Reconnect, options.Logger = true, d.log
			if *leaks {
				return a.followLeaks(ctx, options, d)
			}
			return followCloud(ctx, options, d, *asked)
		})
	}
	return cmd
}

func followCloud(ctx context.Context, options ovsclient.Options, d daemon, asked speaker.Rules) error {
	observe := speakerMetrics(d.metrics)
	db, err := ovsclient.Dial(ctx, options)
	if err != nil {
		return err
	}
	defer db.Close()
	cloud, err := awaitCloud(ctx, db, d.log)
	if err != nil {
		return err
	}
	rules, err := resolveNetworks(cloud, asked) // once, so that no network named later can take its place
	if err != nil {
		return err
	}
	return speaker.NewFollower(db, d.speaker, speaker.FollowerConfig{Rules: rules, Logger: d.log, Observe: observe}).Run(ctx)
}

func awaitCloud(ctx context.Context, db *ovsclient.Conn, log *slog.Logger) (*neutron.Cloud, error) {
	view := live.Open(db, live.Config{})
	defer view.Close()
	for {
		cloud, err := neutron.Read(ctx, live.Held{Transactor: db, Rows: view.Rows})
		if err == nil || ctx.Err() != nil {
			return cloud, err
		}
		log.Warn("waiting for the database", "error", err)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func speakerMetrics(registry prometheus.Registerer) func(speaker.Choice, error) {
	add := promauto.With(registry)
	routes := add.NewGauge(prometheus.GaugeOpts{Name: "ovnleak_speaker_routes", Help: "Routes that are announced."})
	withheld := add.NewGauge(prometheus.GaugeOpts{Name: "ovnleak_speaker_withheld", Help: "Subnets and floating IPs that match, and are not announced."})
	passes := add.NewCounterVec(prometheus.CounterOpts{Name: "ovnleak_speaker_passes_total", Help: "Looks at the database, by outcome."}, []string{"reason"})
	return func(choice speaker.Choice, err error) {
		if passes.WithLabelValues(leak.Reason(err)).Inc(); err == nil {
			routes.Set(float64(len(choice.Routes)))
			withheld.Set(float64(len(choice.Withheld)))
		}
	}
}

// addRulesFlags returns rules whose gateway networks are as the user wrote them, and
// whether to announce the leaks instead.
func addRulesFlags(cmd *cobra.Command) (rules *speaker.Rules, leaks *bool) {
	rules = &speaker.Rules{FloatingIPs: true}
	cmd.Flags().StringArrayVar(&rules.GatewayNetworks, "gateway-network", nil, "`NAME|ID` of an external network that the peers are on (repeatable)")
	addToggle(cmd, "floating-ips", "announce floating IPs as host routes (the default)", "announce only subnets", func(on bool) { rules.FloatingIPs = on })
	cmd.Flags().BoolVar(&rules.HoldBackSNAT, "hold-back-snat", false, "withhold the subnets whose router has SNAT on for them")
	leaks = new(bool)
	addBareFlag(cmd, "leaks", "announce the leaked subnets, and nothing by address scope", func() { *leaks = true })
	cmd.MarkFlagsOneRequired("gateway-network", "leaks")
	for _, rule := range []string{"gateway-network", "floating-ips", "no-floating-ips", "hold-back-snat"} {
		cmd.MarkFlagsMutuallyExclusive("leaks", rule)
	}
	return rules, leaks
}

// resolveNetworks replaces names by IDs. Any tenant can name a network "public",
// so only those that could be external count.
func resolveNetworks(cloud *neutron.Cloud, rules speaker.Rules) (speaker.Rules, error) {
	external := map[string]bool{}
	for _, r := range cloud.Routers {
		for _, g := range r.Gateways {
			external[g.NetworkID] = true
		}
	}
	refs := rules.GatewayNetworks
	rules.GatewayNetworks = nil
	for _, ref := range refs {
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(cloud.Networks)), func(id string) bool {
			n := cloud.Networks[id]
			return ref == "" || n.Name != ref && !strings.EqualFold(id, ref) || n.Type == leak.Geneve && !external[id]
		})
		if id := strings.ToLower(ref); slices.Contains(ids, id) {
			ids = []string{id}
		}
		switch len(ids) {
		case 0:
			return rules, &leak.Error{Cause: leak.ErrBadInput, Problem: fmt.Sprintf("there is no external network %.255q", ref), Remedy: "give the name or the whole ID of one"}
		case 1:
			rules.GatewayNetworks = append(rules.GatewayNetworks, ids[0])
		default:
			return rules, &leak.Error{Cause: leak.ErrBadInput, Problem: fmt.Sprintf("networks %q are all named %.255q", ids, ref), Remedy: "give the ID"}
		}
	}
	return rules, nil
}
