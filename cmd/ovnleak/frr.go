package main

import (
	"context"
	"io"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/frr"
)

func init() { commands = append(commands, newFRRCommand) }

func newFRRCommand(a *app) *cobra.Command {
	var (
		name                   string
		providerRanges, asConf bool
	)
	cmd := &cobra.Command{
		Use:   "frr",
		Short: "Print FRR prefix lists that permit only the leaked subnets",
		Long: `Print an IPv4 and an IPv6 prefix list that let only leaked subnets out of the BGP
router's VRF: every route within them in hosts mode, and only their CIDRs in
prefixes mode. Both lists deny the rest, floating IPs too unless you pass
--provider-ranges. Match them in the route map that exports OVN's routes:

  route-map from-ovn permit 10
   match ip address prefix-list ovnleak
  route-map from-ovn permit 20
   match ipv6 address prefix-list ovnleak

Load the output again whenever the leaks or the advertise mode change. It deletes
each list and builds it anew, so no stale entry stays. Meanwhile the list permits
too little, never too much. Use it only to permit, as above.`,
		Example: `  ovnleak frr --provider-ranges > lists.conf && vtysh -f lists.conf
  ovnleak frr --name tenants --frr-conf`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&name, "name", frr.DefaultName, "`NAME` of both lists")
	cmd.Flags().BoolVar(&providerRanges, "provider-ranges", false, "also permit every route within the BGP router's own networks, such as floating IPs")
	cmd.Flags().BoolVar(&asConf, "frr-conf", false, "do not delete the old lists first: for frr.conf and frr-reload, not for vtysh -f")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := frr.ValidateName(name); err != nil {
			return usagef("--name: %w", err)
		}
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			stored, err := s.readRouterState(ctx)
			if err != nil {
				return err
			}
			filter := frr.Filter{Name: name, Advertise: stored.settings.Advertise, Leaks: stored.leaks}
			if providerRanges {
				// These networks include the providers setting, even while Neutron has removed it from a port.
				for _, port := range stored.router.Ports {
					filter.Ranges = append(filter.Ranges, port.Networks...)
				}
				filter.Ranges = slices.DeleteFunc(filter.Ranges, func(p netip.Prefix) bool { return !p.Addr().IsGlobalUnicast() })
			}
			render := filter.Commands
			if asConf {
				render = filter.Config
			}
			text, err := render()
			if err != nil {
				return err
			}
			_, err = io.WriteString(a.stdout, text)
			return err
		})
	}
	return cmd
}
