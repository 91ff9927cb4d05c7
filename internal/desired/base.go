package desired

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A base is a BGP router that we make, with its ways to the provider networks and to
// the fabric. To the producers of the leaks' rows it is someone else's, just as
// Neutron's would be. So a plan lays the base first, and runs them on the result.
//
//	base_router.go     the router itself
//	base_providers.go  its ports towards the tenants
//	base_uplinks.go    its ports, routes and policies towards the fabric

// Base converts to topology.Base, which documents the fields.
type Base struct {
	PhysicalNetwork string
	VLAN            int
	Addresses       []netip.Prefix
	VRF             int
	Providers       []leak.ProviderNetwork
	Uplinks         []leak.Uplink
	AdvertiseNAT    bool
}

// Declared returns b as the ledger keeps it.
func (b Base) Declared() ledger.Base {
	if b.PhysicalNetwork != "" || b.VLAN != 0 || len(b.Addresses) > 0 {
		first := leak.ProviderNetwork{PhysicalNetwork: b.PhysicalNetwork, VLAN: b.VLAN, Addresses: b.Addresses}
		b.Providers = append([]leak.ProviderNetwork{first}, b.Providers...)
	}
	return ledger.Base{VRF: b.VRF, Providers: b.Providers, Uplinks: b.Uplinks, AdvertiseNAT: b.AdvertiseNAT}
}

// Public is the reverse of [Base.Declared]. Its answer shares no memory with b.
func Public(b ledger.Base) Base {
	b = b.Clone()
	return Base{VRF: b.VRF, Providers: b.Providers, Uplinks: b.Uplinks, AdvertiseNAT: b.AdvertiseNAT}
}

// BaseChange is a base as it was declared, and as it is about to be. Nil is none.
type BaseChange struct {
	Before, After *ledger.Base
	Text          string // After, as it is stored
	Labels        diff.Labels
}

// baseMark is on every row of a base. It has no [ledger.MarkRouter], for which the
// first release would delete such a row as an orphan.
var baseMark = nb.Value{{Key: ledger.MarkKind, Value: ledger.KindBase}}

// layer gathers the transaction that lays a base.
type layer struct {
	World
	BaseChange
	name, routerUUID string // the BGP router's

	txn       *diff.Txn
	unclaimed map[identity][]*nb.Row // the base's rows that nothing has asked for yet
	claimed   map[identity]bool
	faults    []error
}

// An identity tells which row of a base a row is meant to be, even if it was altered.
type identity struct{ table, key string }

func identify(row *nb.Row) identity {
	key := row.Name()
	switch row.Table() {
	case wire.StaticRoute:
		key = row.Text("output_port") + " " + row.Text("nexthop")
	case wire.Policy:
		key = row.Text("match")
	case wire.BFD:
		key = row.Text("logical_port") + " " + row.Text("dst_ip")
	}
	return identity{row.Table(), key}
}

// LayBase returns the transaction that makes the rows those of a base, or removes them
// all. It leaves out any part that it cannot make, and returns a fault for each.
func (w World) LayBase(change BaseChange) (_ *diff.Txn, faults []error) {
	l := layer{
		World: w, BaseChange: change, name: w.Rows.BGPRouter().Name, txn: diff.New(w.Rows, &diff.Facts{}, false),
		unclaimed: map[identity][]*nb.Row{}, claimed: map[identity]bool{},
	}
	l.txn.Labels = change.Labels
	for _, row := range w.Rows.BaseRows() {
		l.unclaimed[identify(row)] = append(l.unclaimed[identify(row)], row)
	}
	if l.After != nil {
		if err := l.router(); err != nil {
			l.removeSessionsWithoutPorts()
			return l.txn, []error{err}
		}
		l.uplinks(l.providers())
	}
	l.removeTheRest()
	if l.After != nil {
		l.copyOntoRouter()
	}
	return l.txn, l.faults
}

// settled reports whether the call leaves the declaration alone, so that any difference is damage.
func (l *layer) settled() bool { return l.Before == l.After }

// put asks for a row, and returns the UUID that it has or will have.
func (l *layer) put(want diff.Row) (uuid string) {
	want.Columns["external_ids"] = l.marksFor(want.Columns["name"])
	id := identify(nb.NewRow(want.Table, "", want.Columns))
	have := l.unclaimed[id]
	delete(l.unclaimed, id)
	l.claimed[id], want.UUID = true, wire.NewUUID()
	l.txn.Converge(diff.Group{Have: have, Want: []diff.Row{want}, Mark: baseMark, Settled: l.settled()})
	if i := slices.IndexFunc(have, func(row *nb.Row) bool { return l.txn.Matches(row, want) }); i >= 0 {
		return have[i].UUID()
	}
	return want.UUID
}

func (l *layer) marksFor(name nb.Value) nb.Value {
	if len(name) > 0 && ledger.HasFirstName(l.name, name[0].Key) {
		return baseMark
	}
	return baseMark.Edited(nil, nb.Value{{Key: ledger.MarkBase, Value: l.name}})
}

func identitiesOf(names ledger.Interconnect) []identity {
	ids := []identity{{wire.Switch, names.Switch}}
	for _, port := range []string{names.RouterPort, names.SwitchPort, names.Localnet} {
		ids = append(ids, identity{wire.RouterPort, port}, identity{wire.SwitchPort, port})
	}
	return slices.DeleteFunc(ids, func(id identity) bool { return id.key == "" })
}

// spare leaves the rows of an interconnect as they are, and reports whether its router
// port is among them. A fault is no reason to take down what may be carrying traffic.
func (l *layer) spare(names ledger.Interconnect) (hasPort bool) {
	hasPort = len(l.unclaimed[identity{wire.RouterPort, names.RouterPort}]) > 0
	for _, id := range identitiesOf(names) {
		delete(l.unclaimed, id)
	}
	return hasPort
}

// mayUse reports whether some names are free for the rows of one interconnect, and
// notes a fault if not. Routers' and switches' ports share one set of names.
func (l *layer) mayUse(names ledger.Interconnect) bool {
	for _, id := range identitiesOf(names) {
		if l.claimed[id] {
			l.fault(leak.ErrNameTaken, "give one of their physical networks another name", "two parts of the base would both have the name %q", id.key)
			return false
		}
		for _, row := range l.Rows.Named(id.table, id.key) {
			if !l.Rows.InBase(row) {
				l.fault(leak.ErrNameTaken, "rename that, or give the BGP router another name", "the base needs the name of %v, which is someone else's", row)
				return false
			}
		}
	}
	return true
}

func (l *layer) fault(cause error, remedy, format string, args ...any) {
	l.faults = append(l.faults, finding.Refusal(cause, remedy, format, args...))
}

// physicalSwitch asks for a switch that is on a physical network, and returns its UUID.
func (l *layer) physicalSwitch(names ledger.Interconnect, network string, vlan int) (uuid string) {
	uuid = l.put(diff.Row{Table: wire.Switch, Columns: nb.Columns{"name": nb.Set(names.Switch)}})
	l.put(diff.Row{Table: wire.SwitchPort, Parent: uuid, Columns: nb.Columns{
		"name": nb.Set(names.Localnet), "type": nb.Set("localnet"), "addresses": nb.Set("unknown"), "enabled": nil,
		"tag_request": nb.Number(vlan), "options": nb.Value{{Key: "network_name", Value: network}},
	}})
	return uuid
}

// plug asks for a port of the router, given all but its name, and joins it to a switch.
func (l *layer) plug(names ledger.Interconnect, switchUUID string, port diff.Row) {
	port.Table, port.Parent, port.Columns["name"] = wire.RouterPort, l.routerUUID, nb.Set(names.RouterPort)
	l.put(port)
	peer := portPair{names.RouterPort, names.SwitchPort}.switchPortRow(switchUUID, nil)
	peer.Columns["enabled"] = nil
	l.put(peer)
}

// removeTheRest removes the base's rows that nothing has asked for. A switch stays
// while someone else has a port on it.
func (l *layer) removeTheRest() {
	byName := func(a, b identity) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.table, b.table)) }
	for _, id := range slices.SortedFunc(maps.Keys(l.unclaimed), byName) {
		for _, row := range l.unclaimed[id] {
			if row.Table() == wire.Switch {
				if slices.ContainsFunc(row.Get("ports"), func(port nb.Pair) bool { return !l.Rows.InBase(l.Rows.Row(port.Key)) }) {
					continue
				}
				l.txn.Facts.Unchanged(row, "ports")
			}
			l.txn.Converge(diff.Group{Have: []*nb.Row{row}, Mark: baseMark, Settled: l.settled()})
			if row.Table() == wire.RouterPort {
				l.removeTheirSessions(row.Name())
			}
		}
	}
}

func texts[T fmt.Stringer](values []T) (list []string) {
	for _, v := range values {
		list = append(list, v.String())
	}
	return list
}
