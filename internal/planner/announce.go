package planner

import (
	"cmp"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

// In external mode the ledger is all that we write. Someone else's BGP announces each
// leak's CIDR, with the tenant's gateway as the next hop.

func (s *State) external() bool { return s.domain.Settings.Advertise == leak.External }

// Announcements returns the routes that lead to the leaks, by ascending subnet ID. If some
// records are damaged, it returns the rest and an [leak.ErrLedgerDamaged].
func (s *State) Announcements() (routes []leak.Announcement, _ error) {
	if err := cmp.Or(s.Present(), s.settingsKnown()); err != nil {
		return nil, err
	}
	for l := range s.domain.All() {
		if !l.GatewayLost && !s.gatewayIsGone(s.Record(l.SubnetID)) {
			routes = append(routes, leak.Announcement{SubnetID: l.SubnetID, CIDR: l.CIDR, NextHop: l.NextHop})
		}
	}
	return routes, s.recordsKnown()
}

// withRouterSeen notes in a record that the rows show its gateway, so that a router which
// is later deleted can be told from one that they never showed.
func (s *State) withRouterSeen(r ledger.Record) ledger.Record {
	if old := s.record(r.Leak.SubnetID); r.RouterUUID == "" && old.alive() && old.Leak.RouterID == r.Leak.RouterID {
		r.RouterUUID = old.RouterUUID
	}
	if r.RouterUUID == "" {
		r.RouterUUID = s.rows.RouterOf(s.rows.GatewayOf(r)).UUID()
	}
	return r
}

// gatewayIsGone reports whether the rows show that a leak's router has given up its next
// hop, though nobody has told the ledger yet. The address may soon be another tenant's.
// A router that the rows have never shown, as in a host's unit test, proves nothing.
func (s *State) gatewayIsGone(r ledger.Record) bool {
	known := r.RouterUUID != "" || s.rows.TenantRouter(r.Leak, s.rows.Switch(r.SwitchUUID)).Row != nil
	return known && s.rows.GatewayOf(r).Row == nil
}

// checkOwnNetwork refuses, in external mode, a leak that overlaps the network of its
// gateway. In the other modes the BGP router is on that network, and admission sees it.
func (s *State) checkOwnNetwork(r ledger.Record) error {
	if s.external() && r.Leak.CIDR.Contains(r.Leak.NextHop) {
		return finding.Refusal(leak.ErrOverlap, "use another range", "%v contains its own gateway %v", r.Leak.CIDR, r.Leak.NextHop)
	}
	for _, network := range s.rows.GatewayOf(r).Networks() {
		if s.external() && network.Overlaps(r.Leak.CIDR) {
			return finding.Refusal(leak.ErrOverlap, "use another range", "%v overlaps %v, the provider network of its gateway", r.Leak.CIDR, network.Masked())
		}
	}
	return nil
}
