package speaker

import (
	"errors"
	"math"
	"net"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

var originIGP = bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP)

func (r Route) path() (*apiutil.Path, error) {
	nlri, err := bgp.NewIPAddrPrefix(r.Destination)
	if err != nil {
		return nil, err
	}
	if r.Destination.Addr().Is4() {
		return newPath(bgp.RF_IPv4_UC, nlri, r.NextHop)
	}
	return newPath(bgp.RF_IPv6_UC, nlri, r.NextHop)
}

func (r type5) path() (*apiutil.Path, error) {
	communities := []bgp.ExtendedCommunityInterface{
		bgp.NewEncapExtended(bgp.TUNNEL_TYPE_VXLAN),
		&bgp.RouterMacExtended{Mac: net.HardwareAddr(r.routerMAC[:])},
	}
	for _, t := range r.targets {
		target, err := t.target()
		if err != nil {
			return nil, err
		}
		communities = append(communities, target)
	}
	// GoBGP wants "no gateway" spelled out, in the destination's family.
	gateway := netip.IPv6Unspecified()
	if r.destination.Addr().Is4() {
		gateway = netip.IPv4Unspecified()
	}
	distinguisher, tagErr := r.distinguisher.distinguisher()
	// The label is the VNI as it is, not shifted as an MPLS label would be.
	nlri, err := bgp.NewEVPNIPPrefixRoute(distinguisher, bgp.EthernetSegmentIdentifier{}, 0,
		uint8(r.destination.Bits()), r.destination.Addr(), gateway, r.vni)
	if err := errors.Join(tagErr, err); err != nil {
		return nil, err
	}
	return newPath(bgp.RF_EVPN, nlri, r.vtep, bgp.NewPathAttributeExtendedCommunities(communities))
}

func newPath(family bgp.Family, nlri bgp.NLRI, nextHop netip.Addr, more ...bgp.PathAttributeInterface) (*apiutil.Path, error) {
	// GoBGP moves this into MP_REACH_NLRI for the families that need it there.
	hop, err := bgp.NewPathAttributeNextHop(nextHop)
	if err != nil {
		return nil, err
	}
	// It does not work the family out from the NLRI.
	return &apiutil.Path{Family: family, Nlri: nlri, Attrs: append([]bgp.PathAttributeInterface{originIGP, hop}, more...)}, nil
}

func (t tag) distinguisher() (bgp.RouteDistinguisherInterface, error) {
	switch {
	case t.addr.IsValid():
		return bgp.NewRouteDistinguisherIPAddressAS(t.addr, uint16(t.number))
	case t.as > math.MaxUint16:
		return bgp.NewRouteDistinguisherFourOctetAS(t.as, uint16(t.number)), nil
	}
	return bgp.NewRouteDistinguisherTwoOctetAS(uint16(t.as), t.number), nil
}

func (t tag) target() (bgp.ExtendedCommunityInterface, error) {
	const kind, transitive = bgp.EC_SUBTYPE_ROUTE_TARGET, true
	switch {
	case t.addr.IsValid():
		return bgp.NewIPv4AddressSpecificExtended(kind, t.addr, uint16(t.number), transitive)
	case t.as > math.MaxUint16:
		return bgp.NewFourOctetAsSpecificExtended(kind, t.as, uint16(t.number), transitive), nil
	}
	return bgp.NewTwoOctetAsSpecificExtended(kind, uint16(t.as), t.number, transitive), nil
}
