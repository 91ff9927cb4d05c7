package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// change is what the commands that write share: --dry-run, and how the result
// is printed.
type change struct {
	app     *app
	connect func(context.Context, func(context.Context, session) error) error
	dryRun  bool
	view    *view[lifecycle.Result]
}

// newChange gives cmd the flags --dry-run, -f and -c. Its output has the usual
// columns, and then any more.
func newChange(a *app, cmd *cobra.Command, more ...column[lifecycle.Result]) *change {
	c := &change{app: a, connect: a.connect}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the plan, and write nothing")
	c.view = newView(cmd, append([]column[lifecycle.Result]{
		{"dry_run", func(lifecycle.Result) cell { return boolCell(c.dryRun) }},
		{"plan", func(r lifecycle.Result) cell { return listCell(r.Plan.Steps()) }},
		{"added", func(r lifecycle.Result) cell { return listCell(subnetIDs(r.Added)) }},
		{"changed", func(r lifecycle.Result) cell { return listCell(subnetIDs(r.Changed)) }},
		{"removed", func(r lifecycle.Result) cell { return listCell(subnetIDs(r.Removed)) }},
		{"warnings", func(r lifecycle.Result) cell { return listCell(r.Warnings) }},
	}, more...))
	return c
}

// run connects, calls write and prints its result. Under --dry-run, the
// session's manager only plans.
func (c *change) run(ctx context.Context, write func(context.Context, session) (lifecycle.Result, error)) error {
	return c.connect(ctx, func(ctx context.Context, s session) error {
		if c.dryRun {
			s.manager = s.manager.DryRun()
		}
		result, err := write(ctx, s)
		if err != nil {
			return err
		}
		return c.print(result)
	})
}

func (c *change) print(result lifecycle.Result) (err error) {
	if c.view.format == formatJSON || c.view.chosen != nil {
		err = c.view.show(c.app.stdout, result)
	} else {
		err = writeLines(c.app.stdout, strings.Split(result.Plan.String(), "\n"))
	}
	for _, w := range result.Warnings {
		fmt.Fprintln(c.app.stderr, "ovnleak:", safe(w.String()))
	}
	if c.dryRun {
		fmt.Fprintln(c.app.stderr, "ovnleak: dry run: nothing was written")
	}
	return err
}

func subnetIDs(leaks []leak.Leak) []string {
	ids := make([]string, len(leaks))
	for i, l := range leaks {
		ids[i] = l.SubnetID
	}
	return ids
}
