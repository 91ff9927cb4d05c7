package leak

import "fmt"

// Severity ranks findings. A greater value is worse.
type Severity int

// The severities.
const (
	Info     Severity = iota // it works, with a consequence worth knowing
	Warning                  // it works in part, or more is advertised than was asked for
	Broken                   // a leak carries no traffic, or no leak can be admitted
	Critical                 // one tenant's traffic can reach another
)

// String returns the severity's name in lower case.
func (s Severity) String() string {
	if s < Info || s > Critical {
		return fmt.Sprintf("Severity(%d)", int(s))
	}
	return [...]string{"info", "warning", "broken", "critical"}[s]
}

// Code names a kind of finding. Codes are stable; messages are not.
//
// A finding about a broken admission rule has that rule's [Reason] as its
// code, such as "Overlap", "OldOVN" or "PartialNetwork". The others are below.
type Code string

// The codes that are not also reasons for a refusal.
const (
	RowMissing        Code = "RowMissing"        // a leak's route, link or provider value is absent
	RowAltered        Code = "RowAltered"        // someone changed one of our rows
	Orphan            Code = "Orphan"            // one of our rows belongs to no leak
	SwitchGone        Code = "SwitchGone"        // a leak ended with its switch, and its rows remain
	GatewayLost       Code = "GatewayLost"       // nothing holds a leak's next hop
	NextHopTaken      Code = "NextHopTaken"      // someone else holds a leak's next hop
	InterfaceMissing  Code = "InterfaceMissing"  // a leak's router has no way to its subnet
	RouterDown        Code = "RouterDown"        // a leak's router is disabled
	AddressNotLeaked  Code = "AddressNotLeaked"  // a link advertises addresses outside its leaks
	PortNotAdvertised Code = "PortNotAdvertised" // OVN knows no address of a port on a linked switch
	SNAT              Code = "SNAT"              // outbound connections show the router's address
	ForeignRoute      Code = "ForeignRoute"      // prefixes mode also advertises someone else's route
	RoutedPrefix      Code = "RoutedPrefix"      // hosts mode advertises nothing of a prefix that is routed to a workload
	ReplyRerouted     Code = "ReplyRerouted"     // a policy or route sends a subnet's replies somewhere other than its gateway

	PortDown  Code = "PortDown"  // a port on the way is disabled, or takes no frames
	Blocked   Code = "Blocked"   // a route, policy or rule drops the traffic
	Misrouted Code = "Misrouted" // the traffic goes to another switch, or to a workload that must forward it
	NoWayBack Code = "NoWayBack" // replies have no route to the fabric
	NoUplink  Code = "NoUplink"  // replies go to a BGP router that has no way to the fabric

	// Only a [Path] has these, since they are about one address.
	NotLeaked     Code = "NotLeaked"     // no leak covers the address
	AddressUnused Code = "AddressUnused" // no port has the address

	Suspended Code = "Suspended" // a leak's switch or router vanished, and its record is kept for seven days

	ProviderDelivery      Code = "ProviderDelivery"      // traffic that enters at a chassis other than its gateway's is lost
	HandoffOutOfStep      Code = "HandoffOutOfStep"      // a gateway's chassis or MAC address changed, and its leak has not followed
	FollowGateways        Code = "FollowGateways"        // a new handoff leak will need a repair each time its gateway's chassis or MAC address changes
	DistributedFloatingIP Code = "DistributedFloatingIP" // a VM's floating IP breaks TCP to its fixed address
	NeighbourAgeing       Code = "NeighbourAgeing"       // IPv6 would not recover from a gateway's new MAC address

	DefaultGateway   Code = "DefaultGateway"   // the BGP router takes the address of the tenants' default gateway
	AdvertisesNAT    Code = "AdvertisesNAT"    // the BGP router starts to advertise SNAT addresses and floating IPs
	NoTable          Code = "NoTable"          // a base has uplinks, and FRR cannot know its kernel table
	ChassisNotJoined Code = "ChassisNotJoined" // a tenant's gateway can be on a chassis that has no uplink
	StillAdvertising Code = "StillAdvertising" // a chassis that has left may go on drawing traffic
	CrashesNorthd    Code = "CrashesNorthd"    // a BFD session has outlasted its port

	// These need the Southbound database.
	NotBound        Code = "NotBound"        // no chassis has claimed a port on the way
	NotAdvertised   Code = "NotAdvertised"   // OVN does not advertise a route that a leak needs
	StillAdvertised Code = "StillAdvertised" // OVN advertises a route to a tenant subnet that no leak calls for
	UplinkDown      Code = "UplinkDown"      // a chassis's uplink cannot carry traffic
)

// Finding is something that an operator should know.
type Finding struct {
	Code     Code
	Severity Severity
	SubnetID string // empty when it is not about one subnet
	Message  string // what is wrong, and the remedy
}

func (f Finding) String() string {
	if f.SubnetID == "" {
		return fmt.Sprintf("%v %s: %s", f.Severity, f.Code, f.Message)
	}
	return fmt.Sprintf("%v %s: subnet %q: %s", f.Severity, f.Code, f.SubnetID, f.Message)
}
