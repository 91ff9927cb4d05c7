package ovnfake

import "math"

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
	values   *column // of a map, whose keys the other fields describe; nil for a set

	enum      []string // strings; nil allows any
	maxLength int      // strings; 0 allows any
	low, high int64    // integers
	target    string   // UUIDs: the table referred to
	weak      bool
}

func (c column) isScalar() bool { return c.min == 1 && c.max == 1 }

func (c column) isMap() bool { return c.values != nil }

// zero returns the value of a column that an insert leaves out.
func (c column) zero() datum {
	if c.min == 0 {
		return nil
	}
	return scalar([...]string{stringAtom: "", integerAtom: "0", booleanAtom: "false", uuidAtom: zeroUUID}[c.kind])
}

var (
	text     = column{kind: stringAtom, min: 1, max: 1}
	boolean  = column{kind: booleanAtom, min: 1, max: 1}
	rowID    = column{kind: uuidAtom, min: 1, max: 1}
	dict     = mapOf(text, text)
	integer  = between(math.MinInt64, math.MaxInt64)
	positive = between(1, math.MaxInt64)
	priority = between(0, 32767)
	smallID  = between(1, 255)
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

func oneOrMore(c column) column {
	c.max = unlimited
	return c
}

func mapOf(keys, values column) column {
	keys.values = &values
	return setOf(keys)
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

	noExternalIDs bool
}

// newSchema indexes tables by name, and adds the columns that they have in common.
func newSchema(tables []*table) map[string]*table {
	byName := make(map[string]*table, len(tables))
	for _, t := range tables {
		t.columns[uuidColumn] = rowID
		if !t.noExternalIDs {
			t.columns["external_ids"] = dict
		}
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
