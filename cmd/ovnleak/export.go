package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

func init() { commands = append(commands, newExportCommand) }

func newExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the settings and leaks as a file for apply",
		Long: `Print the BGP router's settings and leaks, for backup and review. The same state
always gives the same bytes. If any of it cannot be read, nothing is printed.

The leaks of other owners are included, each with its owner.`,
		Example: `  ovnleak export > leaks.new && mv leaks.new leaks.yaml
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			stored, err := s.readRouterState(ctx)
			if err != nil {
				return err
			}
			data, err := encode(manifest.New(a.router, stored.settings, stored.leaks, a.owner))
			if err != nil {
				return err
			}
			for _, l := range stored.leaks {
				if l.GatewayLost {
					fmt.Fprintf(a.stderr, "ovnleak: subnet %s has lost its gateway; until that returns, apply cannot restore its leak\n", safe(l.SubnetID))
				}
			}
			_, err = a.stdout.Write(data)
			return err
		})
	}
	return cmd
}

// routerState is all that is stored for the BGP router, at one moment.
type routerState struct {
	settings leak.Settings
	leaks    []leak.Leak
	router   *leak.BGPRouter
}

// readRouterState fails rather than leave anything out, since what is made from it
// replaces a backup or a filter.
func (s session) readRouterState(ctx context.Context) (stored routerState, err error) {
	state, err := s.read(ctx, nb.Query)
	if err != nil {
		return stored, err
	}
	if stored.settings, err = state.Settings(); err != nil {
		return stored, err
	}
	stored.router = state.Domain().BGPRouter
	stored.leaks, err = state.Leaks()
	return stored, err
}
