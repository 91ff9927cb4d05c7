package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// A manager has two calls that set all of an owner's leaks. Sync goes on past a
// refusal, but cannot change the settings. Apply can, but stops at the first refusal,
// and asking again after each would be quadratic. So a partial apply first rehearses
// in memory, which finds every refusal in one pass, and then makes one of those calls.

// maxMisfits is the most entries that may be left out for not fitting the cloud. It is
// the largest supported number of leaks, and bounds the memory that their report takes.
const maxMisfits = 30_000

// ApplyPartial is [File.Apply] for the entries that can be applied, still in one
// transaction. The others are the outcome's refusals, and each keeps any leak that it
// has. Of two entries that overlap, one that is leaked wins, and else the lower ID.
//
// The settings and the base are never applied in part: if they are refused, or a leak that has to
// stay cannot do so under them, nothing is written. state is a recent one of m's router.
func (f File) ApplyPartial(ctx context.Context, m *lifecycle.Manager, state *planner.State, c Cloud) (Outcome, error) {
	p := partial{File: f, Resolution: f.Resolve(c), state: state, owner: c.Owner}
	if n := len(p.Refusals); n > maxMisfits {
		return Outcome{}, bad(0, "check that it is the right file and the right cloud", "%d of the file's leaks do not fit the cloud, so nothing was written", n)
	}
	p.newSettings = f.Settings != nil && !p.settingsAreStored() || f.Base != nil && !p.baseIsStored()
	refused, err := p.rehearse()
	for err == nil && p.rerouteAll(refused) {
		refused, err = p.rehearse()
	}
	if err != nil {
		return Outcome{}, f.blameSettings(err)
	}
	if p.newSettings {
		return p.outcome(p.apply(ctx, m, refused))
	}
	return p.outcome(p.sync(ctx, m))
}

// partial is one call of [File.ApplyPartial].
type partial struct {
	File
	*Resolution
	state       *planner.State
	owner       string
	newSettings bool // the file changes the settings or the base
}

func (p partial) setSettings(s *leak.Settings) { *s = p.Settings.Clone() }

func (p partial) settingsAreStored() bool {
	draft := p.state.Draft(p.owner, time.Now())
	return draft.Configure(p.setSettings) == nil && draft.Plan().Empty()
}

func (p partial) baseIsStored() bool {
	stored := p.state.Base()
	return stored != nil && ledger.EncodeBase(*stored, "") == ledger.EncodeBase(p.Base.Completed(stored), "")
}

// wanted returns the argument for a Sync. That refuses a subnet which has only an
// ID, and so keeps its leak.
func (p partial) wanted() []leak.Subnet {
	subnets := slices.Clone(p.Subnets)
	for _, r := range p.Refusals {
		subnets = append(subnets, leak.Subnet{ID: cmp.Or(p.listed[r.Subnet].SubnetID, r.Subnet)})
	}
	return subnets
}

// rehearse returns the refusals, by subnet ID, that a Sync would give under the
// file's settings.
func (p partial) rehearse() (map[string]error, error) {
	draft := p.state.Draft(p.owner, time.Now())
	if p.newSettings {
		// The settings change with our leaks out of the way, since a leak that they
		// would break may be one that the file moves. The leaks then take their
		// ranges back, ahead of any newcomer.
		if err := p.draft(draft, nil); err != nil {
			return nil, err
		}
		var present []leak.Subnet
		for _, l := range p.listed {
			present = append(present, l.Subnet())
		}
		if _, err := draft.Sync(present); err != nil {
			return nil, err
		}
	}
	return draft.Sync(p.wanted())
}

// rerouteAll is [Resolution.Reroute] for each refusal, and reports whether any moved.
func (p partial) rerouteAll(refused map[string]error) (moved bool) {
	for _, refusal := range refused {
		moved = p.Reroute(refusal) || moved
	}
	return moved
}

func (p partial) sync(ctx context.Context, m *lifecycle.Manager) (lifecycle.Result, error) {
	return m.Sync(ctx, func(context.Context) ([]leak.Subnet, error) { return p.wanted(), nil })
}

// apply is sync for a file that changes the settings. In place of each refused entry
// it asks for the leak as it is now.
func (p partial) apply(ctx context.Context, m *lifecycle.Manager, refused map[string]error) (lifecycle.Result, error) {
	dormant := map[string]bool{}
	for _, r := range p.state.Dormant() {
		dormant[r.Leak.SubnetID] = true
	}
	var subnets []leak.Subnet
	for _, s := range p.wanted() {
		switch l, leaked := p.listed[canonicalID(s.ID)]; {
		case refused[s.ID] == nil:
			subnets = append(subnets, s)
		case dormant[s.ID]:
			subnets = append(subnets, leak.Subnet{ID: s.ID}) // which asks only that it stay so
		case leaked && l.GatewayLost:
			s = l.Subnet()
			s.Router.Gateways = nil // or applying it would bring the gateway back
			subnets = append(subnets, s)
		case leaked:
			subnets = append(subnets, l.Subnet())
		}
	}
	result, err := p.applyAll(ctx, m, subnets)
	if id := subnetOf(err); refused[id] != nil {
		return result, fmt.Errorf("nothing was written, since the file's settings do not allow a leak that has to stay: %w", err)
	}
	result.Refused = refused
	return result, p.Locate(err)
}

func (p partial) outcome(result lifecycle.Result, err error) (Outcome, error) {
	if err != nil {
		return Outcome{}, p.blameSettings(err)
	}
	refusals := p.Refusals
	for id, c := range p.choices {
		if err := result.Refused[id]; err != nil {
			refusals = append(refusals, Refusal{Line: c.line, Subnet: id, Err: err})
		}
	}
	slices.SortFunc(refusals, func(a, b Refusal) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Subnet, b.Subnet)) })

	// A warning about how an entry is leaked is untrue of one that was refused.
	warnings := slices.DeleteFunc(p.Warnings, func(w leak.Finding) bool { return result.Refused[w.SubnetID] != nil && !p.staying[w.SubnetID] })
	result.Warnings = append(warnings, result.Warnings...)
	return Outcome{result, refusals}, nil
}
