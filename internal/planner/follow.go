package planner

import (
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Follow returns the state of a later snapshot, given the changes that led to it. It
// equals what [Load] would return, and costs only as much as the changes.
func (s *State) Follow(rows *nb.Snapshot, changes []nb.Change) *State {
	next := s.WithRows(rows)
	records, routes := map[string]bool{}, map[string]bool{} // the subnets whose records or routes changed
	ledgerChanged := false
	for _, c := range changes {
		switch c.Table() {
		case wire.AddressSet:
			if c.Old == nil || c.New == nil {
				return Load(rows)
			}
			ledgerChanged = true
			for key := range c.Keys("external_ids") {
				if id, isRecord := subnetOfKey(key); isRecord {
					records[id] = true
				}
			}
		case wire.Switch:
			if c.Old == nil || c.New == nil {
				s.addRelated(records, c.Old.UUID()+c.New.UUID())
			}
		case wire.StaticRoute:
			for _, route := range []*nb.Row{c.Old, c.New} {
				if rows.IsOurs(route) {
					routes[route.ExternalID(ledger.MarkSubnet)] = true
				}
			}
		}
	}

	// Only a sound ledger is followed record by record. What an unsound one means
	// depends on many rows, and on the order in which its records are read.
	switch {
	case s.lost || s.restored, s.ledgerRow() == nil && len(routes) > 0:
		return Load(rows)
	case !s.sound() && (ledgerChanged || len(records)+len(routes) > 0):
		return Load(rows)
	case ledgerChanged:
		next.loadHeader(next.ledgerRow())
	}
	if len(records) > 0 && next.sound() {
		next.reload(records)
	}
	if s.sound() && !next.sound() {
		return Load(rows)
	}
	for id := range routes {
		next.noteIfStray(id)
	}
	next.domain.BGPRouter = next.World().AdmissionView()
	return next
}

func (s *State) sound() bool { return s.settingsKnown() == nil && len(s.damaged) == 0 && !s.restored }

// reload reads some subnets' records again. All make room first, since two may have traded places.
func (s *State) reload(ids map[string]bool) {
	for id := range ids {
		s.domain.Delete(id)
		s.setRecord(id, nil)
	}
	keys := s.ledgerRow().Get("external_ids")
	for id := range ids {
		if text, stored := keys.Lookup(ledger.LeakPrefix + id); stored {
			s.loadRecord(id, &record{text: text})
		}
		s.loadSuspended(id, keys.Get(ledger.SuspendedPrefix+id))
		s.noteIfStray(id)
	}
}

// subnetOfKey returns the subnet whose record, active or suspended, a key of the ledger holds.
func subnetOfKey(key string) (id string, isRecord bool) {
	if id, isRecord = strings.CutPrefix(key, ledger.LeakPrefix); isRecord {
		return id, true
	}
	return strings.CutPrefix(key, ledger.SuspendedPrefix)
}

// relations returns what a record depends on, as the keys of the index that leads from a
// changed row back to subnets. If a name happens to equal an ID, a leak is looked at in vain.
func relations(r ledger.Record) []string {
	keys := []string{r.SwitchUUID, r.Leak.Switch, r.Leak.RouterID}
	if r.Leak.GatewayLost {
		keys = append(keys, r.Leak.NextHop.String()) // someone else may take the address
	}
	return keys
}

// relate adds or removes the index's entries for a subnet. Each is a key, a zero
// byte, and the subnet's ID.
func (s *State) relate(id string, present bool) {
	var keys []string
	if r := s.record(id); r.readable() {
		keys = relations(r.Record)
	}
	if r, suspended := s.suspended.Get(id); suspended {
		keys = append(keys, relations(r)...)
	}
	for _, key := range keys {
		if present {
			s.related.Insert(key + "\x00" + id)
		} else {
			s.related.Delete(key + "\x00" + id)
		}
	}
}

// addRelated adds to ids the subnets that depend on a key.
func (s *State) addRelated(ids map[string]bool, key string) {
	s.related.Ascend(key+"\x00", func(entry string) bool {
		id, found := strings.CutPrefix(entry, key+"\x00")
		if found {
			ids[id] = true
		}
		return found
	})
}
