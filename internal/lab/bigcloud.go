package lab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// BigCloudOptions say how large a [BigCloud] is.
type BigCloudOptions struct {
	// Networks is the number of tenant networks, at most 50,000.
	Networks int

	// NetworksPerRouter is how many of them share a router and a project. Zero means 4.
	NetworksPerRouter int

	// Ports is the number of switch ports on each network, from 2 to 247: a router
	// interface, a metadata port, and VMs for the rest. Zero means 10.
	Ports int

	// Chassis is the number of gateway chassis, named "gw-1" onwards. Every gateway
	// is bound to all of them, and the routers take turns among the possible orders,
	// so 4 chassis give 24 orders. Zero means 2.
	Chassis int

	// BGPPlugin adds to bgp-lr-main what Neutron's BGP plugin does: a port bound to
	// each chassis, and a placeholder default route. That route has no output port,
	// and its next hop is the link-local address of the port bgp-lr-main-dead-lrp.
	BGPPlugin bool
}

// BigCloud returns the operations that fill an empty Northbound database with
// the rows that Neutron would write for a cloud of any size. The same options
// always give the same rows.
//
// Network i has the one subnet 10.(i/256).(i%256).0/24, and every second network
// has a distributed floating IP. The routers' gateways are on a flat network,
// 100.64.0.0/16, which the router bgp-lr-main reaches over physnet1. Everything
// is in one address scope, and nothing is leaked.
func BigCloud(opts BigCloudOptions) []ovsdb.Operation {
	opts.NetworksPerRouter = cmp.Or(opts.NetworksPerRouter, 4)
	opts.Ports = cmp.Or(opts.Ports, 10)
	opts.Chassis = cmp.Or(opts.Chassis, 2)
	c := &bigCloud{BigCloudOptions: opts, lastPublic: netip.MustParseAddr("100.64.0.9")}

	c.insert(wire.Global, ovsdb.Row{"external_ids": neutronIDs(pairs{"fip-distributed": "True"})})
	onPublic := []string{c.localnet("provnet-" + stableID("segment"))}
	for r := 0; r*c.NetworksPerRouter < c.Networks; r++ {
		onPublic = append(onPublic, c.tenant(r))
	}
	c.insert("Port_Group", ovsdb.Row{"name": "neutron_pg_drop", "ports": wire.Refs(c.vms...)})
	c.logicalSwitch(publicNetwork.id, "public", "flat", onPublic)
	c.bgpRouter()
	return c.ops
}

type pairs = map[string]string

// A bigCloud collects operations. Its methods return the UUIDs of the rows that they insert.
type bigCloud struct {
	BigCloudOptions
	ops        []ovsdb.Operation
	macs       int        // how many have been handed out
	lastPublic netip.Addr // the latest address handed out on the public network
	vms        []string   // every VM's port
}

// A bigNetwork is a Neutron network with one subnet.
type bigNetwork struct{ id, subnetID string }

var publicNetwork = bigNetwork{stableID("public"), stableID("public-subnet")}

// A bigTenant is a project with one router and one security group.
type bigTenant struct {
	project, router, group string // Neutron's IDs
	gatewayAddr            string
	gatewayPort            string   // the UUID of its row
	routerPorts, nat, vms  []string // likewise
}

// tenant adds router r with its networks, and returns its port on the public switch.
func (c *bigCloud) tenant(r int) string {
	t := &bigTenant{
		project: strings.ReplaceAll(stableID("project-", r), "-", ""), router: stableID("router-", r), group: stableID("group-", r),
		gatewayAddr: c.publicAddr(),
	}
	peer := c.gateway(t, r)
	first := r * c.NetworksPerRouter
	for i := first; i < min(c.Networks, first+c.NetworksPerRouter); i++ {
		c.network(t, i)
	}
	defaultRoute := c.insert(wire.StaticRoute, ovsdb.Row{
		"ip_prefix": "0.0.0.0/0", "nexthop": "100.64.0.1",
		"external_ids": neutronIDs(pairs{"is_ext_gw": "true", "is_static_route": "true", "subnet_id": publicNetwork.subnetID}),
	})
	c.insert(wire.Router, ovsdb.Row{
		"name": "neutron-" + t.router, "enabled": true,
		"ports": wire.Refs(t.routerPorts...), "nat": wire.Refs(t.nat...), "static_routes": wire.Refs(defaultRoute),
		"options":      wire.Map(pairs{"always_learn_from_arp_request": "false", "dynamic_neigh_routers": "true", "mac_binding_age_threshold": "0"}),
		"external_ids": neutronIDs(pairs{"availability_zone_hints": "", "revision_number": "6", "router_name": fmt.Sprint("router-", r)}),
	})
	c.insert("Port_Group", ovsdb.Row{
		"name": "pg_" + strings.ReplaceAll(t.group, "-", "_"), "ports": wire.Refs(t.vms...),
		"external_ids": neutronIDs(pairs{"security_group_id": t.group}),
	})
	c.vms = append(c.vms, t.vms...)
	return peer
}

// gateway joins router r to the public network, and returns the switch's side of the pair.
func (c *bigCloud) gateway(t *bigTenant, r int) string {
	id, cidr := t.portID(publicNetwork), t.gatewayAddr+"/16"
	var bindings []string
	for i, chassis := range chassisOrder(c.Chassis, r) {
		bindings = append(bindings, c.insert("Gateway_Chassis", ovsdb.Row{"name": "lrp-" + id + "_" + chassis, "chassis_name": chassis, "priority": i + 1}))
	}
	t.gatewayPort = c.routerPort(t, publicNetwork, cidr, "True", ovsdb.Row{
		"gateway_chassis": wire.Refs(bindings...), "options": wire.Map(pairs{"gateway_mtu": "1442", "reside-on-redirect-chassis": "true"}),
	})
	return c.switchPort(id, publicNetwork, pairs{"cidrs": cidr, "device_owner": "network:router_gateway", "device_id": t.router}, ovsdb.Row{
		"type": "router", "addresses": "router", "up": true, "options": wire.Map(pairs{"router-port": "lrp-" + id, "nat-addresses": "router"}),
	})
}

// network adds network i, and attaches it to the tenant's router.
func (c *bigCloud) network(t *bigTenant, i int) {
	n := bigNetwork{stableID("network-", i), stableID("subnet-", i)}
	host := func(h int) string { return fmt.Sprintf("10.%d.%d.%d", i/256, i%256, h) }
	owned := func(h int, owner, device string) pairs {
		return pairs{"cidrs": host(h) + "/24", "device_owner": owner, "device_id": device, "project_id": t.project}
	}
	dhcp := c.insert("DHCP_Options", ovsdb.Row{
		"cidr":         host(0) + "/24",
		"external_ids": wire.Map(pairs{"neutron:network_id": n.id, "neutron:revision_number": "0", "subnet_id": n.subnetID}),
		"options": wire.Map(pairs{
			"classless_static_route": fmt.Sprintf("{169.254.169.254/32,%s, 0.0.0.0/0,%s}", host(2), host(1)),
			"dns_server":             "{192.0.2.53}", "lease_time": "43200", "mtu": "1442",
			"router": host(1), "server_id": host(1), "server_mac": c.mac(),
		}),
	})
	c.routerPort(t, n, host(1)+"/24", "False", ovsdb.Row{})
	members := []string{c.switchPort(t.portID(n), n, owned(1, "network:router_interface", t.router), ovsdb.Row{
		"type": "router", "addresses": "router", "up": true, "options": wire.Pair("router-port", "lrp-"+t.portID(n)),
	})}
	t.nat = append(t.nat, c.insert("NAT", ovsdb.Row{"type": "snat", "external_ip": t.gatewayAddr, "logical_ip": host(0) + "/24"}))
	members = append(members, c.switchPort(stableID("metadata-", i), n, owned(2, "network:distributed", "ovnmeta-"+n.id), ovsdb.Row{
		"type": "localport", "addresses": c.mac() + " " + host(2), "up": false,
	}))

	const firstVM = 10
	for h := firstVM; len(members) < c.Ports; h++ {
		id, addresses := stableID("vm-", i, "-", h), c.mac()+" "+host(h)
		ids := owned(h, "compute:nova", stableID("server-", i, "-", h))
		ids["security_group_ids"], ids["host_id"] = t.group, "compute-1"
		vm := c.switchPort(id, n, ids, ovsdb.Row{
			"addresses": addresses, "port_security": addresses, "dhcpv4_options": wire.Refs(dhcp), "up": true,
			"options": wire.Pair("requested-chassis", "compute-1"),
		})
		members, t.vms = append(members, vm), append(t.vms, vm)
		if h == firstVM && i%2 == 0 {
			c.floatingIP(t, stableID("fip-", i), id, host(h))
		}
	}
	c.logicalSwitch(n.id, fmt.Sprint("net-", i), "geneve", members)
}

func (c *bigCloud) floatingIP(t *bigTenant, id, portID, fixedAddr string) {
	mac := c.mac()
	t.nat = append(t.nat, c.insert("NAT", ovsdb.Row{
		"type": "dnat_and_snat", "external_ip": c.publicAddr(), "external_mac": mac,
		"logical_ip": fixedAddr, "logical_port": portID, "gateway_port": wire.Refs(t.gatewayPort),
		"external_ids": neutronIDs(pairs{
			"fip_external_mac": mac, "fip_id": id, "fip_network_id": publicNetwork.id, "fip_port_id": portID,
			"revision_number": "1", "router_name": "neutron-" + t.router,
		}),
	}))
}

// bgpRouter adds bgp-lr-main, and the switch that joins it to the physical network.
func (c *bigCloud) bgpRouter() {
	const router = "bgp-lr-main"
	interconnect := "bgp-ls-interconnect-neutron-" + publicNetwork.id
	provider := "bgp-lrp-" + router + "-to-" + interconnect
	localnet := c.localnet("bgp-lsp-" + interconnect + "-localnet")
	peer := c.insert(wire.SwitchPort, ovsdb.Row{
		"name": "bgp-lsp-" + interconnect + "-to-" + router, "type": "router", "addresses": "router",
		"options": wire.Map(pairs{"arp_proxy": "100.64.0.1/16", "router-port": provider}),
	})
	c.insert(wire.Switch, ovsdb.Row{"name": interconnect, "ports": wire.Refs(localnet, peer)})

	ports := []string{c.insert(wire.RouterPort, ovsdb.Row{"name": provider, "mac": c.mac(), "networks": "100.64.0.1/16"})}
	options := pairs{"dynamic-routing": "true", "dynamic-routing-redistribute": "connected-as-host,nat", "dynamic-routing-vrf-id": "42"}
	row := ovsdb.Row{"name": router}
	if c.BGPPlugin {
		for _, chassis := range chassisOrder(c.Chassis, 0) {
			ports = append(ports, c.chassisPort(router, chassis))
		}
		const deadMAC, deadLinkLocal = "02:00:00:00:de:ad", "fe80::ff:fe00:dead"
		ports = append(ports, c.insert(wire.RouterPort, ovsdb.Row{"name": router + "-dead-lrp", "mac": deadMAC}))
		row["static_routes"] = wire.Refs(c.insert(wire.StaticRoute, ovsdb.Row{"ip_prefix": "0.0.0.0/0", "nexthop": deadLinkLocal, "policy": "dst-ip"}))
		options["dynamic-routing-redistribute-local-only"] = "true"
	}
	row["ports"], row["options"] = wire.Refs(ports...), wire.Map(options)
	c.insert(wire.Router, row)
}

// chassisPort adds the BGP router's port on one chassis, and the chassis's own
// router, of which only that port's peer is modelled.
func (c *bigCloud) chassisPort(router, chassis string) string {
	member := c.insert("HA_Chassis", ovsdb.Row{"chassis_name": chassis, "priority": 10})
	group := c.insert("HA_Chassis_Group", ovsdb.Row{"name": "bgp-hcg-" + chassis, "ha_chassis": wire.Refs(member)})
	own := "bgp-lr-" + chassis
	name, peerName := "bgp-lrp-"+router+"-to-"+own, "bgp-lrp-"+own+"-to-"+router
	peer := c.insert(wire.RouterPort, ovsdb.Row{"name": peerName, "peer": name, "mac": c.mac()})
	c.insert(wire.Router, ovsdb.Row{"name": own, "ports": wire.Refs(peer), "options": wire.Pair("chassis", chassis)})
	return c.insert(wire.RouterPort, ovsdb.Row{
		"name": name, "peer": peerName, "mac": c.mac(), "ha_chassis_group": wire.Refs(group),
		"options": wire.Pair("dynamic-routing-maintain-vrf", "true"),
	})
}

// portID returns the ID of the router's Neutron port on a network.
func (t *bigTenant) portID(n bigNetwork) string { return stableID("port-", t.router, "-", n.id) }

// routerPort completes and inserts the row of a tenant router's port.
func (c *bigCloud) routerPort(t *bigTenant, n bigNetwork, cidr, isGateway string, row ovsdb.Row) string {
	row["name"], row["mac"], row["networks"] = "lrp-"+t.portID(n), c.mac(), cidr
	row["external_ids"] = neutronIDs(pairs{
		"is_ext_gw": isGateway, "network_name": "neutron-" + n.id, "revision_number": "2", "router_name": t.router, "subnet_ids": n.subnetID,
	})
	uuid := c.insert(wire.RouterPort, row)
	t.routerPorts = append(t.routerPorts, uuid)
	return uuid
}

// switchPort completes and inserts the row of a Neutron port. ids are the external IDs that set it apart.
func (c *bigCloud) switchPort(id string, n bigNetwork, ids pairs, row ovsdb.Row) string {
	all := pairs{
		"mtu": "", "network_name": "neutron-" + n.id, "port_capabilities": "", "port_name": "", "project_id": "", "revision_number": "2",
		"security_group_ids": "", "subnet_pool_addr_scope4": stableID("scope"), "subnet_pool_addr_scope6": "", "vnic_type": "normal",
	}
	maps.Copy(all, ids)
	row["name"], row["enabled"], row["external_ids"] = id, true, neutronIDs(all)
	return c.insert(wire.SwitchPort, row)
}

func (c *bigCloud) localnet(name string) string {
	return c.insert(wire.SwitchPort, ovsdb.Row{"name": name, "type": "localnet", "addresses": "unknown", "options": wire.Pair("network_name", "physnet1")})
}

func (c *bigCloud) logicalSwitch(networkID, name, networkType string, ports []string) {
	c.insert(wire.Switch, ovsdb.Row{
		"name": "neutron-" + networkID, "ports": wire.Refs(ports...),
		"other_config": wire.Map(pairs{"mcast_flood_unregistered": "false", "mcast_snoop": "false", "vlan-passthru": "false"}),
		"external_ids": neutronIDs(pairs{
			"availability_zone_hints": "", "mtu": "1442", "network_name": name, "revision_number": "2", "provnet-network-type": networkType,
		}),
	})
}

func (c *bigCloud) insert(table string, row ovsdb.Row) string {
	uuid := stableID("row-", len(c.ops))
	c.ops = append(c.ops, wire.Insert(table, uuid, row))
	return uuid
}

func (c *bigCloud) mac() string {
	c.macs++
	return fmt.Sprintf("fa:16:3e:%02x:%02x:%02x", c.macs>>16, c.macs>>8&0xff, c.macs&0xff)
}

func (c *bigCloud) publicAddr() string {
	c.lastPublic = c.lastPublic.Next()
	return c.lastPublic.String()
}

// chassisOrder returns the nth permutation of the gateway chassis. It starts
// again after the last, and the first choice of chassis changes with every n.
func chassisOrder(count, n int) []string {
	var left, order []string
	for i := range count {
		left = append(left, fmt.Sprint("gw-", i+1))
	}
	for len(left) > 0 {
		i := n % len(left)
		n /= len(left)
		order = append(order, left[i])
		left = slices.Delete(left, i, i+1)
	}
	slices.Reverse(order) // The last has the highest priority.
	return order
}

// neutronIDs returns external IDs, with Neutron's prefix on each key.
func neutronIDs(ids pairs) ovsdb.OvsMap {
	prefixed := make(pairs, len(ids))
	for key, value := range ids {
		prefixed["neutron:"+key] = value
	}
	return wire.Map(prefixed)
}

// stableID returns a UUID that depends only on a label, such as "subnet-7".
func stableID(label ...any) string {
	sum := sha256.Sum256(fmt.Append(nil, label...))
	return wire.FormatUUID([16]byte(sum[:16]))
}
