package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func init() { commands = append(commands, newSubnetCommand) }

const subnetHelp = `A SUBNET is an ID, the start of only one ID, or the CIDR of only one subnet.
OVN does not know the names of subnets.

A subnet on a switch that is not Neutron's is found from the routers that lead to
it. Its ID is like net1@10.0.0.0_24. Give all of that, the CIDR, or the name of a
switch that has only one subnet.`

func newSubnetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "subnet",
		Short: "List subnets, and start or stop leaking them",
		Example: `  ovnleak subnet list
  ovnleak subnet set --leak-routes 10.0.0.0/24
  ovnleak subnet show 10.0.0.0/24 -c leak_routes`,
	}
	cmd.AddCommand(newSubnetSetCommand(a), newSubnetShowCommand(a), newSubnetListCommand(a))
	return cmd
}

func newSubnetSetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set {--leak-routes | --no-leak-routes} SUBNET...",
		Short: "Start or stop leaking subnets",
		Long: `Start or stop leaking subnets: all of them, or on an error none. Asking for
what is already so succeeds.

To be leaked, a subnet must be on a geneve network, be attached to a router
with an external gateway, and overlap no other leaked subnet.

` + subnetHelp,
		Example: `  ovnleak subnet set --leak-routes 3ad179c6
  ovnleak subnet set --leak-routes 10.2.0.0/24 2001:db8:a:2::/64 --dry-run
  ovnleak subnet set --no-leak-routes 10.2.0.0/24`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeSubnets,
	}
	var on bool
	addToggle(cmd, "leak-routes", "advertise the subnets, and route their traffic to them", "withdraw the subnets", func(b bool) { on = b })
	cmd.MarkFlagsOneRequired("leak-routes", "no-leak-routes")
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return change.run(cmd.Context(), func(ctx context.Context, s session) (result lifecycle.Result, _ error) {
			err := s.withSubnets(ctx, refs, func(inv *inventory.Inventory, ids []string) (err error) {
				if on {
					result, err = inv.Enable(ctx, ids...)
				} else {
					result, err = s.manager.Disable(ctx, ids...)
				}
				return err
			})
			return result, err
		})
	}
	return cmd
}

// withSubnets does work on the subnets that a user named, given their IDs.
func (s session) withSubnets(ctx context.Context, refs []string, work func(*inventory.Inventory, []string) error) error {
	return s.near(ctx, refs, func() error {
		inv, err := inventory.Read(ctx, s.nb, s.manager)
		if err != nil {
			return err
		}
		ids, err := inv.Find(ctx, refs...)
		if err != nil {
			return err
		}
		return work(inv, ids)
	})
}

var subnetColumns = []column[inventory.Status]{
	{"id", func(s inventory.Status) cell { return textCell(s.Subnet.ID) }},
	{"cidr", func(s inventory.Status) cell { return addressCell(s.Subnet.CIDR) }},
	{"project_id", func(s inventory.Status) cell { return textCell(s.Project) }},
	{"network_id", func(s inventory.Status) cell { return textCell(s.Network.ID) }},
	{"network_name", func(s inventory.Status) cell { return textCell(s.Network.Name) }},
	{"router_id", func(s inventory.Status) cell { return textCell(s.Router.ID) }},
	{"router_name", func(s inventory.Status) cell { return textCell(s.Router.Name) }},
	{"leak_routes", func(s inventory.Status) cell { return boolCell(s.Leaked) }},
	{"next_hop", func(s inventory.Status) cell { return addressCell(s.Leak.NextHop) }},
	{"provider", func(s inventory.Status) cell { return textCell(s.Leak.Provider) }},
	{"owner", func(s inventory.Status) cell { return textCell(s.Leak.Owner) }},
	{"reason", func(s inventory.Status) cell { reason, _, _ := s.Why(); return textCell(reason) }},
	{"problem", func(s inventory.Status) cell { _, problem, _ := s.Why(); return proseCell(problem) }},
	{"remedy", func(s inventory.Status) cell { _, _, remedy := s.Why(); return proseCell(remedy) }},
	{"delivery", deliveryCell},
	{"since", func(s inventory.Status) cell { return timeCell(s.Origin.Since) }},
	{"by", func(s inventory.Status) cell { return textCell(s.Origin.By) }},
}

func deliveryCell(s inventory.Status) cell {
	switch {
	case !s.Leaked:
		return textCell("")
	case s.Leak.Handoff:
		return textCell(leak.DeliveryHandoff.String())
	}
	return textCell(leak.DeliveryProvider.String())
}

const reasonHelp = `For a subnet that could not be leaked now, reason is one word for why, and
problem and remedy explain it. A leaked subnet has them too when it has since
lost what it needs, such as its router's gateway. The reason Suspended means that
its switch or router vanished while it was leaked, and that it may yet resume.`

func newSubnetShowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show SUBNET",
		Short: "Show whether a subnet is leaked, and how",
		Long:  "Show whether a subnet is leaked, and how.\n\n" + reasonHelp + "\n\n" + subnetHelp,
		Example: `  ovnleak subnet show 10.1.0.0/24
  ovnleak subnet show 3ad179c6 -c leak_routes -f value`,
		Args: cobra.ExactArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, start string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return cobra.NoFileCompletions(cmd, args, start)
			}
			return a.completeSubnets(cmd, args, start)
		},
	}
	view := newView(cmd, subnetColumns)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			return s.withSubnets(ctx, refs, func(inv *inventory.Inventory, ids []string) error {
				statuses, err := inv.Status(ctx, ids...)
				if err != nil {
					return err
				}
				return view.show(a.stdout, statuses[0])
			})
		})
	}
	return cmd
}

func newSubnetListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the subnets: whether each is leaked and, if it cannot be, why",
		Long:  "List the subnets in order of address, and whether each is leaked.\n\n" + reasonHelp,
		Example: `  ovnleak subnet list
  ovnleak subnet list --leak-routes -f value -c cidr -c next_hop
  ovnleak subnet list -f json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	view := newView(cmd, subnetColumns)
	view.defaults = []string{"id", "cidr", "network_name", "leak_routes", "reason", "problem"}
	addBareFlag(cmd, "long", "print every column, as JSON does", func() { view.defaults = nil })
	unwanted := func(inventory.Status) bool { return false }
	addToggle(cmd, "leak-routes", "list only the subnets that are leaked", "list only the subnets that are not", func(on bool) {
		unwanted = func(s inventory.Status) bool { return s.Leaked != on }
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			inv, err := inventory.Read(ctx, s.nb, s.manager)
			if err != nil {
				return err
			}
			statuses, err := inv.Status(ctx, inv.IDs()...)
			if err != nil {
				return err
			}
			return view.list(a.stdout, slices.DeleteFunc(statuses, unwanted))
		})
	}
	return cmd
}

// completeSubnets offers the IDs and CIDRs that start as given, but not at the
// cost of a hung shell.
func (a *app) completeSubnets(cmd *cobra.Command, _ []string, start string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	var offers []cobra.Completion
	a.vmPorts = live.NoVMPorts
	err := a.connect(ctx, func(ctx context.Context, s session) error {
		inv, err := inventory.Read(ctx, s.nb, s.manager)
		if err != nil {
			return err
		}
		for _, id := range inv.IDs() {
			switch cidr := inv.Cloud.Subnets[id].CIDR.String(); {
			case shellQuote(id) != id: // a shell may expand what it is offered
			case strings.HasPrefix(id, start):
				offers = append(offers, cobra.CompletionWithDesc(id, cidr))
			case strings.HasPrefix(cidr, start):
				offers = append(offers, cobra.CompletionWithDesc(cidr, id))
			}
		}
		return nil
	})
	if err != nil {
		cobra.CompDebugln(safe(err.Error()), false)
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
