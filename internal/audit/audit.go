// Package audit says what an operator should know about a BGP router's leaks. It
// does no I/O, and takes a state made from [nb.AuditQuery].
//
// It looks from three sides. It plans a repair, and reports the damage that each
// step would mend. It holds the BGP router against the rules of admission, which
// can be broken after a leak was admitted. And it follows each leak's traffic, from
// the provider port by way of the gateway and the tenant's routers to the subnet.
//
// Two further questions need more than the Northbound rows: [CompareAdvertised]
// asks what OVN really advertises, and [MissingProvider] what would lift a refusal.
package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

type auditor struct {
	finding.List
	state   *planner.State
	rows    *nb.Snapshot
	details *nb.Snapshot
	domain  *leak.Domain
	holders map[nb.Segment]holders // filled as they are needed
}

// Findings returns what is wrong, or worth knowing, the worst first. details are the
// rows that [Details] asks for.
func Findings(state *planner.State, details *nb.Snapshot, now time.Time) []leak.Finding {
	a := auditor{details: details, holders: map[nb.Segment]holders{}}
	// Traffic is followed over the base as a repair would leave it. So damage to the base
	// is reported once, as itself, and not as each leak's symptom.
	draft := state.Draft("", now)
	draft.RestoreBase()
	a.state, a.rows, a.domain = draft.Rebased(), draft.Rebased().Rows(), draft.Rebased().Domain()
	fault := a.rows.BGPRouter().Fault()
	if a.domain.Settings.Advertise == leak.External {
		fault = nil
	}
	a.AddRefusal(leak.Broken, fault)
	a.auditRows(draft)
	a.auditSessions(state.Rows())
	for _, r := range state.Suspended() {
		a.List = append(a.List, planner.SuspendedFinding(r))
	}
	if fault == nil {
		a.auditRouter()
		a.auditBase()
		for l := range a.domain.All() {
			a.auditPath(state.Record(l.SubnetID))
		}
		a.auditProviderDelivery()
		a.auditLinks()
	}
	return a.Sorted()
}

// auditRows reports what a repair would mend, or why there can be none.
func (a *auditor) auditRows(draft *planner.Draft) {
	if err := draft.Repair(); err != nil {
		a.AddRefusal(leak.Broken, err)
		return
	}
	plan := draft.Plan()
	a.List = append(a.List, slices.DeleteFunc(finding.Followed(plan.Outcome().Warnings), func(f leak.Finding) bool { return f.Code == leak.Suspended })...)
	for _, l := range plan.Outcome().Removed {
		a.Add(leak.SwitchGone, leak.Warning, l.SubnetID, "its switch %q is gone, which ended the leak; run a repair", l.Switch)
	}
	// When a repair would change a leak's delivery, the steps for that leak are not
	// damage. Steps on shared rows may follow from the same change, so they are skipped too.
	redirected := a.auditHandoffs(plan)
	for _, step := range plan.Steps() {
		if shared := step.Subnet == ""; !redirected[step.Subnet] && (!shared || len(redirected) == 0) {
			a.reportDamage(step)
		}
	}
}

func (a *auditor) reportDamage(step diff.Step) {
	report := func(code leak.Code, severity leak.Severity, subnetID, format string) {
		if subnetID == "" {
			format = strings.TrimPrefix(format, "its ")
		}
		a.Add(code, severity, subnetID, "%s; run a repair", cmp.Or(step.Problem, fmt.Sprintf(format, step.Object)))
	}
	switch step.Damage {
	case diff.Missing:
		report(leak.RowMissing, leak.Broken, step.Subnet, "its %v is missing")
	case diff.Altered:
		report(leak.RowAltered, leak.Critical, step.Subnet, "its %v was altered")
	case diff.Outdated:
		report(leak.RowAltered, leak.Warning, step.Subnet, "%v differs from the ledger")
	case diff.Orphaned:
		report(leak.Orphan, leak.Warning, "", "%v belongs to no leak")
	case diff.None:
	}
}

func (a *auditor) auditRouter() {
	settings, err := a.state.Settings()
	if err != nil {
		return
	}
	a.AddRefusal(leak.Broken, a.domain.BGPRouter.Ready(settings))
	for _, name := range slices.Sorted(maps.Keys(settings.Providers)) {
		if a.rows.BGPRouter().Port(name).Row == nil {
			a.AddRefusal(leak.Warning, a.state.CheckProvider(name))
		}
	}
	if world := a.state.World(); settings.Advertise == leak.Prefixes {
		for _, port := range world.Usage.Exits() {
			a.List = append(a.List, world.AlsoAdvertised(port)...)
		}
	}
}
