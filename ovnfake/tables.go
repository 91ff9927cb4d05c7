package ovnfake

import (
	"math"
	"slices"
)

// This file describes the tables of OVN 26.03's Northbound database.

var schema = newSchema(slices.Concat(topologyTables, serviceTables))

const (
	globalTable         = "NB_Global"
	addressSetTable     = "Address_Set"
	switchTable         = "Logical_Switch"
	switchPortTable     = "Logical_Switch_Port"
	routerTable         = "Logical_Router"
	routerPortTable     = "Logical_Router_Port"
	routeTable          = "Logical_Router_Static_Route"
	natTable            = "NAT"
	dhcpTable           = "DHCP_Options"
	gatewayChassisTable = "Gateway_Chassis"
	haChassisTable      = "HA_Chassis"
	haGroupTable        = "HA_Chassis_Group"
	portGroupTable      = "Port_Group"
	aclTable            = "ACL"
	policyTable         = "Logical_Router_Policy"
	bfdTable            = "BFD"
)

// topologyTables hold the switches and routers, and what decides where they send packets.
var topologyTables = []*table{
	{name: globalTable, root: true, singleton: true, columns: columns{
		"name": text, "options": dict, "ipsec": boolean,
		"nb_cfg": integer, "nb_cfg_timestamp": integer,
		"sb_cfg": integer, "sb_cfg_timestamp": integer,
		"hv_cfg": integer, "hv_cfg_timestamp": integer,
		"connections": setOf(strong("Connection")), "ssl": optional(strong("SSL")),
	}},
	{name: addressSetTable, root: true, uniqueName: true, columns: columns{
		"name": text, "addresses": setOf(text),
	}},
	{name: switchTable, root: true, columns: columns{
		"name": text, "other_config": dict,
		"ports": setOf(strong(switchPortTable)), "acls": setOf(strong(aclTable)),
		"load_balancer": setOf(weak("Load_Balancer")), "load_balancer_group": setOf(strong("Load_Balancer_Group")),
		"qos_rules": setOf(strong("QoS")), "dns_records": setOf(weak("DNS")), "copp": optional(weak("Copp")),
		"forwarding_groups": setOf(strong("Forwarding_Group")),
	}},
	{name: switchPortTable, uniqueName: true, columns: columns{
		"name": text, "type": text, "options": dict,
		"enabled": optional(boolean), "up": optional(boolean),
		"addresses": setOf(text), "dynamic_addresses": optional(text), "port_security": setOf(text),
		"peer": optional(text), "parent_name": optional(text),
		"tag": optional(between(1, 4095)), "tag_request": optional(between(0, 4095)),
		"dhcpv4_options": optional(weak(dhcpTable)), "dhcpv6_options": optional(weak(dhcpTable)),
		"ha_chassis_group": optional(strong(haGroupTable)),
		"mirror_rules":     setOf(weak("Mirror")), "health_checks": setOf(strong("Logical_Switch_Port_Health_Check")),
	}},
	{name: routerTable, root: true, columns: columns{
		"name": text, "options": dict, "enabled": optional(boolean),
		"ports": setOf(strong(routerPortTable)), "static_routes": setOf(strong(routeTable)), "nat": setOf(strong(natTable)),
		"policies": setOf(strong(policyTable)), "copp": optional(weak("Copp")),
		"load_balancer": setOf(weak("Load_Balancer")), "load_balancer_group": setOf(strong("Load_Balancer_Group")),
	}},
	{name: routerPortTable, uniqueName: true, columns: columns{
		"name": text, "options": dict, "status": dict, "enabled": optional(boolean),
		"mac": text, "networks": setOf(text), "peer": optional(text),
		"ipv6_prefix": setOf(text), "ipv6_ra_configs": dict, "dhcp_relay": optional(strong("DHCP_Relay")),
		"gateway_chassis": setOf(strong(gatewayChassisTable)), "ha_chassis_group": optional(strong(haGroupTable)),
	}},
	{name: routeTable, columns: columns{
		"ip_prefix": text, "nexthop": text, "output_port": optional(text), "options": dict,
		"route_table": text, "policy": optional(oneOf("dst-ip", "src-ip")), "bfd": optional(weak(bfdTable)),
		"selection_fields": setOf(oneOf("eth_dst", "eth_src", "ip_dst", "ip_proto", "ip_src", "ipv6_dst", "ipv6_src", "tp_dst", "tp_src")),
	}},
	{name: policyTable, columns: columns{
		"priority": priority, "match": text, "action": oneOf("allow", "drop", "jump", "reroute"), "options": dict,
		"chain": optional(text), "jump_chain": optional(text), "nexthop": optional(text), "nexthops": setOf(text),
		"output_port": optional(weak(routerPortTable)), "bfd_sessions": setOf(weak(bfdTable)),
	}},
	{name: bfdTable, root: true, uniqueBy: []string{"logical_port", "dst_ip"}, columns: columns{
		"logical_port": text, "dst_ip": text, "options": dict, "status": optional(oneOf("admin_down", "down", "init", "up")),
		"min_tx": optional(positive), "min_rx": optional(integer), "detect_mult": optional(positive),
	}},
	{name: natTable, columns: columns{
		"type": oneOf("dnat", "dnat_and_snat", "snat"), "options": dict, "match": text, "priority": priority,
		"external_ip": text, "external_mac": optional(text), "external_port_range": text,
		"logical_ip": text, "logical_port": optional(text), "gateway_port": optional(weak(routerPortTable)),
		"allowed_ext_ips": optional(strong(addressSetTable)), "exempted_ext_ips": optional(strong(addressSetTable)),
	}},
	{name: dhcpTable, root: true, columns: columns{
		"cidr": text, "options": dict,
	}},
	{name: gatewayChassisTable, uniqueName: true, columns: columns{
		"name": text, "chassis_name": text, "priority": priority, "options": dict,
	}},
	{name: haChassisTable, columns: columns{
		"chassis_name": text, "priority": priority,
	}},
	{name: haGroupTable, root: true, uniqueName: true, columns: columns{
		"name": text, "ha_chassis": setOf(strong(haChassisTable)),
	}},
	{name: portGroupTable, root: true, uniqueName: true, columns: columns{
		"name": text, "ports": setOf(weak(switchPortTable)), "acls": setOf(strong(aclTable)),
	}},
	{name: aclTable, columns: columns{
		"name": {kind: stringAtom, max: 1, maxLength: 63}, "options": dict,
		"direction": oneOf("from-lport", "to-lport"), "match": text, "priority": priority, "tier": between(0, 3),
		"action": oneOf("allow", "allow-related", "allow-stateless", "drop", "pass", "reject"),
		"log":    boolean, "meter": optional(text), "label": between(0, math.MaxUint32),
		"severity":   optional(oneOf("alert", "debug", "info", "notice", "warning")),
		"sample_new": optional(strong("Sample")), "sample_est": optional(strong("Sample")),
		"network_function_group": optional(strong("Network_Function_Group")),
	}},
}

// serviceTables hold what a host writes beside the topology. The database stores
// and checks their rows, but Routes and Trace never read them.
var serviceTables = []*table{
	{name: "Load_Balancer", root: true, columns: columns{
		"name": text, "vips": dict, "ip_port_mappings": dict, "options": dict,
		"protocol": optional(oneOf("sctp", "tcp", "udp")), "health_check": setOf(strong("Load_Balancer_Health_Check")),
		"selection_fields": setOf(oneOf("eth_dst", "eth_src", "ip_dst", "ip_src", "ipv6_dst", "ipv6_src", "tp_dst", "tp_src")),
	}},
	{name: "Load_Balancer_Group", root: true, uniqueName: true, noExternalIDs: true, columns: columns{
		"name": text, "load_balancer": setOf(weak("Load_Balancer")),
	}},
	{name: "Load_Balancer_Health_Check", columns: columns{
		"vip": text, "options": dict,
	}},
	{name: "Logical_Switch_Port_Health_Check", noExternalIDs: true, columns: columns{
		"protocol": oneOf("icmp", "tcp", "udp"), "src_ip": text, "address": text, "port": between(0, math.MaxUint16),
		"status": optional(oneOf("error", "offline", "online")), "options": dict,
	}},
	{name: "Chassis_Template_Var", root: true, uniqueBy: []string{"chassis"}, columns: columns{
		"chassis": text, "variables": dict,
	}},
	{name: "QoS", columns: columns{
		"priority": priority, "direction": oneOf("from-lport", "to-lport"), "match": text,
		"action":    mapOf(oneOf("dscp", "mark"), between(0, math.MaxUint32)),
		"bandwidth": mapOf(oneOf("burst", "rate"), between(1, math.MaxUint32)),
	}},
	{name: "Meter", root: true, uniqueName: true, columns: columns{
		"name": text, "unit": oneOf("kbps", "pktps"), "fair": optional(boolean), "bands": oneOrMore(strong("Meter_Band")),
	}},
	{name: "Meter_Band", columns: columns{
		"action": oneOf("drop"), "rate": between(1, math.MaxUint32), "burst_size": between(0, math.MaxUint32),
	}},
	{name: "Copp", root: true, uniqueName: true, columns: columns{
		"name": text, "meters": dict,
	}},
	{name: "DNS", root: true, columns: columns{
		"records": dict, "options": dict,
	}},
	{name: "DHCP_Relay", root: true, columns: columns{
		"name": text, "servers": optional(text), "options": dict,
	}},
	{name: "Static_MAC_Binding", root: true, uniqueBy: []string{"logical_port", "ip"}, noExternalIDs: true, columns: columns{
		"logical_port": text, "ip": text, "mac": text, "override_dynamic_mac": boolean,
	}},
	{name: "Forwarding_Group", columns: columns{
		"name": text, "vip": text, "vmac": text, "liveness": boolean, "child_port": oneOrMore(text),
	}},
	{name: "Mirror", root: true, uniqueName: true, columns: columns{
		"name": text, "sink": text, "index": integer, "mirror_rules": setOf(strong("Mirror_Rule")),
		"filter": oneOf("both", "from-lport", "to-lport"), "type": oneOf("erspan", "gre", "local", "lport"),
	}},
	{name: "Mirror_Rule", noExternalIDs: true, columns: columns{
		"priority": priority, "match": text, "action": oneOf("mirror", "skip"),
	}},
	{name: "Sample", uniqueBy: []string{"metadata"}, noExternalIDs: true, columns: columns{
		"collectors": setOf(strong("Sample_Collector")), "metadata": between(1, math.MaxUint32),
	}},
	{name: "Sample_Collector", root: true, uniqueBy: []string{"id"}, columns: columns{
		"name": text, "id": smallID, "probability": between(0, math.MaxUint16), "set_id": between(1, math.MaxUint32),
	}},
	{name: "Sampling_App", root: true, uniqueBy: []string{"type"}, columns: columns{
		"type": oneOf("acl-est", "acl-new", "drop"), "id": smallID,
	}},
	{name: "Network_Function", root: true, uniqueName: true, uniqueBy: []string{"id"}, columns: columns{
		"name": text, "id": smallID, "inport": strong(switchPortTable), "outport": strong(switchPortTable),
		"health_check": optional(strong("Network_Function_Health_Check")),
	}},
	{name: "Network_Function_Group", root: true, uniqueName: true, uniqueBy: []string{"id"}, columns: columns{
		"name": text, "id": smallID, "mode": oneOf("inline"), "fallback": optional(oneOf("fail-close", "fail-open")),
		"network_function": setOf(strong("Network_Function")), "network_function_active": optional(strong("Network_Function")),
	}},
	{name: "Network_Function_Health_Check", uniqueName: true, columns: columns{
		"name": text, "options": dict,
	}},
	{name: "Connection", uniqueBy: []string{"target"}, columns: columns{
		"target": text, "other_config": dict, "is_connected": boolean, "status": dict,
		"max_backoff": optional(between(1000, math.MaxInt64)), "inactivity_probe": optional(integer),
	}},
	{name: "SSL", singleton: true, columns: columns{
		"private_key": text, "certificate": text, "ca_cert": text, "bootstrap_ca_cert": boolean,
		"ssl_protocols": text, "ssl_ciphers": text, "ssl_ciphersuites": text,
	}},
}
