package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func init() { commands = append(commands, newDoctorCommand) }

// diagnosis is a finding, and the command that mends it if there is one.
type diagnosis struct {
	leak.Finding
	remedy remedy
}

func newDoctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the leaks, and say how to mend what is wrong",
		Long: `Check the leaks, and list what is wrong with its remedy, the worst first. It
writes nothing.

Given the Southbound database, it also compares what OVN should advertise with
what it does, and checks the uplinks of chassis that have joined. That adds the
codes NotAdvertised, StillAdvertised and UplinkDown.

Severities:
  info      it works, with a consequence worth knowing
  warning   it works in part, or more is advertised than was asked for
  broken    a leak carries no traffic, or no subnet can be leaked
  critical  one tenant's traffic can reach another

The exit code is 1 if anything is broken or critical.`,
		Example: `  ovnleak doctor
  ovnleak doctor --sb unix:/run/ovn/ovnsb_db.sock -f json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	addSouthboundFlag(cmd)
	view := newView(cmd, []column[diagnosis]{
		{"severity", func(d diagnosis) cell { return textCell(d.Severity.String()) }},
		{"code", func(d diagnosis) cell { return textCell(string(d.Code)) }},
		{"subnet_id", func(d diagnosis) cell { return textCell(d.SubnetID) }},
		{"message", func(d diagnosis) cell { return proseCell(d.Message) }},
		{"command", func(d diagnosis) cell { return textCell(d.remedy.command) }},
	})
	view.defaults = []string{"severity", "code", "subnet_id", "message"}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.dial(cmd.Context(), func(ctx context.Context, s session) error {
			diagnoses, err := a.diagnose(ctx, s, address(cmd.Flag("sb"), "OVN_SB_DB"))
			if err != nil {
				return err
			}
			if err := view.list(a.stdout, diagnoses); err != nil {
				return err
			}
			return a.conclude(diagnoses)
		})
	}
	return cmd
}

// diagnose audits the leaks, and what is advertised if sbAddress is not empty.
func (a *app) diagnose(ctx context.Context, s session, sbAddress string) ([]diagnosis, error) {
	findings, err := s.manager.Audit(ctx)
	if err != nil {
		return nil, err
	}
	if sbAddress != "" {
		more, err := a.auditSouthbound(ctx, s, sbAddress)
		if err != nil {
			return nil, err
		}
		findings = append(findings, more...)
		if base, err := s.base(ctx); err == nil { // the audit has a finding for any error that matters
			statuses, err := a.uplinkStatuses(ctx, base.Uplinks, sbAddress)
			if err != nil {
				return nil, err
			}
			findings = append(findings, audit.UplinkFindings(statuses)...)
		}
		slices.SortStableFunc(findings, func(a, b leak.Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	}
	remedyFor := a.remedies(ctx, s)
	diagnoses := make([]diagnosis, len(findings))
	for i, f := range findings {
		diagnoses[i] = diagnosis{f, remedyFor(f.Code, f.SubnetID)}
	}
	return diagnoses, nil
}

func (a *app) auditSouthbound(ctx context.Context, s session, addr string) ([]leak.Finding, error) {
	if settings, err := s.manager.Settings(ctx); err == nil && settings.Advertise == leak.External {
		return nil, nil // OVN advertises nothing, and may be too old to have the table
	}
	sb, err := ovsclient.Dial(ctx, a.database(ovsclient.Southbound, addr))
	if err != nil {
		return nil, fmt.Errorf("--sb: %w", err)
	}
	defer sb.Close()
	c, err := compareAdvertised(ctx, s, sb)
	if exitCode(err) == exitRefused { // the audit has a finding for it
		fmt.Fprintln(a.stderr, "ovnleak: what should be advertised is unknown while the ledger cannot be read")
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	fmt.Fprintf(a.stderr, "ovnleak: OVN advertises %d of the %d routes that the leaks need\n", c.Present, c.Needed)
	return c.Findings, nil
}

// northdGrace is how long a difference may last before it counts, since ovn-northd
// may be a moment behind a change.
const northdGrace = 2 * time.Second

// compareAdvertised compares until the two databases agree, or the grace is over.
func compareAdvertised(ctx context.Context, s session, sb lifecycle.Transactor) (audit.Comparison, error) {
	giveUp := time.Now().Add(northdGrace)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*northdGrace {
		giveUp = time.Now().Add(time.Until(deadline) / 2)
	}
	for {
		c, err := compareOnce(ctx, s, sb)
		if err != nil || len(c.Findings) == 0 || time.Now().After(giveUp) {
			return c, err
		}
		select {
		case <-time.After(northdGrace / 10):
		case <-ctx.Done():
			return c, ctx.Err()
		}
	}
}

func compareOnce(ctx context.Context, s session, sb lifecycle.Transactor) (none audit.Comparison, _ error) {
	state, err := s.state(ctx)
	if err != nil {
		return none, err
	}
	cloud, _, err := inventory.ReadCloud(ctx, s.nb, state)
	if err != nil {
		return none, err
	}
	var networks []leak.Network
	for _, n := range cloud.Networks {
		networks = append(networks, leak.Network{Type: n.Type, CIDRs: n.CIDRs})
	}
	query := audit.AdvertisedQuery(s.router)
	results, err := sb.Transact(ctx, query...)
	if err = cmp.Or(err, wire.Check(len(query), results)); err != nil {
		return none, fmt.Errorf("reading the advertised routes: %w", err)
	}
	return audit.CompareAdvertised(state, networks, results)
}

// conclude prints each remedy once, and fails if anything is broken.
func (a *app) conclude(diagnoses []diagnosis) error {
	if len(diagnoses) == 0 {
		fmt.Fprintln(a.stderr, "ovnleak: nothing is wrong")
	}
	printed, serious := map[remedy]bool{{}: true}, 0
	for _, d := range diagnoses {
		if !printed[d.remedy] {
			printed[d.remedy] = true
			fmt.Fprintln(a.stderr, d.remedy)
		}
		if d.Severity >= leak.Broken {
			serious++
		}
	}
	if serious > 0 {
		return fmt.Errorf("findings that are broken or critical: %d", serious)
	}
	return nil
}
