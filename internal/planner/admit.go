package planner

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ovnleak/ovnleak/leak"
)

// admit adds to the rules of package leak those that depend on rows. On an
// error it changes nothing.
func (d *Draft) admit(subnets ...leak.Subnet) error {
	for _, s := range subnets {
		if err := s.Validate(); err != nil {
			return err
		}
	}
	if len(subnets) == 0 {
		return d.next.ledger.foreign
	}
	pins := make([]string, len(subnets))
	newLinks := map[string]bool{}
	for i, s := range subnets {
		err := d.next.admitting()
		if err == nil {
			pins[i], err = d.findSwitch(s.Network.Switch, newLinks)
		}
		if err == nil {
			err = d.next.providersAreSafe(s)
		}
		if err != nil {
			return about(s.ID, err)
		}
	}
	if err := d.next.domain.Admit(d.owner, subnets...); err != nil {
		return err
	}
	for i, s := range subnets {
		l, _ := d.next.domain.Lookup(s.ID)
		d.keep(l, pins[i])
		d.admitted[l.Switch] = true
	}
	return nil
}

// findSwitch returns the UUID of a switch that a leak can be on. It adds to
// newLinks, which holds the switches that this admission would link.
func (d *Draft) findSwitch(name string, newLinks map[string]bool) (string, error) {
	pin, found := d.next.switches.Get(name)
	present, inUse := d.next.users.Get(name)
	switch {
	case !found:
		return "", &leak.Error{
			Cause: leak.ErrNoSwitch, Problem: fmt.Sprintf("there is no logical switch %q", name),
			Remedy: "create it first, or correct the name",
		}
	case pin == "":
		return "", &leak.Error{
			Cause: leak.ErrAmbiguous, Problem: fmt.Sprintf("several logical switches are named %q", name),
			Remedy: "rename or delete all but one",
		}
	case inUse && present.pin != pin:
		return "", &leak.Error{
			Cause: leak.ErrAmbiguous, Problem: fmt.Sprintf("another switch has leaks that were made when it was named %q", name),
			Remedy: "enable those under its new name, or disable them",
		}
	case d.next.domain.Settings.Advertise != leak.Hosts:
		return pin, nil
	}
	if err := d.next.linkNamesFree(name); err != nil || inUse {
		return pin, err
	}
	newLinks[name] = true
	return pin, d.next.roomForLinks(len(newLinks))
}

func (s *State) providersAreSafe(subnet leak.Subnet) error {
	if len(s.router.routes) < 2 {
		return nil
	}
	for _, hop := range subnet.Router.Gateways {
		if port, err := s.domain.Provider(leak.Leak{NextHop: hop}); err == nil {
			if err := s.staticIsSafe(port); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *State) linkNamesFree(sw string) error {
	for _, name := range [...]string{routerPortName(s.name, sw), switchPortName(s.name, sw)} {
		if s.taken[name] {
			return &leak.Error{
				Cause: leak.ErrNameTaken, Problem: fmt.Sprintf("its link needs the name of port %q, which is someone else's", name),
				Remedy: "have its owner remove that port, or set advertise to prefixes",
			}
		}
	}
	return nil
}

// roomForLinks applies OVN's limit of ports on a router, past which northd
// would leave some out, and not only ours.
func (s *State) roomForLinks(more int) error {
	limit := 1<<15 - 1
	if keys, err := strconv.Atoi(s.router.globalOptions[optMaxTunnelKey]); err == nil && keys < 1<<12 {
		limit = 1<<11 - 1 // some chassis uses VXLAN, whose header has fewer bits
	}
	// Someone else's port may be a gateway, whose chassis-redirect twin takes a key too.
	if room, links := limit-2*len(s.router.ports), s.users.Len()+more; links > room {
		return &leak.Error{
			Cause:   leak.ErrTooManyPorts,
			Problem: fmt.Sprintf("BGP router %q would need %d links, and OVN's limit of %d ports leaves room for %d", s.name, links, limit, max(room, 0)),
			Remedy:  "set advertise to prefixes, which needs no port for a network",
		}
	}
	return nil
}

// about makes a refusal name a subnet, if it names none.
func about(subnetID string, err error) error {
	var refusal *leak.Error
	if !errors.As(err, &refusal) || refusal.SubnetID != "" {
		return err
	}
	named := *refusal
	named.SubnetID = subnetID
	return &named
}

// clearTheWay removes the leftover routes that would share traffic with a leak
// of this draft.
func (d *Draft) clearTheWay() {
	if len(d.admitted) == 0 {
		return
	}
	for _, id := range d.next.leftovers.Keys() {
		routes, _ := d.next.routes.Get(id)
		if !d.subnets[id] && slices.ContainsFunc(routes, func(r route) bool {
			l, overlaps := d.next.domain.Find(r.prefix)
			return overlaps && d.subnets[l.SubnetID]
		}) {
			d.remove(id)
		}
	}
}
