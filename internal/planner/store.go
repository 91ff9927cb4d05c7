package planner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// encodeRecords gives the touched subnets' new records their stored form, and
// returns how each subnet changes.
func (d *Draft) encodeRecords(ids []string) []desired.Subnet {
	subnets := make([]desired.Subnet, len(ids))
	for i, id := range ids {
		d.next.strays.Delete(id)
		before, after := d.before.record(id), d.next.record(id)
		if after.alive() && after.text == "" {
			after = encoded(before, after.Record)
			d.next.records.Set(id, after)
		}
		subnets[i] = desired.Subnet{ID: id, Settled: before == after}
		if before.readable() {
			subnets[i].Before = &before.Record
		}
		if after.alive() {
			subnets[i].After, subnets[i].Text = &after.Record, after.text
		}
	}
	return subnets
}

// encoded returns r with its text. It returns before if the draft has changed
// that record and changed it back.
func encoded(before *record, r ledger.Record) *record {
	switch {
	case !before.alive():
		return &record{Record: r, text: ledger.EncodeRecord(r, "")}
	case before.Record == r:
		return before
	}
	return &record{Record: r, text: ledger.EncodeRecord(r, before.text)}
}

// ledgerWriter adds the changes to the ledger to a plan's transaction.
type ledgerWriter struct {
	*Draft
	txn     *diff.Txn
	keys    map[string]string // to write
	dropped []string          // keys to remove
	outcome Outcome
}

func (w *ledgerWriter) storeRecords(ids []string) {
	for _, id := range ids {
		before, after := w.before.record(id), w.next.record(id)
		if !after.alive() || before == after && !after.copied {
			continue
		}
		action := diff.Add
		switch {
		case !before.alive():
			w.outcome.Added = append(w.outcome.Added, after.Leak)
		case differs(before.Record, after.Record):
			action, w.outcome.Changed = diff.Change, append(w.outcome.Changed, after.Leak)
		case before != after: // only in what a host does not see
			action = diff.Change
		}
		note := ""
		if after.Leak.GatewayLost {
			note = " (gateway lost)"
		}
		w.keys[ledger.LeakPrefix+id] = after.text
		w.txn.Say(diff.Step{Action: action, Subnet: id, Object: diff.Phrase("record of subnet %q%s", id, note)})
	}
}

func (w *ledgerWriter) dropRecords(ids []string) {
	for _, id := range ids {
		before := w.before.record(id)
		if before == nil || w.next.record(id) != nil {
			continue
		}
		if !before.copied {
			w.dropped = append(w.dropped, ledger.LeakPrefix+id)
		}
		if _, suspended := w.next.suspended.Get(id); !before.copied && !suspended {
			w.txn.Say(diff.Step{Action: diff.Remove, Subnet: id, Object: diff.Phrase("record of subnet %q", id)})
		}
		if before.damage == nil {
			w.outcome.Removed = append(w.outcome.Removed, before.Leak)
		}
	}
}

func (w *ledgerWriter) storeSuspended(ids []string) {
	keys := w.before.ledgerRow().Get("external_ids")
	for _, id := range ids {
		key := ledger.SuspendedPrefix + id
		before, was := w.before.suspended.Get(id)
		switch after, is := w.next.suspended.Get(id); {
		case is && after != before:
			w.keys[key] = ledger.EncodeRecord(after, keys.Get(ledger.LeakPrefix+id))
			w.txn.Say(diff.Step{Action: diff.Change, Subnet: id, Object: diff.Phrase("record of subnet %q to suspended", id)})
		case was && !is:
			w.dropped = append(w.dropped, key)
			w.txn.Say(diff.Step{Action: diff.Remove, Subnet: id, Object: diff.Phrase("suspended record of subnet %q", id)})
		}
	}
}

func (w *ledgerWriter) changesSettings() bool {
	return w.before.lost != w.next.lost || w.repairing && !sameSettings(w.before.domain.Settings, w.next.domain.Settings)
}

// withSettingsStep puts a change of settings before the steps that follow from it.
func (w *ledgerWriter) withSettingsStep(steps []diff.Step) []diff.Step {
	if !w.changesSettings() {
		return steps
	}
	afterRemovals := slices.IndexFunc(append(steps, diff.Step{}), func(s diff.Step) bool { return s.Action != diff.Remove })
	return slices.Insert(steps, afterRemovals, diff.Step{Action: diff.Change, Object: diff.Phrase("settings to %s", describe(w.next.domain.Settings))})
}

// finish stores the settings and the additions. If the plan writes at all, it
// stores the keys under a new revision.
func (w *ledgerWriter) finish(added ledger.Additions) {
	row := w.before.ledgerRow()
	w.storeBase()
	if w.changesSettings() {
		w.keys[ledger.KeySettings] = ledger.EncodeSettings(w.next.domain.Settings, row.ExternalID(ledger.KeySettings))
	}
	if !maps.EqualFunc(added.Ports, w.before.added.Ports, ledger.PortAdditions.Equal) {
		w.keys[ledger.KeyAdded] = ledger.EncodeAdded(added.Ports, row.ExternalID(ledger.KeyAdded))
	}
	if !added.Router.Equal(w.before.added.Router) {
		w.keys[ledger.KeyAddedToRouter] = ledger.EncodeAddedToRouter(added.Router, row.ExternalID(ledger.KeyAddedToRouter))
	}
	w.next.added = added

	if w.before.restored && w.repairing {
		w.txn.Say(diff.Step{Action: diff.Change, Object: diff.Phrase("the ledger to go with the restored database")})
	}

	// A fence alone creates no ledger for a router that does not exist.
	fences := w.fence && (row != nil || w.before.rows.BGPRouter().Row != nil)
	writes := w.txn.Writes() || len(w.earlier.Writes)-w.hostOps+len(w.keys)+len(w.dropped) > 0
	if adopts := w.before.restored && w.repairing; !fences && !adopts && !writes {
		return
	}
	if row == nil {
		row = w.create()
	}
	w.storeNewPins(row)
	w.sign(row)
	w.txn.Edit(diff.Edit{Row: row, Column: "external_ids", Remove: nb.Set(w.dropped...), Add: nb.Map(w.keys)})
}

// storeNewPins stores the switches that [State.pinAgain] found. They must all go in
// with the first write, after which the ledger no longer shows that it was restored.
func (w *ledgerWriter) storeNewPins(row *nb.Row) {
	if !w.before.restored {
		return
	}
	w.next.restored = false
	w.next.records.Scan(func(id string, r *record) bool {
		if key := ledger.LeakPrefix + id; r.text != row.ExternalID(key) {
			w.keys[key] = r.text
		}
		return true
	})
}

// sign gives the ledger a new revision, and keeps the other keys that describe it right.
func (w *ledgerWriter) sign(row *nb.Row) {
	if len(w.keys)+len(w.dropped) > 0 {
		w.keys[ledger.KeyCount] = strconv.FormatInt(countOf(row.Get("external_ids"))+1, 10)
	}
	w.keys[ledger.KeyRevision] = wire.NewUUID()
	for key, value := range map[string]string{
		ledger.KeyVersion: w.next.formatVersion(row.ExternalID(ledger.KeyVersion)),
		ledger.KeyUUID:    row.UUID(),
		ledger.KeyLineage: cmp.Or(row.ExternalID(ledger.KeyLineage), w.keys[ledger.KeyRevision]),
	} {
		if row.ExternalID(key) != value {
			w.keys[key] = value
		}
	}
}

// create starts a ledger. One that was lost comes back with its records and without
// settings, so that it stays lost until they are configured, even after its last
// route has gone.
func (w *ledgerWriter) create() *nb.Row {
	w.keys[ledger.KeyDefaultDelivery] = w.next.defaultDelivery.String()
	if !w.next.lost {
		w.keys[ledger.KeySettings] = ledger.EncodeSettings(w.next.domain.Settings, "")
	}
	for _, id := range w.next.records.Keys() {
		if r := *w.next.record(id); r.copied {
			r.copied, w.keys[ledger.LeakPrefix+id] = false, r.text
			w.next.records.Set(id, &r)
		}
	}
	return nb.NewRow(wire.AddressSet, wire.NewUUID(), nb.Columns{"name": nb.Set(w.next.ledgerName())})
}
