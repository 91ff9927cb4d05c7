package lifecycle

import (
	"context"
	"time"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// RunConfig tunes [Manager.Run]. The zero value keeps the stored leaks' rows right.
type RunConfig struct {
	// Want, if set, returns the leaks of the manager's owner, as for [Manager.Sync].
	Want func(context.Context) ([]leak.Subnet, error)
	// Wake starts a pass at once. Signal it when Want's answer has changed.
	Wake <-chan struct{}
	// Interval is the longest time between passes over everything. Zero means half a minute.
	Interval time.Duration
	// Observe, if set, is called after every pass, from Run's goroutine.
	Observe func(Result, error)
}

// Run keeps the rows right until ctx ends, and returns its error. Each pass is a
// [Manager.Repair], or with Want a [Manager.Sync]. One that finds nothing to do writes
// nothing, and one that fails is tried again within a second.
//
// If the Transactor streams, as ovsclient.Conn and ovnfake.DB do, Run follows the
// database live. It then wakes only for rows that concern a leak, and repairs only
// those leaks. Every other call on m plans from the same rows, so none reads the
// database again. With any other Transactor, each pass reads the database, and
// [Manager.Notify] starts one early.
//
// While Run runs, m remembers the ledger. If that vanishes, m admits nothing until it
// has put the settings and records back.
func (m *Manager) Run(ctx context.Context, cfg RunConfig) error {
	e := engine.Of(m)
	loop := pace.Loop[Result]{
		Interval: cfg.Interval, Wake: cfg.Wake,
		Warn: func(err error) {
			e.Config().Logger.WarnContext(ctx, "cannot keep the rows right; trying again", "error", err)
		},
		Done: func(result Result, err error) {
			if cfg.Observe != nil {
				cfg.Observe(result, err)
			}
		},
	}
	if loop.Interval <= 0 {
		loop.Interval = pace.WokenInterval
	}
	refusing := false // whether the latest Sync refused a subnet
	return engine.Run(ctx, e, loop, func(ctx context.Context, concern planner.Concern) (result Result, _ bool, err error) {
		if cfg.Want != nil && (concern.All || concern.Topology) {
			result, err = m.sync(ctx, engine.InLoop, cfg.Want)
			refusing = len(result.Refused) > 0
		} else {
			repair := func(d *planner.Draft) error { return d.RepairWithin(concern) }
			result, err = m.change(ctx, "Repair", engine.InLoop, engine.Fixed(engine.Intent{Draft: repair}))
		}
		result.Warnings = finding.Followed(result.Warnings)
		return result, refusing, err
	})
}

// Notify tells [Manager.Run] that the row with this UUID has been added, changed or
// deleted. It is for a Transactor that does not stream: call it from the event handlers
// of a libovsdb client's cache. It never blocks.
//
// It ignores the events that m's own writes cause. If the server merges someone else's
// change into one of those, that change waits for the next pass.
func (m *Manager) Notify(uuid string) { engine.Of(m).Notify(uuid) }
