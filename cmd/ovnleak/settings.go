package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func init() { commands = append(commands, newSettingsCommand) }

func newSettingsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "settings",
		Short: "Show or change the BGP router's settings",
		Example: `  ovnleak settings show
  ovnleak settings set --advertise prefixes`,
	}
	cmd.AddCommand(newSettingsShowCommand(a), newSettingsSetCommand(a))
	return cmd
}

func newSettingsShowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show the settings",
		Long: `Show the settings. delivery is empty until one is chosen. That means auto, except
in a ledger that predates the setting, where it means provider.`,
		Example: `  ovnleak settings show
  ovnleak settings show -c advertise -f value`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	view := newView(cmd, []column[leak.Settings]{
		{"advertise", func(s leak.Settings) cell { return textCell(s.Advertise.String()) }},
		{"reserved", func(s leak.Settings) cell { return listCell(s.Reserved) }},
		{"whole_networks_only", func(s leak.Settings) cell { return boolCell(s.WholeNetworksOnly) }},
		{"discard_without_gateway", func(s leak.Settings) cell { return boolCell(s.DiscardWithoutGateway) }},
		{"providers", providersCell},
		{"skip_version_check", func(s leak.Settings) cell { return boolCell(s.SkipVersionCheck) }},
		{"delivery", func(s leak.Settings) cell { return textCell(s.Delivery.String()) }},
		{"external_ids", externalIDsCell},
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			return s.near(ctx, nil, func() error {
				settings, err := s.manager.Settings(ctx)
				if err != nil {
					return err
				}
				return view.show(a.stdout, settings)
			})
		})
	}
	return cmd
}

// externalIDsCell is a JSON object, and for people a line for each.
func externalIDsCell(s leak.Settings) cell {
	c := cell{json: maps.Collect(maps.All(s.ExternalIDs))}
	for _, key := range slices.Sorted(maps.Keys(s.ExternalIDs)) {
		c.lines = append(c.lines, safe(key+"="+s.ExternalIDs[key]))
	}
	return c
}

// providersCell is a JSON object, and for people what --provider takes.
func providersCell(s leak.Settings) cell {
	object := map[string][]netip.Prefix{}
	var lines []string
	for _, port := range slices.Sorted(maps.Keys(s.Providers)) {
		object[port] = s.Providers[port]
		for _, addr := range s.Providers[port] {
			lines = append(lines, safe(providerFlag(port, addr)))
		}
	}
	return cell{lines: lines, json: object}
}

func newSettingsSetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set FLAG...",
		Short: "Change settings",
		Long: `Change the settings that the flags name, and convert the leaks to suit, in one
transaction. Settings that would break a leak are refused.

--reserved and --provider add to their lists. To replace a list, give
--no-reserved or --no-provider as well. Never give --provider a physical
router's address: both routers would answer for it.

The settings are kept in the ledger, a row of the Northbound database. If it is
lost, this command rebuilds it from the routes; give every setting again then.`,
		Example: `  ovnleak settings set --advertise prefixes
  ovnleak settings set --delivery auto
  ovnleak settings set --reserved 192.0.2.0/24,2001:db8:ffff::/48 --whole-networks-only
  ovnleak settings set --no-reserved --reserved 192.0.2.0/25 --dry-run
  ovnleak settings set --provider bgp-lrp-provider=2001:db8:0:1::1/64`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	edits := newSettingsEdits(cmd)
	change := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(edits.removals)+len(edits.others) == 0 {
			return usagef("nothing to set: give a flag, such as --advertise prefixes")
		}
		var asked leak.Settings
		if edits.apply(&asked); asked.Advertise == leak.External {
			change.connect = a.dial // it needs no BGP router
		}
		return change.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			return s.manager.Configure(ctx, edits.apply)
		})
	}
	return cmd
}

// settingsEdits is what the flags of settings set ask for. Removals come first,
// wherever they stand on the command line.
type settingsEdits struct{ removals, others []func(*leak.Settings) }

func (e *settingsEdits) remove(edit func(*leak.Settings)) { e.removals = append(e.removals, edit) }
func (e *settingsEdits) add(edit func(*leak.Settings))    { e.others = append(e.others, edit) }

func (e *settingsEdits) apply(s *leak.Settings) {
	for _, edit := range slices.Concat(e.removals, e.others) {
		edit(s)
	}
}

func newSettingsEdits(cmd *cobra.Command) *settingsEdits {
	e := &settingsEdits{}
	cmd.Flags().Func("advertise", "`MODE`: hosts for a route to each address, prefixes for one route a subnet, external to leave that to the speaker or other BGP", func(text string) error {
		var mode leak.Advertise
		if mode.UnmarshalText([]byte(text)) != nil {
			return errors.New("the modes are hosts, prefixes and external")
		}
		e.add(func(s *leak.Settings) { s.Advertise = mode })
		return nil
	})
	completeFlag(cmd, "advertise", leak.Hosts.String(), leak.Prefixes.String(), leak.External.String())
	cmd.Flags().Func("delivery", "how traffic reaches a tenant's router, as a `WAY`: provider, handoff, or auto for handoff where several chassis need it", func(text string) error {
		var delivery leak.Delivery
		if delivery.UnmarshalText([]byte(text)) != nil || delivery == 0 {
			return errors.New("the deliveries are auto, provider and handoff")
		}
		e.add(func(s *leak.Settings) { s.Delivery = delivery })
		return nil
	})
	completeFlag(cmd, "delivery", leak.DeliveryAuto.String(), leak.DeliveryProvider.String(), leak.DeliveryHandoff.String())
	e.addReservedFlags(cmd)
	e.addProviderFlags(cmd)
	addToggle(cmd, "whole-networks-only",
		"refuse a leak that would advertise the hosts of an unleaked subnet", "only warn of such a leak",
		func(on bool) { e.add(func(s *leak.Settings) { s.WholeNetworksOnly = on }) })
	addToggle(cmd, "discard-without-gateway",
		"drop a leak's traffic while its router has no gateway", "keep sending it to the last gateway address",
		func(on bool) { e.add(func(s *leak.Settings) { s.DiscardWithoutGateway = on }) })
	addToggle(cmd, "skip-version-check",
		"trust that OVN has the fix for host routes, whatever its version", "check OVN's version",
		func(on bool) { e.add(func(s *leak.Settings) { s.SkipVersionCheck = on }) })
	return e
}

func (e *settingsEdits) addReservedFlags(cmd *cobra.Command) {
	cmd.Flags().Func("reserved", "never leak these `CIDRS`, with commas between (repeatable)", func(text string) error {
		ranges, err := parseCIDRs(text)
		e.add(func(s *leak.Settings) { s.Reserved = with(s.Reserved, ranges) })
		return err
	})
	cmd.Flags().Func("remove-reserved", "take these `CIDRS` out of the reserved ranges (repeatable)", func(text string) error {
		ranges, err := parseCIDRs(text)
		e.remove(func(s *leak.Settings) { s.Reserved = without(s.Reserved, ranges) })
		return err
	})
	addBareFlag(cmd, "no-reserved", "clear the reserved ranges", func() {
		e.remove(func(s *leak.Settings) { s.Reserved = nil })
	})
}

func (e *settingsEdits) addProviderFlags(cmd *cobra.Command) {
	cmd.Flags().Func("provider", "make a port of the BGP router hold an external network's gateway address, as `PORT=ADDRESS/LENGTH` (repeatable)", func(text string) error {
		port, addrs, err := parseProvider(text)
		e.add(func(s *leak.Settings) {
			if s.Providers == nil {
				s.Providers = map[string][]netip.Prefix{}
			}
			s.Providers[port] = with(s.Providers[port], addrs)
		})
		return err
	})
	cmd.Flags().Func("remove-provider", "take back one address or all of a port's, as `PORT[=ADDRESS/LENGTH]` (repeatable)", func(text string) error {
		if text != "" && !strings.Contains(text, "=") {
			e.remove(func(s *leak.Settings) { delete(s.Providers, text) })
			return nil
		}
		port, addrs, err := parseProvider(text)
		e.remove(func(s *leak.Settings) {
			if held, ok := s.Providers[port]; ok {
				s.Providers[port] = without(held, addrs)
			}
		})
		return err
	})
	addBareFlag(cmd, "no-provider", "clear the provider addresses", func() {
		e.remove(func(s *leak.Settings) { s.Providers = nil })
	})
}

func parseCIDRs(list string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		p, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%q is not an address with a prefix length, such as 192.0.2.0/24", text)
		}
		prefixes = append(prefixes, p)
	}
	return prefixes, nil
}

// providerFlag returns what --provider takes, with a placeholder for an empty part.
func providerFlag(port string, addr netip.Prefix) string {
	return cmp.Or(port, "PORT") + "=" + cmp.Or(string(addr.AppendTo(nil)), "ADDRESS/LENGTH")
}

// parseProvider splits at the last "=", since a port's name may hold one.
func parseProvider(text string) (port string, addrs []netip.Prefix, err error) {
	at := strings.LastIndexByte(text, '=')
	if at <= 0 {
		return "", nil, errors.New("write PORT=ADDRESS/LENGTH")
	}
	addrs, err = parseCIDRs(text[at+1:])
	return text[:at], addrs, err
}

func with(list, more []netip.Prefix) []netip.Prefix { return append(without(list, more), more...) }

func without(list, unwanted []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(list, func(p netip.Prefix) bool { return slices.Contains(unwanted, p) })
}
