package ovnfake

import "math"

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

const (
	uuidColumn = "_uuid"
	zeroUUID   = "00000000-0000-0000-0000-000000000000"
	unlimited  = math.MaxInt
)

type atomKind int

const (
	stringAtom atomKind = iota
	integerAtom
	booleanAtom
	uuidAtom
)

// A column is the type of a value: what its atoms are, and how many it holds.
type column struct {
	kind     atomKind
	min, max int
	isMap    bool // of strings to strings, the only kind in these tables

	enum      []string // strings; nil allows any
	maxLength int      // strings; 0 allows any
	low, high int64    // integers
	target    string   // UUIDs: the table referred to
	weak      bool
}

func (c column) isScalar() bool { return c.min == 1 && c.max == 1 }

// zero returns the value of a column that an insert leaves out.
func (c column) zero() datum {
	if !c.isScalar() {
		return nil
	}
	return scalar([...]string{stringAtom: "", integerAtom: "0", booleanAtom: "false", uuidAtom: zeroUUID}[c.kind])
}

var (
	text     = column{kind: stringAtom, min: 1, max: 1}
	boolean  = column{kind: booleanAtom, min: 1, max: 1}
	rowID    = column{kind: uuidAtom, min: 1, max: 1}
	dict     = column{kind: stringAtom, max: unlimited, isMap: true}
	integer  = between(math.MinInt64, math.MaxInt64)
	positive = between(1, math.MaxInt64)
	priority = between(0, 32767)
)

func between(low, high int64) column {
	return column{kind: integerAtom, min: 1, max: 1, low: low, high: high}
}

func oneOf(values ...string) column { return column{kind: stringAtom, min: 1, max: 1, enum: values} }
func strong(table string) column    { return column{kind: uuidAtom, min: 1, max: 1, target: table} }

func weak(table string) column {
	c := strong(table)
	c.weak = true
	return c
}

func optional(c column) column {
	c.min = 0
	return c
}

func setOf(c column) column {
	c.min, c.max = 0, unlimited
	return c
}

type columns map[string]column

// A table is the schema of one table.
type table struct {
	name       string
	columns    columns
	root       bool // its rows live without a strong reference
	uniqueName bool
	uniqueBy   []string // other columns whose values, taken together, no two rows may share
	singleton  bool
}

var schema = newSchema(
	&table{name: globalTable, root: true, singleton: true, columns: columns{
		"name": text, "options": dict, "ipsec": boolean,
		"nb_cfg": integer, "nb_cfg_timestamp": integer,
		"sb_cfg": integer, "sb_cfg_timestamp": integer,
		"hv_cfg": integer, "hv_cfg_timestamp": integer,
	}},
	&table{name: addressSetTable, root: true, uniqueName: true, columns: columns{
		"name": text, "addresses": setOf(text),
	}},
	&table{name: switchTable, root: true, columns: columns{
		"name": text, "other_config": dict,
		"ports": setOf(strong(switchPortTable)), "acls": setOf(strong(aclTable)),
	}},
	&table{name: switchPortTable, uniqueName: true, columns: columns{
		"name": text, "type": text, "options": dict,
		"enabled": optional(boolean), "up": optional(boolean),
		"addresses": setOf(text), "dynamic_addresses": optional(text), "port_security": setOf(text),
		"peer": optional(text), "parent_name": optional(text),
		"tag": optional(between(1, 4095)), "tag_request": optional(between(0, 4095)),
		"dhcpv4_options": optional(weak(dhcpTable)), "dhcpv6_options": optional(weak(dhcpTable)),
		"ha_chassis_group": optional(strong(haGroupTable)),
	}},
	&table{name: routerTable, root: true, columns: columns{
		"name": text, "options": dict, "enabled": optional(boolean),
		"ports": setOf(strong(routerPortTable)), "static_routes": setOf(strong(routeTable)), "nat": setOf(strong(natTable)),
		"policies": setOf(strong(policyTable)),
	}},
	&table{name: routerPortTable, uniqueName: true, columns: columns{
		"name": text, "options": dict, "status": dict, "enabled": optional(boolean),
		"mac": text, "networks": setOf(text), "peer": optional(text),
		"ipv6_prefix": setOf(text), "ipv6_ra_configs": dict,
		"gateway_chassis": setOf(strong(gatewayChassisTable)), "ha_chassis_group": optional(strong(haGroupTable)),
	}},
	&table{name: routeTable, columns: columns{
		"ip_prefix": text, "nexthop": text, "output_port": optional(text), "options": dict,
		"route_table": text, "policy": optional(oneOf("dst-ip", "src-ip")), "bfd": optional(weak(bfdTable)),
		"selection_fields": setOf(oneOf("eth_dst", "eth_src", "ip_dst", "ip_proto", "ip_src", "ipv6_dst", "ipv6_src", "tp_dst", "tp_src")),
	}},
	&table{name: policyTable, columns: columns{
		"priority": priority, "match": text, "action": oneOf("allow", "drop", "jump", "reroute"), "options": dict,
		"chain": optional(text), "jump_chain": optional(text), "nexthop": optional(text), "nexthops": setOf(text),
		"output_port": optional(weak(routerPortTable)), "bfd_sessions": setOf(weak(bfdTable)),
	}},
	&table{name: bfdTable, root: true, uniqueBy: []string{"logical_port", "dst_ip"}, columns: columns{
		"logical_port": text, "dst_ip": text, "options": dict, "status": optional(oneOf("admin_down", "down", "init", "up")),
		"min_tx": optional(positive), "min_rx": optional(integer), "detect_mult": optional(positive),
	}},
	&table{name: natTable, columns: columns{
		"type": oneOf("dnat", "dnat_and_snat", "snat"), "options": dict, "match": text, "priority": priority,
		"external_ip": text, "external_mac": optional(text), "external_port_range": text,
		"logical_ip": text, "logical_port": optional(text), "gateway_port": optional(weak(routerPortTable)),
		"allowed_ext_ips": optional(strong(addressSetTable)), "exempted_ext_ips": optional(strong(addressSetTable)),
	}},
	&table{name: dhcpTable, root: true, columns: columns{
		"cidr": text, "options": dict,
	}},
	&table{name: gatewayChassisTable, uniqueName: true, columns: columns{
		"name": text, "chassis_name": text, "priority": priority, "options": dict,
	}},
	&table{name: haChassisTable, columns: columns{
		"chassis_name": text, "priority": priority,
	}},
	&table{name: haGroupTable, root: true, uniqueName: true, columns: columns{
		"name": text, "ha_chassis": setOf(strong(haChassisTable)),
	}},
	&table{name: portGroupTable, root: true, uniqueName: true, columns: columns{
		"name": text, "ports": setOf(weak(switchPortTable)), "acls": setOf(strong(aclTable)),
	}},
	&table{name: aclTable, columns: columns{
		"name": {kind: stringAtom, max: 1, maxLength: 63}, "options": dict,
		"direction": oneOf("from-lport", "to-lport"), "match": text, "priority": priority, "tier": between(0, 3),
		"action": oneOf("allow", "allow-related", "allow-stateless", "drop", "pass", "reject"),
		"log":    boolean, "meter": optional(text), "label": between(0, math.MaxUint32),
		"severity": optional(oneOf("alert", "debug", "info", "notice", "warning")),
	}},
)

// newSchema indexes tables by name, and adds the columns that they all have.
func newSchema(tables ...*table) map[string]*table {
	byName := make(map[string]*table, len(tables))
	for _, t := range tables {
		t.columns[uuidColumn] = rowID
		t.columns["external_ids"] = dict
		byName[t.name] = t
	}
	return byName
}

func (t *table) column(name string) (column, *failure) {
	c, ok := t.columns[name]
	if !ok {
		return column{}, fail(unknownColumn, "ovnfake has no column %q in table %s", name, t.name)
	}
	return c, nil
}
