package planner

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// RequireBase returns a copy of the base, or why there is none.
func (s *State) RequireBase() (ledger.Base, error) {
	if err := cmp.Or(s.settingsKnown(), s.World().CheckOwnRouter()); err != nil {
		return ledger.Base{}, err
	}
	if base := s.Base(); base != nil {
		return base.Clone(), nil
	}
	if err := s.rows.BGPRouter().Fault(); err != nil {
		return ledger.Base{}, err
	}
	return ledger.Base{}, finding.Refusal(leak.ErrNoBGPRouter, "declare them with init --replace",
		"the rows that init made for BGP router %q have been changed, so its provider networks are unknown", s.rows.BGPRouter().Name)
}

// Join adds an uplink to the base, in place of any on the same chassis and physical network.
func (d *Draft) Join(uplink leak.Uplink, advertiseNAT bool) error {
	if err := ledger.ValidateUplink(uplink); err != nil {
		return err
	}
	base, err := d.next.RequireBase()
	if err != nil {
		return err
	}
	had := len(base.Uplinks)
	base.Uplinks = append(slices.DeleteFunc(base.Uplinks, func(u leak.Uplink) bool { return ledger.CompareUplinks(u, uplink) == 0 }), uplink)
	if isNew := len(base.Uplinks) > had; isNew && advertiseNAT && !base.AdvertiseNAT {
		base.AdvertiseNAT = true
		d.warnings.Add(leak.AdvertisesNAT, leak.Info, "",
			"the BGP router now advertises the tenants' SNAT addresses and floating IPs, so that connections from VMs get an answer; "+
				"init --replace --no-advertise-nat stops that")
	}
	return d.changeBase(base, false)
}

// Leave removes a chassis's uplink on a physical network, or with "" all of its uplinks.
// It fences, so that an earlier Join cannot commit late and undo it.
func (d *Draft) Leave(chassis, physicalNetwork string, force bool) error {
	if err := leak.ValidateName("the chassis's name", chassis); err != nil {
		return err
	}
	base, err := d.next.RequireBase()
	if err != nil {
		return err
	}
	base.Uplinks = slices.DeleteFunc(base.Uplinks, func(u leak.Uplink) bool {
		return u.Chassis == chassis && cmp.Or(physicalNetwork, u.PhysicalNetwork) == u.PhysicalNetwork
	})
	d.Fence()
	return d.changeBase(base, force)
}

// checkUplinks judges the uplinks that have come and gone since an old base.
func (d *Draft) checkUplinks(old *ledger.Base, force bool) error {
	s, base := d.next, d.next.declared
	if len(base.Uplinks) > len(old.Uplinks) {
		if err := s.World().CheckRoomForBase(); err != nil {
			return err
		}
	}
	for _, u := range base.Uplinks {
		if at, found := slices.BinarySearchFunc(old.Uplinks, u, ledger.CompareUplinks); !found || !slices.Equal(old.Uplinks[at].Addresses, u.Addresses) {
			if err := cmp.Or(s.checkNetworksAreFree(u), s.checkUnoccupied(nb.PhysicalSegment(u.PhysicalNetwork, u.VLAN), u.Addresses)); err != nil {
				return err
			}
		}
	}
	if len(old.Joined()) < 2 && s.rows.BGPRouter().SpansChassis && s.domain.Settings.Delivery == 0 && s.Delivery() == leak.DeliveryProvider {
		d.warnings.Add(leak.ProviderDelivery, leak.Warning, "", "traffic can now enter at several chassis, and this ledger predates deliveries; set delivery to auto")
	}
	d.warnOfTable(old)
	if len(base.Uplinks) == 0 && len(old.Joined()) > 1 && s.domain.Len() > 0 {
		return finding.Refusal(leak.ErrInUse, "list the uplinks, or have the chassis leave one by one",
			"all %d chassis would leave at once, which would cut off every leak", len(old.Joined()))
	}
	unjoined := s.GatewaysOnUnjoined()
	for _, chassis := range old.Joined() {
		if len(base.UplinksOf(chassis)) > 0 {
			continue
		}
		if gateways, holds := unjoined[chassis]; holds && gateways.Active != "" && !force {
			return finding.Refusal(leak.ErrInUse, "move its gateways to other chassis first, or if it is down for good, force it",
				"chassis %q holds the gateway of router %q, whose traffic would be lost", chassis, gateways.Active)
		} else if holds {
			d.warnings = append(d.warnings, gateways.Finding(chassis))
		}
		if len(base.Uplinks) > 0 && base.AdvertiseNAT && s.hasDistributedFloatingIPs() {
			d.warnings.Add(leak.ChassisNotJoined, leak.Warning, "",
				"a VM on chassis %q loses its distributed floating IP, unless the provider network joins all chassis; move any such VM", chassis)
		}
		if strings.HasPrefix(s.rows.BGPRouter().Version(), "25.03.") && s.advertises() {
			d.warnings.Add(leak.StillAdvertising, leak.Warning, "",
				"on this OVN, chassis %q keeps its routes while it has a VM, and drops the traffic that they draw; "+
					"unless frr --watch --chassis runs there, stop its FRR now", chassis)
		}
	}
	return nil
}

// warnOfTable warns if FRR cannot read the base's kernel table, or reads another one.
func (d *Draft) warnOfTable(old *ledger.Base) {
	switch base := d.next.declared; {
	case len(base.Uplinks) == 0:
	case base.VRF == 0 || base.VRF > math.MaxUint16:
		d.warnings.Add(leak.NoTable, leak.Warning, "", "FRR needs a kernel table from 1 to 65535, and the base has none; choose one with init --replace --vrf")
	case base.VRF != old.VRF && old.VRF != 0 && len(old.Uplinks) > 0:
		d.warnings.Add(leak.NoTable, leak.Broken, "",
			"the routes move to kernel table %d, and each chassis's FRR still reads table %d; load the output of frr --chassis on each now", base.VRF, old.VRF)
	}
}

// hasDistributedFloatingIPs reports whether a floating IP is translated on its VM's
// chassis. Only the Southbound database knows which that is.
func (s *State) hasDistributedFloatingIPs() bool {
	return slices.ContainsFunc(s.physicalGateways(), func(gateway nb.RouterPort) bool {
		return slices.ContainsFunc(nb.As[nb.NAT](s.rows.Children(s.rows.RouterOf(gateway).Row, "nat")), nb.NAT.Distributed)
	})
}

// physicalGateways returns the tenants' gateways on those of the base's provider networks that are physical.
func (s *State) physicalGateways() (gateways []nb.RouterPort) {
	for i := range s.Base().Providers {
		if segment := s.providerSegment(i); segment.Physical != "" {
			gateways = append(gateways, s.rows.GatewaysOn(segment)...)
		}
	}
	return gateways
}

func (s *State) advertises() bool { return s.domain.Len() > 0 || s.Base().AdvertiseNAT }

// checkNetworksAreFree refuses an uplink whose network overlaps that of a port which
// the base does not declare, or of the providers setting.
func (s *State) checkNetworksAreFree(u leak.Uplink) error {
	own := desired.UplinkNames(s.rows.BGPRouter().Name, u).RouterPort
	for _, port := range s.domain.BGPRouter.Ports {
		for _, network := range port.Networks {
			if port.Name != own && slices.ContainsFunc(u.Addresses, func(p netip.Prefix) bool { return p.Overlaps(network) }) {
				return finding.Refusal(leak.ErrAddressTaken, "give the uplink a network of its own, or remove that port",
					"the uplink of chassis %q overlaps %v on the BGP router's port %q", u.Chassis, network, port.Name)
			}
		}
	}
	return nil
}

// Gateways names one tenant's router whose gateway prefers a chassis, and one that
// falls back on it. Either may be "".
type Gateways struct{ Active, Standby string }

// Finding returns what to say of these gateways, given that their chassis has no uplink.
func (g Gateways) Finding(chassis string) leak.Finding {
	var list finding.List
	const remedy = "join that chassis, or take it off the gateway's list"
	if g.Active != "" {
		list.Add(leak.ChassisNotJoined, leak.Broken, "", "chassis %q has no uplink and holds the gateway of router %q, whose traffic can be lost; %s", chassis, g.Active, remedy)
	} else {
		list.Add(leak.ChassisNotJoined, leak.Warning, "", "chassis %q has no uplink, so traffic can be lost if the gateway of router %q fails over to it; %s", chassis, g.Standby, remedy)
	}
	return list[0]
}

// GatewaysOnUnjoined returns, by chassis, the gateways that depend on a chassis without an
// uplink. OVN does not tunnel to a gateway on a physical network, so its chassis must draw
// the traffic itself. It returns none while nothing draws any traffic.
func (s *State) GatewaysOnUnjoined() map[string]Gateways {
	base := s.Base()
	if base == nil || len(base.Uplinks) == 0 || !s.advertises() {
		return nil
	}
	joined, found := nb.Set(base.Joined()...), map[string]Gateways{}
	for _, gateway := range s.physicalGateways() {
		for rank, chassis := range s.rows.Chassis(gateway) {
			if _, has := joined.Lookup(chassis); has {
				continue
			}
			g, router := found[chassis], s.rows.RouterOf(gateway).Name()
			if rank == 0 {
				g.Active = max(g.Active, router) // any will do, but always the same
			} else {
				g.Standby = max(g.Standby, router)
			}
			found[chassis] = g
		}
	}
	return found
}
