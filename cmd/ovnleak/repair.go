package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

func init() { commands = append(commands, newRepairCommand) }

func newRepairCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Bring the leaks and their rows up to date",
		Long: `Restore the routes, links and provider addresses that are missing or altered,
and remove those of ovnleak's rows that belong to no leak. In the same
transaction, end the leaks whose interface Neutron has removed, and make next
hops follow their routers' gateways.

A leak whose router or network has vanished is suspended: its rows go, and it is
remembered for seven days. A repair resumes it if they have come back.

Without Neutron, the leaks that "subnet set" made follow their gateways too. One
is suspended while its router does not lead to its switch. A leak that a program
made under IDs of its own only has its rows restored.

Neutron empties the BGP router's routes at each of its full syncs. Repair after
that, or run "ovnleak serve", which does so by itself.`,
		Example: `  ovnleak repair --dry-run
  ovnleak repair`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return change.run(cmd.Context(), repair)
	}
	return cmd
}

func repair(ctx context.Context, s session) (lifecycle.Result, error) {
	pass, err := neutron.NewFollower(s.nb, s.manager, neutron.FollowerConfig{}).RunOnce(ctx)
	return pass.Result, err
}
