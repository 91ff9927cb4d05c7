// Package leak holds the vocabulary of route leaking, and the rules that
// decide whether a subnet may be leaked. It does no I/O.
//
// Most hosts use only the types and errors here, and leave the decisions to
// package lifecycle. A host that must also decide inside its own database
// transaction, or across several Northbound databases, uses a [Domain].
package leak

import (
	"fmt"
	"net/netip"
)

// MaxNameLen is the longest ID or name, in bytes.
const MaxNameLen = 255

// NetworkType is how a network is carried, in Neutron's words: "geneve",
// "flat", "vlan" and so on.
type NetworkType string

// Geneve is the only type of network whose subnets can be leaked.
const Geneve NetworkType = "geneve"

// Network is the layer 2 network that a subnet is on.
type Network struct {
	ID     string // matches events; links and siblings go by Switch
	Type   NetworkType
	Switch string         // Logical_Switch name
	CIDRs  []netip.Prefix // optional: all its subnets, for the sibling rules
}

// Router is the tenant router that carries a subnet's traffic. Admission takes
// the host's word for it. Only an audit checks who holds the gateways.
type Router struct {
	ID       string       // empty: the subnet is attached to no router
	Gateways []netip.Addr // its addresses on the external network
}

// Subnet is what a host knows about a subnet that it wants leaked.
type Subnet struct {
	ID      string
	CIDR    netip.Prefix
	Network Network
	Router  Router
}

// Leak is an admitted subnet. Leaks are comparable.
type Leak struct {
	SubnetID  string
	CIDR      netip.Prefix
	NextHop   netip.Addr // the tenant router's gateway address
	NetworkID string
	Switch    string
	RouterID  string
	Owner     string // the owner name of the manager that first admitted it
	Provider  string // the BGP router's port that reaches NextHop; empty in [External] mode

	// GatewayLost is set while the router has no gateway for this leak.
	// NextHop is then the last one that it had.
	GatewayLost bool

	// Handoff is set if its traffic reaches the gateway by a handoff port: see
	// [Delivery]. Replies come back by Provider either way.
	Handoff bool
}

// Announcement is a route that makes a leak reachable from the routers on its provider network.
type Announcement struct {
	SubnetID string
	CIDR     netip.Prefix
	NextHop  netip.Addr // the tenant router's gateway address
}

// Validate reports whether s could be leaked at all. It applies the rules
// that depend on nothing but s; a refusal is an [*Error] of class [ErrInvalid].
func (s Subnet) Validate() error {
	if err := s.validateFields(); err != nil {
		return err
	}
	family := familyOf(s.CIDR.Addr())
	switch {
	case s.Network.Type != Geneve && !s.bare():
		return s.refuse(ErrNotGeneve, "leak only subnets of geneve networks",
			"its network %q has type %.40q", s.Network.ID, s.Network.Type)
	case s.Router.ID == "":
		return s.refuse(ErrNoRouter, "attach it to a router that has an external gateway",
			"it is attached to no router")
	case len(s.Router.Gateways) == 0:
		return s.refuse(ErrNoGateway, "set an external gateway on the router",
			"its router %q has no external gateway", s.Router.ID)
	case len(s.nextHops()) == 0:
		return s.refuse(ErrNoGateway, "give the router's gateway an "+family+" address",
			"its router %q has no %s gateway address", s.Router.ID, family)
	}
	return nil
}

func familyOf(a netip.Addr) string {
	if a.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

func (s Subnet) refuse(cause error, remedy, format string, args ...any) *Error {
	return &Error{SubnetID: s.ID, Cause: cause, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}
