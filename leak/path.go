package leak

import "slices"

// Path is the way that traffic from the fabric takes to an address or a subnet, and the
// way that its replies take back. It ends early at a hop that drops the traffic.
type Path struct {
	SubnetID string // empty if no leak covers the address
	Hops     []Hop
}

// Works reports whether no hop is broken.
func (p Path) Works() bool {
	return !slices.ContainsFunc(p.Hops, func(h Hop) bool { return h.Verdict == HopBroken })
}

// Hop is one step of a [Path].
type Hop struct {
	Reply bool // it is on the way back
	// Kind is "leak", "advertisement", "uplink", "router", "route", "policy", "nat",
	// "port", "network", "switch" or "acl". Later releases may add kinds.
	Kind    string
	Name    string // of the row, or the prefix of a route, or the priority of a policy
	Verdict Verdict
	Detail  string // what happens there, for people

	// Finding is what an audit says of this hop, remedy included. It is zero if there is nothing to say.
	Finding Finding
	// Command mends the hop, if one does. It is a program's name and its arguments, in which
	// a word in capitals is for a person to fill in. It names no database.
	Command []string
}

// Verdict says what a hop does with the traffic.
type Verdict string

// The verdicts. Only [HopBroken] makes a path fail.
const (
	HopOK      Verdict = "ok"      // it passes the traffic on
	HopOutside Verdict = "outside" // it is up to something other than OVN
	HopUnknown Verdict = "unknown" // the rows do not tell, and the path goes on as if it passed
	HopWarning Verdict = "warning" // it passes the traffic on, with a consequence that may not be wanted
	HopBroken  Verdict = "broken"  // it drops the traffic, or some of its flows, or sends it astray
)
