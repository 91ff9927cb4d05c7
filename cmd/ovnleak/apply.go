package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

func init() { commands = append(commands, newApplyCommand) }

func newApplyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make the settings and leaks those of a file",
		Long: `Make the settings and leaks those of a YAML or JSON file, in one transaction: all
or nothing. Leaks that the file does not list end, unless they belong to another
owner. FILE is what export prints, - for standard input, and at most 16 MiB.

  router: bgp-lr-main       # optional; must match --router
  settings:                 # optional; replaces all the stored settings
    advertise: prefixes
  leaks:                    # "leaks: []" ends them all
    - 3ad179c6-eb4c-45f5-b23d-8dbe97a6d362
    - subnet: 69e2a7a9-1ef1-4f5e-9f7d-da2f06e8f517
      cidr: 10.2.0.0/24
  version: 1                # last, so that a file cut short is refused

A leak needs only its subnet's ID. Its cidr and network, if given, must still be
the subnet's. Its router is used while the subnet is attached to it. Its next_hop
and gateway_lost are for review: the router's present gateway counts.`,
		Example: `  ovnleak apply --dry-run leaks.yaml
  ovnleak apply leaks.yaml`,
		Args: cobra.ExactArgs(1),
	}
	c := newChange(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := readManifest(args[0], cmd.InOrStdin())
		if err != nil {
			return err
		}
		if file.Router != "" && file.Router != a.router {
			return &leak.Error{
				Cause: leak.ErrBadInput, Problem: fmt.Sprintf("the file is for BGP router %q, not %q", file.Router, a.router),
				Remedy: "pass --router " + shellQuote(file.Router) + `, or change the file's "router"`,
			}
		}
		return c.run(cmd.Context(), func(ctx context.Context, s session) (lifecycle.Result, error) {
			return a.apply(ctx, s, file)
		})
	}
	return cmd
}

func readManifest(path string, stdin io.Reader) (manifest.File, error) {
	name, r := "standard input", stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return manifest.File{}, &usageError{err}
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return manifest.File{}, usagef("%s is a directory; name a file that export wrote", path)
		}
		name, r = path, f
	}
	file, err := manifest.Read(r)
	if err != nil {
		return file, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

func (a *app) apply(ctx context.Context, s session, file manifest.File) (none lifecycle.Result, _ error) {
	cloud, err := neutron.Read(ctx, s.nb)
	if err != nil {
		return none, err
	}
	leaks, err := s.manager.Leaks(ctx)
	if err != nil {
		return none, err
	}
	wanted := file.Resolve(manifest.Cloud{Owner: a.owner, Leaks: leaks, Candidates: inventory.Candidates(cloud, leaks)})
	if n := len(wanted.Refusals); n > 0 {
		for _, refusal := range wanted.Refusals {
			fmt.Fprintln(a.stderr, "ovnleak:", safe(refusal.Error()))
		}
		return none, fmt.Errorf("%w: %d of the file's %d leaks cannot be applied, so nothing was written", leak.ErrInvalid, n, len(file.Leaks))
	}

	apply := func() (lifecycle.Result, error) {
		if file.Settings == nil {
			return s.manager.ApplyLeaks(ctx, wanted.Subnets)
		}
		return s.manager.Apply(ctx, *file.Settings, wanted.Subnets)
	}
	result, err := apply()
	for wanted.Reroute(err) {
		result, err = apply()
	}
	switch err = wanted.Locate(err); {
	case file.Settings != nil && (errors.Is(err, leak.ErrNoProvider) || errors.Is(err, leak.ErrOldOVN)):
		// The cause is dropped, since its usual remedy, "settings set", would not help.
		return none, fmt.Errorf("%w: %s (the file's settings are the ones that count)", leak.ErrNotReady, err.Error())
	case err != nil:
		return none, err
	}
	result.Warnings = append(wanted.Warnings, result.Warnings...)
	return result, nil
}
