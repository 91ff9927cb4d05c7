package planner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Configure changes the settings, and the leaks' rows to suit. It refuses
// settings that would break a leak, and rebuilds a lost ledger.
func (d *Draft) Configure(edit func(*leak.Settings)) error {
	before, err := d.changeSettings(edit)
	if err != nil || before == nil {
		return err
	}
	return d.convert(before)
}

// Apply makes these the leaks of the draft's owner, all or nothing, under the
// settings as edit leaves them. With a nil edit, the stored ones must be known.
func (d *Draft) Apply(edit func(*leak.Settings), subnets []leak.Subnet) error {
	subnets, err := d.removeOthersThan(subnets)
	if err != nil {
		return err
	}
	var before *leak.Domain
	if edit == nil {
		d.RestoreBase()
		err = d.next.settingsKnown()
	} else {
		before, err = d.changeSettings(edit)
	}
	if err != nil {
		return err
	}
	// The leaks move first, so that the settings are held against where they end up.
	subnets = slices.DeleteFunc(subnets, func(s leak.Subnet) bool {
		// A dormant leak stays so if it is listed by its ID alone, or its switch is still gone.
		if r, dormant := d.next.dormant(s.ID); dormant && (!s.CIDR.IsValid() || s.CIDR == r.Leak.CIDR && len(d.next.rows.Named(wire.Switch, s.Network.Switch)) == 0) {
			if s.CIDR.IsValid() && !r.SuspendedAt.IsZero() {
				d.warnings = append(d.warnings, SuspendedFinding(r))
			}
			return true
		}
		lacks := d.onlyLacksGateway(s)
		if lacks {
			d.loseGateway(d.next.record(s.ID).Leak)
		}
		return lacks
	})
	if err := d.Enable(subnets...); err != nil {
		return err
	}
	if before != nil {
		if err := d.convert(before); err != nil {
			return err
		}
	}
	d.repair(d.owns)
	return nil
}

// changeSettings stores the edited settings. It returns the domain as it was, or
// nil if they are unchanged.
func (d *Draft) changeSettings(edit func(*leak.Settings)) (before *leak.Domain, err error) {
	next := d.next
	if err := next.canConfigure(); err != nil {
		return nil, err
	}
	settings := next.domain.Settings.Clone()
	edit(&settings)
	settings.Delivery = cmp.Or(settings.Delivery, next.domain.Settings.Delivery)
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	d.label(settings)
	d.RestoreBase()
	before = next.domain.Clone()
	if next.ledgerRow() == nil && !next.lost && settings.Advertise != leak.External {
		if err := next.routerFault(); err != nil {
			return nil, err // so that a mistyped name makes no ledger
		}
	}
	if settings = canonical(settings); !next.lost && sameSettings(settings, before.Settings) {
		return nil, nil
	}
	if next.lost && len(next.added.Ports) == 0 && before.Settings.Advertise == leak.Prefixes && !next.usage.HasHandoffs() {
		d.warnings.Add(leak.Orphan, leak.Warning, "",
			"the lost ledger knew whether it had added static to a provider port's redistribute list; remove that by hand after the last leak")
	}
	next.lost, next.domain.Settings = false, settings
	next.domain.BGPRouter = next.World().AdmissionView()
	return before, next.checkProviders(before.Settings)
}

// canConfigure returns why the settings cannot change now, or nil. A lost ledger
// can be made again only from copies that can all be read.
func (s *State) canConfigure() error {
	switch err := s.settingsKnown(); {
	case err != nil && !errors.Is(err, leak.ErrLedgerLost):
		return err
	case s.ledgerRow() == nil:
		return s.recordsKnown()
	}
	return nil
}

// checkProviders refuses the changes to the providers setting that cannot be made.
func (s *State) checkProviders(before leak.Settings) error {
	providers := s.domain.Settings.Providers
	for _, name := range slices.Sorted(maps.Keys(providers)) {
		if err := s.CheckProvider(name); err != nil && !slices.Equal(providers[name], before.Providers[name]) {
			return err
		}
	}
	return nil
}

// CheckProvider returns why a port cannot get the addresses in the settings, or nil.
func (s *State) CheckProvider(name string) error {
	bgp := s.rows.BGPRouter()
	if s.external() {
		return nil
	}
	if port := bgp.Port(name); port.Row != nil {
		return s.World().CheckProvider(port)
	}
	return finding.Refusal(leak.ErrNoProvider, "name one of its ports in the providers setting", "BGP router %q has no provider port %q", bgp.Name, name)
}

// convert brings every leak under new settings. It refuses them for what they
// break, and not for what was already broken in the domain before.
func (d *Draft) convert(before *leak.Domain) error {
	next, domain := d.next, d.next.domain
	changesMode := domain.Settings.Advertise != before.Settings.Advertise
	converts := changesMode || next.Delivery() != d.before.Delivery()
	if converts && next.recordsKnown() != nil {
		return next.recordsKnown()
	}
	if changesMode && domain.Len() > 0 {
		unready := domain.BGPRouter.Ready(domain.Settings)
		if before.Settings.Advertise == leak.External { // nothing has asked about the router yet
			unready = cmp.Or(next.routerFault(), unready)
		} else if domain.Settings.Advertise != leak.Hosts || !errors.Is(unready, leak.ErrOldOVN) {
			unready = nil
		}
		if unready != nil {
			return unready
		}
	}
	for l := range domain.All() {
		_, unreachable := domain.Provider(l)
		_, wasUnreachable := before.Provider(l)
		if err := cmp.Or(unlessAlready(domain.CheckOverlap(l), before.CheckOverlap(l)), unlessAlready(unreachable, wasUnreachable)); err != nil {
			return err
		}
	}
	d.repair(everyLeak)
	for l := range domain.All() {
		err := next.World().Check(next.Record(l.SubnetID))
		// A conversion gives the leak other rows, so an old hazard excuses nothing.
		if old := d.before.record(l.SubnetID); err != nil && !converts && old.alive() {
			err = unlessAlready(err, d.before.World().Check(old.Record))
		}
		if err != nil {
			return finding.About(l.SubnetID, err)
		}
	}
	if !converts || domain.Len() == 0 {
		return nil
	}
	return next.World().CheckRoom(0, 0)
}

// unlessAlready returns err, unless the same check failed before.
func unlessAlready(err, before error) error {
	if before != nil {
		return nil
	}
	return err
}

// canonical returns a copy of s with its lists sorted and without repeats.
func canonical(s leak.Settings) leak.Settings {
	tidy := func(list []netip.Prefix) []netip.Prefix {
		return slices.Compact(slices.SortedFunc(slices.Values(list), wire.ComparePrefixes))
	}
	if len(s.ExternalIDs) == 0 {
		s.ExternalIDs = nil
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

// describe puts settings into words, leaving out those that are off.
func describe(s leak.Settings) string {
	parts := []string{"advertise " + s.Advertise.String()}
	addIf := func(on bool, part string) {
		if on {
			parts = append(parts, part)
		}
	}
	addIf(s.Delivery != 0, "delivery "+s.Delivery.String())
	addIf(len(s.Reserved) > 0, fmt.Sprintf("reserved %v", s.Reserved))
	for _, port := range slices.Sorted(maps.Keys(s.Providers)) {
		parts = append(parts, fmt.Sprintf("provider %q %v", port, s.Providers[port]))
	}
	addIf(len(s.ExternalIDs) > 0, fmt.Sprintf("external IDs %q", slices.Sorted(maps.Keys(s.ExternalIDs))))
	addIf(s.WholeNetworksOnly, "whole networks only")
	addIf(s.DiscardWithoutGateway, "discard without gateway")
	addIf(s.SkipVersionCheck, "skip version check")
	return strings.Join(parts, ", ")
}
