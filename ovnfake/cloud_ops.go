package ovnfake

import (
	"context"
	"crypto/sha256"
	"net"
	"net/netip"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// This file holds the queries and operations that a Cloud is made of.

func (c *Cloud) transact(ops ...ovsdb.Operation) []ovsdb.OperationResult {
	c.t.Helper()
	if len(ops) == 0 {
		return nil
	}
	results, err := c.nb.Transact(context.Background(), ops...)
	if err != nil {
		c.t.Fatalf("ovnfake: %v", err)
	}
	for _, result := range results {
		if result.Error != "" {
			c.t.Fatalf("ovnfake: %s: %s", result.Error, result.Details)
		}
	}
	if len(results) != len(ops) {
		c.t.Fatalf("ovnfake: %d results for %d operations", len(results), len(ops))
	}
	return results
}

// query returns one column, and the UUID, of the rows that match.
func (c *Cloud) query(table, column string, where ...ovsdb.Condition) []ovsdb.Row {
	c.t.Helper()
	return c.transact(ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table, Where: where, Columns: []string{uuidColumn, column}})[0].Rows
}

func (c *Cloud) matching(table string, where ovsdb.Condition) []ovsdb.UUID {
	c.t.Helper()
	var uuids []ovsdb.UUID
	for _, r := range c.query(table, "name", where) {
		uuids = append(uuids, uuidsIn(r[uuidColumn])...)
	}
	return uuids
}

func (c *Cloud) named(table, name string) []ovsdb.UUID {
	c.t.Helper()
	return c.matching(table, ovsdb.NewCondition("name", ovsdb.ConditionEqual, name))
}

// find returns the only row of that name.
func (c *Cloud) find(table, name string) ovsdb.UUID {
	c.t.Helper()
	uuids := c.named(table, name)
	if len(uuids) != 1 {
		c.t.Fatalf("ovnfake: %d rows of table %s are named %q, want 1", len(uuids), table, name)
	}
	return uuids[0]
}

func (c *Cloud) create(table string, r ovsdb.Row) ovsdb.UUID {
	c.t.Helper()
	return c.transact(insertOp(table, "", r))[0].UUID
}

// portNames returns the names of the ports of a router or a switch.
func (c *Cloud) portNames(table string, owner ovsdb.UUID, portTable string) []string {
	c.t.Helper()
	var names []string
	for _, r := range c.query(table, "ports", is(owner)) {
		for _, uuid := range uuidsIn(r["ports"]) {
			for _, port := range c.query(portTable, "name", is(uuid)) {
				name, _ := port["name"].(string)
				names = append(names, name)
			}
		}
	}
	return names
}

func (c *Cloud) routerPort(name string, networks []string) ovsdb.Row {
	c.t.Helper()
	for _, s := range networks {
		if _, err := netip.ParsePrefix(s); err != nil {
			c.t.Fatalf("ovnfake: router port %q: %v", name, err)
		}
	}
	return ovsdb.Row{"name": name, "mac": macFor(name), "networks": wireSet(networks)}
}

// connect adds a router port, and the switch port that faces it.
func connect(router, sw ovsdb.UUID, port ovsdb.Row) []ovsdb.Operation {
	name, _ := port["name"].(string)
	return append(
		adopt(routerTable, router, "ports", routerPortTable, port),
		adopt(switchTable, sw, "ports", switchPortTable, ovsdb.Row{
			"name": name + peerSuffix, "type": "router", "addresses": "router",
			"options": wireMap(map[string]string{"router-port": name}),
		})...)
}

// disconnect removes what is left of a pair of ports that connect added.
func (c *Cloud) disconnect(name string) []ovsdb.Operation {
	c.t.Helper()
	return append(c.release(routerTable, routerPortTable, name), c.release(switchTable, switchPortTable, name+peerSuffix)...)
}

// release takes the port of that name, if there is one, from its router or switch.
func (c *Cloud) release(table, portTable, name string) []ovsdb.Operation {
	c.t.Helper()
	var ops []ovsdb.Operation
	for _, port := range c.named(portTable, name) {
		for _, owner := range c.matching(table, includes("ports", port)) {
			ops = append(ops, mutateOp(table, owner, "ports", ovsdb.MutateOperationDelete, port))
		}
	}
	return ops
}

// adopt inserts a row, and refers to it from a column of its parent. The row's
// UUID is named after its table, so a transaction adopts one row of each.
func adopt(table string, parent ovsdb.UUID, column, childTable string, child ovsdb.Row) []ovsdb.Operation {
	return []ovsdb.Operation{
		insertOp(childTable, childTable, child),
		mutateOp(table, parent, column, ovsdb.MutateOperationInsert, ovsdb.UUID{GoUUID: childTable}),
	}
}

func insertOp(table, uuidName string, r ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationInsert, Table: table, UUIDName: uuidName, Row: r}
}

func updateOp(table string, uuid ovsdb.UUID, r ovsdb.Row) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{is(uuid)}, Row: r}
}

func mutateOp(table string, uuid ovsdb.UUID, column string, mutator ovsdb.Mutator, value any) ovsdb.Operation {
	return ovsdb.Operation{
		Op: ovsdb.OperationMutate, Table: table, Where: []ovsdb.Condition{is(uuid)},
		Mutations: []ovsdb.Mutation{{Column: column, Mutator: mutator, Value: value}},
	}
}

func deleteOp(table string, uuid ovsdb.UUID) ovsdb.Operation {
	return ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: []ovsdb.Condition{is(uuid)}}
}

func is(uuid ovsdb.UUID) ovsdb.Condition {
	return ovsdb.NewCondition(uuidColumn, ovsdb.ConditionEqual, uuid)
}

func includes(column string, uuid ovsdb.UUID) ovsdb.Condition {
	return ovsdb.NewCondition(column, ovsdb.ConditionIncludes, uuid)
}

func wireSet(members []string) ovsdb.OvsSet {
	set := ovsdb.OvsSet{GoSet: make([]any, len(members))}
	for i, s := range members {
		set.GoSet[i] = s
	}
	return set
}

func wireMap(pairs map[string]string) ovsdb.OvsMap {
	m := ovsdb.OvsMap{GoMap: make(map[any]any, len(pairs))}
	for k, v := range pairs {
		m.GoMap[k] = v
	}
	return m
}

// uuidsIn returns the members of a set of UUIDs, which may be a bare one.
func uuidsIn(v any) []ovsdb.UUID {
	members := []any{v}
	if set, ok := v.(ovsdb.OvsSet); ok {
		members = set.GoSet
	}
	var uuids []ovsdb.UUID
	for _, member := range members {
		if uuid, ok := member.(ovsdb.UUID); ok {
			uuids = append(uuids, uuid)
		}
	}
	return uuids
}

// macFor returns a locally administered address that depends only on a port's name.
func macFor(name string) string {
	sum := sha256.Sum256([]byte(name))
	sum[0] = 0x0a
	return net.HardwareAddr(sum[:6]).String()
}
