package planner

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// admit applies the rules of package leak, and those that depend on rows. It
// records all of the subnets, or on an error none.
func (d *Draft) admit(subnets ...leak.Subnet) error {
	for _, s := range subnets {
		if err := s.Validate(); err != nil {
			return err
		}
	}
	if len(subnets) == 0 {
		return d.next.unusable
	}
	records, err := d.findSwitches(subnets)
	if err != nil {
		return err
	}
	if err := d.next.domain.Admit(d.owner, subnets...); err != nil {
		return d.next.explainNoProvider(err, subnets, records)
	}
	world, newPorts := d.next.World(), map[string]bool{}
	for i, s := range subnets {
		records[i].Leak, _ = d.next.domain.Lookup(s.ID)
		records[i] = d.next.withDelivery(records[i])
		err := cmp.Or(d.next.checkOwnNetwork(records[i]), d.next.checkSegment(records[i]), world.Check(records[i]))
		if port := records[i].Handoff.Port; err == nil && port != "" && !world.Usage.LeavesBy(port) {
			newPorts[port] = true
			err = world.CheckRoom(0, len(newPorts))
		}
		if err != nil {
			d.undoAdmission(subnets)
			return finding.About(s.ID, err)
		}
	}
	for _, r := range records {
		r.RouterUUID, r.Origin = d.next.neutronRouter(r.Leak), d.originFor(r.Leak.SubnetID)
		d.keep(r)
		d.next.setSuspended(r.Leak.SubnetID, nil)
		d.foundByName[r.Leak.Switch] = true
		d.warnings.AddRefusal(leak.Warning, d.next.SegmentMismatch(r))
		if d.next.external() && d.next.gatewayIsGone(d.next.Record(r.Leak.SubnetID)) {
			d.warnings.AddGatewayLost(r.Leak)
		}
		d.admitted = append(d.admitted, r.Leak.SubnetID)
	}
	return nil
}

// undoAdmission makes the domain agree with the records again.
func (d *Draft) undoAdmission(subnets []leak.Subnet) {
	for _, s := range subnets {
		d.next.domain.Delete(s.ID)
	}
	for _, s := range subnets {
		if r := d.next.record(s.ID); r.alive() {
			_ = d.next.domain.Put(r.Leak) // its place is free again
		}
	}
}

// findSwitches starts a record for each subnet, with the UUID of its switch.
func (d *Draft) findSwitches(subnets []leak.Subnet) ([]ledger.Record, error) {
	records := make([]ledger.Record, len(subnets))
	unleaked := map[string]bool{} // the switches that would be new to the ledger
	for i, s := range subnets {
		name := s.Network.Switch
		named := d.next.rows.Named(wire.Switch, name)
		recorded, leaked := d.next.usage.Switch(name)
		err := d.next.admitting()
		switch {
		case err != nil:
		case len(named) == 0:
			err = finding.Refusal(leak.ErrNoSwitch, "create it first, or correct the name", "there is no logical switch %q", name)
		case len(named) > 1:
			err = finding.Refusal(leak.ErrAmbiguous, "rename or delete all but one", "several logical switches are named %q", name)
		case leaked && recorded != named[0].UUID():
			err = finding.Refusal(leak.ErrAmbiguous, "enable those under its new name, or disable them",
				"another switch has leaks that were made when it was named %q", name)
		case !leaked:
			unleaked[name] = true
			err = d.next.World().CheckRoom(len(unleaked), 0)
		}
		if err != nil {
			return nil, finding.About(s.ID, err)
		}
		records[i].SwitchUUID = named[0].UUID()
	}
	return records, nil
}

// SegmentMismatch is [walk.SegmentMismatch] on the state's rows.
func (s *State) SegmentMismatch(r ledger.Record) error { return walk.SegmentMismatch(s.rows, r) }

// checkSegment refuses a mismatch that is sure to lose the traffic. Two physical
// networks can be one cable under two names, but two VLANs of one never meet.
func (s *State) checkSegment(r ledger.Record) error {
	if s.rows.Apart(s.rows.GatewayOf(r), s.rows.BGPRouter().Port(r.Leak.Provider)) {
		return s.SegmentMismatch(r)
	}
	return nil
}

// explainNoProvider improves on a refusal for an unreachable gateway. Package leak
// sees only addresses, and advises adding one to the provider port. That cannot help
// if no port of the BGP router is on the gateway's segment.
func (s *State) explainNoProvider(err error, subnets []leak.Subnet, records []ledger.Record) error {
	var refusal *leak.Error
	if !errors.Is(err, leak.ErrNoProvider) || !errors.As(err, &refusal) {
		return err
	}
	i := slices.IndexFunc(subnets, func(s leak.Subnet) bool { return s.ID == refusal.SubnetID })
	r, better := records[i], err
	for _, hop := range subnets[i].Router.Gateways {
		r.Leak = leak.Leak{CIDR: subnets[i].CIDR, RouterID: subnets[i].Router.ID, NextHop: hop}
		if hop.Is4() != r.Leak.CIDR.Addr().Is4() {
			continue
		}
		segment := s.rows.SegmentOf(s.rows.GatewayOf(r))
		if !s.rows.CutOff(s.rows.GatewayOf(r)) {
			return err
		}
		better = finding.Refusal(leak.ErrNoProvider, walk.JoinRemedy, "its gateway %v is on %v, where the BGP router has no port", hop, segment)
	}
	return finding.About(refusal.SubnetID, better)
}
