// Package desired works out the rows that the ledger's records call for. It does
// no I/O, and builds no operations: package diff compares its answer with the rows
// that exist.
//
// Each kind of row has a producer, in a file of its own:
//
//	routes.go     a static route for each leak, on the BGP router
//	links.go      in hosts mode, a pair of ports that advertises each leaked switch
//	handoff.go    the ports that take traffic to a gateway's chassis
//	defaults.go   what the leaks need of the BGP router's default routes
//	providers.go  the values that the leaks need on other people's provider ports
//	base.go       the BGP router itself and its uplinks, for a cloud that has none
//
// A plan is usually about a few subnets among thousands. So the producers are told
// which subnets to look at, and learn from a [Usage] whether the others still need
// a shared row.
//
// Some rows would do harm in some surroundings, above all by stalling northd for the
// whole cloud. hazards.go knows them. Admission asks it first, to refuse the leak.
// Each producer asks it again, whichever call led there, and leaves such a row out
// with a warning. So a harmful row is never written, and one that has become
// harmful is taken away.
package desired

import (
	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// World is the rows as they are, and the ledger as it is about to be.
type World struct {
	Rows     *nb.Snapshot
	Settings leak.Settings
	Added    ledger.Additions
	Usage    *Usage

	// SettingsUnknown says that the ledger is lost or damaged. Leaks can then
	// only end, and nothing that depends on the settings may change.
	SettingsUnknown bool
	// Upgraded says that the ledger predates deliveries, and nobody has chosen one.
	// The first release added "static" to a port despite someone else's default
	// route. Such a port keeps it, so that an upgrade withdraws no leak.
	Upgraded bool
}

// Scope is what a plan is about.
type Scope struct {
	Subnets []Subnet // by ascending ID

	// Sweep also removes every port of ours that no leak needs.
	Sweep bool
	// Wide says that the plan is about many subnets, or about all of them. It must
	// then be made from rows that were just read, and guards them in less detail.
	Wide bool
}

// Subnet is one subnet of a plan.
type Subnet struct {
	ID            string
	Before, After *ledger.Record // nil while it has no leak
	Text          string         // After, as it is stored

	// Settled says that the call does not change the subnet's record.
	Settled bool
}

// Rows is what should exist, and what that answer rests on.
type Rows struct {
	Ports, Routes []diff.Group
	Edits         []diff.Edit      // of other people's rows
	Added         ledger.Additions // what is ours to take back after those edits
	Warnings      finding.List

	// Facts must hold when the plan commits.
	Facts diff.Facts
	// Rechecks are facts about rows that change too often to guard in every plan.
	// They matter only if the snapshot was not read just now.
	Rechecks diff.Facts
	// NeedsFreshRows says that no guard could vouch for an old snapshot.
	NeedsFreshRows bool

	// startsAdvertising says that a port gains "static" or an address. Either can
	// make it advertise other people's routes, so the plan must know all of those.
	startsAdvertising bool
}

// producer is what the producers share.
type producer struct {
	World
	Scope
	bgp *nb.BGPRouter
	out *Rows
}

// Produce returns the rows that should exist within a scope.
func (w World) Produce(scope Scope) *Rows {
	p := producer{w, scope, w.Rows.BGPRouter(), &Rows{Added: w.Added}}
	if p.bgp.Row != nil {
		p.links()
		p.handoffPorts()
	}
	p.prunePorts()
	p.routes()
	if p.bgp.Row != nil && !w.SettingsUnknown {
		p.providers()
		p.dynamicNeighbours()
		p.pins()
		p.wayBack()
		p.relyOnSurroundings()
	}
	return p.out
}

func (w World) external() bool { return w.Settings.Advertise == leak.External }

// marks returns the external IDs that make a row of some kind ours.
func (w World) marks(kind string) nb.Value {
	return nb.Map(map[string]string{ledger.MarkRouter: w.Rows.BGPRouter().Name, ledger.MarkKind: kind})
}

// ownerMark is the part of [World.marks] that a row must keep for us to remove it.
func (w World) ownerMark() nb.Value {
	return nb.Value{{Key: ledger.MarkRouter, Value: w.Rows.BGPRouter().Name}}
}
