// Package nb holds rows of the Northbound database, and answers questions about
// them. It does no I/O.
//
// A [Query] asks for the rows, and [Load] makes a [Snapshot] of the answer. A
// snapshot never changes. [Snapshot.With], for a plan's writes, and [Snapshot.Follow],
// for a monitor's updates, return another that shares its memory. So following a
// change costs about as much as the change is large.
//
// Every [Row] has the same form, which lets package diff compare and write any
// of them. Types such as [Router] and [Route] wrap a row to give its columns
// their meaning. A row that is absent is nil, and reads as empty, as does a
// column that the query did not select. So a question can follow several
// references and check only its final answer.
//
// A snapshot is taken for one BGP router. A row is "ours" if it has the mark that
// ovnleak puts on the rows that it makes for that router, and otherwise "theirs".
// The rows of a base count as theirs, since leaks rest on them as on anyone's router.
package nb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Snapshot is a set of rows, indexed. It is safe for concurrent use.
type Snapshot struct {
	copying sync.Mutex // to copy a B-tree is to write to it
	rows    *btree.Map[string, *Row]
	entries *btree.BTreeG[entry]
	bgp     BGPRouter
	vmPorts *Snapshot // what a monitor of VMs' ports has delivered, or nil
}

// An index finds rows by a key. All indexes share one tree of entries.
type index uint8

const (
	byName      index = iota // the row's name
	byChild                  // the UUID of a row that it holds, such as a router's port
	byPeer                   // for a switch port, the name of the router port that it faces
	byAddress                // for a router port, one of its addresses
	byPrefix                 // for a route, its prefix
	byTheirText              // for a route of theirs, its prefix as it is written
	byNextHop                // for a route of theirs that is not a default route, its next hop
	bySubnet                 // for a route of ours, the ID of its subnet
	inTable                  // for a row of ours, and for NB_Global, its table
	theirsOn                 // for a router port or route of theirs, its router's UUID
	byNeutronID              // for DHCP options and a router port, the ID of a subnet or network that Neutron notes on it
	localnetOn               // for a localnet port, its switch's UUID
	byPhysical               // for a localnet port, its physical network
	byPort                   // for a BFD session, the name of its router port
	inBase                   // for a row of the base, ""
)

type entry struct {
	index     index
	key, uuid string
}

func (a entry) less(b entry) bool {
	if a.index != b.index {
		return a.index < b.index
	}
	return cmp.Or(strings.Compare(a.key, b.key), strings.Compare(a.uuid, b.uuid)) < 0
}

// Empty returns a snapshot for a BGP router that has no rows.
func Empty(router string) *Snapshot {
	return &Snapshot{
		rows:    new(btree.Map[string, *Row]),
		entries: btree.NewBTreeGOptions(entry.less, btree.Options{NoLocks: true}),
		bgp:     BGPRouter{Name: router},
	}
}

// Load makes a snapshot for a BGP router from a query and its results.
func Load(router string, query []ovsdb.Operation, results []ovsdb.OperationResult) (*Snapshot, error) {
	return Empty(router).Extend(query, results)
}

// Extend returns s with the rows and columns that a further query has read.
func (s *Snapshot) Extend(query []ovsdb.Operation, results []ovsdb.OperationResult) (*Snapshot, error) {
	if err := wire.Check(len(query), results); err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	next, decoder := s.copy(), newDecoder(true)
	for i, op := range query {
		for _, selected := range wire.Rows(results[i]) {
			row := decoder.selected(next.Row(selected.UUID()), op, selected)
			next.replace(row.uuid, row)
		}
	}
	next.bgp = next.findBGPRouter()
	return next, nil
}

// With returns s after a change, which gives rows by UUID. Nil deletes a row.
func (s *Snapshot) With(change map[string]*Row) *Snapshot {
	next := s.copy()
	for uuid, row := range change {
		next.replace(uuid, row)
	}
	next.bgp = next.findBGPRouter()
	return next
}

func (s *Snapshot) copy() *Snapshot {
	s.copying.Lock()
	defer s.copying.Unlock()
	return &Snapshot{rows: s.rows.Copy(), entries: s.entries.Copy(), bgp: s.bgp, vmPorts: s.vmPorts}
}

// replace stores or deletes a row. Some of a row's entries depend on its parent,
// so the children that it gains or loses are indexed again too.
func (s *Snapshot) replace(uuid string, row *Row) {
	old := s.ownRow(uuid)
	for _, column := range childColumns {
		for child, gained := range old.Get(column).changes(row.Get(column)) {
			s.indexRow(child, false)
			s.setEntry(entry{byChild, child, uuid}, gained)
			s.indexRow(child, true)
		}
	}
	s.indexRow(uuid, false)
	if row == nil {
		s.rows.Delete(uuid)
	} else {
		s.rows.Set(uuid, row)
	}
	s.indexRow(uuid, true)
}

func (s *Snapshot) setEntry(e entry, present bool) {
	if present {
		s.entries.Set(e)
	} else {
		s.entries.Delete(e)
	}
}

// indexRow adds or removes the entries that lead to a row.
func (s *Snapshot) indexRow(uuid string, present bool) {
	row := s.ownRow(uuid)
	if row == nil {
		return
	}
	set := func(index index, key string) { s.setEntry(entry{index, key, uuid}, present) }
	setUnderParents := func(index index) {
		for _, parent := range s.uuids(byChild, uuid) {
			set(index, parent)
		}
	}
	if name := row.Name(); name != "" {
		set(byName, name)
	}
	ours := s.IsOurs(row)
	if ours || row.table == wire.Global {
		set(inTable, row.table)
	}
	if s.InBase(row) {
		set(inBase, "")
	}
	switch port := (SwitchPort{row}); {
	case row.table == wire.BFD:
		set(byPort, row.Text("logical_port"))
	case row.table == wire.StaticRoute:
		set(byPrefix, Route{row}.Prefix().String())
		if ours {
			set(bySubnet, row.ExternalID(ledger.MarkSubnet))
		} else {
			set(byTheirText, row.Text("ip_prefix"))
			setUnderParents(theirsOn)
			if route := (Route{row}); route.Prefix().Bits() > 0 {
				set(byNextHop, route.NextHop().String())
			}
		}
	case row.table == wire.RouterPort && !ours:
		for _, network := range (RouterPort{row}).Networks() {
			set(byAddress, network.Addr().String())
		}
		for id := range strings.FieldsSeq(row.ExternalID("neutron:subnet_ids")) {
			set(byNeutronID, id)
		}
		setUnderParents(theirsOn)
	case row.table == wire.DHCP:
		set(byNeutronID, row.ExternalID("subnet_id"))
		set(byNeutronID, row.ExternalID("neutron:network_id"))
	case row.table == wire.SwitchPort && port.Type() == "router":
		set(byPeer, port.Option(OptRouterPort))
	case row.table == wire.SwitchPort && port.Type() == "localnet":
		setUnderParents(localnetOn)
		set(byPhysical, port.Option("network_name"))
	}
}

func (s *Snapshot) uuids(index index, key string) (uuids []string) {
	s.entries.Ascend(entry{index: index, key: key}, func(e entry) bool {
		found := e.index == index && e.key == key
		if found {
			uuids = append(uuids, e.uuid)
		}
		return found
	})
	return uuids
}

// find returns the rows of a table that an index has under a key, by UUID.
func (s *Snapshot) find(table string, index index, key string) []*Row {
	return slices.DeleteFunc(s.known(s.uuids(index, key)), func(r *Row) bool { return r.table != table })
}

// known returns those of the rows that the snapshot has.
func (s *Snapshot) known(uuids []string) []*Row {
	rows := make([]*Row, 0, len(uuids))
	for _, uuid := range uuids {
		if row := s.Row(uuid); row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

// Row returns the row with a UUID.
func (s *Snapshot) Row(uuid string) *Row {
	row := s.ownRow(uuid)
	if row == nil && s.vmPorts != nil {
		return s.vmPorts.ownRow(uuid)
	}
	return row
}

func (s *Snapshot) ownRow(uuid string) *Row {
	row, _ := s.rows.Get(uuid)
	return row
}

// Table returns the rows of a table, by UUID. It looks at every row of the snapshot,
// but for the VMs' ports that a monitor has delivered.
func (s *Snapshot) Table(table string) (rows []*Row) {
	s.rows.Scan(func(_ string, row *Row) bool {
		if row.table == table {
			rows = append(rows, row)
		}
		return true
	})
	return rows
}

// Named returns the rows of a table that have a name. The schema keeps the names
// of ports unique, and not those of routers or switches.
func (s *Snapshot) Named(table, name string) []*Row {
	named := s.find(table, byName, name)
	if len(named) == 0 && table == wire.SwitchPort && s.vmPorts != nil {
		return s.vmPorts.Named(table, name)
	}
	return named
}

// WithNeutronID returns the DHCP options of a Neutron subnet or network, or the router
// ports on a subnet.
func (s *Snapshot) WithNeutronID(table, id string) []*Row { return s.find(table, byNeutronID, id) }

// Children returns the rows that a column of row refers to, by UUID.
func (s *Snapshot) Children(row *Row, column string) []*Row { return s.known(row.Get(column).Keys()) }

// Parents returns the rows that hold a row, such as the router of a port. The
// database deletes a row that has none, and OVN expects exactly one.
func (s *Snapshot) Parents(row *Row) []*Row { return s.known(s.uuids(byChild, row.UUID())) }

// IsOurs reports whether ovnleak made a row for the leaks of this BGP router.
func (s *Snapshot) IsOurs(row *Row) bool {
	mark, marked := row.Get("external_ids").Lookup(ledger.MarkRouter)
	return marked && mark == s.bgp.Name
}

// Ours returns our rows in a table, by UUID.
func (s *Snapshot) Ours(table string) []*Row { return s.find(table, inTable, table) }

// InBase reports whether a row belongs to the base of this BGP router.
func (s *Snapshot) InBase(row *Row) bool {
	if row.ExternalID(ledger.MarkKind) != ledger.KindBase {
		return false
	}
	owner := row.ExternalID(ledger.MarkBase)
	return owner == s.bgp.Name || owner == "" && ledger.HasFirstName(s.bgp.Name, row.Name())
}

// BaseRows returns the rows of the base, by UUID.
func (s *Snapshot) BaseRows() []*Row { return s.known(s.uuids(inBase, "")) }

// HasBasePort reports whether the base has a port on a switch.
func (s *Snapshot) HasBasePort(sw *Row) bool {
	return slices.ContainsFunc(s.Children(sw, "ports"), s.InBase)
}

// SessionsOn returns the BFD sessions of a router port.
func (s *Snapshot) SessionsOn(port string) []*Row { return s.find(wire.BFD, byPort, port) }

// SessionsWithoutPorts returns the BFD sessions whose router port does not exist for northd,
// which ignores the ports of a disabled router. It looks at every row.
func (s *Snapshot) SessionsWithoutPorts() []*Row {
	return slices.DeleteFunc(s.Table(wire.BFD), func(session *Row) bool {
		port := RouterPort{first(s.Named(wire.RouterPort, session.Text("logical_port")))}
		return port.Row != nil && s.RouterOf(port).Enabled()
	})
}

// RoutesOf returns the routes that we made for a subnet. There should be one.
func (s *Snapshot) RoutesOf(subnetID string) []*Row {
	return s.find(wire.StaticRoute, bySubnet, subnetID)
}

// RoutesTo returns the routes to a prefix, on any router.
func (s *Snapshot) RoutesTo(prefix netip.Prefix) []*Row {
	return s.find(wire.StaticRoute, byPrefix, prefix.String())
}

// TheirPrefixes returns the different prefixes of their routes on all routers, as
// they are written. It stops at limit.
func (s *Snapshot) TheirPrefixes(limit int) (texts []string) {
	for from, found := "", true; found && len(texts) < limit; {
		found = false
		s.entries.Ascend(entry{index: byTheirText, key: from}, func(e entry) bool {
			if found = e.index == byTheirText; found {
				texts, from = append(texts, e.key), e.key+"\x00" // past the other routes with this text
			}
			return false
		})
	}
	return texts
}

// first returns the first of some rows, or nil.
func first(rows []*Row) *Row {
	if len(rows) == 0 {
		return nil
	}
	return rows[0]
}
