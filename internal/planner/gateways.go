package planner

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// A leak follows its router's gateway whatever else is wrong with it. An address
// that the router has given up may go to another tenant, who would then get the
// leak's traffic, and that is worse than breaking any rule of admission.

// Reconcile is [Draft.Enable], except that a leak whose router has lost or
// changed its gateway follows it. What would have been a refusal is then a warning.
func (d *Draft) Reconcile(s leak.Subnet) error {
	err := d.Enable(s)
	if err == nil || d.next.gatewaysCanChange() != nil || !d.followDespiteRefusal(s) {
		return err
	}
	if !errors.Is(err, leak.ErrNoGateway) {
		d.warnings.AddRefusal(leak.Broken, err)
	}
	return nil
}

// followDespiteRefusal makes the leak of a refused subnet follow its gateway, and
// reports whether it had to.
func (d *Draft) followDespiteRefusal(s leak.Subnet) bool {
	l, leaked := d.next.domain.Lookup(s.ID)
	if !leaked || !sameButForGateways(l, s) {
		return false
	}
	malformed := s.Validate() != nil && !d.onlyLacksGateway(s)
	inStep := !l.GatewayLost && slices.Contains(s.Router.Gateways, l.NextHop)
	if malformed || inStep {
		return false
	}
	if d.follow(l, s) != nil {
		d.loseGateway(l)
	}
	return true
}

// gatewaysCanChange returns why routes cannot follow their records now, or nil.
// They can when the BGP router is gone, since they went with it.
func (s *State) gatewaysCanChange() error {
	if fault := s.routerFault(); errors.Is(fault, leak.ErrAmbiguous) {
		return fault
	}
	return s.settingsKnown()
}

// SetGateways gives the leaks that match their router's present addresses.
// A leak that can use none of them stays, marked as having lost its gateway.
func (d *Draft) SetGateways(match func(leak.Leak) bool, gateways []netip.Addr) error {
	for _, id := range d.matching(match) {
		l, alive := d.next.domain.Lookup(id)
		if !alive {
			d.warnings.AddRefusal(leak.Critical, d.next.record(id).damage)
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
				d.warnings.AddRefusal(leak.Broken, err)
			}
		}
	}
	return d.before.unusable
}

// follow moves a leak's next hop to one of the gateways of s: the present one if it
// still can, and otherwise the lowest that a provider port reaches.
func (d *Draft) follow(l leak.Leak, s leak.Subnet) error {
	if err := s.Validate(); err != nil {
		return err
	}
	hops := slices.SortedFunc(slices.Values(s.Router.Gateways), netip.Addr.Compare)
	if slices.Contains(hops, l.NextHop) {
		hops = slices.Insert(hops, 0, l.NextHop)
	}
	var firstRefusal error
	for _, hop := range hops {
		if hop.Is4() != l.CIDR.Addr().Is4() {
			continue
		}
		l.NextHop, l.GatewayLost = hop, false
		provider, err := d.next.domain.Provider(l)
		if err == nil || d.next.rows.BGPRouter().Row == nil { // a repair finds the port, once the router is back
			l.Provider = cmp.Or(provider, l.Provider)
			d.because(l.SubnetID, gatewayChanged)
			d.update(l)
			return nil
		}
		firstRefusal = cmp.Or(firstRefusal, err)
	}
	return firstRefusal
}

// onlyLacksGateway reports whether s is leaked, and unchanged but for having no gateway.
func (d *Draft) onlyLacksGateway(s leak.Subnet) bool {
	l, leaked := d.next.domain.Lookup(s.ID)
	return leaked && sameButForGateways(l, s) && errors.Is(s.Validate(), leak.ErrNoGateway)
}

func sameButForGateways(l leak.Leak, s leak.Subnet) bool {
	return l.CIDR == s.CIDR && l.Switch == s.Network.Switch && l.RouterID == s.Router.ID
}

func (d *Draft) loseGateway(l leak.Leak) {
	l.GatewayLost = true
	d.because(l.SubnetID, gatewayChanged)
	d.update(l)
	d.warnings.AddGatewayLost(l)
}
