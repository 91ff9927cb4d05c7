package speaker

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/neutron"
)

// Rules say which of a cloud's addresses to announce.
type Rules struct {
	// GatewayNetworks are the IDs of the external networks that the peers are on.
	GatewayNetworks []string
	// FloatingIPs adds a host route for each floating IP, by way of its router's
	// gateway. They need no address scope. That includes those that only forward ports,
	// and distributed ones, whose traffic then detours by the gateway's chassis.
	FloatingIPs bool
	// HoldBackSNAT leaves out the subnets whose router translates their address.
	HoldBackSNAT bool
}

// Choice is what [Choose] decided.
type Choice struct {
	Routes   []Route    // by destination, then next hop
	Withheld []Withheld // by destination, then ID
}

// Withheld is a subnet or floating IP that matches, and is not announced.
type Withheld struct {
	ID          string // of the subnet or floating IP
	Destination netip.Prefix
	Reason      Reason
	Message     string // the cause and the remedy
}

// Reason is why something is withheld. Reasons are stable; messages are not.
type Reason string

// The reasons.
const (
	Overlap Reason = "Overlap" // another tenant's choice has some of its addresses
	SNAT    Reason = "SNAT"    // see [Rules.HoldBackSNAT]
)

// Choose picks routes as neutron-dynamic-routing does. A subnet is announced
// when a router of it is admin up, has a gateway on a gateway network, and that
// network has the subnet's address scope in the subnet's family. Each such
// gateway address is a next hop. A subnet without a scope never matches.
//
// Choices that overlap are all withheld, since either would take the other's
// traffic. Choose does no I/O, and c need not come from Neutron.
func Choose(c *neutron.Cloud, rules Rules) Choice {
	var choice Choice
	var candidates []candidate
	for _, id := range slices.Sorted(maps.Keys(c.Subnets)) {
		s := c.Subnets[id]
		hops, translated := rules.nextHopsOf(c, s)
		switch {
		case len(hops) > 0:
			candidates = append(candidates, candidate{s.ID, s.CIDR, hops})
		case translated != "":
			choice.Withheld = append(choice.Withheld, Withheld{s.ID, s.CIDR, SNAT,
				fmt.Sprintf("router %q translates its outbound traffic; turn SNAT off on the router", translated)})
		}
	}
	for _, ip := range slices.Concat(c.FloatingIPs, c.Forwarding) {
		if !rules.FloatingIPs || !ip.Addr.IsValid() {
			continue
		}
		if hops := rules.gateways(c.Routers[ip.RouterID], ip.Addr, func(g neutron.Gateway) bool { return g.NetworkID == ip.NetworkID }); len(hops) > 0 {
			candidates = append(candidates, candidate{ip.ID, netip.PrefixFrom(ip.Addr, ip.Addr.BitLen()), hops})
		}
	}
	choice.admit(candidates)
	slices.SortFunc(choice.Withheld, func(a, b Withheld) int {
		return cmp.Or(wire.ComparePrefixes(a.Destination, b.Destination), cmp.Compare(a.ID, b.ID))
	})
	return choice
}

// candidate is a subnet or a floating IP that matches.
type candidate struct {
	id     string
	prefix netip.Prefix
	hops   []netip.Addr
}

// nextHopsOf also returns the ID of a router that only SNAT ruled out, if any.
func (rules Rules) nextHopsOf(c *neutron.Cloud, s neutron.Subnet) (hops []netip.Addr, translated string) {
	if s.AddressScope == "" || !s.CIDR.IsValid() || slices.Contains(rules.GatewayNetworks, s.NetworkID) {
		return nil, ""
	}
	for _, id := range s.RouterIDs {
		router := c.Routers[id]
		found := rules.gateways(router, s.CIDR.Addr(), func(g neutron.Gateway) bool { return g.AddressScope == s.AddressScope })
		if len(found) > 0 && rules.HoldBackSNAT && slices.ContainsFunc(router.SNAT, s.CIDR.Overlaps) {
			translated = id
		} else {
			hops = append(hops, found...)
		}
	}
	return hops, translated
}

// gateways returns a router's matching addresses on the gateway networks, in
// the family of dst.
func (rules Rules) gateways(r neutron.Router, dst netip.Addr, match func(neutron.Gateway) bool) (hops []netip.Addr) {
	for _, g := range r.Gateways {
		hop := g.Addr.Addr()
		if r.AdminUp && hop.IsGlobalUnicast() && hop.Is4() == dst.Is4() && slices.Contains(rules.GatewayNetworks, g.NetworkID) && match(g) {
			hops = append(hops, hop)
		}
	}
	return hops
}

// admit makes routes of the candidates that overlap no other.
func (choice *Choice) admit(candidates []candidate) {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return wire.ComparePrefixes(a.prefix, b.prefix) })
	for len(candidates) > 0 {
		// Prefixes nest, so in this order each is followed by all that are inside it.
		outer, n := candidates[0], 1
		for n < len(candidates) && outer.prefix.Overlaps(candidates[n].prefix) {
			n++
		}
		if n == 1 {
			slices.SortFunc(outer.hops, netip.Addr.Compare)
			for _, hop := range slices.Compact(outer.hops) {
				choice.Routes = append(choice.Routes, Route{Destination: outer.prefix, NextHop: hop})
			}
		} else {
			choice.withhold(outer, candidates[1])
			for _, inner := range candidates[1:n] {
				choice.withhold(inner, outer)
			}
		}
		candidates = candidates[n:]
	}
}

func (choice *Choice) withhold(c, other candidate) {
	choice.Withheld = append(choice.Withheld, Withheld{c.id, c.prefix, Overlap,
		fmt.Sprintf("it overlaps %v of %q; renumber one, or take one out of the address scope", other.prefix, other.id)})
}
