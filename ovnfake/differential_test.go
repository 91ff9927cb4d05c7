package ovnfake

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// TestTransactionsAgreeWithOVSDBServer sends the same random transactions, valid
// and not, to both databases, and compares every result and the rows left behind.
func TestTransactionsAgreeWithOVSDBServer(t *testing.T) {
	const seeds, transactions = 3, 2000
	outcomes := map[errorTag]int{}
	for seed := range uint64(seeds) {
		server := lab.Start(t, lab.Options{NoNorthd: true}).Client(t)
		g := newGenerator(seed, server.Schema())
		db := NewEmpty()
		lab.Transact(t, server, op{Op: ovsdb.OperationDelete, Table: globalTable, Where: []ovsdb.Condition{cond("nb_cfg", ">=", 0)}})

		for i := range transactions {
			txn := g.transaction()
			want, got := outcome(t, server, txn), outcome(t, db, txn)
			if !assert.Equal(t, want, got, "seed %d, transaction %d", seed, i) {
				text, err := json.Marshal(txn)
				require.NoError(t, err)
				t.Fatalf("the transaction: %s", text)
			}
			outcomes[want.failure]++
			if i%10 == 9 {
				require.Equal(t, outcome(t, server, g.selectAll()), outcome(t, db, g.selectAll()), "seed %d, rows after transaction %d", seed, i)
			}
		}
	}
	t.Log(outcomes)
	for _, tag := range []errorTag{
		"", syntaxError, unknownColumn, unknownFunction, unknownMutator, constraintViolation,
		integrityViolation, duplicateUUID, duplicateUUIDName, timedOut, otherError,
	} {
		assert.NotZero(t, outcomes[tag], "no transaction ended in %q", tag)
	}
}

// A summary is the results of a transaction, less their details and the order of rows.
type summary struct {
	results []string
	failure errorTag
}

func outcome(t *testing.T, nb Transactor, txn ops) summary {
	t.Helper()
	results, err := nb.Transact(t.Context(), txn...)
	require.NoError(t, err)
	var s summary
	for _, r := range results {
		rows := make([]string, len(r.Rows))
		for i, row := range r.Rows {
			rows[i] = fmt.Sprintf("%#v", row)
		}
		slices.Sort(rows)
		s.results = append(s.results, fmt.Sprintf("error=%q count=%d uuid=%v rows=%s", r.Error, r.Count, r.UUID, strings.Join(rows, "\n")))
		s.failure += errorTag(r.Error)
	}
	return s
}

// A generator makes operations from few values, so that they often collide.
type generator struct {
	*rand.Rand
	columns map[string][]string // those that the server has too, by table
	tables  []string
	serial  int
	server  ovsdb.DatabaseSchema
	made    map[string][]ovsdb.UUID // the rows that it has tried to insert, by table
}

func newGenerator(seed uint64, server ovsdb.DatabaseSchema) *generator {
	g := &generator{
		Rand: rand.New(rand.NewPCG(seed, 0)), server: server,
		columns: map[string][]string{}, made: map[string][]ovsdb.UUID{},
	}
	for name, t := range schema {
		for _, column := range slices.Sorted(maps.Keys(t.columns)) {
			if server.Table(name) != nil && server.Table(name).Column(column) != nil {
				g.columns[name] = append(g.columns[name], column)
			}
		}
	}
	g.tables = slices.Sorted(maps.Keys(g.columns))
	return g
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) selectAll() ops {
	var all ops
	for _, table := range g.tables {
		all = append(all, selectOp(table, g.columns[table]))
	}
	return all
}

func (g *generator) transaction() ops {
	var txn ops
	for range 1 + g.IntN(3) {
		table := pick(g, g.tables...)
		if g.oneIn(3) {
			txn = append(txn, g.family(table)...)
		} else {
			txn = append(txn, g.operation(table))
		}
	}
	return txn
}

// family inserts a row and, before it, rows for it to refer to.
func (g *generator) family(table string) ops {
	var children ops
	parent := g.insert(table)
	for _, name := range g.columns[table] {
		if c := schema[table].columns[name]; c.target != "" && g.oneIn(2) {
			children = append(children, g.family(c.target)...)
			child := &children[len(children)-1]
			parent.Row[name] = ovsdb.UUID{GoUUID: child.UUID}
			if g.oneIn(3) {
				child.UUIDName = fmt.Sprint("row", g.IntN(5))
				parent.Row[name] = ovsdb.UUID{GoUUID: child.UUIDName}
			}
		}
	}
	return append(children, parent)
}

func (g *generator) insert(table string) op {
	g.serial++
	uuid := id(g.serial)
	if g.oneIn(30) {
		uuid = g.uuid(table)
	}
	r := g.row(table, g.column(table))
	for _, name := range g.columns[table] {
		switch c := schema[table].columns[name]; {
		case r[name] != nil: // the only value that may be bad: of two, the server reports either
		case c.enum != nil && c.isScalar() && !g.oneIn(20):
			r[name] = g.choice(table, c)
		case c.kind == integerAtom && c.isScalar() && c.low > 0:
			r[name] = 1 + g.IntN(9)
		case name == "name" && !g.oneIn(5):
			r[name] = fmt.Sprint("name", g.serial)
		}
	}
	g.made[table] = append(g.made[table], uuid)
	return insertAs(table, uuid, r)
}

func (g *generator) operation(table string) op {
	name := g.column(table)
	o := op{Table: table, Where: g.where(table)}
	switch o.Op = pick(g, "select", "wait", "update", "mutate", "mutate", "delete"); o.Op {
	case "select":
		o.Columns = []string{name, g.column(table)}
	case "wait":
		o.Timeout, o.Columns, o.Until = new(int), []string{name}, pick(g, "==", "!=", "!=")
		o.Rows = []obj{pick(g, obj{}, g.row(table, name))}
	case "update":
		o.Row = g.row(table, name)
	case "mutate":
		o.Mutations = []ovsdb.Mutation{g.mutation(table), g.mutation(table)}[g.IntN(2):]
	}
	if g.oneIn(15) {
		pick(g,
			func() { o.Op = "upsert" },
			func() { o.Where = nil },
			func() { o.Until = "<" },
			func() { o.UUIDName = "stray" },
			func() { o.Row, o.Rows, o.Mutations = nil, nil, nil },
			func() { o.Where = append(o.Where, cond("colour", "==", "red")) },
			func() { o.Where = append(o.Where, cond(name, "like", "a")) },
			func() { o.Mutations = append(o.Mutations, ovsdb.Mutation{Column: name, Mutator: "append", Value: "a"}) },
		)()
	}
	return o
}

func (g *generator) column(table string) string { return pick(g, g.columns[table]...) }

func (g *generator) row(table, name string) obj {
	return obj{name: g.value(table, schema[table].columns[name])}
}

func (g *generator) where(table string) []ovsdb.Condition {
	name := g.column(table)
	c := schema[table].columns[name]
	function := pick[ovsdb.ConditionFunction](g, "==", "!=", "!=", "includes", "excludes")
	if c.kind == integerAtom && g.oneIn(2) || g.oneIn(40) {
		function = pick[ovsdb.ConditionFunction](g, "<", "<=", ">", ">=")
	}
	byUUID, byValue := is(g.uuid(table)), cond(name, function, g.value(table, c))
	return pick(g, []ovsdb.Condition{byUUID}, []ovsdb.Condition{byValue}, []ovsdb.Condition{byValue, byUUID})
}

func (g *generator) mutation(table string) ovsdb.Mutation {
	for {
		name := g.column(table)
		c := schema[table].columns[name]
		m := ovsdb.Mutation{Column: name, Mutator: pick[ovsdb.Mutator](g, "insert", "insert", "delete")}
		switch {
		case c.kind == integerAtom && g.oneIn(2) || g.oneIn(40):
			m.Mutator = pick[ovsdb.Mutator](g, "+=", "-=")
		case c.isScalar() && !g.oneIn(20):
			continue
		case c.isMap() && m.Mutator == "delete" && g.oneIn(2):
			c = setOf(text)
		}
		m.Value = g.value(table, c)
		return m
	}
}

// value returns a value for a column, and now and then one of any shape.
func (g *generator) value(table string, c column) any {
	if g.oneIn(30) {
		c = pick(g, text, boolean, integer, dict, setOf(text), setOf(rowID))
	}
	switch {
	case c.isMap() && c.enum != nil:
		return ovsdb.OvsMap{GoMap: map[any]any{g.atom(table, c): g.atom(table, *c.values)}}
	case c.isMap():
		m := kv{}
		for range g.IntN(3) {
			m[pick(g, "a", "b", "c")] = pick(g, "", "1")
		}
		return wireMap(m)
	case c.isScalar():
		return g.atom(table, c)
	}
	var members []any
	for range g.IntN(min(c.max, 2) + 1) {
		members = append(members, g.atom(table, c))
	}
	return set(members...)
}

func (g *generator) atom(table string, c column) any {
	switch {
	case c.kind == booleanAtom:
		return g.oneIn(2)
	case c.kind == integerAtom && g.oneIn(8) && c.high < 1<<50:
		return pick(g, c.low-1, c.low, c.high, c.high+1)
	case c.kind == integerAtom:
		return 1 + g.IntN(3)
	case c.kind == uuidAtom && c.target != "":
		return g.uuid(c.target)
	case c.kind == uuidAtom:
		return g.uuid(table)
	case c.maxLength > 0 && g.oneIn(3):
		return strings.Repeat("é", c.maxLength+g.IntN(2))
	case c.enum != nil && !g.oneIn(20):
		return g.choice(table, c)
	default:
		return pick(g, "", "a", "b", "c", "\"é\n<")
	}
}

// choice returns a member of an enumeration. It avoids those that an older server lacks.
func (g *generator) choice(table string, c column) string {
	var known []any
	for _, theirs := range g.server.Table(table).Columns {
		known = append(known, theirs.TypeObj.Key.Enum...)
	}
	return pick(g, slices.DeleteFunc(slices.Clone(c.enum), func(s string) bool { return !slices.Contains(known, any(s)) })...)
}

// uuid returns one of the latest rows of a table, which may well not exist.
func (g *generator) uuid(table string) ovsdb.UUID {
	made := g.made[table]
	if len(made) == 0 {
		return id(0)
	}
	return pick(g, made[max(0, len(made)-4):]...)
}
