package planner

import (
	"cmp"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Each time that a draft touches a leak, it decides afresh how the leak's traffic is
// delivered, from the rows of its gateway. That is how a leak follows a gateway that
// has moved to other chassis, or has another MAC address.

// Delivery returns the delivery in effect, which is never the zero value.
func (s *State) Delivery() leak.Delivery {
	return cmp.Or(s.domain.Settings.Delivery, s.defaultDelivery)
}

// NeedsHandoff reports whether provider delivery would lose some of a gateway's
// traffic: it can enter at several chassis, and OVN would not tunnel it to the gateway's.
func (s *State) NeedsHandoff(gateway nb.RouterPort) bool {
	return !s.external() && s.rows.BGPRouter().SpansChassis && len(s.rows.Chassis(gateway)) > 0 && s.rows.SegmentOf(gateway).Physical != ""
}

// withDelivery returns r with its delivery decided.
func (s *State) withDelivery(r ledger.Record) ledger.Record {
	old := s.record(r.Leak.SubnetID)
	wasHandoff := old.alive() && old.Leak.Handoff
	r.Leak.Handoff, r.Handoff = false, ledger.Handoff{}
	if s.Delivery() == leak.DeliveryProvider || s.external() {
		return r
	}
	var gateway nb.RouterPort
	if !r.Leak.GatewayLost {
		gateway = s.rows.GatewayOf(r)
	}
	// A handoff leak whose gateway is gone discards its traffic. Falling back to the
	// provider port would send it to whoever gets the gateway's address next.
	undecidable := gateway.Row == nil || s.rows.BGPRouter().Row == nil
	if s.Delivery() == leak.DeliveryHandoff || s.NeedsHandoff(gateway) || wasHandoff && undecidable {
		r.Leak.Handoff, r.Handoff = true, s.World().HandoffTo(gateway)
	}
	return r
}

// followWithSiblings touches the other leaks of each router that the draft keeps a
// leak of, if their handoff is out of step. So all its routes move in one transaction.
func (d *Draft) followWithSiblings() {
	if !d.before.usage.HasHandoffs() && !d.next.usage.HasHandoffs() {
		return
	}
	routers := map[string]bool{} // by ID
	for id := range d.touched {
		if r := d.next.record(id); r.alive() {
			routers[r.Leak.RouterID] = true
		}
	}
	if len(routers) == 0 {
		return
	}
	for _, id := range d.matching(func(l leak.Leak) bool { return routers[l.RouterID] && !d.touched[l.SubnetID] }) {
		if r := d.next.record(id); r.alive() && d.next.withDelivery(r.Record) != r.Record {
			d.update(r.Leak)
		}
	}
}

// warnOfHandoffs tells of the handoff leaks that have no gateway in the rows, and
// that new ones must be followed.
func (d *Draft) warnOfHandoffs(subnets []desired.Subnet) {
	starts := false
	for _, s := range subnets {
		if s.After == nil || !s.After.Leak.Handoff {
			continue
		}
		starts = starts || s.Before == nil || !s.Before.Leak.Handoff
		if s.After.Handoff.Port == "" && !s.After.Leak.GatewayLost {
			d.warnings.AddGatewayLost(s.After.Leak)
		}
	}
	if starts {
		d.warnings.Add(leak.FollowGateways, leak.Info, "",
			"a handoff port copies its gateway's chassis, and its traffic is lost once the cloud changes them; keep ovnleak serve running, or repair after each such change")
	}
}

// relyOnGateway notes what a plan read of a leak's gateway, as rechecks: only a plan
// from a cached state guards them. A plan from fresh rows need not. The gateway can
// change right after the commit anyway, and the next call follows it in either case.
func (s *State) relyOnGateway(want *desired.Rows, r ledger.Record) {
	router := s.rows.TenantRouter(r.Leak, s.rows.Switch(r.SwitchUUID))
	mayHandOff := s.Delivery() == leak.DeliveryHandoff || s.Delivery() == leak.DeliveryAuto && s.rows.BGPRouter().SpansChassis
	switch gateway := s.rows.Gateway(router, r.Leak.NextHop); {
	case r.Leak.GatewayLost:
	case gateway.Row != nil:
		want.Rechecks.Unchanged(gateway.Row, "networks")
		if mayHandOff {
			want.Rechecks.Unchanged(gateway.Row, "mac")
			want.Rechecks.Binding(s.rows, gateway)
		}
	case router.Row != nil || mayHandOff:
		want.NeedsFreshRows = true // the host may know of a gateway that is newer than the snapshot
	default:
		for _, name := range nb.RouterNames(r.Leak) {
			want.Rechecks.Named(wire.Router, name, s.rows.Named(wire.Router, name)...)
		}
	}
}

// formatVersion returns the lowest format that holds the ledger. A release that knows
// only version 1 would undo a handoff, could not end a suspended leak, and knows no external
// mode, so version 2 makes it stop instead. What cannot be read may be either.
func (s *State) formatVersion(present string) string {
	unreadable := s.settingsDamage != nil || len(s.damaged) > 0
	if s.usage.HasHandoffs() || s.suspended.Len() > 0 || s.external() || s.domain.Settings.Delivery == leak.DeliveryHandoff || unreadable && present == ledger.Version2 {
		return ledger.Version2
	}
	return ledger.Version1
}
