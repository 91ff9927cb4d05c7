package nb

import (
	"iter"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// A monitor has one list of columns for each table. VMs' ports are most of a cloud's
// rows, and their external IDs most of its bytes, so they get a monitor of their own
// that leaves those out. The two monitors' batches come in no fixed order, and a port
// passes from one to the other when its type changes. So a snapshot keeps what the
// second delivers apart, and looks there only for a row that the first does not have.

var (
	liveRouterColumns     = []string{"name", "enabled", "ports", "static_routes", "policies", "nat", "options", "external_ids"}
	liveRouterPortColumns = append(slices.Clip(routerPortColumns), "external_ids")
	liveSwitchColumns     = []string{"name", "ports", "other_config", "external_ids"}
	liveSwitchPortColumns = slices.Concat(switchPortColumns, neutronPortColumns)
	vmPortColumns         = []string{"name", "addresses", "dynamic_addresses"}
	neutronPortColumns    = []string{"dhcpv4_options", "dhcpv6_options", "external_ids"}
	dhcpColumns           = []string{"cidr", "options", "external_ids"}
)

// Monitored returns the selects whose rows, with those of [MonitoredVMPorts], answer
// every question that a snapshot can be asked.
//
// A stream loads one select at a time, and sends no row twice. So the select of local
// ports adds nothing to the one after it, but splits the largest reply in two.
func Monitored(router string) []ovsdb.Operation {
	return append(chassisQuery(),
		wire.Select(wire.Global, []string{"options"}),
		SelectNamed(wire.AddressSet, ledger.Name(router), "external_ids"),
		wire.Select(wire.Router, liveRouterColumns),
		wire.Select(wire.RouterPort, liveRouterPortColumns),
		wire.Select(wire.StaticRoute, routeColumns),
		wire.Select(wire.Switch, liveSwitchColumns),
		wire.Select(wire.SwitchPort, liveSwitchPortColumns, wire.Equal("type", "localport")),
		wire.Select(wire.SwitchPort, liveSwitchPortColumns, wire.NotEqual("type", "")),
		wire.Select(wire.SwitchPort, liveSwitchPortColumns, marked(router)),
		wire.Select(wire.SwitchPort, liveSwitchPortColumns, ofABase),
		selectPolicies,
		wire.Select(wire.BFD, bfdColumns),
		selectNAT,
		wire.Select(wire.DHCP, dhcpColumns))
}

// MonitoredVMPorts returns the select for VMs' ports. What Neutron notes on them is
// seldom needed, and [Snapshot.QueryNeutronsNotes] reads it then.
func MonitoredVMPorts() []ovsdb.Operation {
	return []ovsdb.Operation{wire.Select(wire.SwitchPort, vmPortColumns, wire.Equal("type", ""))}
}

// Change is a row before and after a batch. One of the two may be nil.
type Change struct{ Old, New *Row }

// Table returns the row's table.
func (c Change) Table() string {
	if c.New == nil {
		return c.Old.table
	}
	return c.New.table
}

// In reports whether the change is to a column. A new or deleted row changes all
// the columns in which it has a value.
func (c Change) In(column string) bool { return !slices.Equal(c.Old.Get(column), c.New.Get(column)) }

// Keys yields the keys or members that the change adds to a column, removes from it,
// or gives another value.
func (c Change) Keys(column string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range c.Old.Get(column).changes(c.New.Get(column)) {
			if !yield(key) {
				return
			}
		}
	}
}

// Follow returns s after a batch of the monitor of [Monitored], and the rows that
// changed. A whole batch replaces every row, and then no changes are listed.
func (s *Snapshot) Follow(whole bool, batch iter.Seq[ovsdb.TableUpdates2]) (*Snapshot, []Change) {
	next := s.copy()
	if whole {
		next = Empty(s.bgp.Name)
		next.vmPorts = s.vmPorts
	}
	var changes []Change
	decoder := newDecoder(whole)
	for updates := range batch {
		for table, rows := range updates {
			for uuid, update := range rows {
				old := next.ownRow(uuid)
				row := decoder.updated(old, table, uuid, update)
				if row.Equal(old) {
					continue // only a key that we drop has changed
				}
				if next.replace(uuid, row); !whole {
					changes = append(changes, Change{old, row})
				}
			}
		}
	}
	next.bgp = next.findBGPRouter()
	return next, changes
}

// FollowVMPorts is [Snapshot.Follow] for the monitor of [MonitoredVMPorts].
func (s *Snapshot) FollowVMPorts(whole bool, batch iter.Seq[ovsdb.TableUpdates2]) (*Snapshot, []Change) {
	next, vmPorts := s.copy(), s.vmPorts
	if vmPorts == nil {
		vmPorts = Empty(s.bgp.Name)
	}
	var changes []Change
	next.vmPorts, changes = vmPorts.Follow(whole, batch)
	return next, changes
}
