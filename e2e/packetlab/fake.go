package packetlab

import (
	"maps"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// Fake returns a fake that holds the same rows as the lab's Northbound database
// does now, and so also reports the same OVN version.
func (s *Site) Fake(t testing.TB) *ovnfake.DB {
	t.Helper()
	var selects, inserts []ovsdb.Operation
	for table := range s.nb.Schema().Tables {
		selects = append(selects, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})
	}
	for i, result := range lab.Transact(t, s.nb, selects...) {
		for _, row := range wire.Rows(result) {
			uuid := row.UUID()
			// The fake rejects what it does not model, so only empty columns are left out.
			maps.DeleteFunc(row, func(column string, value any) bool { return column[0] == '_' || empty(value) })
			inserts = append(inserts, wire.Insert(selects[i].Table, uuid, ovsdb.Row(row)))
		}
	}
	fake := ovnfake.NewEmpty()
	lab.Transact(t, fake, inserts...)
	return fake
}

func empty(value any) bool {
	switch v := value.(type) {
	case ovsdb.OvsSet:
		return len(v.GoSet) == 0
	case ovsdb.OvsMap:
		return len(v.GoMap) == 0
	}
	return false
}
