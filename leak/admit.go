package leak

import (
	"fmt"
	"net/netip"
	"slices"
)

// Admit applies every rule to the subnets, and adds their leaks: all of them,
// or on an error none. A subnet that is already leaked keeps its owner, and
// moves if it has changed. The order of the subnets does not matter.
func (d *Domain) Admit(owner string, subnets ...Subnet) (err error) {
	subnets = sortedByID(subnets)
	for i, s := range subnets {
		if err := s.Validate(); err != nil {
			return err
		}
		if i > 0 && s.ID == subnets[i-1].ID {
			return s.refuse(ErrBadInput, "list each subnet once", "it is listed twice")
		}
	}

	// Leaks that move give up their place first, so that two can swap. Those
	// that stay keep theirs, so that a conflict names the newcomer.
	before := make([]*Leak, len(subnets))
	for i, s := range subnets {
		if before[i], _ = d.byID.Get(s.ID); before[i] != nil && before[i].CIDR != s.CIDR {
			d.Delete(s.ID)
		}
	}
	defer func() {
		if err != nil {
			d.restore(subnets, before)
		}
	}()
	for i, s := range subnets {
		l, err := d.admit(owner, s, before[i])
		if err != nil {
			return err
		}
		if before[i] == nil || l != *before[i] {
			d.Delete(s.ID)
			d.insert(&l)
		}
	}
	if d.Settings.WholeNetworksOnly {
		for _, s := range subnets {
			if err := d.CheckSiblings(s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Domain) restore(subnets []Subnet, before []*Leak) {
	for _, s := range subnets {
		d.Delete(s.ID)
	}
	for _, l := range before {
		if l != nil {
			d.insert(l)
		}
	}
}

// admit returns the leak for a valid subnet. old is its present leak, if any.
func (d *Domain) admit(owner string, s Subnet, old *Leak) (Leak, error) {
	l := Leak{SubnetID: s.ID, CIDR: s.CIDR, NetworkID: s.Network.ID, Switch: s.Network.Switch, RouterID: s.Router.ID, Owner: owner}
	hops := s.nextHops()
	if old != nil {
		l.Owner = old.Owner
		if i := slices.Index(hops, old.NextHop); i > 0 {
			hops = slices.Insert(slices.Delete(hops, i, i+1), 0, old.NextHop)
		}
	}
	if old == nil || old.CIDR != s.CIDR {
		if e := d.overlapsLeak(s.CIDR); e != nil {
			return l, e.refuse(s.ID)
		}
	}
	if e := d.overlapsFixed(s.CIDR); e != nil {
		return l, e.refuse(s.ID)
	}
	if !d.hasRouter() {
		l.NextHop = hops[0]
		return l, nil
	}
	refusal := d.BGPRouter.ready(d.Settings)
	if refusal == nil {
		for _, hop := range hops {
			port, err := d.BGPRouter.provider(hop)
			if err == nil {
				l.NextHop, l.Provider = hop, port
				return l, nil
			}
			if refusal == nil {
				refusal = err
			}
		}
	}
	refusal.SubnetID = s.ID
	return l, refusal
}

// hasRouter reports whether the rules about the BGP router apply.
func (d *Domain) hasRouter() bool { return d.BGPRouter != nil && d.Settings.Advertise != External }

// overlapsFixed returns the first thing other than a leak that p overlaps.
func (d *Domain) overlapsFixed(p netip.Prefix) *OverlapError {
	for _, r := range d.Settings.Reserved {
		if r.Overlaps(p) {
			return &OverlapError{CIDR: p, Other: r, Kind: OverlapReserved, OtherID: r.String()}
		}
	}
	if !d.hasRouter() {
		return nil
	}
	return d.BGPRouter.overlap(p)
}

// CheckOverlap reports whether a leak overlaps a reserved range, or a network
// or route of the BGP router. Those can appear after it was admitted.
func (d *Domain) CheckOverlap(l Leak) error {
	if e := d.overlapsFixed(l.CIDR); e != nil {
		return e.refuse(l.SubnetID)
	}
	return nil
}

// Provider returns the BGP router's port that reaches a leak's next hop now.
// It returns "" when the domain has no BGPRouter, or in [External] mode.
func (d *Domain) Provider(l Leak) (string, error) {
	if !d.hasRouter() {
		return "", nil
	}
	port, err := d.BGPRouter.provider(l.NextHop)
	if err != nil {
		err.SubnetID = l.SubnetID
		return "", err
	}
	return port, nil
}

// CheckSiblings returns an [ErrPartialNetwork] when leaking s advertises the
// hosts of another subnet of its network that is not leaked. Traffic to those
// is attracted, then dropped.
func (d *Domain) CheckSiblings(s Subnet) error {
	if d.Settings.Advertise != Hosts {
		return nil
	}
	leaked, _ := d.bySwitch.Get(s.Network.Switch)
	var left []netip.Prefix
	for _, p := range s.Network.CIDRs {
		p = p.Masked()
		if p != s.CIDR && !slices.ContainsFunc(leaked, func(l *Leak) bool { return l.CIDR == p }) {
			left = append(left, p)
		}
	}
	if len(left) == 0 {
		return nil
	}
	list := fmt.Sprint(left[0])
	if len(left) > 1 {
		list += fmt.Sprintf(" and %d more", len(left)-1)
	}
	return s.refuse(ErrPartialNetwork, "leak all of the network's subnets together, or set advertise to prefixes",
		"leaking it also advertises the hosts of unleaked %s on network %q, whose traffic is dropped", list, s.Network.ID)
}
