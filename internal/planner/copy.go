package planner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Copy is a ledger as it was at one moment, from which a vanished one can be put back.
//
// The danger is a copy that is behind, and so brings back a leak that has since ended.
// Three things work against that. Rows that survive outrank the copy. Each record that
// a copy brings back says so, which lets the holder of a later copy end it. And whoever
// keeps a copy stops trusting it when it grows old, or the database has another ledger.
type Copy struct {
	Keys nb.Value // the ledger's external IDs
	// BGPRouterUUID is the row that the leaks' routes were on.
	BGPRouterUUID string
}

// Copy returns a copy of the ledger, if there is one whose settings are known. It shares
// the snapshot's memory, so it costs nothing to take one at every change.
func (s *State) Copy() (Copy, bool) {
	row := s.ledgerRow()
	return Copy{row.Get("external_ids"), s.rows.BGPRouter().UUID()}, row != nil && s.settingsKnown() == nil
}

func countOf(keys nb.Value) int64 {
	count, _ := strconv.ParseInt(keys.Get(ledger.KeyCount), 10, 64)
	return count
}

// Count returns how many times the ledger had changed.
func (c Copy) Count() int64 { return countOf(c.Keys) }

// Succeeds reports whether c is the same ledger as an earlier copy, and not behind it.
// A ledger gets its lineage at its first write by a release that knows of them.
func (c Copy) Succeeds(earlier Copy) bool {
	lineage := earlier.Keys.Get(ledger.KeyLineage)
	return lineage == "" || c.Keys.Get(ledger.KeyLineage) == lineage && c.Count() >= earlier.Count()
}

// SameRow reports whether two copies are of one row, with no restore between them.
func (c Copy) SameRow(other Copy) bool {
	return c.Keys.Get(ledger.KeyUUID) == other.Keys.Get(ledger.KeyUUID)
}

// Covers reports whether c has the settings and base of another copy, and all of its subnets.
func (c Copy) Covers(other Copy) bool {
	base := other.Keys.Get(ledger.KeyBase)
	return (base == "" || base == c.Keys.Get(ledger.KeyBase)) && c.Keys.Get(ledger.KeySettings) == other.Keys.Get(ledger.KeySettings) && !slices.ContainsFunc(other.records(), func(pair nb.Pair) bool {
		id, _ := subnetOfKey(pair.Key)
		return !c.has(id)
	})
}

// Blank reports whether the ledger has never held a leak or a setting. Init, or any call
// that fences, makes such a ledger in a database that has none.
func (c Copy) Blank() bool {
	return c.Count() == 1 && len(c.records()) == 0 && c.Keys.Get(ledger.KeySettings) == ledger.EncodeSettings(leak.Settings{}, "")
}

func (c Copy) records() nb.Value {
	return slices.Concat(c.Keys.Under(ledger.LeakPrefix), c.Keys.Under(ledger.SuspendedPrefix))
}

// Equal reports whether two copies are the same.
func (c Copy) Equal(other Copy) bool {
	return c.BGPRouterUUID == other.BGPRouterUUID && slices.Equal(c.Keys, other.Keys)
}

func (c Copy) has(subnetID string) bool {
	return c.Keys.Get(ledger.LeakPrefix+subnetID) != "" || c.Keys.Get(ledger.SuspendedPrefix+subnetID) != ""
}

// Base returns the base that a copy declares, or nil.
func (c Copy) Base() (*ledger.Base, error) {
	text := c.Keys.Get(ledger.KeyBase)
	if text == "" {
		return nil, nil //nolint:nilnil // to have none is no error
	}
	return ledger.DecodeBase(text)
}

// Contents returns the settings and leaks that a copy holds.
func (c Copy) Contents() (settings leak.Settings, active, suspended []leak.Leak, err error) {
	settings, err = ledger.DecodeSettings(c.Keys.Get(ledger.KeySettings))
	for _, pair := range c.records() {
		id, _ := subnetOfKey(pair.Key)
		r, damage := ledger.DecodeRecord(id, pair.Value)
		if err = cmp.Or(err, damage); r.SuspendedAt.IsZero() {
			active = append(active, r.Leak)
		} else {
			suspended = append(suspended, r.Leak)
		}
	}
	if err != nil {
		err = finding.Refusal(leak.ErrLedgerDamaged, "correct it, or use a backup", "the copy of the ledger cannot be read (%.300q)", err)
	}
	return settings, active, suspended, err
}

// Vanished reports whether the ledger or its settings are gone, given that there were some.
func (s *State) Vanished() bool { return s.ledgerRow() == nil || s.lost }

// AsLost returns s for one who knows that its vanished ledger once existed, so that
// nothing is admitted as if this were a fresh start.
func (s *State) AsLost() *State {
	lost := s.clone()
	lost.lost = true
	return lost
}

// PlanRestore returns the transaction that puts a vanished ledger back from a copy. It
// writes only the ledger. That then looks restored from a backup, so the next repair
// pins each leak again or suspends it.
//
// witnessed says that the copy's holder saw every change until the one that took the ledger.
func (s *State) PlanRestore(c Copy, witnessed bool, actor string, now time.Time) Plan {
	restore := leak.Change{Time: stamp(now), Actor: actor, Kind: leak.ChangeRestored, Cause: string(ledgerVanished), Detail: "from a copy"}
	keys := s.historyToRestore(c, restore)
	for _, pair := range c.Keys {
		if _, isRecord := subnetOfKey(pair.Key); !isRecord && !strings.HasPrefix(pair.Key, ledger.QueuePrefix) && !strings.HasPrefix(pair.Key, ledger.HistoryPrefix) {
			keys[pair.Key] = pair.Value
		}
	}
	if router := s.rows.BGPRouter(); s.ledgerRow() == nil && s.rows.InBase(router.Row) {
		if _, err := ledger.DecodeBase(router.ExternalID(ledger.MarkRecord)); err == nil {
			keys[ledger.KeyBase] = router.ExternalID(ledger.MarkRecord) // a surviving row outranks the copy
		}
	}
	records, doubts := s.recordsToRestore(c, witnessed)
	maps.Copy(keys, records)
	if s.formatVersion("") == ledger.Version2 {
		keys[ledger.KeyVersion] = ledger.Version2
	}
	keys[ledger.KeyRevision], keys[ledger.KeyUUID] = wire.NewUUID(), wire.NewUUID()

	var facts diff.Facts
	s.relyOnLedger(&facts, nil)
	row := s.ledgerRow()
	if row == nil {
		row = nb.NewRow(wire.AddressSet, wire.NewUUID(), nb.Columns{"name": nb.Set(s.ledgerName())})
	}
	txn := diff.New(s.rows, &facts, false)
	txn.Edit(diff.Edit{
		Row: row, Column: "external_ids", Remove: row.Get("external_ids").Under(ledger.HistoryPrefix), Add: nb.Map(keys),
		Step: diff.Step{Action: diff.Add, Object: diff.Phrase("the ledger, from a copy")},
	})
	return Plan{txn: txn.Plan(), outcome: Outcome{Warnings: doubts.Sorted(), History: []leak.Change{restore}, Changes: 1}}
}

// recordsToRestore returns the records that a restored ledger should have, by key, and
// a warning for each of the copy's that it leaves out.
func (s *State) recordsToRestore(c Copy, witnessed bool) (records map[string]string, doubts finding.List) {
	records = map[string]string{}
	s.records.Scan(func(id string, r *record) bool {
		records[ledger.LeakPrefix+id] = r.text
		return true
	})

	behind := s.showsBehind(c, witnessed)
	for _, pair := range c.records() {
		id, _ := subnetOfKey(pair.Key)
		r, err := ledger.DecodeRecord(id, pair.Value)
		if _, survives := s.suspended.Get(id); survives || s.record(id) != nil || err != nil {
			continue
		}
		if behind {
			doubts.Add(leak.Code(leak.Reason(leak.ErrLedgerLost)), leak.Warning, id,
				"it may have been ended since the copy of the ledger was taken, so it was not restored; leak %v again if it is wanted", r.Leak.CIDR)
			continue
		}
		r.RestoredFrom = max(c.Count(), 1)
		records[pair.Key] = ledger.EncodeRecord(r, pair.Value)
	}
	return records, doubts
}

// showsBehind reports whether the rows suggest that leaks have changed since a copy was
// taken. Any of its leaks that has no route may then have been ended.
func (s *State) showsBehind(c Copy, witnessed bool) bool {
	// Init makes a ledger too, and ends no leak, so such a ledger is no sign. It has a base,
	// and has been written only once: a ledger's first revision also serves as its lineage.
	row := s.ledgerRow()
	onlyInit := s.declared != nil && row.ExternalID(ledger.KeyRevision) == row.ExternalID(ledger.KeyLineage)
	if row != nil && !onlyInit || slices.ContainsFunc(s.records.Keys(), func(id string) bool { return !c.has(id) }) {
		return true // someone has written since
	}
	if router := s.rows.BGPRouter(); witnessed || router.Row == nil || router.UUID() != c.BGPRouterUUID {
		return false
	}
	if settings, _ := ledger.DecodeSettings(c.Keys.Get(ledger.KeySettings)); settings.Advertise == leak.External {
		return false // no leak had a route
	}
	// Ending a leak takes its route, and leaves its switch and the BGP router.
	return slices.ContainsFunc(c.Keys.Under(ledger.LeakPrefix), func(pair nb.Pair) bool {
		id, _ := subnetOfKey(pair.Key)
		r, _ := ledger.DecodeRecord(id, pair.Value)
		return s.record(id) == nil && s.rows.Switch(r.SwitchUUID).Row != nil
	})
}

// Overruled returns the subnets that an earlier copy brought back, though c shows that
// they were ended.
func (s *State) Overruled(c Copy) (ids []string) {
	if s.ledgerRow().ExternalID(ledger.KeyLineage) != c.Keys.Get(ledger.KeyLineage) {
		return nil
	}
	records := s.Suspended()
	for _, r := range s.records.Values() {
		records = append(records, r.Record)
	}
	for _, r := range records {
		if r.RestoredFrom > 0 && r.RestoredFrom < c.Count() && !c.has(r.Leak.SubnetID) {
			ids = append(ids, r.Leak.SubnetID)
		}
	}
	return ids
}
