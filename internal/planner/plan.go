package planner

import (
	"iter"
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// MaxNarrow is the most subnets whose rows a plan guards one by one. For more,
// reading the database again costs less than the guards would.
const MaxNarrow = 32

// Plan is one transaction, and what it means. The zero value changes nothing.
type Plan struct {
	txn           diff.Plan
	hostOps       int         // how many of its first writes are a host's
	rechecks      *diff.Facts // nil unless guards can vouch for a state that was not just read
	outcome       Outcome
	scope         desired.Scope
	needsEveryRow bool   // it is a repair, or warns of a broken path
	next          *State // the ledger after the commit, with the rows from before it: see [Plan.Next]
}

// Outcome is what a plan does to the leaks. Each list is by ascending subnet ID.
type Outcome struct {
	Added, Changed, Removed []leak.Leak
	Warnings                []leak.Finding

	// History is the plan's entries for the ledger's history, in that order. It has only the
	// last of them if Changes, which counts them all, is more than the ledger keeps.
	History []leak.Change
	Changes int
}

// Plan returns the transaction that makes the drafted changes.
func (d *Draft) Plan() Plan {
	if d.before.unusable != nil {
		return Plan{}
	}
	d.clearTheWay()
	d.followWithSiblings()
	ids := slices.Sorted(maps.Keys(d.touched))
	scope := desired.Scope{
		Subnets: d.encodeRecords(ids),
		Sweep:   d.repairing && len(d.next.damaged) == 0, // any port may be that of a damaged record
		Wide:    d.repairing || len(ids) > MaxNarrow,
	}
	want := d.next.World().Produce(scope)
	d.relyOnIntent(want, scope)
	d.warnOfHandoffs(scope.Subnets)
	foundBreak := d.warnOfPaths(scope.Wide)
	want.NeedsFreshRows = want.NeedsFreshRows || foundBreak

	w := ledgerWriter{Draft: d, txn: diff.New(d.before.rows, &want.Facts, !scope.Wide), keys: map[string]string{}}
	w.txn.Labels = d.labels
	w.txn.Converge(want.Ports...)
	w.storeRecords(ids)
	w.txn.Converge(want.Routes...)
	w.dropRecords(ids)
	w.storeSuspended(ids)
	w.storeHistory(ids)
	w.txn.Edit(want.Edits...)
	w.finish(want.Added)

	plan := Plan{txn: w.txn.PlanAfter(d.original, d.earlier), hostOps: d.hostOps, outcome: w.outcome, next: d.next, scope: scope, needsEveryRow: d.repairing || foundBreak}
	plan.txn.Steps = w.withSettingsStep(plan.txn.Steps)
	plan.outcome.Warnings = append(d.warnings, want.Warnings...).Sorted()
	if !scope.Wide && !want.NeedsFreshRows && d.before.ledgerRow() != nil && d.before.admitting() == nil {
		want.Rechecks.Rewind(d.original, d.earlier.Change)
		plan.rechecks = &want.Rechecks
	}
	return plan
}

// clearTheWay touches the subnets whose stray routes are in the way of this draft's
// leaks: they would share a leak's traffic, or have the prefix of another route.
// A dead record that overlaps one is in the way too, since a restore could pin it again.
func (d *Draft) clearTheWay() {
	if len(d.foundByName) == 0 && !d.repairing {
		return
	}
	for _, id := range d.next.strays.Keys() {
		if d.touched[id] || !d.inTheWay(id) {
			continue
		}
		d.repairSubnet(id)
	}
}

func (d *Draft) inTheWay(strayID string) bool {
	if r := d.next.record(strayID); r != nil && r.dead {
		if l, overlaps := d.next.domain.Find(r.Leak.CIDR); overlaps && d.touched[l.SubnetID] {
			return true
		}
	}
	rows := d.before.rows
	return slices.ContainsFunc(nb.As[nb.Route](rows.RoutesOf(strayID)), func(route nb.Route) bool {
		l, overlaps := d.next.domain.Find(route.Prefix())
		sharesTraffic := overlaps && d.touched[l.SubnetID]
		return sharesTraffic || slices.ContainsFunc(rows.RoutesTo(route.Prefix()), func(other *nb.Row) bool {
			return other != route.Row && slices.Contains(rows.Parents(other), rows.BGPRouter().Row)
		})
	})
}

// relyOnIntent adds the facts behind the records: the ledger that they replace,
// the switches that keep them alive, and the gateways that they lead to.
func (d *Draft) relyOnIntent(want *desired.Rows, scope desired.Scope) {
	var guarded []string
	for _, s := range scope.Subnets {
		if !scope.Wide {
			guarded = append(guarded, s.ID)
		}
		if s.After == nil || scope.Wide && s.Settled {
			continue
		}
		sw := d.before.rows.Row(s.After.SwitchUUID)
		if name := s.After.Leak.Switch; !scope.Wide && d.foundByName[name] {
			want.Facts.Named(wire.Switch, name, sw)
		} else {
			want.Facts.Unchanged(sw)
		}
		// Had the switch that a leak moves from been deleted, it would be a new
		// leak, with a new owner.
		if before := d.before.record(s.ID); before.alive() && before.SwitchUUID != sw.UUID() {
			want.Facts.Unchanged(d.before.rows.Row(before.SwitchUUID))
		}
		if !scope.Wide {
			d.before.relyOnGateway(want, *s.After)
		}
	}
	d.before.relyOnLedger(&want.Facts, guarded)
	want.Facts.First(d.before.ledgerRow()) // so that losing a race costs the server little
}

// Steps returns the steps in order: removals, then the rest.
func (p Plan) Steps() []diff.Step { return p.txn.Steps }

// Empty reports whether the plan has no steps. It may still hold a fence.
func (p Plan) Empty() bool { return len(p.txn.Steps) == 0 }

// Writes reports whether the transaction changes the database.
func (p Plan) Writes() bool { return len(p.txn.Writes) > 0 }

// Operations returns the transaction: guards that fail if the database is not
// as the plan assumes, then the writes.
func (p Plan) Operations() []ovsdb.Operation { return slices.Concat(p.txn.Guards, p.txn.Writes) }

// Guards returns a transaction that writes nothing, and succeeds if the plan would.
func (p Plan) Guards() []ovsdb.Operation { return slices.Concat(p.txn.Guards, p.txn.FreeNames) }

// Rechecks returns the further guards that the plan needs if its state was not
// just read. It returns false if no guards can vouch for such a state.
func (p Plan) Rechecks() ([]ovsdb.Operation, bool) {
	if p.rechecks == nil {
		return nil, false
	}
	return p.rechecks.Guards(), true
}

// StaysWithin reports whether every leak that the plan keeps or makes is on a switch
// that passes a test. One that judges other rows too never does.
func (p Plan) StaysWithin(covered func(switchName string) bool) bool {
	return !p.needsEveryRow && !slices.ContainsFunc(p.scope.Subnets, func(s desired.Subnet) bool { return s.After != nil && !covered(s.After.Leak.Switch) })
}

// ChangedRows returns the UUIDs of the rows that the transaction writes.
func (p Plan) ChangedRows() iter.Seq[string] { return maps.Keys(p.txn.Change) }

// Outcome returns what the plan does to the leaks.
func (p Plan) Outcome() Outcome { return p.outcome }

// Next returns the state that the database is in once the plan has committed.
func (p Plan) Next() *State { return p.next.WithRows(p.next.rows.With(p.txn.Change)) }
