// Ovnleak makes the tenant subnets of an OVN cloud reachable from a BGP
// fabric without NAT. It needs only the address of OVN's Northbound database:
//
//	export OVN_NB_DB=unix:/run/ovn/ovnnb_db.sock
//	ovnleak subnet list
//	ovnleak subnet set --leak-routes 10.0.0.0/24
//	ovnleak doctor
//
// Run "ovnleak help" for the rest.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// commands make the subcommands. Each file adds its own in an init function.
var commands []func(*app) *cobra.Command

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := newRootCommand(a)
	root.SetArgs(args)
	root.SetIn(stdin)

	// Cobra's own errors have no type. They are the ones from before a command starts.
	started := false
	walk(root, func(cmd *cobra.Command) {
		if body := cmd.RunE; body != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				a.allowProgress()
				return body(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if !started {
		err = &usageError{err}
	}
	report(stderr, cmd.CommandPath(), a.fromEnvironment, err)
	return exitCode(err)
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "ovnleak",
		Short: "Make OVN tenant subnets reachable from a BGP fabric",
		Long: `ovnleak makes the tenant subnets of an OVN cloud reachable from a BGP fabric
without NAT. It reads the cloud from OVN's Northbound database, and keeps its
own records there too.

A flag that is not on the command line can come from the environment: --log-level
of "speaker run" from $OVNLEAK_SPEAKER_RUN_LOG_LEVEL, or else $OVNLEAK_LOG_LEVEL.
A switch is true or false, and a repeatable flag's values have spaces between.
After those come the connection options in $OVN_NBCTL_OPTIONS.

Exit codes:
  0  done
  1  failed
  2  wrong usage
  3  refused: an invalid request, an unknown subnet, or a cloud that is not ready
  4  conflict
  5  done in part: apply --partial left some leaks out

Work that takes over two seconds shows its progress on standard error, if that is
a terminal.`,
		Example: `  export OVN_NB_DB=unix:/run/ovn/ovnnb_db.sock
  ovnleak subnet list
  ovnleak subnet set --leak-routes 10.0.0.0/24
  ovnleak doctor`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("ovnleak {{.Version}}\n")
	a.addFlags(root)
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	addCompletion(root)
	refuseUnknownTopics(root)
	walk(root, func(cmd *cobra.Command) {
		if !cmd.Runnable() {
			requireSubcommand(cmd)
		}
		a.completeWithEnvironment(cmd)
	})
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { // cobra checks the flags after this
		if !readsEnvironment(cmd) {
			return nil
		}
		return a.readEnvironment(cmd)
	}
	return root
}

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = `  source <(ovnleak completion bash)`
		}
	}
}

// refuseUnknownTopics makes "help" fail for a command that does not exist.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  ovnleak help subnet set"
	help.Args = func(_ *cobra.Command, topic []string) error {
		if _, rest, err := root.Find(topic); err != nil || len(rest) > 0 {
			return fmt.Errorf("no command %q; \"ovnleak help\" lists them", strings.Join(topic, " "))
		}
		return nil
	}
}

// requireSubcommand makes a missing or mistyped subcommand an error. Cobra
// would print the help and succeed, and a script would carry on.
func requireSubcommand(group *cobra.Command) {
	group.Args = cobra.ArbitraryArgs
	group.SuggestionsMinimumDistance = 2
	group.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		choices := "the commands are " + strings.Join(names, ", ")
		if len(args) == 0 {
			return usagef("a command is needed; %s", choices)
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			choices = fmt.Sprintf("did you mean %s?", strings.Join(near, " or "))
		}
		return usagef("unknown command %q; %s", args[0], choices)
	}
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}
