package wire_test

import (
	"bytes"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// twoRouters starts a real server that holds two routers of one name.
func twoRouters(t *testing.T) lab.Transactor {
	return lab.Start(t, lab.Options{NoNorthd: true, Load: []ovsdb.Operation{
		wire.Insert(wire.Router, uuid1, ovsdb.Row{"name": "r", "enabled": wire.Flag(false), "options": wire.Map(map[string]string{"a": "1", "b": "2"})}),
		wire.Insert(wire.Router, uuid2, ovsdb.Row{"name": "r"}),
	}}).Client(t)
}

// A guard that loses a field on the wire always passes, so each is tried both ways.
func TestGuardsHoldAndFailOnARealServer(t *testing.T) {
	nb := twoRouters(t)
	named := wire.Equal("name", "r")
	for name, guard := range map[string]struct{ holds, fails ovsdb.Operation }{
		"Exists": {wire.Exists(wire.Router, uuid1), wire.Exists(wire.Router, wire.NewUUID())},
		"Exists, NotEqual": {
			wire.Exists(wire.Router, uuid1, wire.NotEqual("name", "x")),
			wire.Exists(wire.Router, uuid1, wire.NotEqual("name", "r")),
		},
		"Exists, Includes": {
			wire.Exists(wire.Router, uuid1, wire.Includes("options", wire.Pair("a", "1"))),
			wire.Exists(wire.Router, uuid1, wire.Includes("options", wire.Pair("a", "2"))),
		},
		"Exists, Excludes": {
			wire.Exists(wire.Router, uuid1, wire.Excludes("options", wire.Pair("a", "2"))),
			wire.Exists(wire.Router, uuid1, wire.Excludes("options", wire.Pair("a", "1"))),
		},
		"Exactly": {wire.Exactly(wire.Router, []string{uuid2, uuid1}, named), wire.Exactly(wire.Router, []string{uuid1}, named)},
		"Holds": {
			wire.Holds(wire.Router, uuid1, ovsdb.Row{"name": "r", "enabled": wire.Flag(false)}),
			wire.Holds(wire.Router, uuid1, ovsdb.Row{"name": "r", "enabled": wire.Flag(true)}),
		},
		"Holds an empty value": {
			wire.Holds(wire.Router, uuid2, ovsdb.Row{"options": wire.Map(nil), "enabled": wire.Set()}),
			wire.Holds(wire.Router, uuid1, ovsdb.Row{"options": wire.Map(nil)}),
		},
		"Absent, of two rows": {wire.Absent(wire.Router, "name", "x"), wire.Absent(wire.Router, "name", "r")},
		"Absent, with a condition": {
			wire.Absent(wire.Router, "name", "r", wire.Includes("options", wire.Pair("c", "3"))),
			wire.Absent(wire.Router, "name", "r", wire.Includes("options", wire.Pair("a", "1"))),
		},
	} {
		t.Run(name, func(t *testing.T) {
			results, err := nb.Transact(t.Context(), guard.holds, guard.fails)
			require.NoError(t, err)
			var rejected *wire.OpError
			require.ErrorAs(t, wire.Check(2, results), &rejected)
			assert.Equal(t, 1, rejected.Index, rejected)
			assert.True(t, rejected.Guard, rejected)
		})
	}
}

func TestSelectKeepsEqualRowsApart(t *testing.T) {
	results := lab.Transact(t, twoRouters(t), wire.Select(wire.Router, []string{"name"}))
	assert.Len(t, wire.Rows(results[0]), 2)
}

func TestAddOverwritesOnlyAfterRemove(t *testing.T) {
	results := lab.Transact(t, twoRouters(t),
		wire.Mutate(wire.Router, wire.Is(uuid1),
			wire.Remove("options", wire.Set("a")),
			wire.Add("options", wire.Map(map[string]string{"a": "new", "b": "new"}))),
		wire.Select(wire.Router, []string{"options"}, wire.Is(uuid1)))
	assert.Equal(t, map[string]string{"a": "new", "b": "2"}, wire.Rows(results[1])[0].Map("options"))
}

func TestUUIDsAreVersion4(t *testing.T) {
	assert.Equal(t, "00000000-0000-4000-8000-000000000000", wire.FormatUUID([16]byte{}))
	assert.Equal(t, "ffffffff-ffff-4fff-bfff-ffffffffffff", wire.FormatUUID([16]byte(bytes.Repeat([]byte{0xff}, 16))))
	assert.NotEqual(t, wire.NewUUID(), wire.NewUUID())
}
