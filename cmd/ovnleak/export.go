package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/statefile"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

func init() { commands = append(commands, newExportCommand) }

func newExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Save the settings and leaks as a file for apply",
		Long: `Save or print the BGP router's settings and leaks, and its base if init made it, for
backup and review. The same state always gives the same bytes. If any of it cannot
be read, nothing is written.

Make backups with --output. It replaces the file in one step and keeps its
permissions. It also refuses to replace the file when the database has no ledger,
as after it was emptied; a shell's > would replace the backup with no leaks.

The leaks of other owners are included, each with its owner. So are suspended
leaks, which apply leaves suspended until their subnets are back.`,
		Example: `  ovnleak export --output leaks.yaml
  ovnleak export -f json | jq -r '.leaks[].cidr'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	encode := manifest.File.YAML
	cmd.Flags().FuncP("format", "f", "output `FORMAT`: yaml, json (default yaml)", func(format string) error {
		switch format {
		case "yaml":
			encode = manifest.File.YAML
		case "json":
			encode = manifest.File.JSON
		default:
			return errors.New("the formats are yaml, json")
		}
		return nil
	})
	completeFlag(cmd, "format", "yaml", "json")
	output := cmd.Flags().StringP("output", "o", "-", "save to this `FILE`, as JSON if it ends in .json; - is standard output")
	stateFile := cmd.Flags().String("state-file", "", "export the copy in this `FILE` of serve's, and not the database (not from $OVNLEAK_STATE_FILE)")
	annotate(cmd, "state-file", unsharedAnnotation)
	annotate(cmd, "format", unsharedAnnotation) // its formats are not those of the other commands
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *output == "" { // as from a script's unset variable
			return usagef("--output needs a file's name")
		}
		if filepath.Ext(*output) == ".json" && !cmd.Flags().Changed("format") {
			encode = manifest.File.JSON
		}
		var stored routerState
		var err error
		if cmd.Flags().Changed("state-file") {
			stored, err = a.readStateFile(statefile.File{Path: *stateFile, Router: a.router})
		} else {
			err = a.connect(cmd.Context(), func(ctx context.Context, s session) (err error) {
				stored, err = s.readRouterState(ctx)
				return err
			})
		}
		if err != nil {
			return err
		}
		return a.export(stored, encode, *output)
	}
	return cmd
}

func (a *app) export(stored routerState, encode func(manifest.File) ([]byte, error), output string) error {
	file := manifest.New(a.router, stored.settings, slices.Concat(stored.leaks, stored.suspended), a.owner)
	file.Base = stored.base
	data, err := encode(file)
	if err != nil {
		return err
	}
	for _, l := range stored.leaks {
		if l.GatewayLost {
			fmt.Fprintf(a.stderr, "ovnleak: subnet %s has lost its gateway; until that returns, apply cannot restore its leak\n", safe(l.SubnetID))
		}
	}
	for _, l := range stored.suspended {
		fmt.Fprintf(a.stderr, "ovnleak: subnet %s is suspended; until its switch and router return, apply cannot restore its leak\n", safe(l.SubnetID))
	}
	if output != "-" {
		return manifest.Save(output, data, stored.hasLedger)
	}
	if !stored.hasLedger {
		fmt.Fprintln(a.stderr, "ovnleak: the database has no ledger; if it was emptied, do not replace a backup with this")
	}
	_, err = a.stdout.Write(data)
	return err
}

func (a *app) readStateFile(file statefile.File) (routerState, error) {
	kept, err := file.Load()
	if err != nil {
		return routerState{}, &usageError{err}
	}
	if kept.TooOld() {
		fmt.Fprintf(a.stderr, "ovnleak: the copy was last right at %s; check that it has no leak that was ended since\n", kept.Confirmed.Format(time.RFC3339))
	}
	stored := routerState{hasLedger: true}
	stored.settings, stored.leaks, stored.suspended, err = kept.Contents()
	if err == nil {
		stored.base, err = kept.Base()
	}
	return stored, err
}

// routerState is all that is stored for the BGP router, at one moment.
type routerState struct {
	settings  leak.Settings
	leaks     []leak.Leak
	suspended []leak.Leak
	base      *ledger.Base
	hasLedger bool
}

// readRouterState fails rather than leave anything out, since what is made from it
// replaces a backup.
func (s session) readRouterState(ctx context.Context) (stored routerState, err error) {
	var state *planner.State
	err = s.near(ctx, nil, func() (err error) {
		state, err = s.state(ctx)
		return err
	})
	if err != nil {
		return stored, err
	}
	if stored.settings, err = state.Settings(); err != nil {
		return stored, err
	}
	stored.base, stored.hasLedger, stored.suspended = state.Base(), state.HasLedger(), planner.LeaksOf(state.Dormant())
	stored.leaks, err = state.Leaks()
	return stored, err
}
