package planner

import (
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Where several managers write, a state is usually out of date only by other
// subnets' records. Reading the ledger, and which routes there are, costs a
// fraction of a new state, and settles any change that stays clear of those subnets.

// QueryLedger returns the transaction whose results [State.WithLedger] takes.
func (s *State) QueryLedger() []ovsdb.Operation {
	return []ovsdb.Operation{Query(s.name)[qLedger], wire.Select(wire.StaticRoute, []string{"ip_prefix"}, marked(s.name))}
}

// WithLedger returns s with the ledger's present records. It returns nil when
// only a new state will do: the ledger is unchanged, so that something else
// must have changed, or more than its records differ.
func (s *State) WithLedger(results []ovsdb.OperationResult) *State {
	rows := wire.Rows(results[0])
	if len(rows) != 1 || rows[0].UUID() != s.ledger.uuid || s.admitting() != nil {
		return nil
	}
	keys := rows[0].Map("external_ids")
	if revision := keys[ledger.KeyRevision]; revision == "" || revision == s.ledger.revision || keys[ledger.KeyVersion] != ledger.Version ||
		keys[ledger.KeySettings] != s.ledger.settings || keys[ledger.KeyAdded] != s.ledger.addedRaw {
		return nil
	}
	next := s.clone()
	next.refreshed = true
	next.ledger.revision, next.ledger.unsealed, next.ledger.waiting = keys[ledger.KeyRevision], nil, nil

	// What has gone makes room first.
	s.records.Scan(func(id string, r *record) bool {
		if keys[ledger.LeakPrefix+id] != r.text {
			next.doubt(r.leak)
			next.domain.Delete(id)
			next.setRecord(id, nil)
		}
		return true
	})
	for key, text := range keys {
		if id, ok := strings.CutPrefix(key, ledger.QueuePrefix); ok {
			next.ledger.waiting = append(next.ledger.waiting, id)
		} else if id, ok := strings.CutPrefix(key, ledger.LeakPrefix); ok && next.record(id) == nil {
			l, pin, err := ledger.DecodeLeak(id, text)
			if err != nil || next.domain.Put(l) != nil {
				return nil
			}
			next.doubt(l)
			next.setRecord(id, &record{leak: l, pin: pin, text: text, stored: true})
		}
	}
	switch doubts := next.doubtedSubnets.Len(); {
	case doubts > narrow+next.records.Len(): // they must not pile up without end
	case doubts > 0 && s.domain.Settings.Advertise == leak.Hosts && s.portsOfRouter() != nil: // a guard would list the old links
	case next.explains(wire.Rows(results[1])):
		return next
	}
	return nil
}

// explains reports whether each of our routes is known, or is that of a doubted
// leak. Any other has lost its record to an edit by hand.
func (s *State) explains(routes []wire.Row) bool {
	known := make(map[string]bool, s.routes.Len())
	s.routes.Scan(func(_ string, routes []route) bool {
		for _, r := range routes {
			known[r.uuid] = true
		}
		return true
	})
	claimed := map[string]bool{}
	for _, r := range routes {
		if known[r.UUID()] {
			continue
		}
		prefix, _ := wire.ParsePrefix(r.String("ip_prefix"))
		l, found := s.domain.Find(prefix)
		if !found || l.CIDR != prefix || !s.doubtedSubnets.Contains(l.SubnetID) || claimed[l.SubnetID] {
			return false
		}
		claimed[l.SubnetID] = true
	}
	return true
}

// doubt notes that another manager has changed a leak's rows.
func (s *State) doubt(l leak.Leak) {
	s.doubtedSubnets.Insert(l.SubnetID)
	s.doubtedSwitches.Insert(l.Switch)
}

// knowsRows reports whether guards can vouch for the rows that the plan touches.
// They can show that a row is still there, but it takes an unbroken chain of
// revisions to show that no other manager has added one.
func (p *differ) knowsRows() bool {
	s := p.base
	if !s.refreshed {
		return true
	}
	if _, added := p.keys[ledger.KeyAdded]; added || len(p.editedPorts) > 0 {
		return false
	}
	for id := range p.subnets {
		if routes, _ := s.routes.Get(id); s.doubtedSubnets.Contains(id) || s.record(id) != nil && len(routes) == 0 {
			return false
		}
		for _, r := range [...]*record{s.record(id), p.next.record(id)} {
			if r != nil && !s.knowsLink(r.leak.Switch) {
				return false
			}
		}
	}
	return true
}

func (s *State) knowsLink(sw string) bool {
	_, needed := s.users.Get(sw)
	l := s.link(sw)
	return !s.doubtedSwitches.Contains(sw) &&
		(!needed || s.domain.Settings.Advertise != leak.Hosts || l.routerPort.uuid != "" && l.switchPort.uuid != "")
}
