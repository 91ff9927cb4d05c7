package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// northdGrace is how long a difference may last before it counts, since ovn-northd
// may be a moment behind a change.
const northdGrace = 2 * time.Second

// SouthboundReport is the answer of [Manager.AuditSouthbound].
type SouthboundReport struct {
	Findings []Finding // the worst first
	Needed   int       // how many routes the leaks need OVN to advertise
	Missing  int       // how many of those it does not
}

// AuditSouthbound finds what [Manager.Audit] cannot see, in the Southbound database sb:
// [leak.NotAdvertised], [leak.StillAdvertised], [leak.UplinkDown] and [leak.NotBound]. In
// [leak.External] mode it checks no routes. Otherwise it reads every advertised route.
//
// ovn-northd may be a moment behind a change, so a route counts as wrong only if it stays
// so for two seconds, or for half the time that ctx has left. The call then takes that long.
// If the ledger cannot be read, it returns that error along with the other findings.
func (m *Manager) AuditSouthbound(ctx context.Context, sb Transactor) (_ SouthboundReport, err error) {
	c := m.begin("AuditSouthbound")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return SouthboundReport{}, err
	}
	results, err := readSouthbound(ctx, sb, audit.UplinkQuery())
	if err != nil {
		return SouthboundReport{}, err
	}
	findings := audit.UnboundGateways(state, results)
	if base := state.Base(); base != nil {
		findings = append(findings, audit.UplinkFindings(audit.Uplinks(c.Config().Router, base.Uplinks, results))...)
	}
	var routes audit.Comparison
	settings, err := state.Settings()
	if err == nil && settings.Advertise != leak.External { // there, OVN may be too old to have the table
		routes, err = compareWithGrace(ctx, c, state, sb)
	}
	return SouthboundReport{append(findings, routes.Findings()...).Sorted(), routes.Needed, routes.Missing()}, err
}

// compareWithGrace compares until the two databases agree or the grace is over, with ever longer pauses.
func compareWithGrace(ctx context.Context, c *engine.Call, state *planner.State, sb Transactor) (none audit.Comparison, _ error) {
	grace := northdGrace
	if deadline, ok := ctx.Deadline(); ok {
		grace = min(grace, time.Until(deadline)/2)
	}
	giveUp := time.Now().Add(grace)
	var earlier *audit.Comparison
	for pause := grace / 8; ; pause *= 2 {
		results, err := readSouthbound(ctx, sb, audit.AdvertisedQuery(c.Config().Router))
		if err != nil {
			return none, err
		}
		routes, err := audit.CompareAdvertised(state, results)
		if err != nil {
			return none, err
		}
		if earlier != nil {
			routes.KeepLasting(*earlier)
		}
		// However slow the first reading was, a difference must be seen twice.
		if routes.Agrees() || earlier != nil && !time.Now().Before(giveUp) {
			return routes, nil
		}
		earlier = &routes
		select {
		case <-time.After(min(pause, time.Until(giveUp))):
		case <-ctx.Done():
			return none, ctx.Err()
		}
		if state, err = c.Read(ctx); err != nil {
			return none, err
		}
	}
}

func readSouthbound(ctx context.Context, sb Transactor, query []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := sb.Transact(ctx, query...)
	if err = cmp.Or(err, wire.Check(len(query), results)); err != nil {
		return nil, fmt.Errorf("reading the Southbound database: %w", err)
	}
	return results, nil
}
