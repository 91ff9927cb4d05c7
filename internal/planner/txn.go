package planner

import (
	"maps"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// rowKind is one of the three kinds of row that a leak has.
type rowKind struct {
	noun, table         string
	parentTable, column string // where it is referred to
	name                func(router, sw string) string
	columns             func(router, sw string) ovsdb.Row
}

var (
	routeRows      = &rowKind{"route", wire.StaticRoute, wire.Router, "static_routes", nil, nil}
	routerPortRows = &rowKind{"router port", wire.RouterPort, wire.Router, "ports", routerPortName, routerPortColumns}
	switchPortRows = &rowKind{"switch port", wire.SwitchPort, wire.Switch, "ports", switchPortName, switchPortColumns}
)

// txn gathers a transaction. Changes to one parent's set become one operation,
// since the server copies the whole set for each.
type txn struct {
	guards, nameGuards []ovsdb.Operation
	inserts, edits     []ovsdb.Operation
	sets               []*set
	setOf              map[setKey]*set
	guardedSwitches    map[string]bool
	editedPorts        map[string]bool

	reliedOn map[string]string // in the ledger, which people can edit too
	keys     map[string]string // to write to it
	dropped  []string          // to remove from it
}

type setKey struct {
	kind   *rowKind
	parent string
}

// set is a parent's references to rows of one kind.
type set struct {
	setKey
	add, remove, keep []string
}

func newTxn() txn {
	return txn{
		setOf: map[setKey]*set{}, guardedSwitches: map[string]bool{}, editedPorts: map[string]bool{},
		reliedOn: map[string]string{}, keys: map[string]string{},
	}
}

func (t *txn) set(kind *rowKind, parent string) *set {
	key := setKey{kind, parent}
	s := t.setOf[key]
	if s == nil {
		s = &set{setKey: key}
		t.setOf[key], t.sets = s, append(t.sets, s)
	}
	return s
}

func (t *txn) insert(kind *rowKind, r row, columns ovsdb.Row) {
	t.inserts = append(t.inserts, wire.Insert(kind.table, r.uuid, columns))
	s := t.set(kind, r.parent)
	s.add = append(s.add, r.uuid)
}

// unlink deletes a row, while it is still ours, by dropping the reference to it.
func (t *txn) unlink(kind *rowKind, r row, router string) {
	t.guards = append(t.guards, wire.Exists(kind.table, r.uuid, marked(router)))
	if r.parent == "" {
		ref := wire.Refs(r.uuid)
		t.edits = append(t.edits, wire.Mutate(kind.parentTable, wire.Includes(kind.column, ref), wire.Remove(kind.column, ref)))
		return
	}
	s := t.set(kind, r.parent)
	s.remove = append(s.remove, r.uuid)
}

func (t *txn) setKey(table, uuid, column, key, value string) {
	t.edits = append(t.edits, wire.Mutate(table, wire.Is(uuid), wire.Remove(column, wire.Set(key)), wire.Add(column, wire.Pair(key, value))))
}

func (t *txn) rowWrites() []ovsdb.Operation {
	ops := slices.Concat(t.edits, t.inserts)
	for _, s := range t.sets {
		var mutations []ovsdb.Mutation
		if len(s.remove) > 0 {
			mutations = append(mutations, wire.Remove(s.kind.column, wire.Refs(s.remove...)))
		}
		if len(s.add) > 0 {
			mutations = append(mutations, wire.Add(s.kind.column, wire.Refs(s.add...)))
		}
		if len(mutations) > 0 {
			ops = append(ops, wire.Mutate(s.kind.parentTable, wire.Is(s.parent), mutations...))
		}
	}
	return ops
}

// ledgerWrites stores the keys under a new revision, creating the ledger if
// need be. One that was lost comes back without settings, so that it stays lost
// until they are configured, even when its last route goes.
func (p *differ) ledgerWrites() []ovsdb.Operation {
	l := &p.next.ledger
	l.revision, l.unsealed = wire.NewUUID(), nil
	p.keys[ledger.KeyRevision] = l.revision
	if l.uuid != "" {
		replaced := append(slices.Sorted(maps.Keys(p.keys)), p.dropped...)
		return []ovsdb.Operation{wire.Mutate(wire.AddressSet, wire.Is(l.uuid),
			wire.Remove("external_ids", wire.Set(replaced...)), wire.Add("external_ids", wire.Map(p.keys)))}
	}
	l.uuid, p.keys[ledger.KeyVersion] = wire.NewUUID(), ledger.Version
	if !l.lost {
		l.settings = ledger.EncodeSettings(p.next.domain.Settings, "")
		p.keys[ledger.KeySettings] = l.settings
	}
	for _, id := range p.next.records.Keys() {
		if copied := *p.next.record(id); !copied.stored {
			copied.stored, p.keys[ledger.LeakPrefix+id] = true, copied.text
			p.next.records.Set(id, &copied)
		}
	}
	return []ovsdb.Operation{wire.Insert(wire.AddressSet, l.uuid, ovsdb.Row{"name": ledger.Name(p.next.name), "external_ids": wire.Map(p.keys)})}
}
