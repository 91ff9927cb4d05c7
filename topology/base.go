package topology

import (
	"net/netip"

	"github.com/ovnleak/ovnleak/leak"
)

// Base describes a BGP router that ovnleak makes, for a cloud that has none: its
// ports towards the tenants, and its uplinks towards the fabric.
type Base struct {
	// PhysicalNetwork, VLAN and Addresses are short for a first member of Providers,
	// which describes them. A base that is read back has all of its networks there.
	PhysicalNetwork string
	VLAN            int
	Addresses       []netip.Prefix

	// VRF is the kernel table that ovn-controller fills with the routes. Zero leaves it
	// to OVN. OVN 25.03.0, 25.03.1 and 25.09.0 go by the router's tunnel key, so there
	// that is requested too, and northd renumbers a datapath that had it.
	VRF int

	// Providers are the networks of the tenants' gateways. The port on the first has
	// the router's name and "-provider". Each other also has its network's name.
	Providers []leak.ProviderNetwork
	// Uplinks join chassis to the fabric.
	Uplinks []leak.Uplink
	// AdvertiseNAT also advertises the tenants' SNAT addresses and floating IPs, each
	// best from its own chassis, so that the connections that VMs open get an answer.
	AdvertiseNAT bool
}

// JoinOptions change how a chassis joins.
type JoinOptions struct {
	// NoAdvertiseNAT leaves [Base.AdvertiseNAT] as it is.
	NoAdvertiseNAT bool
}

// LeaveOptions change how a chassis leaves.
type LeaveOptions struct {
	// PhysicalNetwork, if set, removes only the uplink on that network.
	PhysicalNetwork string
	// Force lets a chassis leave though it holds a tenant's gateway.
	Force bool
}
