package main

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/leak"
)

func init() { commands = append(commands, newHistoryCommand) }

var historyColumns = []column[leak.Change]{
	{"time", func(c leak.Change) cell { return timeCell(c.Time) }},
	{"actor", func(c leak.Change) cell { return textCell(c.Actor) }},
	{"kind", func(c leak.Change) cell { return textCell(string(c.Kind)) }},
	{"subnet_id", func(c leak.Change) cell { return textCell(c.SubnetID) }},
	{"cidr", func(c leak.Change) cell { return addressCell(c.CIDR) }},
	{"cause", func(c leak.Change) cell { return proseCell(c.Cause) }},
	{"detail", func(c leak.Change) cell { return proseCell(c.Detail) }},
}

// timeCell is a time as RFC 3339 has it, or null for zero.
func timeCell(t time.Time) cell {
	if t.IsZero() {
		return cell{}
	}
	return textCell(t.Format(time.RFC3339))
}

func newHistoryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [SUBNET]",
		Short: "Show who changed the leaks, when and why",
		Long: `Show the latest 1,000 changes to the leaks, the settings and the base, the oldest
first. Times are in UTC. A command's actor is the login name of whoever ran it.

With a SUBNET, show only its changes. It is named as for "subnet show", and may
have been deleted since. A CIDR names every subnet that was leaked with it.`,
		Example: `  ovnleak history
  ovnleak history 10.1.0.0/24 -f json`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, start string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return cobra.NoFileCompletions(cmd, args, start)
			}
			return a.completeSubnets(cmd, args, start)
		},
	}
	view := newView(cmd, historyColumns)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			var changes []leak.Change
			err := s.near(ctx, refs, func() (err error) {
				if len(refs) == 0 {
					changes, err = s.manager.History(ctx)
				} else {
					changes, err = inventory.History(ctx, s.nb, s.manager, refs[0])
				}
				return err
			})
			if err != nil {
				return err
			}
			return view.list(a.stdout, changes)
		})
	}
	return cmd
}

// loginName returns who runs the command. Under sudo, that is whoever called sudo.
func loginName() string {
	if name := os.Getenv("SUDO_USER"); name != "" {
		return name
	}
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}
