package planner

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Configure changes the settings, and the leaks' rows to suit. It refuses
// settings that would break a leak, and rebuilds a lost ledger.
func (d *Draft) Configure(edit func(*leak.Settings)) error {
	n := d.next
	if err := n.settingsKnown(); err != nil && !errors.Is(err, leak.ErrLedgerLost) {
		return err
	}
	if n.ledger.uuid == "" && n.ledger.lost && n.recordsKnown() != nil {
		return n.recordsKnown()
	}
	if n.ledger.uuid == "" && !n.ledger.lost && n.router.fault != nil {
		return n.router.fault
	}
	before := n.domain.Clone()
	s := before.Settings.Clone()
	edit(&s)
	if err := s.Validate(); err != nil {
		return err
	}
	s = canonical(s)
	if !n.ledger.lost && sameSettings(s, before.Settings) {
		return nil
	}
	if n.ledger.lost && n.ledger.addedRaw == "" && before.Settings.Advertise == leak.Prefixes {
		d.warnings = append(d.warnings, finding(leak.Orphan, leak.Warning, "",
			"the lost ledger knew whether it had added static to a provider port's redistribute list; remove that by hand after the last leak"))
	}
	n.ledger.lost = false
	n.domain.Settings, n.domain.BGPRouter = s, n.router.rules(n.name, s, n.ledger.added)
	if err := d.checkProviders(before.Settings); err != nil {
		return err
	}
	if err := d.checkLeaks(before); err != nil {
		return err
	}
	d.repair(func(leak.Leak) bool { return true })
	return nil
}

// Apply makes these the settings and these the leaks of the draft's owner, all
// or nothing.
func (d *Draft) Apply(settings leak.Settings, subnets []leak.Subnet) error {
	subnets, err := d.removeOthersThan(subnets)
	if err != nil {
		return err
	}
	if err := d.Configure(func(s *leak.Settings) { *s = settings.Clone() }); err != nil {
		return err
	}
	subnets = slices.DeleteFunc(subnets, func(s leak.Subnet) bool {
		gone := d.gatewayGone(s)
		if gone {
			d.loseGateway(d.next.record(s.ID).leak)
		}
		return gone
	})
	if err := d.Enable(subnets...); err != nil {
		return err
	}
	d.repair(func(l leak.Leak) bool { return l.Owner == d.owner })
	return nil
}

// canonical returns a copy of s with its lists sorted and without repeats.
func canonical(s leak.Settings) leak.Settings {
	tidy := func(list []netip.Prefix) []netip.Prefix {
		return slices.Compact(slices.SortedFunc(slices.Values(list), wire.ComparePrefixes))
	}
	providers := s.Providers
	s.Reserved, s.Providers = tidy(s.Reserved), nil
	for port, addrs := range providers {
		if len(addrs) == 0 {
			continue
		}
		if s.Providers == nil {
			s.Providers = map[string][]netip.Prefix{}
		}
		s.Providers[port] = tidy(addrs)
	}
	return s
}

func sameSettings(a, b leak.Settings) bool {
	return ledger.EncodeSettings(canonical(a), "") == ledger.EncodeSettings(canonical(b), "")
}

func (d *Draft) checkProviders(before leak.Settings) error {
	providers := d.next.domain.Settings.Providers
	for _, name := range slices.Sorted(maps.Keys(providers)) {
		if !d.next.router.hasPort(name) && !slices.Equal(providers[name], before.Providers[name]) {
			return noSuchProvider(d.next.name, name)
		}
	}
	return nil
}

func noSuchProvider(router, port string) error {
	return &leak.Error{
		Cause: leak.ErrNoProvider, Problem: fmt.Sprintf("BGP router %q has no provider port %q", router, port),
		Remedy: "name one of its ports in the providers setting",
	}
}

// checkLeaks refuses new settings for what they break, not for what was broken.
func (d *Draft) checkLeaks(before *leak.Domain) error {
	n := d.next
	converting := n.domain.Settings.Advertise != before.Settings.Advertise
	if converting && n.recordsKnown() != nil {
		return n.recordsKnown()
	}
	linking := converting && n.domain.Settings.Advertise == leak.Hosts && n.domain.Len() > 0
	if linking {
		if err := n.domain.BGPRouter.Ready(n.domain.Settings); errors.Is(err, leak.ErrOldOVN) {
			return err
		}
		if err := n.roomForLinks(0); err != nil {
			return err
		}
	}
	for l := range n.domain.All() {
		if err := n.domain.CheckOverlap(l); err != nil && before.CheckOverlap(l) == nil {
			return err
		}
		if _, err := n.domain.Provider(l); err != nil {
			if _, already := before.Provider(l); already == nil {
				return err
			}
		}
		if converting {
			if err := n.staticIsSafe(l.Provider); err != nil {
				return err
			}
		}
		if err := n.linkNamesFree(l.Switch); linking && err != nil {
			return about(l.SubnetID, err)
		}
	}
	return nil
}
