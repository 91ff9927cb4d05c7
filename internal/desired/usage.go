package desired

import (
	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/internal/ledger"
)

// Usage counts the leaks that need each shared row, so that the last to go can
// take it along. The zero value counts none. Copy one with [Usage.Clone].
type Usage struct {
	switches       btree.Map[string, switchUsage] // by name
	exits          btree.Map[string, int]         // by the name of a port of the BGP router
	handoffs, ipv6 int                            // leaks
	handoffPorts   int                            // among the exits
}

type switchUsage struct {
	uuid  string
	leaks int
}

// Clone returns a copy. It must not run beside any other use of u that writes or clones.
func (u *Usage) Clone() *Usage {
	return &Usage{*u.switches.Copy(), *u.exits.Copy(), u.handoffs, u.ipv6, u.handoffPorts}
}

// Count adds a leak to the counts, or with -1 takes it out.
func (u *Usage) Count(r ledger.Record, delta int) {
	if r.Leak.Handoff {
		u.handoffs += delta
		u.handoffPorts += u.countExit(r.Handoff.Port, delta)
	} else {
		u.countExit(r.Leak.Provider, delta)
	}
	if r.Leak.CIDR.Addr().Is6() {
		u.ipv6 += delta
	}
	if sw, _ := u.switches.Get(r.Leak.Switch); sw.leaks+delta == 0 {
		u.switches.Delete(r.Leak.Switch)
	} else {
		u.switches.Set(r.Leak.Switch, switchUsage{r.SwitchUUID, sw.leaks + delta})
	}
}

// countExit counts a leak that leaves by a port, and returns the change in the number of exits.
func (u *Usage) countExit(port string, delta int) int {
	before := u.exits.Len()
	if leaks, _ := u.exits.Get(port); leaks+delta == 0 {
		u.exits.Delete(port)
	} else if port != "" {
		u.exits.Set(port, leaks+delta)
	}
	return u.exits.Len() - before
}

// Switch returns the UUID of the switch that leaks know by this name, and whether any does.
func (u *Usage) Switch(name string) (uuid string, leaked bool) {
	sw, leaked := u.switches.Get(name)
	return sw.uuid, leaked
}

// Exits returns the ports that the leaks' routes leave by, in order.
func (u *Usage) Exits() []string { return u.exits.Keys() }

// LeavesBy reports whether the route of some leak leaves by a port.
func (u *Usage) LeavesBy(port string) bool {
	_, used := u.exits.Get(port)
	return used
}

// HasHandoffs reports whether any leak is delivered by handoff.
func (u *Usage) HasHandoffs() bool { return u.handoffs > 0 }
