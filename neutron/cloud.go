// Package neutron runs route leaking beside an OpenStack Neutron that lacks it.
//
// It never talks to Neutron. [Read] recovers networks, subnets and routers from
// the rows that Neutron's OVN driver writes, [Choose] makes subnets of package
// leak from them, and a [Follower] keeps the leaks in step as they change.
//
// The rows do not show subnet names or pools, nor a subnet that has neither a
// router nor DHCP. Such a subnet could not be leaked anyway.
package neutron

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// Cloud is Neutron's model at one moment. The maps are by ID.
type Cloud struct {
	Networks    map[string]Network
	Subnets     map[string]Subnet
	Routers     map[string]Router
	FloatingIPs []FloatingIP // those that are attached to a port, by address
	// Forwarding has the floating IPs that only forward single TCP or UDP ports, by address.
	// They have no FixedAddr and no PortID, since each may lead to several.
	Forwarding []FloatingIP
}

// Network is a Neutron network.
type Network struct {
	ID, Name string
	Type     leak.NetworkType
	Switch   string
	CIDRs    []netip.Prefix // of its subnets, also those that only a port's address reveals
}

// Subnet is a Neutron subnet. A field that the rows do not show is empty.
type Subnet struct {
	ID           string
	CIDR         netip.Prefix
	NetworkID    string
	ProjectID    string
	AddressScope string   // its ID
	RouterIDs    []string // those with an interface on it: the one that its hosts use first, then by ID
	DHCP         *DHCP    // nil if it has no DHCP options
}

// Router is a Neutron router.
type Router struct {
	ID, Name string
	AdminUp  bool
	Gateways []Gateway      // by address
	SNAT     []netip.Prefix // the sources that it translates
}

// Gateway is one address of a router on an external network.
type Gateway struct {
	Addr         netip.Prefix // with its subnet's length
	NetworkID    string
	AddressScope string // of that network, in this address's family
}

// FloatingIP is a floating IP that is in use.
type FloatingIP struct {
	ID              string
	Addr, FixedAddr netip.Addr
	NetworkID       string // the external network
	RouterID        string
	PortID          string
	Distributed     bool // translated on the port's chassis, not on the gateway's
}

// The errors of [Cloud.Find] match one of these.
var (
	ErrNotFound  = errors.New("no such subnet")
	ErrAmbiguous = errors.New("several subnets match")
)

// Find returns the subnet with this ID, or else the only one with this CIDR or
// whose ID starts with ref. It ignores case and surrounding space.
func (c *Cloud) Find(ref string) (Subnet, error) {
	if s, ok := c.Subnets[ref]; ok {
		return s, nil
	}
	key := strings.ToLower(strings.TrimSpace(ref))
	if s, ok := c.Subnets[key]; ok {
		return s, nil
	}
	cidr, _ := netip.ParsePrefix(key)
	var ids []string
	for id, s := range c.Subnets {
		if cidr.IsValid() && s.CIDR == cidr || key != "" && strings.HasPrefix(id, key) {
			ids = append(ids, id)
		}
	}
	switch slices.Sort(ids); len(ids) {
	case 0:
		if cidr != cidr.Masked() {
			return Subnet{}, fmt.Errorf("%w: %v has host bits set; write %v", ErrNotFound, cidr, cidr.Masked())
		}
		return Subnet{}, notFound(ref)
	case 1:
		return c.Subnets[ids[0]], nil
	}
	const most = 5
	var named []string
	for _, id := range ids[:min(len(ids), most)] {
		named = append(named, fmt.Sprintf("%q on network %.60q", id, c.Networks[c.Subnets[id].NetworkID].Name))
	}
	list := strings.Join(named, ", ")
	if len(ids) > most {
		list += fmt.Sprintf(" and %d more", len(ids)-most)
	}
	return Subnet{}, fmt.Errorf("%w %.255q: %s; give the ID", ErrAmbiguous, ref, list)
}

func notFound(ref string) error {
	return fmt.Errorf("%w: %.255q; give an ID or a CIDR, since OVN knows no subnet names, nor a subnet that has neither a router nor DHCP", ErrNotFound, ref)
}

// Candidates returns a subnet as it would be leaked through each of its
// routers, the likeliest to work first. A subnet on no router has one candidate,
// which will be refused; an unknown subnet has none.
func (c *Cloud) Candidates(subnetID string) []leak.Subnet {
	s, ok := c.Subnets[subnetID]
	if !ok {
		return nil
	}
	n, exists := c.Networks[s.NetworkID]
	if !exists && s.NetworkID != "" { // half deleted: let admission say that the switch is gone
		n = Network{ID: s.NetworkID, Type: leak.Geneve, Switch: nb.NeutronPrefix + s.NetworkID}
	}
	base := leak.Subnet{ID: s.ID, CIDR: s.CIDR, Network: leak.Network{ID: n.ID, Type: n.Type, Switch: n.Switch, CIDRs: n.CIDRs}}
	if len(s.RouterIDs) == 0 {
		return []leak.Subnet{base}
	}
	var candidates []leak.Subnet
	for _, id := range s.RouterIDs {
		base.Router = leak.Router{ID: id, Gateways: c.Routers[id].addrs()}
		candidates = append(candidates, base)
	}
	slices.SortStableFunc(candidates, func(a, b leak.Subnet) int { return c.handicap(a) - c.handicap(b) })
	return candidates
}

// handicap is zero for a candidate whose router can carry traffic.
func (c *Cloud) handicap(s leak.Subnet) int {
	switch {
	case s.Validate() != nil:
		return 2
	case !c.Routers[s.Router.ID].AdminUp:
		return 1
	}
	return 0
}

func (r Router) addrs() []netip.Addr {
	var addrs []netip.Addr
	for _, g := range r.Gateways {
		addrs = append(addrs, g.Addr.Addr())
	}
	return addrs
}
