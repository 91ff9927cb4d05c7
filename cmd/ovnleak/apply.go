package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func init() { commands = append(commands, newApplyCommand) }

// timePerLeak is what each leak of a file adds to the default --timeout. It is about
// three times what BenchmarkTargetRestore measures, so that any export can be applied.
const timePerLeak = 5 * time.Millisecond

func newApplyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make the settings and leaks those of a file",
		Long: `Make the settings and leaks those of a YAML or JSON file, in one transaction: all
or nothing. Leaks that the file does not list end, unless they belong to another
owner. FILE is what export writes, or - for standard input. It may have 16 MiB
and 100,000 leaks. Each leak adds 5 ms to the default --timeout.

  router: bgp-lr-main       # optional; must match --router
  settings:                 # optional; replaces all the stored settings
    advertise: prefixes
  leaks:                    # "leaks: []" ends them all
    - 3ad179c6-eb4c-45f5-b23d-8dbe97a6d362
    - subnet: 69e2a7a9-1ef1-4f5e-9f7d-da2f06e8f517
      cidr: 10.2.0.0/24
  version: 1                # last, so that a file cut short is refused

A file that export wrote for a router of init's also has a base, with its provider
networks and uplinks. That replaces the stored base. A file without one leaves it.

A leak needs only its subnet's ID. Its cidr and network, if given, must still be
the subnet's. Its router is used while the subnet is attached to it. Its next_hop
and gateway_lost are for review: the router's present gateway counts.

With --partial, a leak that cannot be applied is left out, and the rest are still
one transaction. A subnet that is left out keeps any leak that it has. Of two that
overlap, one that is leaked wins, and else the lower ID. Each is reported with its
line and cause, on standard error and in left_out, and the exit code is then 5,
also in a dry run. New settings are refused if a leak that has to stay could not
be admitted under them. So is a file with over 30,000 leaks that do not fit the cloud.`,
		Example: `  ovnleak apply --dry-run leaks.yaml
  ovnleak apply leaks.yaml
  ovnleak apply --partial leaks.yaml -f json | jq '.left_out[]'`,
		Args: cobra.ExactArgs(1),
	}
	partial := cmd.Flags().Bool("partial", false, "apply the leaks that can be, and report the rest")
	var outcome manifest.Outcome
	c := newChange(a, cmd, column[lifecycle.Result]{"left_out", func(lifecycle.Result) cell { return refusalsCell(outcome.Refusals) }})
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
		if !a.flags.Changed("timeout") {
			a.timeout += time.Duration(len(file.Leaks)) * timePerLeak
		}
		if file.Base != nil || file.Settings != nil && file.Settings.Advertise == leak.External {
			c.connect = a.dial // the file makes the BGP router, or needs none
		}
		err = c.run(cmd.Context(), func(ctx context.Context, s session) (_ lifecycle.Result, err error) {
			outcome, err = a.apply(ctx, s, file, *partial)
			return outcome.Result, err
		})
		if n := len(outcome.Refusals); err == nil && n > 0 {
			return fmt.Errorf("%w: left out %d of the file's %d leaks", errPartial, n, len(file.Leaks))
		}
		return err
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

// apply prints the entries that are refused, whether or not the rest are applied.
func (a *app) apply(ctx context.Context, s session, file manifest.File, partial bool) (outcome manifest.Outcome, _ error) {
	state, err := s.state(ctx)
	if err != nil {
		return outcome, err
	}
	subnets, undecided, err := inventory.ReadCloud(ctx, s.nb, state)
	if err != nil {
		return outcome, err
	}
	leaks, err := state.Leaks()
	if err != nil {
		return outcome, err
	}
	cloud := manifest.Cloud{
		Owner: a.owner, Leaks: leaks, Suspended: planner.LeaksOf(state.Dormant()),
		Candidates: inventory.Candidates(subnets, leaks), Undecided: undecided,
	}
	if partial {
		outcome, err = file.ApplyPartial(ctx, s.manager, state, cloud)
	} else {
		outcome, err = file.Apply(ctx, s.manager, cloud)
	}
	for _, refusal := range outcome.Refusals {
		fmt.Fprintln(a.stderr, "ovnleak:", safe(refusal.String()))
	}
	return outcome, err
}

// refusalsCell is the subnets' IDs for people, and in JSON an object for each.
func refusalsCell(refusals []manifest.Refusal) cell {
	type object struct {
		Line    int    `json:"line"`
		Subnet  string `json:"subnet"`
		Reason  string `json:"reason"`
		Problem string `json:"problem"`
		Remedy  string `json:"remedy"`
	}
	lines, objects := make([]string, len(refusals)), make([]object, len(refusals))
	for i, r := range refusals {
		reason, problem, remedy := r.Why()
		lines[i], objects[i] = safe(r.Subnet), object{r.Line, r.Subnet, reason, problem, remedy}
	}
	return cell{lines: lines, json: objects}
}
