package ovnfake

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"
)

type (
	op  = ovsdb.Operation
	ops = []ovsdb.Operation
	obj = ovsdb.Row
	kv  = map[string]string
)

// id returns the nth of a series of UUIDs.
func id(n int) ovsdb.UUID { return ovsdb.UUID{GoUUID: fmt.Sprintf("00000000-0000-4000-8000-%012d", n)} }

func set(members ...any) ovsdb.OvsSet { return ovsdb.OvsSet{GoSet: members} }

func cond(column string, function ovsdb.ConditionFunction, value any) ovsdb.Condition {
	return ovsdb.NewCondition(column, function, value)
}

func insertAs(table string, uuid ovsdb.UUID, r obj) op {
	return op{Op: ovsdb.OperationInsert, Table: table, UUID: uuid.GoUUID, Row: r}
}

func selectOp(table string, columns []string) op {
	return op{Op: ovsdb.OperationSelect, Table: table, Columns: columns}
}

// edit updates the row of that name.
func edit(c *Cloud, table, name string, r obj) {
	c.t.Helper()
	c.transact(updateOp(table, c.find(table, name), r))
}

func redistribute(list string) ovsdb.OvsMap { return wireMap(kv{"dynamic-routing-redistribute": list}) }

// link joins a BGP router to a switch with a disabled, unnumbered port.
func link(c *Cloud, router, sw string) {
	c.t.Helper()
	c.Attach(router, sw)
	edit(c, routerPortTable, router+"-"+sw, obj{"enabled": false, "options": redistribute("connected-as-host")})
}

// smallCloud builds a BGP router, and behind it a tenant's router, network and VM.
func smallCloud(t TB, nb Transactor) *Cloud {
	t.Helper()
	c := NewCloud(t, nb)
	c.BGPRouter("bgp", "203.0.113.1/24")
	c.Router("r1", "203.0.113.10/24", "2001:db8::10/64")
	c.Switch("net1")
	c.Attach("r1", "net1", "10.0.1.1/24", "2001:db8:1::1/64")
	c.Port("net1", "vm1", "10.0.1.5", "2001:db8:1::5")
	return c
}

// prefixes parses prefixes, and addresses as host routes.
func prefixes(t *testing.T, words ...string) []netip.Prefix {
	t.Helper()
	var out []netip.Prefix
	for _, word := range words {
		p, ok := parsePrefix(word)
		require.True(t, ok, word)
		out = append(out, p)
	}
	return out
}
