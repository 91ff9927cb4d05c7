package ovnfake

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// seeded returns a database with switch 1, its port 2, and port group 3 that lists the port.
func seeded(t *testing.T) (*DB, *Cloud) {
	t.Helper()
	db := New()
	c := NewCloud(t, db)
	c.transact(
		insertAs(switchTable, id(1), obj{"name": "sw", "ports": id(2), "external_ids": wireMap(kv{"a": "1", "b": "2"})}),
		insertAs(switchPortTable, id(2), obj{"name": "p", "tag": 7, "enabled": true}),
		insertAs(portGroupTable, id(3), obj{"name": "pg", "ports": id(2)}),
	)
	return db, c
}

// guard is a wait that the seeded switch passes, until change has edited it.
func guard(change func(*op)) op {
	o := op{
		Op: ovsdb.OperationWait, Table: switchTable, Timeout: new(int), Where: []ovsdb.Condition{is(id(1))},
		Columns: []string{"name"}, Until: "==", Rows: []obj{{"name": "sw"}},
	}
	change(&o)
	return o
}

func TestFailedOperationUndoesTheTransaction(t *testing.T) {
	second := 1000
	for name, tc := range map[string]struct {
		op   op
		want errorTag
	}{
		"unknown operation":       {op{Op: "abort"}, syntaxError},
		"unknown table":           {selectOp("Hub", nil), syntaxError},
		"unknown column in a row": {insertOp(switchTable, "", obj{"colour": set()}), unknownColumn},
		"unknown column selected": {selectOp(switchTable, []string{"_version"}), syntaxError},
		"empty row":               {insertOp(switchTable, "", obj{}), syntaxError},
		"empty where":             {op{Op: "delete", Table: switchTable, Where: []ovsdb.Condition{}}, syntaxError},
		"empty mutations":         {op{Op: "mutate", Table: switchTable, Where: []ovsdb.Condition{is(id(1))}}, syntaxError},
		"empty rows":              {guard(func(o *op) { o.Rows = []obj{} }), syntaxError},
		"stray member":            {guard(func(o *op) { o.UUIDName = "x" }), syntaxError},
		"wait without timeout":    {guard(func(o *op) { o.Timeout = nil }), notSupported},
		"wait with a timeout":     {guard(func(o *op) { o.Timeout = &second }), notSupported},
		"wait without columns":    {guard(func(o *op) { o.Columns = nil }), notSupported},
		"wait on another value":   {guard(func(o *op) { o.Rows = []obj{{"name": "other"}} }), timedOut},
		"wait on no row":          {guard(func(o *op) { o.Where = []ovsdb.Condition{is(id(9))} }), timedOut},
		"wait for a difference":   {guard(func(o *op) { o.Until = "!=" }), timedOut},
		"wrong type":              {updateOp(switchTable, id(1), obj{"name": 1}), syntaxError},
		"Go map":                  {updateOp(switchTable, id(1), obj{"external_ids": kv{"a": "1"}}), syntaxError},
		"string for a UUID":       {updateOp(switchTable, id(1), obj{"ports": id(2).GoUUID}), syntaxError},
		"two for an optional":     {updateOp(switchPortTable, id(2), obj{"tag": set(1, 2)}), syntaxError},
		"repeated member":         {updateOp(switchPortTable, id(2), obj{"addresses": set("a", "a")}), otherError},
		"out of range":            {updateOp(switchPortTable, id(2), obj{"tag": 4096}), constraintViolation},
		"outside an enumeration":  {insertOp(natTable, "", obj{"type": "masquerade"}), constraintViolation},
		"default outside one":     {insertOp(natTable, "", obj{"match": ""}), constraintViolation},
		"new UUID for a row":      {updateOp(switchTable, id(1), obj{"_uuid": id(9)}), constraintViolation},
		"overfull by mutation":    {mutateOp(switchPortTable, id(2), "tag", "insert", 8), constraintViolation},
		"too large by mutation":   {mutateOp(switchPortTable, id(2), "tag", "+=", 4095), constraintViolation},
		"overflow":                {mutateOp(switchPortTable, id(2), "tag", "+=", int64(1<<63-1)), rangeError},
		"multiplication":          {mutateOp(switchPortTable, id(2), "tag", "*=", 2), notSupported},
		"mutated scalar":          {mutateOp(switchTable, id(1), "name", "insert", "x"), syntaxError},
		"UUID in use":             {insertAs(switchTable, id(1), obj{"name": "x"}), duplicateUUID},
		"UUID name in use":        {insertOp(switchTable, "first", obj{"name": "x"}), duplicateUUIDName},
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := seeded(t)
			before := db.Dump()
			results, err := db.Transact(t.Context(), insertOp(routerTable, "first", obj{"name": "r"}), tc.op, selectOp(switchTable, nil))
			require.NoError(t, err)
			require.Len(t, results, 3)
			assert.Empty(t, results[0].Error)
			assert.Equal(t, string(tc.want), results[1].Error, results[1].Details)
			assert.Zero(t, results[2])
			assert.Equal(t, before, db.Dump())
		})
	}
}

func TestFailedCommitIsOneExtraResult(t *testing.T) {
	for name, tc := range map[string]struct {
		op   op
		want errorTag
	}{
		"dangling reference":   {mutateOp(switchTable, id(1), "ports", "insert", id(9)), integrityViolation},
		"undefined named UUID": {mutateOp(switchTable, id(1), "ports", "insert", ovsdb.UUID{GoUUID: "nobody"}), integrityViolation},
		"deleted while in use": {deleteOp(switchPortTable, id(2)), integrityViolation},
		"duplicate name":       {insertOp(portGroupTable, "", obj{"name": "pg"}), constraintViolation},
		"second NB_Global":     {insertOp(globalTable, "", obj{"name": "x"}), constraintViolation},
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := seeded(t)
			before := db.Dump()
			results, err := db.Transact(t.Context(), tc.op)
			require.NoError(t, err)
			require.Len(t, results, 2)
			assert.Empty(t, results[0].Error)
			assert.Equal(t, string(tc.want), results[1].Error)
			assert.Equal(t, before, db.Dump())
		})
	}
}

func TestUnsendableTransactionIsAGoError(t *testing.T) {
	db, c := seeded(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	before := db.Dump()

	_, err := db.Transact(cancelled, deleteOp(switchTable, id(1)))
	require.ErrorIs(t, err, context.Canceled)
	_, err = db.Transact(t.Context(), updateOp(switchTable, id(1), obj{"name": func() {}}))
	require.ErrorContains(t, err, "encoding operations")
	_, err = db.Transact(t.Context(), updateOp(switchTable, id(1), obj{"name": "a\\\x00"}))
	require.ErrorContains(t, err, "NUL")
	assert.Equal(t, before, db.Dump())

	c.Switch(`\u0000`)
	assert.Len(t, c.named(switchTable, `\u0000`), 1, "the text of an escape is no NUL")
}

func TestResultsLookAsTheyDoOnTheWire(t *testing.T) {
	_, c := seeded(t)
	c.Switch("sw")
	results := c.transact(
		selectOp(switchPortTable, []string{"tag", "enabled", "addresses", "options"}),
		selectOp(portGroupTable, []string{"ports"}),
		selectOp(switchTable, []string{"name"}),
		selectOp(switchTable, []string{"name", "_uuid"}),
	)
	assert.Equal(t, []obj{{"tag": 7.0, "enabled": true, "addresses": wireSet(nil), "options": wireMap(nil)}}, results[0].Rows)
	assert.Equal(t, []obj{{"ports": id(2)}}, results[1].Rows)
	assert.Len(t, results[2].Rows, 1, "equal rows are merged")
	assert.Len(t, results[3].Rows, 2)
}

func TestMapMutations(t *testing.T) {
	for name, tc := range map[string]struct {
		mutator ovsdb.Mutator
		value   any
		want    kv
	}{
		"insert never overwrites": {"insert", wireMap(kv{"a": "new", "c": "3"}), kv{"a": "1", "b": "2", "c": "3"}},
		"delete by key":           {"delete", set("a", "z"), kv{"b": "2"}},
		"delete by pair":          {"delete", wireMap(kv{"a": "other", "b": "2"}), kv{"a": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, c := seeded(t)
			c.transact(mutateOp(switchTable, id(1), "external_ids", tc.mutator, tc.value))
			assert.Equal(t, wireMap(tc.want), c.query(switchTable, "external_ids")[0]["external_ids"])
		})
	}
}

func TestGarbageIsCollectedAndWeakReferencesCleared(t *testing.T) {
	_, c := seeded(t)
	c.transact(deleteOp(switchTable, id(1)))
	assert.Empty(t, c.query(switchPortTable, "name"))
	assert.Equal(t, wireSet(nil), c.query(portGroupTable, "ports")[0]["ports"])

	c.Router("r1", "203.0.113.10/24")
	require.Len(t, c.query(gatewayChassisTable, "name"), 1)
	c.transact(deleteOp(routerTable, c.find(routerTable, "r1")))
	assert.Empty(t, c.query(gatewayChassisTable, "name"), "collection cascades")
}

func TestCollectedRowGivesUpItsName(t *testing.T) {
	_, c := seeded(t)
	results := c.transact(
		updateOp(switchTable, id(1), obj{"ports": ovsdb.UUID{GoUUID: "later"}}),
		insertOp(switchPortTable, "later", obj{"name": "p"}),
	)
	assert.Equal(t, results[1].UUID, c.find(switchPortTable, "p"))
}

func TestStatsCountOnlyChangesAsWrites(t *testing.T) {
	db, c := seeded(t)
	c.transact(guard(func(*op) {}))
	c.transact(updateOp(switchTable, id(1), obj{"name": "sw"}))
	c.transact(insertOp(switchPortTable, "", obj{"name": "garbage"}))
	db.SetVersion("25.03.0")
	assert.Equal(t, Stats{Transactions: 4, Writes: 1}, db.Stats())
}

func TestDump(t *testing.T) {
	db := NewEmpty()
	assert.Empty(t, db.Dump())
	NewCloud(t, db).transact(
		insertAs(switchTable, id(1), obj{"name": "a\nb", "ports": id(2), "other_config": wireMap(kv{"y": "2", "x": ""})}),
		insertAs(switchPortTable, id(2), obj{"name": "", "enabled": false, "peer": ""}),
	)
	assert.Equal(t, `Logical_Switch 00000000-0000-4000-8000-000000000001 name="a\nb" other_config={"x":"" "y":"2"} ports={00000000-0000-4000-8000-000000000002}
Logical_Switch_Port 00000000-0000-4000-8000-000000000002 enabled=false peer=""
`, db.Dump())

	one, other := New(), New()
	smallCloud(t, one)
	smallCloud(t, other)
	assert.Equal(t, one.Dump(), other.Dump(), "generated UUIDs repeat from run to run")
}

func TestSetVersion(t *testing.T) {
	db := New()
	assert.Contains(t, db.Dump(), `"northd_internal_version":"26.03.2-`)
	db.SetVersion("25.03.0")
	assert.Contains(t, db.Dump(), `"northd_internal_version":"25.03.0-`)
	db.SetVersion("")
	assert.Regexp(t, `^NB_Global \S+\n$`, db.Dump())
}

func TestFaults(t *testing.T) {
	errInjected := errors.New("injected")
	write := func(t *testing.T, db *DB, guards ...op) error {
		t.Helper()
		_, err := db.Transact(t.Context(), append(guards, insertOp(routerTable, "", obj{"name": "r"}))...)
		return err
	}

	t.Run("fail before commit", func(t *testing.T) {
		db, c := seeded(t)
		db.FailBeforeCommit(errInjected)
		assert.Empty(t, c.named(routerTable, "r"), "a read does not meet the fault")
		require.ErrorIs(t, write(t, db), errInjected)
		assert.Empty(t, c.named(routerTable, "r"))
		assert.NoError(t, write(t, db))
	})
	t.Run("a reply is lost only with a commit", func(t *testing.T) {
		db, c := seeded(t)
		db.LoseReply(errInjected)
		require.NoError(t, write(t, db, guard(func(o *op) { o.Until = "!=" })))
		require.ErrorIs(t, write(t, db), errInjected)
		assert.Len(t, c.named(routerTable, "r"), 1)
		assert.NoError(t, write(t, db))
	})
	t.Run("the other writer goes before the guards", func(t *testing.T) {
		db, c := seeded(t)
		db.BeforeCommit(func() { c.DeleteSwitch("sw") })
		require.NoError(t, write(t, db, guard(func(*op) {})))
		assert.Empty(t, c.named(routerTable, "r"))
	})
	t.Run("the other writer meets no fault", func(t *testing.T) {
		db, c := seeded(t)
		db.BeforeCommit(func() { c.Switch("other") })
		db.FailBeforeCommit(errInjected)
		require.ErrorIs(t, write(t, db), errInjected)
		assert.Len(t, c.named(switchTable, "other"), 1)
	})
	t.Run("the other writer can come again", func(t *testing.T) {
		db, c := seeded(t)
		var rival func()
		rival = func() {
			c.Switch("other")
			db.BeforeCommit(rival)
		}
		db.BeforeCommit(rival)
		require.NoError(t, write(t, db))
		require.NoError(t, write(t, db))
		assert.Len(t, c.named(switchTable, "other"), 2)
	})
	t.Run("cleared", func(t *testing.T) {
		db, _ := seeded(t)
		db.FailBeforeCommit(errInjected)
		db.LoseReply(errInjected)
		db.BeforeCommit(func() { t.Error("the hook ran") })
		db.ClearFaults()
		assert.NoError(t, write(t, db))
	})
}

func TestConcurrentUse(t *testing.T) {
	const writers = 16
	db := New()
	c := smallCloud(t, db)
	link(c, "bgp", "net1")
	before, net1 := len(db.Routes("bgp")), c.find(switchTable, "net1")

	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			port := obj{"name": fmt.Sprint("p", i), "addresses": fmt.Sprint("0a:00:00:00:00:01 10.0.1.", 100+i)}
			_, err := db.Transact(t.Context(), adopt(switchTable, net1, "ports", switchPortTable, port)...)
			assert.NoError(t, err)
			assert.Contains(t, db.Routes("bgp"), prefixes(t, fmt.Sprint("10.0.1.", 100+i))[0])
		})
	}
	wg.Wait()
	assert.Len(t, db.Routes("bgp"), before+writers)
}

// BenchmarkAddRoute adds and removes one route on a router that has 10,000.
func BenchmarkAddRoute(b *testing.B) {
	const routes = 10_000
	c := NewCloud(b, New())
	var (
		load ops
		refs ovsdb.OvsSet
	)
	for i := range routes {
		load = append(load, insertAs(routeTable, id(i), obj{"nexthop": "discard"}))
		refs.GoSet = append(refs.GoSet, id(i))
	}
	c.transact(append(load, insertAs(routerTable, id(0), obj{"static_routes": refs}))...)
	for b.Loop() {
		added := c.transact(adopt(routerTable, id(0), "static_routes", routeTable, obj{"nexthop": "discard"})...)[0].UUID
		c.transact(mutateOp(routerTable, id(0), "static_routes", ovsdb.MutateOperationDelete, added))
	}
}
