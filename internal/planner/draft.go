package planner

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// Draft collects wanted changes to a state. After an error, or after
// [Draft.Plan], it must be dropped. It is not safe for concurrent use.
type Draft struct {
	base, next *State
	owner      string

	subnets  map[string]bool // whose rows the plan must look at
	admitted map[string]bool // the switches that were found by name
	whole    bool            // look at every link, too
	fence    bool
	warnings []leak.Finding
}

// Draft starts a change, whose new leaks belong to owner.
func (s *State) Draft(owner string) *Draft {
	return &Draft{base: s, next: s.clone(), owner: owner, subnets: map[string]bool{}, admitted: map[string]bool{}}
}

// Fence makes the plan replace the ledger's revision even if it changes
// nothing else, so that no transaction sent earlier can still commit.
func (d *Draft) Fence() { d.fence = true }

// Enable leaks the subnets, all or none, and moves those that have changed.
func (d *Draft) Enable(subnets ...leak.Subnet) error {
	if err := d.admit(subnets...); err != nil {
		return err
	}
	d.warnOfSiblings(subnets)
	return nil
}

// Reconcile is [Draft.Enable], except that a leak whose router has lost or
// changed its gateway follows it, as in [Draft.SetGateways]. What would have
// been a refusal is then a warning.
func (d *Draft) Reconcile(s leak.Subnet) error {
	err := d.Enable(s)
	if err == nil || d.next.gatewaysCanChange() != nil || !d.followAnyway(s) {
		return err
	}
	if !errors.Is(err, leak.ErrNoGateway) {
		d.warn(leak.Broken, err)
	}
	return nil
}

// followAnyway is for a refused subnet. Whatever else is wrong with its leak,
// that must not be left pointing at an address that its router has given up.
// It reports whether that was the case.
func (d *Draft) followAnyway(s leak.Subnet) bool {
	l, leaked := d.next.domain.Lookup(s.ID)
	if !leaked || !sameButForGateways(l, s) || s.Validate() != nil && !d.gatewayGone(s) ||
		!l.GatewayLost && slices.Contains(s.Router.Gateways, l.NextHop) {
		return false
	}
	if d.follow(l, s) != nil {
		d.loseGateway(l)
	}
	return true
}

// gatewaysCanChange reports whether routes can follow their records now. They
// can when the BGP router is gone, since they went with it.
func (s *State) gatewaysCanChange() error {
	if errors.Is(s.router.fault, leak.ErrAmbiguous) {
		return s.router.fault
	}
	return s.settingsKnown()
}

// Disable ends the leaks of these subnets, and removes whatever rows they have.
func (d *Draft) Disable(subnetIDs ...string) error {
	d.Fence()
	for _, id := range subnetIDs {
		d.remove(id)
	}
	return d.base.ledger.foreign
}

// DisableFunc ends the leaks that match.
func (d *Draft) DisableFunc(match func(leak.Leak) bool) error {
	return d.Disable(d.matching(match)...)
}

// SetGateways gives the leaks that match their router's present addresses.
// A leak that can use none of them stays, marked as having lost its gateway.
func (d *Draft) SetGateways(match func(leak.Leak) bool, gateways []netip.Addr) error {
	for _, id := range d.matching(match) {
		l, alive := d.next.domain.Lookup(id)
		if !alive {
			d.warn(leak.Critical, d.next.record(id).damage)
			continue
		}
		if err := d.next.gatewaysCanChange(); err != nil {
			return err
		}
		s := l.Subnet()
		s.Router.Gateways = gateways
		if err := s.Validate(); errors.Is(err, leak.ErrBadInput) {
			return err
		}
		if err := d.follow(l, s); err != nil {
			d.loseGateway(l)
			if !errors.Is(err, leak.ErrNoGateway) {
				d.warn(leak.Broken, err)
			}
		}
	}
	return d.base.ledger.foreign
}

// follow moves a leak's next hop to one of the gateways of s. No other rule
// applies: a leak that points at an old address is worse than any of them.
func (d *Draft) follow(l leak.Leak, s leak.Subnet) error {
	if err := s.Validate(); err != nil {
		return err
	}
	hops := slices.SortedFunc(slices.Values(s.Router.Gateways), netip.Addr.Compare)
	if slices.Contains(hops, l.NextHop) {
		hops = slices.Insert(hops, 0, l.NextHop)
	}
	var first error
	for _, hop := range hops {
		if hop.Is4() != l.CIDR.Addr().Is4() {
			continue
		}
		l.NextHop, l.GatewayLost = hop, false
		provider, err := d.next.domain.Provider(l)
		if err == nil || d.next.router.fault != nil { // a repair finds the port, once the router is back
			l.Provider = cmp.Or(provider, l.Provider)
			d.update(l)
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// Repair makes the rows match the ledger, and ends the leaks whose switch is gone.
func (d *Draft) Repair() error {
	if err := d.next.settingsKnown(); err != nil {
		return err
	}
	if d.next.router.fault != nil && d.next.domain.Len() > 0 {
		return d.next.router.fault
	}
	d.repair(func(leak.Leak) bool { return true })
	return nil
}

// RepairAfter is [Draft.Repair] to follow other changes, whose first refusal it
// takes. If those ended a leak, a cloud that is not ready is only a warning.
func (d *Draft) RepairAfter(refusal error) error {
	if refusal == nil {
		refusal = d.Repair()
	}
	if errors.Is(refusal, leak.ErrNotReady) && d.next.domain.Len() < d.base.domain.Len() {
		d.warn(leak.Broken, refusal)
		return nil
	}
	return refusal
}

func (d *Draft) repair(match func(leak.Leak) bool) {
	d.whole = true
	for _, id := range d.next.leftovers.Keys() {
		if r := d.next.record(id); r == nil || r.dead && match(r.leak) {
			d.remove(id)
		}
	}
	for _, id := range d.next.damaged {
		d.warn(leak.Broken, d.next.record(id).damage)
	}
	for _, id := range d.matching(match) {
		l, alive := d.next.domain.Lookup(id)
		if !alive || d.subnets[id] {
			continue
		}
		if provider, err := d.next.domain.Provider(l); err == nil {
			l.Provider = provider
		} else if d.next.router.fault == nil {
			d.warn(leak.Broken, err)
		}
		d.update(l)
	}
}

// matching returns the IDs of the records that match, dead ones too.
func (d *Draft) matching(match func(leak.Leak) bool) []string {
	var ids []string
	d.next.records.Scan(func(id string, r *record) bool {
		if r.pin != "" && match(r.leak) {
			ids = append(ids, id)
		}
		return true
	})
	return ids
}

func (d *Draft) remove(id string) {
	d.subnets[id] = true
	d.next.domain.Delete(id)
	if r := d.next.record(id); r != nil && r.damage != nil && r.stored {
		d.next.setRecord(id, &record{text: r.text, stored: true, damage: r.damage})
		d.warn(leak.Broken, r.damage)
		return
	}
	d.next.setRecord(id, nil)
	d.next.damaged = slices.DeleteFunc(slices.Clone(d.next.damaged), func(other string) bool { return other == id })
}

// update changes a live leak within its prefix and switch.
func (d *Draft) update(l leak.Leak) {
	r := d.next.record(l.SubnetID)
	if r.leak != l {
		_ = d.next.domain.Put(l) // cannot overlap: it takes its own place
	}
	d.keep(l, r.pin)
}

// keep records a leak that is in the domain.
func (d *Draft) keep(l leak.Leak, pin string) {
	d.subnets[l.SubnetID] = true
	if r := d.next.record(l.SubnetID); !r.alive() || r.leak != l || r.pin != pin {
		d.next.setRecord(l.SubnetID, &record{leak: l, pin: pin})
	}
}

// gatewayGone reports whether s is leaked, and the same but for having no gateway.
func (d *Draft) gatewayGone(s leak.Subnet) bool {
	l, ok := d.next.domain.Lookup(s.ID)
	return ok && sameButForGateways(l, s) && errors.Is(s.Validate(), leak.ErrNoGateway)
}

func sameButForGateways(l leak.Leak, s leak.Subnet) bool {
	return l.CIDR == s.CIDR && l.Switch == s.Network.Switch && l.RouterID == s.Router.ID
}

func (d *Draft) loseGateway(l leak.Leak) {
	l.GatewayLost = true
	d.update(l)
	d.warnings = append(d.warnings, gatewayLost(l))
}

func gatewayLost(l leak.Leak) leak.Finding {
	return finding(leak.GatewayLost, leak.Broken, l.SubnetID,
		"its router %q has lost the gateway %v, so its traffic is dropped; set the gateway again, or stop leaking it", l.RouterID, l.NextHop)
}

func (d *Draft) warnOfSiblings(subnets []leak.Subnet) {
	for _, s := range subnets {
		d.warn(leak.Warning, d.next.domain.CheckSiblings(s))
	}
}

// warn reports a refusal, if there is one, as a finding.
func (d *Draft) warn(severity leak.Severity, err error) {
	if err != nil {
		d.warnings = append(d.warnings, findingOf(severity, err))
	}
}

func findingOf(severity leak.Severity, err error) leak.Finding {
	f := leak.Finding{Code: leak.Code(leak.Reason(err)), Severity: severity, Message: err.Error()}
	if refusal := (*leak.Error)(nil); errors.As(err, &refusal) {
		f.SubnetID, f.Message = refusal.SubnetID, refusal.Problem+"; "+refusal.Remedy
	}
	return f
}

func finding(code leak.Code, severity leak.Severity, subnetID, format string, args ...any) leak.Finding {
	return leak.Finding{Code: code, Severity: severity, SubnetID: subnetID, Message: fmt.Sprintf(format, args...)}
}
