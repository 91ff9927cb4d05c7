// Package audit says what an operator should know about a BGP router's leaks. It
// does no I/O, and takes a state made from [nb.AuditQuery].
//
// It looks from three sides. It plans a repair, and reports the damage that each
// step would mend. It holds the BGP router against the rules of admission, which
// can be broken after a leak was admitted. And it has package walk follow each leak's
// traffic, over the rows as that repair would leave them. So damage to our own rows is
// reported once, as itself, and not as each leak's symptom.
//
// Two further questions need more than the Northbound rows: [CompareAdvertised]
// asks what OVN really advertises, and [MissingProvider] what would lift a refusal.
package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/leak"
)

type auditor struct {
	finding.List
	state  *planner.State
	rows   *nb.Snapshot
	domain *leak.Domain
}

// Audit is what the rules and a repair say of a state, and the rows on which to walk its leaks.
type Audit struct {
	found    finding.List
	repaired *planner.State // nil if the BGP router's fault leaves nothing to walk
}

// New starts an audit.
func New(state *planner.State, now time.Time) Audit {
	draft := state.Draft("", now)
	draft.RestoreBase()
	a := auditor{state: draft.Rebased(), rows: draft.Rebased().Rows(), domain: draft.Rebased().Domain()}
	fault := routerFault(a.state)
	a.AddRefusal(leak.Broken, fault)
	repaired := a.auditRows(draft)
	a.auditSessions(state.Rows())
	for _, r := range state.Suspended() {
		a.List = append(a.List, planner.SuspendedFinding(r))
	}
	if fault != nil {
		return Audit{found: a.List}
	}
	a.auditRouter()
	a.auditBase()
	for l := range a.domain.All() {
		a.auditOverlap(l)
	}
	a.auditProviderDelivery(a.domain.All())
	a.auditLinks()
	return Audit{a.List, repaired}
}

func routerFault(state *planner.State) error {
	if state.Domain().Settings.Advertise == leak.External {
		return nil
	}
	return state.Rows().BGPRouter().Fault()
}

// Findings returns what is wrong, or worth knowing, the worst first. It may ask details for
// more rows, and must then be called again once those are read.
func (a Audit) Findings(details *walk.Details) []leak.Finding {
	if a.repaired == nil {
		return a.found.Sorted()
	}
	type topic struct {
		code     leak.Code
		subnetID string
	}
	told, found := map[topic]bool{}, slices.Clone(a.found)
	for _, f := range found {
		told[topic{f.Code, f.SubnetID}] = true
	}
	walker := walk.New(a.repaired.World(), walk.Options{Northbound: details})
	for l := range a.repaired.Domain().All() {
		for _, hop := range walker.Subnet(a.repaired.Record(l.SubnetID)).Hops {
			// If our own rows are wrong even after a repair, that repair has warned why.
			if f := hop.Finding; f.Code != leak.RowMissing && !told[topic{f.Code, f.SubnetID}] {
				found = append(found, f)
			}
		}
	}
	return found.Sorted()
}

func (a *auditor) auditOverlap(l leak.Leak) {
	err, severity := a.domain.CheckOverlap(l), leak.Critical
	if overlap := (*leak.OverlapError)(nil); errors.As(err, &overlap) && overlap.Other.Bits() < l.CIDR.Bits() {
		severity = leak.Warning // the leak is the longer match, so it still gets its own traffic
	}
	a.AddRefusal(severity, err)
}

// auditRows reports what a repair would mend, or why there can be none. It returns the state after it.
func (a *auditor) auditRows(draft *planner.Draft) *planner.State {
	if err := draft.Repair(); err != nil {
		a.AddRefusal(leak.Broken, err)
		return a.state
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
	return plan.Next()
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
