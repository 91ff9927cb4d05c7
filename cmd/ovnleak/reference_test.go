package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/release"
)

// ourCommands returns each command that does work or has flags, in the order of help.
func ourCommands() (all []*cobra.Command) {
	walk(newRootCommand(&app{stdout: io.Discard, stderr: io.Discard}), func(cmd *cobra.Command) {
		cobras := cmd.Name() == "help" || strings.HasPrefix(cmd.CommandPath(), "ovnleak completion")
		if !cobras && (cmd.HasPersistentFlags() || !cmd.HasSubCommands()) {
			all = append(all, cmd)
		}
	})
	return all
}

func TestReleasedCommands(t *testing.T) {
	var promises []string
	for _, cmd := range ourCommands() {
		add := func(format string, args ...any) {
			promises = append(promises, cmd.CommandPath()+fmt.Sprintf(format, args...))
		}
		add("")
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.NoOptDefVal != "" {
				add(" --%s", f.Name)
			} else {
				add(" --%s VALUE, by default %q", f.Name, f.DefValue)
			}
			if f.Shorthand != "" {
				add(" -%s is --%s", f.Shorthand, f.Name)
			}
			if _, columns, _ := strings.Cut(f.Usage, ": "); f.Name == "column" {
				for column := range strings.SplitSeq(columns, ", ") {
					add(" prints %s", column)
				}
			}
		})
	}
	release.Check(t, "../../internal/release/testdata/commands.txt", promises)
}

func TestReferenceIsTheHelp(t *testing.T) {
	const path = "../../docs/commands.md"
	var page strings.Builder
	page.WriteString("# Command reference\n\nThis page is made from `ovnleak help`, which also has examples. The first section's flags go with every command.\n")
	for _, cmd := range ourCommands() {
		text := cmd.Long
		if text == "" {
			text = cmd.Short + "."
		}
		help := cmd.UseLine() + "\n\n" + text + "\n\n" + cmd.LocalFlags().FlagUsagesWrapped(120)
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n```\n", cmd.CommandPath(), strings.TrimSpace(help))
	}
	if *release.Update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, page.String(), string(stored), "run with -update")
}
