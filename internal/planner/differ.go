package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// narrow is the most subnets whose rows a plan guards one by one.
const narrow = 32

// differ compares the rows of the subnets that a draft touched with what
// their records ask for. It brings the draft's next state up to date as it goes.
type differ struct {
	*Draft
	txn
	outcome          Outcome
	removals, others []step
	faults           []leak.Finding // differences that the draft did not ask for
	narrow           bool
}

// Plan returns the transaction that makes the drafted changes.
func (d *Draft) Plan() Plan { return d.differ().plan() }

func (d *Draft) differ() *differ {
	d.clearTheWay()
	p := &differ{Draft: d, txn: newTxn(), narrow: !d.whole && len(d.subnets) <= narrow}
	ids := slices.Sorted(maps.Keys(d.subnets))
	linked := map[string]bool{}
	for _, id := range ids {
		if r := d.next.record(id); r.alive() && !linked[r.leak.Switch] {
			linked[r.leak.Switch] = true
			p.planLink(r)
		}
		p.planSubnet(id)
	}
	p.pruneLinks(ids)
	p.planProviders()
	return p
}

func (p *differ) plan() Plan {
	settings := p.planSettings()
	p.outcome.Warnings = tidy(p.warnings)
	plan := Plan{
		steps:   slices.Concat(p.removals, settings, p.others),
		outcome: p.outcome, next: p.next,
		guards: p.allGuards(), nameGuards: p.nameGuards,
		guarded: p.narrow && p.base.ledger.uuid != "" && p.base.router.global != "" && p.base.admitting() == nil && p.knowsRows(),
	}
	if p.base.ledger.foreign != nil {
		return plan
	}
	plan.writes = p.rowWrites()
	if len(plan.writes) > 0 || len(p.keys) > 0 || len(p.dropped) > 0 || p.fence && (p.base.ledger.uuid != "" || p.base.router.fault == nil) {
		plan.writes = append(plan.writes, p.ledgerWrites()...)
	}
	return plan
}

func (p *differ) step(action string, format string, args ...any) {
	s := step{action, func() string { return fmt.Sprintf(format, args...) }}
	if action == Remove {
		p.removals = append(p.removals, s)
	} else {
		p.others = append(p.others, s)
	}
}

func (p *differ) fault(code leak.Code, severity leak.Severity, subnetID, format string, args ...any) {
	p.faults = append(p.faults, finding(code, severity, subnetID, format+"; run a repair", args...))
}

func (p *differ) planSubnet(id string) {
	before, after := p.base.record(id), p.next.record(id)
	p.next.leftovers.Delete(id)
	if before != nil && before.stored && p.narrow {
		p.reliedOn[ledger.LeakPrefix+id] = before.text
	}
	if !after.alive() {
		p.pruneRoutes(id, before)
		if after == nil && before != nil {
			p.dropRecord(id, before)
		}
		return
	}
	if !after.stored {
		after = p.storeRecord(before, after)
	}
	if p.next.router.fault == nil {
		p.planRoute(after)
	}
	if p.narrow || before != after {
		p.relyOnSwitch(after)
	}
	if before.alive() && before.pin != after.pin {
		// Had the old switch gone, this would be a new leak, with a new owner.
		p.guards = append(p.guards, wire.Exists(wire.Switch, before.pin))
	}
}

func (p *differ) dropRecord(id string, r *record) {
	if r.stored {
		p.dropped = append(p.dropped, ledger.LeakPrefix+id)
		p.step(Remove, "record of subnet %q", id)
	}
	if r.damage == nil {
		p.outcome.Removed = append(p.outcome.Removed, r.leak)
	}
	if r.dead {
		p.fault(leak.SwitchGone, leak.Warning, id, "its switch %q is gone, which ended the leak", r.leak.Switch)
	}
}

func (p *differ) storeRecord(before, after *record) *record {
	l, previous := after.leak, ""
	if before.alive() {
		previous = before.text
	}
	stored := after
	if after == before { // a route's copy, which the base state shares
		stored = &record{leak: l, pin: after.pin}
		p.next.records.Set(l.SubnetID, stored)
	}
	stored.text, stored.stored = ledger.EncodeLeak(l, after.pin, previous), true
	if before.alive() && before.stored && before.leak == l && before.pin == after.pin {
		stored.text = before.text // changed, and changed back
		return stored
	}
	p.keys[ledger.LeakPrefix+l.SubnetID] = stored.text
	action, note := Change, ""
	switch {
	case !before.alive():
		action, p.outcome.Added = Add, append(p.outcome.Added, l)
	case before.leak != l || before.pin != after.pin:
		p.outcome.Changed = append(p.outcome.Changed, l)
	default:
		action = Add // to a ledger that was lost
	}
	if l.GatewayLost {
		note = " (gateway lost)"
	}
	p.step(action, "record of subnet %q%s", l.SubnetID, note)
	return stored
}

func (p *differ) planSettings() []step {
	l, s := &p.next.ledger, p.next.domain.Settings
	if p.base.ledger.lost == l.lost && (!p.whole || sameSettings(s, p.base.domain.Settings)) {
		return nil
	}
	l.settings = ledger.EncodeSettings(s, l.settings)
	p.keys[ledger.KeySettings] = l.settings
	return []step{{Change, func() string { return "settings to " + describe(s) }}}
}

func describe(s leak.Settings) string {
	parts := []string{"advertise " + s.Advertise.String()}
	if len(s.Reserved) > 0 {
		parts = append(parts, fmt.Sprintf("reserved %v", s.Reserved))
	}
	for _, port := range slices.Sorted(maps.Keys(s.Providers)) {
		parts = append(parts, fmt.Sprintf("provider %q %v", port, s.Providers[port]))
	}
	for _, flag := range []struct {
		on   bool
		name string
	}{{s.WholeNetworksOnly, "whole networks only"}, {s.DiscardWithoutGateway, "discard without gateway"}, {s.SkipVersionCheck, "skip version check"}} {
		if flag.on {
			parts = append(parts, flag.name)
		}
	}
	return strings.Join(parts, ", ")
}

func (p path) String() string {
	switch {
	case p.nextHop == discard:
		return fmt.Sprintf("route %v to discard", p.prefix)
	case len(wire.ParsePrefixes([]string{p.nextHop})) == 0: // someone else's text
		return fmt.Sprintf("route %v via %.60q", p.prefix, p.nextHop)
	case p.port == "":
		return fmt.Sprintf("route %v via %s", p.prefix, p.nextHop)
	}
	return fmt.Sprintf("route %v via %s on %q", p.prefix, p.nextHop, p.port)
}

// tidy orders findings, the worst first, and drops repeats.
func tidy(findings []leak.Finding) []leak.Finding {
	slices.SortFunc(findings, func(a, b leak.Finding) int {
		if a.Severity != b.Severity {
			return int(b.Severity - a.Severity)
		}
		return slices.Compare([]string{a.SubnetID, string(a.Code), a.Message}, []string{b.SubnetID, string(b.Code), b.Message})
	})
	return slices.Compact(findings)
}
