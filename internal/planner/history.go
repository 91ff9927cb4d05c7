package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// A plan's entries for the history come from comparing the ledger before and after it, so
// a call that changes nothing adds none. A draft only notes the causes as it goes. Mending
// rows changes nothing in the ledger, so it is no part of the history.

// Cause is why a leak changed, in words for people.
type Cause string

// The causes.
const (
	Requested        Cause = "requested"
	InterfaceRemoved Cause = "its router interface was removed"
	SubnetDeleted    Cause = "the subnet was deleted"
	NetworkDeleted   Cause = "its network was deleted"
	RouterDeleted    Cause = "its router was deleted"
	RouterVanished   Cause = "its router vanished"
	RouterDetached   Cause = "its router no longer leads to it"
	WronglyRestored  Cause = "an older copy of the ledger had brought it back"

	notListed      Cause = "its owner no longer lists it"
	switchVanished Cause = "its switch vanished"
	returned       Cause = "its switch and router are back"
	notReturned    Cause = "it was suspended for seven days"
	gatewayChanged Cause = "its router's gateway changed"
	newSettings    Cause = "the settings changed"
	newBase        Cause = "the base changed"
	rowsChanged    Cause = "the rows that it depends on changed"
	foundInRows    Cause = "the rows showed it"
	ledgerVanished Cause = "the ledger had vanished"
)

// As names the actor of the draft's changes. Without it, or with "", that is the owner.
func (d *Draft) As(actor string) { d.actor = cmp.Or(ledger.Field(actor), d.owner) }

// because notes why a subnet's leak changes, in case it does.
func (d *Draft) because(subnetID string, cause Cause) {
	if d.causes == nil {
		d.causes = map[string]Cause{}
	}
	d.causes[subnetID] = cause
}

// stamp returns a time as the ledger stores it.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// originFor returns the origin of a leak that is being admitted.
func (d *Draft) originFor(subnetID string) leak.Origin {
	if r := d.next.record(subnetID); r.alive() {
		return r.Origin
	}
	return leak.Origin{Since: stamp(d.now), By: d.actor}
}

// Origin returns the origin of a subnet's leak, active or not, or zero if it has none.
func (s *State) Origin(subnetID string) leak.Origin {
	if r := s.record(subnetID); r != nil {
		return r.Origin
	}
	r, _ := s.suspended.Get(subnetID)
	return r.Origin
}

// History returns the latest changes, the oldest first: those of some subnets, or with none all.
func (s *State) History(subnetIDs ...string) ([]leak.Change, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	return slices.DeleteFunc(historyIn(s.ledgerRow().Get("external_ids")).Changes(), func(c leak.Change) bool {
		return len(subnetIDs) > 0 && (c.SubnetID == "" || !slices.Contains(subnetIDs, c.SubnetID))
	}), nil
}

func historyIn(keys nb.Value) ledger.History {
	pairs := keys.Under(ledger.HistoryPrefix)
	history := make(ledger.History, len(pairs))
	for i, pair := range pairs {
		history[i] = ledger.Page{Key: pair.Key, Text: pair.Value}
	}
	return history
}

// storeHistory adds the plan's changes to the history. Those of the base and the settings
// come last, so that they are kept however many leaks change with them.
func (w *ledgerWriter) storeHistory(ids []string) {
	add := func(c leak.Change) {
		if w.outcome.Changes++; len(w.outcome.History) < ledger.HistoryLength {
			c.Time, c.Actor = stamp(w.now), w.actor
			w.outcome.History = append(w.outcome.History, c)
		}
	}
	if w.changesSettings() {
		cause := Requested
		if w.before.lost {
			cause = ledgerVanished
		}
		add(leak.Change{Kind: leak.ChangeSettings, Cause: string(cause), Detail: settingsDetail(w.before.domain.Settings, w.next.domain.Settings)})
	}
	if w.before.declaredText != w.next.declaredText {
		add(leak.Change{Kind: leak.ChangeBase, Cause: string(cmp.Or(w.baseCause, Requested)), Detail: baseDetail(w.before.declared, w.next.declared)})
	}
	for _, id := range slices.Backward(ids) {
		if c := w.changeOf(id); c.Kind != "" {
			add(c)
		}
	}
	slices.Reverse(w.outcome.History)
	if len(w.outcome.History) == 0 {
		return
	}
	pages, expired := historyIn(w.before.ledgerRow().Get("external_ids")).Append(w.outcome.History)
	for _, page := range pages {
		w.keys[page.Key] = page.Text
	}
	w.dropped = append(w.dropped, expired...)
}

// changeOf returns what the plan does to a subnet's leak. It has no kind if that is nothing.
func (w *ledgerWriter) changeOf(id string) leak.Change {
	before, after := w.before.record(id), w.next.record(id)
	wasSuspended, was := w.before.suspended.Get(id)
	isSuspended, is := w.next.suspended.Get(id)
	cause := w.causes[id]
	change := func(kind leak.ChangeKind, l leak.Leak, otherwise Cause, detail string) leak.Change {
		return leak.Change{Kind: kind, SubnetID: id, CIDR: l.CIDR, Cause: string(cmp.Or(cause, otherwise)), Detail: detail}
	}
	switch {
	case after.alive() && !before.alive() && cause == returned:
		return change(leak.ChangeResumed, after.Leak, returned, "")
	case after.alive() && !before.alive():
		cause = Requested
		return change(leak.ChangeLeaked, after.Leak, Requested, "via "+after.Leak.NextHop.String())
	case after.alive() && differs(before.Record, after.Record):
		return change(leak.ChangeAltered, after.Leak, w.likelyCause(before.Leak, after.Leak), leakDetail(before.Record, after.Record))
	case is && isSuspended != wasSuspended:
		return change(leak.ChangeSuspended, isSuspended.Leak, switchVanished, "")
	case before.readable() && after == nil:
		return change(leak.ChangeEnded, before.Leak, Requested, "")
	case was && !is && !after.alive():
		return change(leak.ChangeEnded, wasSuspended.Leak, Requested, "")
	}
	return leak.Change{}
}

// differs reports whether two records of a leak differ in a way that a host hears of.
func differs(a, b ledger.Record) bool {
	return a.Leak != b.Leak || a.SwitchUUID != b.SwitchUUID || a.Handoff != b.Handoff
}

// likelyCause explains a change for which no cause was noted. A leak's provider port and
// delivery follow from the settings and the rows. Its other fields change only on request.
func (w *ledgerWriter) likelyCause(before, after leak.Leak) Cause {
	before.Provider, before.Handoff = after.Provider, after.Handoff
	switch {
	case before != after:
		return Requested
	case w.changesSettings():
		return newSettings
	case w.before.declaredText != w.next.declaredText:
		return newBase
	}
	return rowsChanged
}

func leakDetail(before, after ledger.Record) string {
	var parts []string
	compare := func(what, old, now string) {
		if old != now {
			parts = append(parts, what+" "+cmp.Or(old, "none")+" to "+cmp.Or(now, "none"))
		}
	}
	gateway := func(l leak.Leak) string {
		if l.GatewayLost {
			return ""
		}
		return l.NextHop.String()
	}
	old, now := before.Leak, after.Leak
	compare("CIDR", old.CIDR.String(), now.CIDR.String())
	compare("gateway", gateway(old), gateway(now))
	compare("router", old.RouterID, now.RouterID)
	compare("switch", old.Switch, now.Switch)
	compare("handoff port", before.Handoff.Port, after.Handoff.Port)
	compare("provider port", old.Provider, now.Provider)
	return strings.Join(parts, ", ")
}

// settingsDetail names only the settings that differ, since a detail is short.
func settingsDetail(before, after leak.Settings) string {
	var parts []string
	compare := func(what string, old, now any) {
		if text := fmt.Sprint(now); text != fmt.Sprint(old) {
			parts = append(parts, what+" to "+strings.TrimPrefix(text, "map"))
		}
	}
	compare("advertise", before.Advertise, after.Advertise)
	compare("delivery", before.Delivery, after.Delivery)
	compare("whole networks only", before.WholeNetworksOnly, after.WholeNetworksOnly)
	compare("discard without gateway", before.DiscardWithoutGateway, after.DiscardWithoutGateway)
	compare("skip version check", before.SkipVersionCheck, after.SkipVersionCheck)
	compare("reserved", before.Reserved, after.Reserved)
	compare("providers", before.Providers, after.Providers)
	compare("external IDs", before.ExternalIDs, after.ExternalIDs)
	return strings.Join(parts, ", ")
}

func baseDetail(before, after *ledger.Base) string {
	switch {
	case before == nil:
		return "declared"
	case after == nil:
		return "removed"
	}
	var parts []string
	addIf := func(changed bool, format string, args ...any) {
		if changed {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	addIf(before.VRF != after.VRF, "VRF to %d", after.VRF)
	addIf(before.AdvertiseNAT != after.AdvertiseNAT, "advertise NAT to %t", after.AdvertiseNAT)
	addIf(fmt.Sprint(before.Providers) != fmt.Sprint(after.Providers), "provider networks changed")
	for _, u := range after.Uplinks {
		i, had := slices.BinarySearchFunc(before.Uplinks, u, ledger.CompareUplinks)
		addIf(!had, "chassis %s joined %s", u.Chassis, u.PhysicalNetwork)
		addIf(had && fmt.Sprint(before.Uplinks[i]) != fmt.Sprint(u), "uplink of chassis %s on %s changed", u.Chassis, u.PhysicalNetwork)
	}
	for _, u := range before.Uplinks {
		_, has := slices.BinarySearchFunc(after.Uplinks, u, ledger.CompareUplinks)
		addIf(!has, "chassis %s left %s", u.Chassis, u.PhysicalNetwork)
	}
	return strings.Join(parts, ", ")
}

// historyToRestore returns the pages that a ledger restored from a copy should have, by key.
// A row that has only lost its settings still has the whole history. Any other row was begun
// after the loss, so its changes follow those of the copy.
func (s *State) historyToRestore(c Copy, restore leak.Change) map[string]string {
	row := s.ledgerRow().Get("external_ids")
	history, later := historyIn(row), []leak.Change(nil)
	if len(row) == 0 || row.Get(ledger.KeyLineage) != c.Keys.Get(ledger.KeyLineage) {
		history, later = historyIn(c.Keys), history.Changes()
	}
	written, expired := history.Append(append(later, restore))
	pages := map[string]string{}
	for _, page := range history {
		if !slices.Contains(expired, page.Key) {
			pages[page.Key] = page.Text
		}
	}
	for _, page := range written {
		pages[page.Key] = page.Text
	}
	return pages
}
