package ovnfake

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// This file writes the schema in the notation of RFC 7047, section 3.2.

// Schema returns the schema of every [DB], which has the tables and columns of
// OVN 26.03's Northbound database. Each call returns a new value.
func Schema() ovsdb.DatabaseSchema {
	tables := object{}
	for name, t := range schema {
		tables[name] = t.notation()
	}
	var s ovsdb.DatabaseSchema
	data, err := json.Marshal(object{"name": "OVN_Northbound", "version": "7.18.0", "tables": tables})
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil {
		panic(fmt.Sprintf("ovnfake: the schema has no notation: %v", err))
	}
	return s
}

// An object is a JSON object.
type object = map[string]any

func (t *table) notation() object {
	types := object{}
	for name, c := range t.columns {
		if name != uuidColumn {
			types[name] = object{"type": c.notation()}
		}
	}
	var indexes [][]string
	if t.uniqueName {
		indexes = append(indexes, []string{"name"})
	}
	if t.uniqueBy != nil {
		indexes = append(indexes, t.uniqueBy)
	}
	return object{"columns": types, "indexes": indexes, "isRoot": t.root}
}

func (c column) notation() object {
	o := object{"key": c.atomNotation(), "min": c.min, "max": c.max}
	if c.max == unlimited {
		o["max"] = "unlimited"
	}
	if c.isMap() {
		o["value"] = c.values.atomNotation()
	}
	return o
}

func (c column) atomNotation() object {
	o := object{"type": [...]string{stringAtom: "string", integerAtom: "integer", booleanAtom: "boolean", uuidAtom: "uuid"}[c.kind]}
	if c.enum != nil {
		o["enum"] = []any{"set", c.enum}
	}
	if c.maxLength > 0 {
		o["maxLength"] = c.maxLength
	}
	if c.kind == integerAtom && c.low > math.MinInt64 {
		o["minInteger"] = c.low
	}
	if c.kind == integerAtom && c.high < math.MaxInt64 {
		o["maxInteger"] = c.high
	}
	if c.target != "" {
		o["refTable"] = c.target
	}
	if c.weak {
		o["refType"] = "weak"
	}
	return o
}
