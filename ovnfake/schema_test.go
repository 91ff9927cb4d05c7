package ovnfake

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// An older OVN has a part of the schema, and 26.03 has exactly all of it.
func TestSchemaIsOVNs(t *testing.T) {
	theirs, ours := lab.Start(t, lab.Options{NoNorthd: true}).Client(t).Schema(), Schema()
	got, want := schemaFacts(ours), schemaFacts(theirs)
	switch order := slices.Compare(schemaVersion(t, theirs), schemaVersion(t, ours)); {
	case order < 0:
		assert.Empty(t, missingFrom(got, want))
	case order > 0:
		assert.Empty(t, missingFrom(want, got))
	default:
		assert.Equal(t, want, got)
	}
}

func schemaVersion(t *testing.T, s ovsdb.DatabaseSchema) []int {
	v := make([]int, 3)
	_, err := fmt.Sscanf(s.Version, "%d.%d.%d", &v[0], &v[1], &v[2])
	assert.NoError(t, err)
	return v
}

func missingFrom(have, want []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(fact string) bool { return slices.Contains(have, fact) })
}

// schemaFacts lists what a schema says, so that a later release only adds lines.
func schemaFacts(s ovsdb.DatabaseSchema) []string {
	facts := map[string]bool{}
	add := func(words ...any) { facts[fmt.Sprintln(words...)] = true }
	for name, table := range s.Tables {
		add(name, "root", table.IsRoot, "indexes", slices.SortedFunc(slices.Values(table.Indexes), slices.Compare))
		for column, c := range table.Columns {
			add(name, column, "holds", c.TypeObj.Min(), "to", c.TypeObj.Max())
			for role, atom := range map[string]*ovsdb.BaseType{"key": c.TypeObj.Key, "value": c.TypeObj.Value} {
				if atom == nil {
					continue
				}
				// Each of these fails for an atom of another type, which then has the zero value.
				low, _ := atom.MinInteger()
				high, _ := atom.MaxInteger()
				length, _ := atom.MaxLength()
				target, _ := atom.RefTable()
				strength, _ := atom.RefType()
				add(name, column, role, atom.Type, low, high, length, target, strength)
				for _, choice := range atom.Enum {
					add(name, column, role, "may be", choice)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(facts))
}
