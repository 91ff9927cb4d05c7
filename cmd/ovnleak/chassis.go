package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/topology"
)

func init() { commands = append(commands, newChassisCommand) }

func newChassisCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "chassis",
		Short:   "Join chassis to the fabric, for a BGP router that init made",
		Example: "  ovnleak chassis list",
	}
	cmd.AddCommand(newJoinCommand(a), newLeaveCommand(a), newChassisListCommand(a))
	return cmd
}

func newJoinCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join NAME --physical-network NET --address ADDRESS/LENGTH... --peer ADDRESS...",
		Short: "Give a chassis an uplink to the fabric",
		Long: `Give the BGP router an uplink on the chassis whose system-id is NAME. Traffic can
then enter there, and what VMs send from there leaves there. Join every chassis
that can hold a tenant's gateway or a distributed floating IP.

Give an address and a peer for either family, or both. No two uplinks may share a
network, and each needs room for a third address, which is FRR's.

Again with the same physical network, it replaces that uplink. With another, it
adds a second. Afterwards, "frr --chassis" prints what the chassis itself needs.

It also has the router advertise the tenants' SNAT addresses and floating IPs.
Otherwise the connections that VMs open would get no answer.`,
		Example: `  ovnleak chassis join node1 --physical-network fabric --bfd \
    --address 198.18.1.3/29 --peer 198.18.1.1 \
    --address 2001:db8:f1::3/64 --peer 2001:db8:f1::1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var uplink leak.Uplink
	var opts topology.JoinOptions
	f := cmd.Flags()
	f.StringVar(&uplink.PhysicalNetwork, "physical-network", "", "the link's `NAME` in the chassis's ovn-bridge-mappings (required)")
	addDecimal(cmd, &uplink.VLAN, "vlan", "the link's VLAN `TAG`")
	f.Func("address", "the BGP router's `ADDRESS/LENGTH` on the link (required; repeatable, once for each family)", func(text string) error {
		return appendPrefix(&uplink.Addresses, text, "198.18.1.3/29")
	})
	f.Func("peer", "the `ADDRESS` of the fabric's router on the link (required, repeatable)", func(text string) error {
		peer, err := netip.ParseAddr(text)
		if err != nil {
			return errors.New("write it like 198.18.1.1")
		}
		uplink.Peers = append(uplink.Peers, peer)
		return nil
	})
	f.BoolVar(&uplink.BFD, "bfd", false, "stop using a peer that does not answer BFD; each peer must run it towards --address")
	f.StringVar(&uplink.MAC, "mac", "", "the BGP router's MAC `ADDRESS` on the link (default: a random one)")
	addBareFlag(cmd, "no-advertise-nat", "do not start to advertise SNAT addresses and floating IPs", func() { opts.NoAdvertiseNAT = true })
	requireFlags(cmd, "physical-network", "address", "peer")
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		uplink.Chassis = args[0]
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			return s.manager.Join(ctx, uplink, opts)
		})
	}
	return cmd
}

func newLeaveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "leave NAME",
		Short: "Remove a chassis's uplinks",
		Long: `Remove a chassis's uplinks. It refuses a chassis that holds a tenant's gateway,
unless it is the last: move the gateway first.

To lose no traffic, first stop the chassis's FRR from advertising. On OVN 25.03
a chassis that has a VM keeps its routes after it has left. "frr --watch --chassis"
withdraws them by itself, within seconds.`,
		Example: `  ovnleak chassis leave node3
  ovnleak chassis leave node1 --physical-network fabric2 --dry-run`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var opts topology.LeaveOptions
	cmd.Flags().Func("physical-network", "remove only the uplink on the network of this `NAME`", func(text string) error {
		opts.PhysicalNetwork = text
		return leak.ValidateName("it", text) // an unset variable must not mean every uplink
	})
	cmd.Flags().BoolVar(&opts.Force, "force", false, "leave even if it holds a tenant's gateway, as for a chassis that is down for good")
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			result, err := s.manager.Leave(ctx, args[0], opts)
			if err == nil && result.Plan.Empty() {
				fmt.Fprintf(a.stderr, "ovnleak: chassis %s has no such uplink; \"chassis list\" shows them\n", safe(args[0]))
			}
			return result, err
		})
	}
	return cmd
}

func newChassisListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the uplinks",
		Long: `List the uplinks. Given the Southbound database, it adds each one's state, as far
as OVN knows it. OVN knows nothing of BGP sessions.

  Up               the chassis has claimed it, and any BFD is up
  PeerDown         BFD has no answer from some peer
  NotBound         the chassis has not claimed it
  NoBridgeMapping  the chassis's ovn-bridge-mappings lack the physical network
  NoChassis        no chassis has that system-id`,
		Example:           `  ovnleak chassis list --sb unix:/run/ovn/ovnsb_db.sock`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	addSouthboundFlag(cmd)
	view := newView(cmd, []column[audit.UplinkStatus]{
		{"chassis", func(u audit.UplinkStatus) cell { return textCell(u.Chassis) }},
		{"physical_network", func(u audit.UplinkStatus) cell { return textCell(u.PhysicalNetwork) }},
		{"vlan", func(u audit.UplinkStatus) cell { return numberCell(u.VLAN) }},
		{"addresses", func(u audit.UplinkStatus) cell { return listCell(u.Addresses) }},
		{"peers", func(u audit.UplinkStatus) cell { return listCell(u.Peers) }},
		{"bfd", func(u audit.UplinkStatus) cell { return boolCell(u.BFD) }},
		{"mac", func(u audit.UplinkStatus) cell { return textCell(u.MAC) }},
		{"state", func(u audit.UplinkStatus) cell { return textCell(string(u.State)) }},
		{"problem", func(u audit.UplinkStatus) cell { return proseCell(u.Problem) }},
	})
	view.defaults = []string{"chassis", "physical_network", "addresses", "peers", "bfd", "state"}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			base, err := s.base(ctx)
			if err != nil {
				return err
			}
			statuses, err := a.uplinkStatuses(ctx, base.Uplinks, address(cmd.Flag("sb"), "OVN_SB_DB"))
			if err != nil {
				return err
			}
			return view.list(a.stdout, statuses)
		})
	}
	return cmd
}

// uplinkStatuses leaves each state empty if there is no Southbound database to ask.
func (a *app) uplinkStatuses(ctx context.Context, uplinks []leak.Uplink, sbAddress string) (statuses []audit.UplinkStatus, _ error) {
	if sbAddress == "" {
		for _, u := range uplinks {
			statuses = append(statuses, audit.UplinkStatus{Uplink: u})
		}
		return statuses, nil
	}
	sb, err := ovsclient.Dial(ctx, a.database(ovsclient.Southbound, sbAddress))
	if err != nil {
		return nil, fmt.Errorf("--sb: %w", err)
	}
	defer sb.Close()
	query := audit.UplinkQuery()
	results, err := sb.Transact(ctx, query...)
	if err == nil {
		err = wire.Check(len(query), results)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Southbound database: %w", err)
	}
	return audit.Uplinks(a.router, uplinks, results), nil
}
