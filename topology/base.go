package topology

import "net/netip"

// Base describes a new BGP router's way to the provider network, where the
// tenant routers have their gateways. The router's port there gets the router's
// name and "-provider".
type Base struct {
	// PhysicalNetwork is the provider network's name in ovn-bridge-mappings.
	PhysicalNetwork string
	// VLAN is its tag. Zero means none.
	VLAN int
	// Addresses are the router's own on that network, such as 203.0.113.1/24:
	// the tenant routers' default gateway in each family. No physical router may
	// have one of them.
	Addresses []netip.Prefix
	// VRF is the kernel table that ovn-controller fills with the routes. OVN
	// before 26.03 may go by the router's tunnel key, so there that is requested
	// too, and northd renumbers a datapath that had it. Zero leaves it to OVN.
	VRF int
}
