package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func init() { commands = append(commands, newExplainCommand) }

// explainedHop is a hop, with its command ready for a shell.
type explainedHop struct {
	leak.Hop
	command string
}

func (h explainedHop) way() string {
	if h.Reply {
		return "back"
	}
	return "in"
}

func (h explainedHop) remedy() string { return strings.TrimPrefix(h.Finding.Message, h.Detail+"; ") }

var hopColumns = []column[explainedHop]{
	{"way", func(h explainedHop) cell { return textCell(h.way()) }},
	{"kind", func(h explainedHop) cell { return textCell(h.Kind) }},
	{"name", func(h explainedHop) cell { return textCell(h.Name) }},
	{"verdict", func(h explainedHop) cell { return textCell(string(h.Verdict)) }},
	{"detail", func(h explainedHop) cell { return proseCell(h.Detail) }},
	{"code", func(h explainedHop) cell { return textCell(string(h.Finding.Code)) }},
	{"remedy", func(h explainedHop) cell { return proseCell(h.remedy()) }},
	{"command", func(h explainedHop) cell { return textCell(h.command) }},
}

func newExplainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain {ADDRESS | SUBNET}",
		Short: "Follow traffic from the fabric to an address, and its replies back",
		Long: `Follow traffic from the fabric to an address or a subnet, and its replies back
out, a line for each hop. It sends nothing and writes nothing. Given the Southbound
database, it adds what OVN really advertises, and where each port is bound.

Verdicts:
  ok       the hop passes the traffic on
  outside  it is up to something other than OVN
  unknown  the rows do not tell, as for a policy on TCP ports
  warning  it passes, with a consequence worth knowing
  broken   it drops the traffic, or some flows of it, or sends it astray

ACLs are named and not judged. The exit code is 1 if a hop is broken.

` + subnetHelp,
		Example: `  ovnleak explain 10.1.0.11
  ovnleak explain 10.1.0.0/24 --sb unix:/run/ovn/ovnsb_db.sock -f json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeSubnets,
	}
	var options lifecycle.ExplainOptions
	cmd.Flags().Func("from", "the client's `ADDRESS`, for routes and policies that single out clients (default: one far away)", func(text string) (err error) {
		options.From, err = netip.ParseAddr(text)
		return err
	})
	addSouthboundFlag(cmd)
	view := newView(cmd, hopColumns)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.connect(cmd.Context(), func(ctx context.Context, s session) error {
			if addr := address(cmd.Flag("sb"), "OVN_SB_DB"); addr != "" {
				sb, err := ovsclient.Dial(ctx, a.database(ovsclient.Southbound, addr))
				if err != nil {
					return fmt.Errorf("--sb: %w", err)
				}
				defer sb.Close()
				options.Southbound = sb
			}
			path, err := inventory.Explain(ctx, s.nb, s.manager, args[0], options)
			if err != nil {
				return err
			}
			hops := make([]explainedHop, len(path.Hops))
			for i, hop := range path.Hops {
				hops[i] = explainedHop{hop, a.shellCommand(hop.Command)}
			}
			if view.format == formatTable && view.chosen == nil {
				err = writeLines(a.stdout, narrate(hops))
			} else {
				err = view.list(a.stdout, hops)
			}
			return cmp.Or(err, a.concludePath(path))
		})
	}
	return cmd
}

// narrate returns a line for each hop. The first that is broken has an arrow, and its remedy below it.
func narrate(hops []explainedHop) (lines []string) {
	first := slices.IndexFunc(hops, func(h explainedHop) bool { return h.Verdict == leak.HopBroken })
	for i, h := range hops {
		mark, detail := "", h.Detail
		if i == first {
			mark = "=>"
		}
		if h.Name != "" && !strings.Contains(detail, strconv.Quote(h.Name)) {
			detail = h.Name + ": " + detail
		}
		lines = append(lines, fmt.Sprintf("%-2s %-4s %-7s %-13s %s", mark, h.way(), h.Verdict, h.Kind, detail))
		if i == first {
			lines = append(lines, fmt.Sprintf("   %s: %s", h.Finding.Code, h.remedy()))
		}
		if i == first && h.command != "" {
			lines = append(lines, "     "+h.command)
		}
	}
	return lines
}

func (a *app) concludePath(path leak.Path) error {
	if !path.Works() {
		return errors.New("the path is broken")
	}
	has := func(v leak.Verdict) bool {
		return slices.ContainsFunc(path.Hops, func(h leak.Hop) bool { return h.Verdict == v })
	}
	switch {
	case has(leak.HopUnknown):
		fmt.Fprintln(a.stderr, "ovnleak: the path works, unless a hop that is unknown stops it")
	case has(leak.HopWarning):
		fmt.Fprintln(a.stderr, "ovnleak: the path works, but heed its warnings")
	default:
		fmt.Fprintln(a.stderr, "ovnleak: the path works")
	}
	return nil
}

// shellCommand returns a hop's command for a shell, acting on the database that this command was given.
func (a *app) shellCommand(words []string) string {
	switch nb := a.flags.Lookup("nb"); {
	case len(words) == 0:
		return ""
	case words[0] == "ovnleak":
		return a.commandLine(words[1:]...)
	case words[0] == "ovn-nbctl" && nb.Changed:
		flags := []string{"--db=" + nb.Value.String()}
		for _, name := range []string{"private-key", "certificate", "ca-cert", "ssl-server-name"} {
			if flag := a.flags.Lookup(name); flag.Changed {
				flags = append(flags, "--"+name+"="+flag.Value.String())
			}
		}
		words = slices.Concat(words[:1], flags, words[1:])
	}
	return shellLine(words)
}
