package planner

import (
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Load reads the ledger in a snapshot of [nb.Query]. It cannot fail: whatever is
// wrong with the rows is part of the state.
func Load(rows *nb.Snapshot) *State {
	s := &State{rows: rows, domain: &leak.Domain{}, usage: &desired.Usage{}}
	s.defaultDelivery = leak.DeliveryAuto
	routes := nb.As[nb.Route](rows.Ours(wire.StaticRoute))
	if row := s.ledgerRow(); row == nil {
		s.loadCopies(routes)
	} else if s.loadHeader(row); s.unusable == nil {
		for _, pair := range row.Get("external_ids").Under(ledger.LeakPrefix) {
			s.loadRecord(strings.TrimPrefix(pair.Key, ledger.LeakPrefix), &record{text: pair.Value})
		}
		for _, pair := range row.Get("external_ids").Under(ledger.SuspendedPrefix) {
			s.loadSuspended(strings.TrimPrefix(pair.Key, ledger.SuspendedPrefix), pair.Value)
		}
	}
	for _, route := range routes {
		s.noteIfStray(route.ExternalID(ledger.MarkSubnet))
	}
	if s.lost && len(routes) > 0 {
		s.inferSettings()
	}
	s.domain.BGPRouter = s.World().AdmissionView()
	return s
}

func (s *State) noteIfStray(id string) {
	r, routes := s.record(id), nb.As[nb.Route](s.rows.RoutesOf(id))
	misplaced := r.alive() && (len(routes) > 1 || len(routes) == 1 && routes[0].Prefix() != r.Leak.CIDR)
	if misplaced || r == nil && len(routes) > 0 || r != nil && r.dead {
		s.strays.Insert(id)
	} else {
		s.strays.Delete(id)
	}
}

// inferSettings takes from the rows what they show of lost settings. Configure starts
// from these, so that rebuilding the ledger converts no leak by surprise.
func (s *State) inferSettings() {
	isLink := func(port *nb.Row) bool { return port.ExternalID(ledger.MarkKind) != ledger.KindHandoff }
	if !slices.ContainsFunc(s.rows.Ours(wire.RouterPort), isLink) && !slices.ContainsFunc(s.rows.Ours(wire.SwitchPort), isLink) {
		s.domain.Settings.Advertise = leak.Prefixes
	}
	for l := range s.domain.All() {
		switch needed := s.NeedsHandoff(s.rows.GatewayOf(s.Record(l.SubnetID))); {
		case l.GatewayLost || l.Handoff == needed:
		case l.Handoff && s.Record(l.SubnetID).Handoff.Port != "":
			s.domain.Settings.Delivery = leak.DeliveryHandoff
		case !s.usage.HasHandoffs():
			s.domain.Settings.Delivery = leak.DeliveryProvider
		}
	}
}

func (s *State) loadHeader(row *nb.Row) {
	keys := row.Get("external_ids")
	written, previous := keys.Get(ledger.KeyUUID), s.header
	s.header = header{defaultDelivery: leak.DeliveryAuto, restored: written != "" && written != row.UUID()}
	switch version := keys.Get(ledger.KeyVersion); {
	case version == "" && keys.Get(ledger.KeyRevision) == "":
		s.unusable = finding.Refusal(leak.ErrNameTaken, "rename or delete that address set",
			"address set %s has the ledger's name and not its keys", s.ledgerName())
		return
	case version != ledger.Version1 && version != ledger.Version2:
		s.unusable = finding.Refusal(leak.ErrLedgerVersion, "use the release that wrote it, or a later one",
			"ledger %s has format version %.20q, and this release knows up to %s", s.ledgerName(), version, ledger.Version2)
		return
	}
	if keys.Get(ledger.KeyDefaultDelivery) != leak.DeliveryAuto.String() {
		s.defaultDelivery = leak.DeliveryProvider
	}
	var err error
	if text, stored := keys.Lookup(ledger.KeySettings); !stored {
		s.lost = true
	} else if s.domain.Settings, err = ledger.DecodeSettings(text); err != nil {
		s.settingsDamage = s.unreadable(ledger.KeySettings, err, "correct it, or remove it and configure the settings again")
	}
	if s.declaredText = keys.Get(ledger.KeyBase); s.declaredText == previous.declaredText && previous.declared != nil {
		s.declared = previous.declared // it can be long, and seldom changes
	} else if s.declaredText != "" {
		if s.declared, err = ledger.DecodeBase(s.declaredText); err != nil {
			s.settingsDamage = s.unreadable(ledger.KeyBase, err, "correct it, or remove it and repair, which takes the copy on the BGP router")
		}
	}
	if text := keys.Get(ledger.KeyAdded); text != "" {
		if s.added.Ports, err = ledger.DecodeAdded(text); err != nil {
			s.settingsDamage = s.unreadable(ledger.KeyAdded, err, "correct it, or remove it and check the provider ports by hand")
		}
	}
	if text := keys.Get(ledger.KeyAddedToRouter); text != "" {
		if s.added.Router, err = ledger.DecodeAddedToRouter(text); err != nil {
			s.settingsDamage = s.unreadable(ledger.KeyAddedToRouter, err, "correct it, or remove it and check the BGP router by hand")
		}
	}
}

// loadCopies lets the copies on our routes stand in for a ledger that is gone.
func (s *State) loadCopies(routes []nb.Route) {
	var ids []string
	for _, route := range routes {
		ids = append(ids, route.ExternalID(ledger.MarkSubnet))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		s.lost = true
		s.loadRecord(id, &record{text: s.copyOf(id), copied: true})
	}
}

// copyOf returns the copy of a subnet's record that its route carries, or "".
func (s *State) copyOf(subnetID string) string {
	for _, route := range s.rows.RoutesOf(subnetID) {
		return route.ExternalID(ledger.MarkRecord)
	}
	return ""
}

func (s *State) loadRecord(id string, r *record) {
	var err error
	switch r.Record, err = ledger.DecodeRecord(id, r.text); {
	case err != nil:
		r.Record, _ = ledger.DecodeRecord(id, s.copyOf(id))
	case s.rows.Switch(r.SwitchUUID).Row == nil && !s.pinAgain(r):
		r.dead = true
		s.strays.Insert(id)
	default:
		err = s.domain.Put(r.Leak)
	}
	if err != nil {
		r.damage = s.unreadable(ledger.LeakPrefix+id, err, "correct that key, or remove it and repair")
		if r.copied {
			r.damage = finding.Refusal(leak.ErrLedgerDamaged, "stop leaking that subnet, which deletes the route",
				"the ledger is gone, and the copy on its route cannot be read (%.300q)", err)
		}
		r.damage, s.damaged = finding.About(id, r.damage), append(s.damaged, id)
	}
	s.setRecord(id, r)
}

// pinAgain finds a leak's switch after a restore, which gives every row a new UUID,
// and reports whether it could. The name alone is not enough, since it may have gone
// to another tenant: the leak's router must be on that switch, with the leak's CIDR.
func (s *State) pinAgain(r *record) bool {
	if !s.restored {
		return false
	}
	named := nb.As[nb.Switch](s.rows.Named(wire.Switch, r.Leak.Switch))
	if len(named) != 1 {
		return false
	}
	router := s.rows.TenantRouter(r.Leak, named[0])
	names := nb.RouterNames(r.Leak)
	isOwn := slices.Contains(names[:], router.Name()) || s.rows.Gateway(router, r.Leak.NextHop).Row != nil
	if !isOwn || len(s.rows.Way(router, named[0], r.Leak.CIDR)) == 0 {
		return false
	}
	r.SwitchUUID, r.RouterUUID = named[0].UUID(), s.neutronRouter(r.Leak)
	r.text = ledger.EncodeRecord(r.Record, r.text)
	return true
}

func (s *State) unreadable(key string, err error, remedy string) error {
	return finding.Refusal(leak.ErrLedgerDamaged, remedy,
		"key %.300q in the external_ids of address set %s cannot be read (%.300q)", key, s.ledgerName(), err)
}
