package ovnfake

import (
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A provider is a provider network: the switch that tenant routers have their
// gateways on, and the physical segment that this switch is bridged to.
type provider struct {
	sw, physnet string
	vlan        int // 0: untagged
}

var defaultProvider = provider{sw: "public", physnet: "physnet1"}

// Provider adds a provider network: the switch sw, with a localnet port on a
// physical network and a VLAN, which is 0 for none. It uses a switch of that
// name as it is, if there is one.
//
// The Cloud that it returns writes to the same database. Its Router, SetGateway,
// BGPRouter and [Cloud.Connect] use this network in place of "public" on physnet1.
func (c *Cloud) Provider(sw, physnet string, vlan int) *Cloud {
	c.t.Helper()
	other := &Cloud{c.t, c.nb, provider{sw, physnet, vlan}}
	other.public()
	return other
}

// Connect joins a BGP router to one more provider network, which is this
// Cloud's. For the provider switch sw, the router gets the port
// bgpRouter+"-provider-"+sw with addresses such as "198.51.100.1/24", on a
// switch of its own, bgpRouter+"-interconnect-"+sw.
func (c *Cloud) Connect(bgpRouter string, providerAddrs ...string) {
	c.t.Helper()
	suffix := "-" + c.provider.sw
	router, port := c.find(routerTable, bgpRouter), c.routerPort(bgpRouter+providerSuffix+suffix, providerAddrs)
	c.public()
	c.transact(connect(router, c.providerSwitch(bgpRouter+interconnectSuffix+suffix), port)...)
}

// public returns the tenant routers' external switch, which it adds on first use.
func (c *Cloud) public() ovsdb.UUID {
	c.t.Helper()
	return c.providerSwitch(c.provider.sw)
}

// providerSwitch returns the switch of that name, adding it on the provider's
// segment if there is none.
func (c *Cloud) providerSwitch(name string) ovsdb.UUID {
	c.t.Helper()
	if existing := c.named(switchTable, name); len(existing) > 0 {
		return existing[0]
	}
	localnet := ovsdb.Row{
		"name": name + "-localnet", "type": "localnet", "addresses": "unknown",
		"options": wireMap(map[string]string{"network_name": c.provider.physnet}),
	}
	if vlan := c.provider.vlan; vlan != 0 {
		// northd 26.03 clears a tag that was not requested.
		localnet["tag"], localnet["tag_request"] = vlan, vlan
	}
	return c.transact(
		insertOp(switchPortTable, "localnet", localnet),
		insertOp(switchTable, "", ovsdb.Row{"name": name, "ports": ovsdb.UUID{GoUUID: "localnet"}}),
	)[1].UUID
}

// moveToProvider returns the operations that move a switch port to the
// provider's switch. There are none if it is there already, or does not exist.
func (c *Cloud) moveToProvider(name string) []ovsdb.Operation {
	c.t.Helper()
	ports, public := c.named(switchPortTable, name), c.public()
	if len(ports) == 0 || slices.Contains(c.matching(switchTable, includes("ports", ports[0])), public) {
		return nil
	}
	return append(c.release(switchTable, switchPortTable, name), mutateOp(switchTable, public, "ports", ovsdb.MutateOperationInsert, ports[0]))
}
