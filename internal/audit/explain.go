package audit

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/walk"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Explainer returns a function that gives the path to an address, or to a prefix that is part or all of a
// leak. It walks the rows as they are, and may ask the options' details for more,
// after which it must be called again.
func Explainer(state *planner.State, target netip.Prefix, options walk.Options, now time.Time) func() leak.Path {
	l, leaked := state.Domain().Find(target)
	if !leaked || !nb.Covers(l.CIDR, target) {
		return func() leak.Path { return leak.Path{Hops: []leak.Hop{notLeaked(state, target)}} }
	}
	walkOn := func(s *planner.State, options walk.Options) leak.Path {
		if target.IsSingleIP() {
			return walk.New(s.World(), options).Address(s.Record(l.SubnetID), target.Addr())
		}
		return walk.New(s.World(), options).Part(s.Record(l.SubnetID), target)
	}
	repaired := sync.OnceValue(func() *planner.State {
		draft := state.Draft("", now)
		if draft.Repair() != nil {
			return state
		}
		return draft.Plan().Next()
	})
	options.Narrate = true
	return func() leak.Path {
		path := leak.Path{SubnetID: l.SubnetID}
		if routerFault(state) == nil {
			path = walkOn(state, options)
		}
		path.Hops = slices.Insert(path.Hops, min(1, len(path.Hops)), ruleHops(state, l)...)

		// A repair is the remedy if it gets rid of the first fault.
		first := slices.IndexFunc(path.Hops, func(h leak.Hop) bool { return h.Verdict == leak.HopBroken })
		if first < 0 || path.Hops[first].Kind == "leak" && routerFault(state) == nil || routerFault(repaired()) != nil {
			return path
		}
		stays := func(h leak.Hop) bool { return h.Finding == path.Hops[first].Finding }
		if _, kept := repaired().Domain().Lookup(l.SubnetID); kept && !slices.ContainsFunc(walkOn(repaired(), options).Hops, stays) {
			hop := &path.Hops[first]
			hop.Finding.Message, hop.Command = hop.Detail+"; run a repair", []string{"ovnleak", "repair"}
		}
		return path
	}
}

// ruleHops returns a hop for each rule that a leak breaks, which no one row on its way shows.
func ruleHops(state *planner.State, l leak.Leak) (hops []leak.Hop) {
	a := auditor{state: state, rows: state.Rows(), domain: state.Domain()}
	if fault := routerFault(state); fault != nil {
		a.AddRefusal(leak.Broken, fault)
	} else if settings, err := state.Settings(); err == nil {
		a.AddRefusal(leak.Broken, a.domain.BGPRouter.Ready(settings))
		a.auditProviderDelivery(slices.Values([]leak.Leak{l}))
	}
	stopsTraffic := len(a.List)
	a.auditOverlap(l)
	if _, err := a.domain.Provider(l); routerFault(state) == nil {
		a.AddRefusal(leak.Broken, err)
	}
	for i, f := range a.List {
		hop := hopOf(leak.HopWarning, l.SubnetID, f)
		if i < stopsTraffic && f.Severity >= leak.Broken {
			hop.Verdict = leak.HopBroken
		}
		hops = append(hops, hop)
	}
	return hops
}

func hopOf(verdict leak.Verdict, name string, f leak.Finding) leak.Hop {
	problem, _, _ := strings.Cut(f.Message, "; ")
	return leak.Hop{Kind: "leak", Name: name, Verdict: verdict, Detail: problem, Finding: f}
}

// notLeaked returns the only hop of a target that no leak covers.
func notLeaked(state *planner.State, target netip.Prefix) leak.Hop {
	if _, damage := state.Leaks(); damage != nil { // the record that cannot be read may be its
		var found finding.List
		found.AddRefusal(leak.Broken, damage)
		return hopOf(leak.HopBroken, found[0].SubnetID, found[0])
	}
	for _, r := range state.Suspended() {
		if nb.Covers(r.Leak.CIDR, target) {
			return hopOf(leak.HopBroken, r.Leak.SubnetID, planner.SuspendedFinding(r))
		}
	}
	var subnets []netip.Prefix
	for _, port := range nb.As[nb.RouterPort](state.Rows().Table(wire.RouterPort)) {
		for _, network := range port.Networks() {
			if nb.Covers(network.Masked(), target) && state.Rows().SegmentOf(port).Physical == "" {
				subnets = append(subnets, network.Masked())
			}
		}
	}
	f := leak.Finding{Code: leak.NotLeaked, Severity: leak.Broken, Message: "no leak covers it, and no router has it on a private network; check the address"}
	if len(subnets) == 0 {
		return hopOf(leak.HopBroken, "", f)
	}
	subnet := slices.MaxFunc(subnets, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
	f.Message = fmt.Sprintf("it is in %v, which is not leaked; leak that subnet", subnet)
	hop := hopOf(leak.HopBroken, "", f)
	hop.Command = []string{"ovnleak", "subnet", "set", "--leak-routes", subnet.String()}
	return hop
}
