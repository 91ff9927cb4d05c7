package walk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A trail is part of a path. One that fails ends with its broken hop.
type trail []leak.Hop

func (t trail) failed() bool { return len(t) > 0 && t[len(t)-1].Verdict == leak.HopBroken }

// then returns t followed by the rest of the way, unless t has failed.
func (t trail) then(rest func() trail) trail {
	if t.failed() {
		return t
	}
	return slices.Concat(t, rest())
}

// withFindingsOf appends to t the hops of other trails whose findings are of a kind that t does
// not have yet, one of each kind.
func (t trail) withFindingsOf(others []trail) trail {
	for _, hop := range slices.Concat(others...) {
		if code := hop.Finding.Code; code != "" && !slices.ContainsFunc(t, func(h leak.Hop) bool { return h.Finding.Code == code }) {
			t = append(slices.Clip(t), hop)
		}
	}
	return t
}

// weakened returns a broken hop as a warning, for a fault that spares some of the traffic.
func weakened(hop leak.Hop, scope string) leak.Hop {
	hop.Verdict, hop.Detail, hop.Finding.Message = leak.HopWarning, scope+hop.Detail, scope+hop.Finding.Message
	if hop.Finding.Severity == leak.Broken {
		hop.Finding.Severity = leak.Warning
	}
	return hop
}

// fork tries each of some equal choices, over which OVN spreads flows. It returns the trail
// of one that fails, since that loses some of them, or else that of the first.
func fork[T any](choices []T, try func(T) trail) trail {
	var working, failing []trail
	for _, choice := range choices {
		if t := try(choice); t.failed() {
			failing = append(failing, t)
		} else {
			working = append(working, t)
		}
	}
	switch {
	case len(failing) == 0:
		return working[0].withFindingsOf(working[1:])
	case len(working) == 0:
		return failing[0]
	}
	t := slices.Clone(failing[0])
	last := &t[len(t)-1]
	*last = weakened(*last, fmt.Sprintf("on %d of %d equal ways, ", len(failing), len(choices)))
	last.Verdict = leak.HopBroken
	return t
}

// note returns a hop that has no finding, if the walk keeps those.
func (j *journey) note(verdict leak.Verdict, kind, name, format string, args ...any) trail {
	if !j.Narrate {
		return nil
	}
	return trail{{Reply: j.reply, Kind: kind, Name: name, Verdict: verdict, Detail: fmt.Sprintf(format, args...)}}
}

// A fault is a hop with a finding.
type fault struct {
	kind, name      string
	code            leak.Code
	severity        leak.Severity
	problem, remedy string
	command         []string
	shared          bool // it is the same for every leak that gets there, so its finding names no subnet
}

// drops returns the hop of a fault that loses the traffic. Its severity is Broken unless it has one.
func (j *journey) drops(f fault) trail {
	f.severity = cmp.Or(f.severity, leak.Broken)
	return j.hop(leak.HopBroken, f)
}

// warns returns the hop of a fault that lets the traffic pass.
func (j *journey) warns(f fault) trail {
	f.severity = leak.Warning
	return j.hop(leak.HopWarning, f)
}

func (j *journey) hop(verdict leak.Verdict, f fault) trail {
	finding := leak.Finding{Code: f.code, Severity: f.severity, SubnetID: j.leak.SubnetID, Message: f.problem + "; " + f.remedy}
	if f.shared {
		finding.SubnetID = ""
	}
	return trail{{Reply: j.reply, Kind: f.kind, Name: f.name, Verdict: verdict, Detail: f.problem, Finding: finding, Command: f.command}}
}

// astray returns the hop at which a router's choice of way turns out to lead nowhere.
// For a reply that is only a warning to an audit, since other clients may have other routes.
func (j *journey) astray(r nb.Router, kind, name, format string, args ...any) trail {
	f := fault{kind: kind, name: name, problem: fmt.Sprintf(format, args...)}
	switch {
	case !j.reply && j.isBGP(r):
		f.code, f.remedy = leak.Misrouted, "run a repair, and correct the BGP router's other routes and policies"
	case !j.reply:
		f.code, f.remedy = leak.InterfaceMissing, "attach the subnet again or correct the routes, or stop leaking it"
	case j.rerouted != "" && !j.isBGP(r):
		f.code, f.severity, f.remedy = leak.ReplyRerouted, leak.Warning, "correct it, or add a policy of higher priority that allows them"
		f.problem = j.rerouted + ", and " + f.problem
	default:
		f.code, f.severity, f.remedy, f.shared = leak.NoWayBack, leak.Warning, "correct its routes and policies", j.isBGP(r)
	}
	return j.drops(f)
}

func (w *Walker) isBGP(r nb.Router) bool { return r.Row != nil && r.Row == w.bgp.Row }

// disabled returns the hop of a disabled port, which serves some router.
func (j *journey) disabled(port *nb.Row, of nb.Router) trail {
	f := fault{
		kind: "port", name: port.Name(), code: leak.PortDown, shared: j.isBGP(of),
		problem: fmt.Sprintf("%v is disabled, so it drops all traffic", port), remedy: "enable it",
		command: j.enabling(port),
	}
	return j.drops(f)
}

// enabling returns the command that enables a router or port. Neutron would undo
// ovn-nbctl's change to a row of its own.
func (w *Walker) enabling(row *nb.Row) []string {
	switch port := (nb.SwitchPort{Row: row}); {
	case row.Table() == wire.Router && nb.IsNeutrons(row):
		return []string{"openstack", "router", "set", "--enable", strings.TrimPrefix(row.Name(), nb.NeutronPrefix)}
	case row.Table() == wire.SwitchPort && port.Type() != "localnet" && slices.ContainsFunc(w.rows.Parents(row), nb.IsNeutrons) &&
		!w.isBGP(w.rows.RouterOf(w.rows.Faces(port))):
		return []string{"openstack", "port", "set", "--enable", row.Name()}
	}
	return []string{"ovn-nbctl", "set", row.Table(), w.reference(row), "enabled=true"}
}

// reference returns what names a row to ovn-nbctl.
func (w *Walker) reference(row *nb.Row) string {
	if name := row.Name(); !strings.HasPrefix(name, "-") && len(w.rows.Named(row.Table(), name)) == 1 {
		return name
	}
	return row.UUID()
}
