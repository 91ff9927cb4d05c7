package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/lifecycle"
)

func init() { commands = append(commands, newRepairCommand) }

func newRepairCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Make OVN's rows match the recorded leaks",
		Long: `Restore the routes, links and provider addresses that are missing or altered,
and remove those of ovnleak's rows that belong to no leak.

Neutron empties the BGP router's routes at each of its full syncs. Repair after
that, or run "ovnleak serve", which does so by itself and also follows routers
and their gateways.`,
		Example: `  ovnleak repair --dry-run
  ovnleak repair`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			return s.manager.Repair(ctx)
		})
	}
	return cmd
}
