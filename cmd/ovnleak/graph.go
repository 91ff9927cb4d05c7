package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/graph"
	"github.com/ovnleak/ovnleak/internal/inventory"
)

func init() { commands = append(commands, newGraphCommand) }

func newGraphCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [SUBNET...]",
		Short: "Draw the leaks and their health, for Graphviz",
		Long: `Print a Graphviz graph of the way from the fabric to each leak, or to the subnets
named: chassis, BGP router, provider networks, tenants' routers and subnets. A
dashed edge is one for which the rows show no way. It writes nothing.

A leak has the colour of the worst that "ovnleak doctor" finds about it, and the
BGP router that of the findings about no one subnet. Grey nodes are not judged,
and while the BGP router is red or purple, no leak is green.

  green   nothing, or only information
  yellow  warning
  red     broken
  purple  critical

The exit code is 0 whatever the colours. For more than about a hundred leaks,
name the subnets.`,
		Example: `  ovnleak graph | dot -Tsvg > leaks.svg
  ovnleak graph 10.1.0.0/24 --sb unix:/run/ovn/ovnsb_db.sock | dot -Tpng > leak.png`,
		ValidArgsFunction: a.completeSubnets,
	}
	addSouthboundFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			ids, err := s.subnetIDs(ctx, refs)
			if err != nil {
				return err
			}
			findings, err := a.findings(ctx, s, address(cmd.Flag("sb"), "OVN_SB_DB"))
			if err != nil {
				return err
			}
			state, err := s.state(ctx)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(a.stdout, graph.Draw(state, findings, ids...))
			return err
		})
	}
	return cmd
}

// subnetIDs returns the IDs of the subnets that a user named.
func (s session) subnetIDs(ctx context.Context, refs []string) ([]string, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	inv, err := inventory.Read(ctx, s.nb, s.manager)
	if err != nil {
		return nil, err
	}
	return inv.Find(ctx, refs...)
}
