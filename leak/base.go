package leak

import "net/netip"

// ProviderNetwork is a network on which tenants' routers have their gateways, and
// the BGP router's port on it. Give either PhysicalNetwork or Switch.
type ProviderNetwork struct {
	// PhysicalNetwork is the network's name in ovn-bridge-mappings. The port gets a
	// switch of its own there.
	PhysicalNetwork string
	// VLAN is its tag. Zero means none.
	VLAN int
	// Switch names the tenants' external switch, to put the port on that itself. If it
	// has no localnet port, OVN tunnels to each gateway, and no leak needs a handoff.
	Switch string

	// Addresses are the BGP router's own, such as 203.0.113.1/24. Where no physical
	// router has the tenants' default gateway, they are that gateway in each family.
	// Otherwise they are free addresses of the network.
	Addresses []netip.Prefix
	// MAC is the port's. If it is empty, the port keeps its own or gets a random one.
	MAC string
}

// Uplink is the BGP router's way to the fabric on one chassis and physical network.
type Uplink struct {
	// Chassis is the chassis's system-id.
	Chassis string
	// PhysicalNetwork is the link's name in that chassis's ovn-bridge-mappings. Every
	// chassis may use the same.
	PhysicalNetwork string
	// VLAN is its tag. Zero means none.
	VLAN int

	// Addresses are the BGP router's on the link, at most one of each family. OVN picks
	// a port by its network, so no two uplinks may share one.
	Addresses []netip.Prefix
	// Peers are the fabric's routers on the link, at least one for each address.
	Peers []netip.Addr
	// BFD has OVN stop using a peer that does not answer. Each peer must then run BFD
	// towards the BGP router's address, or the uplink sends nothing.
	BFD bool
	// MAC is as in [ProviderNetwork].
	MAC string
}
