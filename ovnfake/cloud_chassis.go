package ovnfake

import (
	"strconv"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Bind replaces the gateway chassis of a router port, such as "r1-gw". The first
// has the highest priority, and so is the active one. With none, the port is
// bound nowhere and every chassis has a copy of it. The port also leaves its
// HA_Chassis_Group, if it has one, because OVN would prefer the group.
func (c *Cloud) Bind(routerPort string, chassis ...string) {
	c.t.Helper()
	port := c.find(routerPortTable, routerPort)
	ops, members := gatewayChassis(routerPort, chassis)
	c.transact(append(ops, updateOp(routerPortTable, port, ovsdb.Row{"gateway_chassis": members, "ha_chassis_group": wireSet(nil)}))...)
}

// Uplink gives a BGP router the port bgpRouter+"-uplink-"+name for each chassis
// named, bound to that chassis alone. Such ports are how OVN knows which chassis
// speak to the fabric. They have no addresses and advertise nothing. Each is
// alone on a switch of its own name.
func (c *Cloud) Uplink(bgpRouter string, chassis ...string) {
	c.t.Helper()
	router := c.find(routerTable, bgpRouter)
	for _, name := range chassis {
		portName := bgpRouter + "-uplink-" + name
		ops, members := gatewayChassis(portName, []string{name})
		port := c.routerPort(portName, nil)
		port["gateway_chassis"] = members
		port["options"] = wireMap(map[string]string{"dynamic-routing-redistribute": ""})
		c.transact(append(ops, connect(router, c.create(switchTable, ovsdb.Row{"name": portName}), port)...)...)
	}
}

// gatewayChassis returns operations that insert a port's Gateway_Chassis rows in
// order of falling priority, and the set that refers to those rows.
func gatewayChassis(port string, chassis []string) ([]ovsdb.Operation, ovsdb.OvsSet) {
	ops := make([]ovsdb.Operation, len(chassis))
	members := ovsdb.OvsSet{GoSet: make([]any, len(chassis))}
	for i, name := range chassis {
		uuidName := "chassis" + strconv.Itoa(i)
		ops[i] = insertOp(gatewayChassisTable, uuidName, ovsdb.Row{"name": port + "_" + name, "chassis_name": name, "priority": len(chassis) - i})
		members.GoSet[i] = ovsdb.UUID{GoUUID: uuidName}
	}
	return ops, members
}
