package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/topology"
)

func init() { commands = append(commands, newInitCommand) }

func newInitCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --physical-network NAME --address ADDRESS/LENGTH...",
		Short: "Create the BGP router, in a cloud that has none",
		Long: `Create the BGP router, with a port on the provider network, where the tenant
routers have their gateways. If the router exists it is left alone, even
if it differs from the flags. Its uplink to the fabric is yours to add.

The address becomes the router's own. Never give that of a physical router.

To correct a mistake, delete the router with ovn-nbctl lr-del, run init again,
add the uplink again, and run repair to restore any leaks.`,
		Example: `  ovnleak init --physical-network physnet1 --address 203.0.113.1/24
  ovnleak init --physical-network physnet1 --vlan 101 --vrf 42 \
    --address 203.0.113.1/24 --address 2001:db8::1/64 --dry-run`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var base topology.Base
	f := cmd.Flags()
	f.StringVar(&base.PhysicalNetwork, "physical-network", "", "the provider network's `NAME` in ovn-bridge-mappings (required)")
	addDecimal(cmd, &base.VLAN, "vlan", "the provider network's VLAN `TAG`")
	addDecimal(cmd, &base.VRF, "vrf", "the kernel `TABLE` for the routes; before OVN 26.03 the router also takes this tunnel key from whoever has it")
	f.Func("address", "the router's `ADDRESS/LENGTH` on the provider network (required, repeatable)", func(text string) error {
		p, err := netip.ParsePrefix(text)
		if err != nil {
			return errors.New("write it like 203.0.113.1/24")
		}
		base.Addresses = append(base.Addresses, p)
		return nil
	})
	requireFlags(cmd, "physical-network", "address")
	change := newChange(a, cmd)
	change.connect = a.dial
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			result, err := s.manager.Init(ctx, base)
			if err == nil && result.Plan.Empty() {
				fmt.Fprintf(a.stderr, "ovnleak: router %s exists, and is left as it is\n", safe(a.router))
			}
			return result, err
		})
	}
	return cmd
}
