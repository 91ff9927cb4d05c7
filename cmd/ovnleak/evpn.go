package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func init() { commands = append(commands, newEVPNCommand) }

func newEVPNCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evpn",
		Short: "Announce floating IPs over EVPN from their VMs' chassis",
		Long: `Announce the routes of the router that --router names as EVPN Type-5 routes: a
distributed floating IP from the chassis that hosts its VM, and any other route
from the router's gateway. These commands read the Southbound database, and never
write to OVN.`,
		Example: `  ovnleak evpn routes --router edge`,
	}
	cmd.PersistentFlags().String("sb", "", "Southbound database's `ADDRESS`, written as for --nb (default $OVN_SB_DB, or ovnsb_db.sock in $OVN_RUNDIR or /var/run/ovn)")
	cmd.AddCommand(newEVPNRoutesCommand(a), newEVPNRunCommand(a))
	return cmd
}

// southbound returns how to reach the database that cmd's --sb names.
func (a *app) southbound(cmd *cobra.Command) (ovsclient.Options, error) {
	addr := a.requiredAddress(cmd.Flag("sb"), "OVN_SB_DB", "ovnsb_db.sock")
	if addr == "" {
		return ovsclient.Options{}, usagef("no Southbound database: pass --sb ADDRESS or set OVN_SB_DB, to something like unix:/run/ovn/ovnsb_db.sock or ssl:HOST:6642")
	}
	return a.database(ovsclient.Southbound, addr), nil
}

func newEVPNRoutesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes",
		Short: "Show each route's owner, or why it has none",
		Long: `Show which chassis owns each route, going by the Southbound database.

An owner announces a route only if its agent is running and has the VNI ready.
The database shows neither, so vni_ready is "unknown": ask that agent's metrics.

Reasons:
  WorkloadBound    the floating IP's port is bound on the owner, and up
  GatewayBound     the advertising port is bound on the owner
  WorkloadUnbound  the floating IP's port is on no chassis
  WorkloadDown     it is bound, and not up
  Unclaimed        it is virtual, and has no parent
  Ambiguous        several ports have this floating IP
  GatewayUnbound   no advertising port is on a chassis`,
		Example:           `  ovnleak evpn routes --sb unix:/run/ovn/ovnsb_db.sock --router edge`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	view := newView(cmd, []column[evpn.Verdict]{
		{"destination", func(v evpn.Verdict) cell { return addressCell(v.Destination) }},
		{"owner", func(v evpn.Verdict) cell { return textCell(v.Owner()) }},
		{"reason", func(v evpn.Verdict) cell { return textCell(string(v.Reason)) }},
		{"port", func(v evpn.Verdict) cell { return textCell(v.Port) }},
		{"vni_ready", func(v evpn.Verdict) cell {
			if v.Owner() == "" {
				return cell{}
			}
			return textCell("unknown")
		}},
		{"distributed", func(v evpn.Verdict) cell { return boolCell(v.Distributed) }},
		{"bound_on", func(v evpn.Verdict) cell { return textCell(v.Chassis) }},
	})
	view.defaults = []string{"destination", "owner", "reason", "port", "vni_ready"}
	ownGateways := cmd.Flags().Bool("own-gateways", false, "give another router's addresses to that router's gateway, as agents with --provider-bridge do")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := a.southbound(cmd)
		if err != nil {
			return err
		}
		var verdicts []evpn.Verdict
		err = a.inTime(cmd.Context(), func(ctx context.Context) (err error) {
			a.progress.Stage(reading)
			verdicts, err = readVerdicts(ctx, options, a.router, *ownGateways)
			return a.explainDefault(err)
		})
		switch {
		case errors.Is(err, evpn.ErrName):
			return usagef("--router: %w", err)
		case err != nil:
			return err
		case len(verdicts) == 0:
			fmt.Fprintln(a.stderr, `ovnleak: the router advertises nothing; it needs dynamic-routing=true, and "nat" in dynamic-routing-redistribute`)
		}
		return view.list(a.stdout, verdicts)
	}
	return cmd
}

func readVerdicts(ctx context.Context, options ovsclient.Options, router string, ownGateways bool) ([]evpn.Verdict, error) {
	sb, err := ovsclient.Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	defer sb.Close()
	advertisements, bindings, err := evpn.Read(ctx, sb, router)
	verdicts := make([]evpn.Verdict, len(advertisements))
	for i, a := range advertisements {
		if ownGateways {
			a = a.ByOwnGateway()
		}
		verdicts[i] = evpn.Decide(a, bindings)
	}
	return verdicts, err
}
