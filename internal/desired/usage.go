package desired

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/internal/ledger"
)

// Usage counts the leaks that need each shared row, so that the last to go can
// take it along. The zero value counts none. Copy one with [Usage.Clone].
type Usage struct {
	switches       btree.Map[string, switchUsage] // by name
	exits          map[string]int                 // by the name of a port of the BGP router
	handoffs, ipv6 int                            // leaks
}

type switchUsage struct {
	uuid  string
	leaks int
}

// Clone returns a copy. It must not run beside any other use of u that writes or clones.
func (u *Usage) Clone() *Usage {
	return &Usage{*u.switches.Copy(), maps.Clone(u.exits), u.handoffs, u.ipv6}
}

// Count adds a leak to the counts, or with -1 takes it out.
func (u *Usage) Count(r ledger.Record, delta int) {
	if u.exits == nil {
		u.exits = map[string]int{}
	}
	exit := r.Leak.Provider
	if r.Leak.Handoff {
		exit, u.handoffs = r.Handoff.Port, u.handoffs+delta
	}
	if u.exits[exit] += delta; u.exits[exit] == 0 || exit == "" {
		delete(u.exits, exit)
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

// Switch returns the UUID of the switch that leaks know by this name, and whether any does.
func (u *Usage) Switch(name string) (uuid string, leaked bool) {
	sw, leaked := u.switches.Get(name)
	return sw.uuid, leaked
}

// Exits returns the ports that the leaks' routes leave by, in order.
func (u *Usage) Exits() []string { return slices.Sorted(maps.Keys(u.exits)) }

// LeavesBy reports whether the route of some leak leaves by a port.
func (u *Usage) LeavesBy(port string) bool { return u.exits[port] > 0 }

// HasHandoffs reports whether any leak is delivered by handoff.
func (u *Usage) HasHandoffs() bool { return u.handoffs > 0 }

func (u *Usage) handoffPorts() (n int) {
	for port := range u.exits {
		if strings.HasPrefix(port, handoffPrefix) {
			n++
		}
	}
	return n
}
