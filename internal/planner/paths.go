package planner

import (
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/leak"
)

// warnOfPaths walks each admitted leak from its gateway, and warns of what is in the way.
// A plan about many subnets walks only the leaks that it changes.
//
// It reports whether some path is broken. No guard vouches for the rows that a walk read,
// so such a warning must come from all rows, freshly read.
func (d *Draft) warnOfPaths(many bool) (broken bool) {
	walker := walk.New(d.next.World(), walk.Options{})
	for _, id := range d.admitted {
		r, old := d.next.record(id), d.before.record(id)
		if !r.alive() || many && old.alive() && old.Record == r.Record {
			continue
		}
		for _, hop := range append(walker.Entrance(r.Record), walker.FromGateway(r.Record).Hops...) {
			// A host other than Neutron may add a subnet's interface and routes after it leaks the subnet.
			notYetMade := (hop.Finding.Code == leak.InterfaceMissing || hop.Finding.Code == leak.NoWayBack) && !nb.OnNeutronsSwitch(r.Leak)
			if hop.Finding.Severity >= leak.Warning && !notYetMade {
				d.warnings = append(d.warnings, hop.Finding)
				broken = broken || hop.Verdict == leak.HopBroken
			}
		}
	}
	return broken
}
