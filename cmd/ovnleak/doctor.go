package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/leak"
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

// diagnose returns the findings with their remedies.
func (a *app) diagnose(ctx context.Context, s session, sbAddress string) ([]diagnosis, error) {
	findings, err := a.findings(ctx, s, sbAddress)
	if err != nil {
		return nil, err
	}
	remedyFor := a.remedies(ctx, s)
	diagnoses := make([]diagnosis, len(findings))
	for i, f := range findings {
		diagnoses[i] = diagnosis{f, remedyFor(f.Code, f.SubnetID)}
	}
	return diagnoses, nil
}

// findings audits the leaks, and the Southbound database if sbAddress is not empty.
func (a *app) findings(ctx context.Context, s session, sbAddress string) ([]leak.Finding, error) {
	findings, err := s.manager.Audit(ctx)
	if err != nil || sbAddress == "" {
		return findings, err
	}
	more, err := a.auditSouthbound(ctx, s, sbAddress)
	if err != nil {
		return nil, err
	}
	findings = append(findings, more...)
	slices.SortStableFunc(findings, func(a, b leak.Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return findings, nil
}

func (a *app) auditSouthbound(ctx context.Context, s session, addr string) ([]leak.Finding, error) {
	state, err := s.state(ctx)
	if err != nil {
		return nil, err
	}
	external := state.Domain().Settings.Advertise == leak.External
	if external && state.Base() == nil {
		return nil, nil // there is nothing to ask, so the database need not answer
	}
	sb, err := ovsclient.Dial(ctx, a.database(ovsclient.Southbound, addr))
	if err != nil {
		return nil, fmt.Errorf("--sb: %w", err)
	}
	defer sb.Close()
	report, err := s.manager.AuditSouthbound(ctx, sb)
	switch {
	case exitCode(err) == exitRefused: // the audit has a finding for it
		fmt.Fprintln(a.stderr, "ovnleak: what should be advertised is unknown while the ledger cannot be read")
	case err != nil:
		return nil, err
	case !external:
		fmt.Fprintf(a.stderr, "ovnleak: OVN advertises %d of the %d routes that the leaks need\n", report.Needed-report.Missing, report.Needed)
	}
	return report.Findings, nil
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
