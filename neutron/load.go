package neutron

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// ext returns one of the values that Neutron keeps in a row's external_ids.
func ext(r *nb.Row, key string) string { return r.ExternalID("neutron:" + key) }

// loader makes a cloud of rows. It goes by references and names where it can,
// since the external_ids differ between Neutron's releases.
type loader struct {
	*Cloud
	rows     *nb.Snapshot
	dhcp     map[string]string         // subnet ID by the UUID of a DHCP_Options row
	best     map[addressed]port        // the port to believe about a subnet
	networks map[netip.Prefix][]string // the IDs of those that have a port in the CIDR
}

// port is a switch port of one of Neutron's networks.
type port struct {
	nb.SwitchPort
	networkID string
}

type addressed struct {
	networkID string
	cidr      netip.Prefix
}

func (p port) cidrs() []netip.Prefix { return wire.ParsePrefixes(strings.Fields(ext(p.Row, "cidrs"))) }

func (p port) scope(a netip.Addr) string {
	if a.Is4() {
		return ext(p.Row, "subnet_pool_addr_scope4")
	}
	return ext(p.Row, "subnet_pool_addr_scope6")
}

// compare orders ports by how well they speak for their subnet. A server's port
// may be another project's, and keeps the scope that it was made with.
func (p port) compare(q port) int {
	rank := func(p port) int { return slices.Index([]string{"localport", "router"}, p.Type()) }
	return cmp.Or(rank(q)-rank(p), strings.Compare(p.Name(), q.Name()))
}

// networkOf returns the ID of a switch's network, or "" if it is not Neutron's.
func networkOf(sw *nb.Row) string {
	if id, neutrons := strings.CutPrefix(sw.Name(), nb.NeutronPrefix); neutrons {
		return id
	}
	return ""
}

func load(rows *nb.Snapshot) *Cloud {
	c := loadFrom(rows, rows.Table(wire.DHCP), rows.Table(wire.Switch), rows.Table(wire.Router))
	c.addForwarding(rows.Table(nb.LoadBalancer))
	return c
}

func loadFrom(rows *nb.Snapshot, dhcp, switches, routers []*nb.Row) *Cloud {
	ld := loader{
		Cloud: &Cloud{Networks: map[string]Network{}, Subnets: map[string]Subnet{}, Routers: map[string]Router{}},
		rows:  rows, dhcp: map[string]string{},
		best: map[addressed]port{}, networks: map[netip.Prefix][]string{},
	}
	// Nothing keeps two rows from claiming one ID. They come by UUID, so every read
	// believes the same one.
	for _, r := range dhcp {
		ld.loadDHCP(r)
	}
	for _, r := range switches {
		ld.loadNetwork(r)
	}
	for _, r := range routers {
		ld.loadRouter(r)
	}
	ld.finish()
	return ld.Cloud
}

func (ld *loader) loadDHCP(r *nb.Row) {
	id := r.ExternalID("subnet_id")
	if id == "" {
		return
	}
	ld.dhcp[r.UUID()] = id
	if r.ExternalID("port_id") != "" {
		return // one port's own options
	}
	cidr, _ := wire.ParsePrefix(r.Text("cidr"))
	ld.Subnets[id] = Subnet{ID: id, CIDR: cidr.Masked(), NetworkID: ext(r, "network_id"), DHCP: readDHCP(r)}
}

func (ld *loader) loadNetwork(r *nb.Row) {
	id, ok := strings.CutPrefix(r.Name(), nb.NeutronPrefix)
	if !ok {
		return
	}
	n := Network{ID: id, Name: ext(r, "network_name"), Switch: r.Name()}
	n.CIDRs = ld.Networks[id].CIDRs // of another switch with this name

	implied := leak.Geneve // older releases do not write the type
	for _, row := range ld.rows.Ports(nb.Switch{Row: r}) {
		p := port{row, id}
		if p.Type() == "localnet" {
			if implied = "flat"; p.VLAN() != "" {
				implied = "vlan"
			}
		}
		for _, column := range []string{"dhcpv4_options", "dhcpv6_options"} {
			if s, ok := ld.Subnets[ld.dhcp[p.Text(column)]]; ok && s.NetworkID == "" {
				s.NetworkID = id
				ld.Subnets[s.ID] = s
			}
		}
		for _, addr := range p.cidrs() {
			key := addressed{id, addr.Masked()}
			best, seen := ld.best[key]
			if !seen {
				n.CIDRs, ld.networks[key.cidr] = append(n.CIDRs, key.cidr), append(ld.networks[key.cidr], id)
			}
			if !seen || p.compare(best) < 0 {
				ld.best[key] = p
			}
		}
	}
	n.Type = cmp.Or(leak.NetworkType(ext(r, "provnet-network-type")), implied)
	ld.Networks[id] = n
}

func (ld *loader) loadRouter(r *nb.Row) {
	id, ok := strings.CutPrefix(r.Name(), nb.NeutronPrefix)
	if !ok {
		return
	}
	router := Router{ID: id, Name: ext(r, "router_name"), AdminUp: r.Enabled()}
	for _, p := range nb.As[nb.RouterPort](ld.rows.Children(r, "ports")) {
		peer := port{ld.rows.Peer(p), networkOf(ld.rows.SwitchOf(p).Row)}
		if peer.networkID == "" {
			peer = port{networkID: strings.TrimPrefix(ext(p.Row, "network_name"), nb.NeutronPrefix)}
		}
		external := strings.EqualFold(ext(p.Row, "is_ext_gw"), "true") || ext(peer.Row, "device_owner") == "network:router_gateway" ||
			ext(r, "gw_port_id") != "" && p.Name() == "lrp-"+ext(r, "gw_port_id")
		addrs := slices.DeleteFunc(p.Networks(), func(a netip.Prefix) bool { return a.Addr().IsLinkLocalUnicast() })
		for _, a := range addrs {
			if external {
				router.Gateways = append(router.Gateways, Gateway{a, peer.networkID, peer.scope(a.Addr())})
			}
		}
		ld.loadSubnets(id, external, strings.Fields(ext(p.Row, "subnet_ids")), addrs, peer)
	}
	for _, nat := range nb.As[nb.NAT](ld.rows.Children(r, "nat")) {
		ld.loadNAT(&router, nat)
	}
	slices.SortFunc(router.Gateways, func(a, b Gateway) int { return wire.ComparePrefixes(a.Addr, b.Addr) })
	slices.SortFunc(router.SNAT, wire.ComparePrefixes)
	router.SNAT = slices.Compact(router.SNAT)
	ld.Routers[id] = router
}

// loadSubnets takes in the subnets of one router port.
func (ld *loader) loadSubnets(routerID string, external bool, ids []string, addrs []netip.Prefix, peer port) {
	for id, cidr := range ld.pair(ids, addrs, peer.cidrs()) {
		s := ld.Subnets[id]
		s.ID, s.CIDR, s.NetworkID = id, cidr, cmp.Or(peer.networkID, s.NetworkID)
		switch {
		case external || len(s.RouterIDs) > 0 && (s.RouterIDs[0] == routerID || s.RouterIDs[len(s.RouterIDs)-1] == routerID):
		case s.DHCP != nil && slices.ContainsFunc(addrs, func(a netip.Prefix) bool { return a.Addr() == s.DHCP.Gateway }):
			s.RouterIDs = slices.Insert(s.RouterIDs, 0, routerID)
		default:
			s.RouterIDs = append(s.RouterIDs, routerID)
		}
		ld.Subnets[id] = s
	}
}

// pair returns the CIDR of each of a router port's subnets, or the zero prefix
// where the rows leave it open: a guess could leak the wrong one.
//
// The port's addresses are a set, in no useful order. Its peer lists them in
// the order of the IDs, but is written at another time and may lag.
func (ld *loader) pair(ids []string, addrs, listed []netip.Prefix) map[string]netip.Prefix {
	cidrs := make(map[string]netip.Prefix, len(ids))
	free := map[netip.Prefix]bool{}
	for _, a := range addrs {
		free[a.Masked()] = true
	}
	inOrder := len(listed) == len(ids)
	for i, id := range ids {
		cidrs[id] = ld.Subnets[id].CIDR
		inOrder = inOrder && free[listed[i].Masked()] && (!cidrs[id].IsValid() || cidrs[id] == listed[i].Masked())
	}
	var open []string
	for i, id := range ids {
		if inOrder {
			cidrs[id] = listed[i].Masked()
		}
		if delete(free, cidrs[id]); !cidrs[id].IsValid() {
			open = append(open, id)
		}
	}
	if open = slices.Compact(open); len(open) == 1 && len(free) == 1 {
		for cidr := range free {
			cidrs[open[0]] = cidr
		}
	}
	return cidrs
}

func (ld *loader) loadNAT(router *Router, nat nb.NAT) {
	outside, inside := nat.External(), nat.Logical()
	switch {
	case !inside.IsValid() || !outside.IsValid():
	case nat.Type() == "snat":
		router.SNAT = append(router.SNAT, inside.Masked())
	case nat.Type() == "dnat_and_snat":
		ip := FloatingIP{
			ID: ext(nat.Row, "fip_id"), Addr: outside, FixedAddr: inside.Addr(), NetworkID: ext(nat.Row, "fip_network_id"),
			RouterID: router.ID, PortID: cmp.Or(ext(nat.Row, "fip_port_id"), nat.Text("logical_port")),
			Distributed: nat.Distributed(),
		}
		ip.NetworkID = cmp.Or(ip.NetworkID, router.externalNetwork(outside))
		ld.FloatingIPs = append(ld.FloatingIPs, ip)
	}
}

// externalNetwork returns the network of a floating IP whose row does not name it: that of
// the gateway on its subnet, or else the only one that the router has a gateway on.
func (r Router) externalNetwork(floating netip.Addr) string {
	for _, g := range r.Gateways {
		if g.Addr.Contains(floating) || !slices.ContainsFunc(r.Gateways, func(o Gateway) bool { return o.NetworkID != g.NetworkID }) {
			return g.NetworkID
		}
	}
	return ""
}

// addForwarding adds the floating IPs that only forward ports. Neutron can write several
// load balancers for one address, which is added once, and not at all if it has a NAT row.
func (c *Cloud) addForwarding(balancers []*nb.Row) {
	type placed struct {
		addr     netip.Addr
		routerID string
	}
	seen := map[placed]bool{}
	for _, ip := range c.FloatingIPs {
		seen[placed{ip.Addr, ip.RouterID}] = true
	}
	for _, balancer := range balancers {
		router, exists := c.Routers[strings.TrimPrefix(ext(balancer, "router_name"), nb.NeutronPrefix)]
		for _, text := range balancer.Get("vips").Keys() {
			vip, err := netip.ParseAddrPort(text)
			if key := (placed{vip.Addr(), router.ID}); exists && err == nil && !seen[key] {
				seen[key] = true
				c.Forwarding = append(c.Forwarding, FloatingIP{
					ID: ext(balancer, "fip_id"), Addr: key.addr, NetworkID: router.externalNetwork(key.addr), RouterID: router.ID,
				})
			}
		}
	}
	slices.SortFunc(c.Forwarding, compareFloatingIPs)
}

func compareFloatingIPs(a, b FloatingIP) int {
	return cmp.Or(a.Addr.Compare(b.Addr), strings.Compare(a.ID, b.ID))
}

// finish joins the subnets to their networks and ports.
func (ld *loader) finish() {
	sharing := map[netip.Prefix]int{}
	for _, s := range ld.Subnets {
		sharing[s.CIDR]++
	}
	for id, s := range ld.Subnets {
		if only := ld.networks[s.CIDR]; s.NetworkID == "" && len(only) == 1 && sharing[s.CIDR] == 1 {
			s.NetworkID = only[0]
		}
		p, hasPort := ld.best[addressed{s.NetworkID, s.CIDR}]
		if n, ok := ld.Networks[s.NetworkID]; ok && !hasPort && s.CIDR.IsValid() {
			n.CIDRs = append(n.CIDRs, s.CIDR)
			ld.Networks[n.ID] = n
		}
		s.AddressScope, s.ProjectID = p.scope(s.CIDR.Addr()), ext(p.Row, "project_id")
		ld.Subnets[id] = s
	}
	for _, n := range ld.Networks {
		slices.SortFunc(n.CIDRs, wire.ComparePrefixes)
	}
	slices.SortFunc(ld.FloatingIPs, compareFloatingIPs)
}
