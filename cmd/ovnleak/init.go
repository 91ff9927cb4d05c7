package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/topology"
)

func init() { commands = append(commands, newInitCommand, newDeinitCommand) }

func newInitCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --physical-network NAME --address ADDRESS/LENGTH...",
		Short: "Create the BGP router, in a cloud that has none",
		Long: `Create the BGP router, with a port on each provider network, where the tenant
routers have their gateways. That is the base: repair and serve restore it, and
export saves it. "chassis join" then gives it uplinks to the fabric.

The address becomes the router's own. If no physical router has the tenants'
default gateway, give that. Otherwise give a free address of the network.

Each further --physical-network or --switch starts another provider network, and
the --vlan, --address and --mac after it are that network's.

If the router exists it is left alone, even if it differs from the flags. With
--replace, the flags correct it, and its leaks and uplinks stay. The provider
networks are replaced if any is given, and whatever is not given stays.`,
		Example: `  ovnleak init --physical-network physnet1 --address 203.0.113.1/24 --vrf 42
  ovnleak init --replace --dry-run \
    --physical-network physnet1 --address 203.0.113.1/24 --address 2001:db8::1/64 \
    --physical-network physnet1 --vlan 101 --address 198.51.100.1/24`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var given topology.Base
	addProviderFlags(cmd, &given.Providers)
	addDecimal(cmd, &given.VRF, "vrf", "the kernel `TABLE` for the routes; on OVN 25.03.0, 25.03.1 and 25.09.0 the router also takes this tunnel key from whoever has it")
	addToggle(cmd, "advertise-nat", "also advertise the tenants' SNAT addresses and floating IPs", "stop advertising those", func(on bool) { given.AdvertiseNAT = on })
	replace := cmd.Flags().Bool("replace", false, "correct the BGP router that init made")
	correct := func(base *topology.Base) {
		if len(given.Providers) > 0 {
			base.Providers = given.Providers
		}
		if cmd.Flags().Changed("vrf") {
			base.VRF = given.VRF
		}
		if cmd.Flags().Changed("advertise-nat") || cmd.Flags().Changed("no-advertise-nat") {
			base.AdvertiseNAT = given.AdvertiseNAT
		}
	}
	change := newChange(a, cmd)
	change.connect = a.dial
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f := cmd.Flags()
		if complete := f.Changed("address") && (f.Changed("physical-network") || f.Changed("switch")); !complete && (!*replace || len(given.Providers) > 0) {
			return usagef("pass --physical-network or --switch, and --address")
		}
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			if *replace {
				return s.manager.EditBase(ctx, correct)
			}
			result, err := s.manager.Init(ctx, given)
			if err == nil && result.Plan.Empty() {
				fmt.Fprintf(a.stderr, "ovnleak: router %s exists, and is left as it is\n", safe(a.router))
			}
			return result, err
		})
	}
	return cmd
}

// addProviderFlags gives cmd the flags that describe provider networks, in the order of the command line.
func addProviderFlags(cmd *cobra.Command, providers *[]leak.ProviderNetwork) {
	named := false // the last network has had its --physical-network or --switch
	last := func(naming bool) *leak.ProviderNetwork {
		if len(*providers) == 0 || naming && named {
			*providers = append(*providers, leak.ProviderNetwork{})
		}
		named = named || naming
		return &(*providers)[len(*providers)-1]
	}
	f := cmd.Flags()
	f.Func("physical-network", "a provider network's `NAME` in ovn-bridge-mappings (repeatable)", func(text string) error {
		last(true).PhysicalNetwork = text
		return nil
	})
	f.Func("switch", "instead, the `NAME` of the tenants' external switch, to put the port on that itself (repeatable)", func(text string) error {
		last(true).Switch = text
		return nil
	})
	markRivals(cmd, "physical-network", "switch")
	f.Func("vlan", "the provider network's VLAN `TAG`", func(text string) (err error) {
		last(false).VLAN, err = parseDecimal(text)
		return err
	})
	f.Func("mac", "the router's MAC `ADDRESS` there (default: a random one)", func(text string) error {
		last(false).MAC = text
		return nil
	})
	f.Func("address", "the router's `ADDRESS/LENGTH` on the provider network (required, repeatable)", func(text string) error {
		return appendPrefix(&last(false).Addresses, text, "203.0.113.1/24")
	})
}

func appendPrefix(list *[]netip.Prefix, text, example string) error {
	p, err := netip.ParsePrefix(text)
	if err != nil {
		return errors.New("write it like " + example)
	}
	*list = append(*list, p)
	return nil
}

func newDeinitCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deinit",
		Short: "Remove the BGP router that init made",
		Long: `Remove the BGP router that init made, with its uplinks and all of its other rows.
Only the ledger stays, so a running serve does not put them back.

It refuses while any subnet is leaked or suspended, and while someone else has a
port, route, policy or NAT rule on the router.`,
		Example: `  ovnleak deinit --dry-run
  ovnleak deinit`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) { return s.manager.Deinit(ctx) })
	}
	return cmd
}
