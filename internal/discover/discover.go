// Package discover finds subnets and their gateways in plain Northbound rows, whoever
// wrote them. It does no I/O, and leaves Neutron's switches to package neutron.
//
// A subnet is a network that a router has on a tenant's switch, or a prefix that a router
// sends to a workload there. A tenant's switch is one that is not external, and an
// external switch has a localnet port or a provider port of the BGP router.
//
// A gateway is a router's address on an external switch. If the subnet's own router has
// none, the walk goes outwards, to the routers whose static routes lead to that one. A
// router counts only if the rows show that it delivers the subnet's traffic to the very
// switch, so two tenants with one CIDR are never confused.
//
// The rows hold no IDs, so names stand in for them: see [ID].
package discover

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// ID returns the ID of a subnet on a switch, such as "net1@10.0.0.0_24". It has no slash,
// so that it can be part of a URL's path. A network's ID is the name of its switch, and
// a router's ID is the name of the router that has the gateway.
func ID(switchName string, cidr netip.Prefix) string {
	return fmt.Sprintf("%s@%v_%d", switchName, cidr.Addr(), cidr.Bits())
}

// SwitchOf returns the switch's name in an ID, or "" if it cannot be one of this package's.
func SwitchOf(id string) string { return id[:max(0, strings.LastIndexByte(id, '@'))] }

// Made reports whether a leak has the IDs that discovery gives, and not a host's own.
func Made(l leak.Leak) bool { return l.NetworkID == l.Switch && l.SubnetID == ID(l.Switch, l.CIDR) }

// Finder answers questions about one snapshot. It is not safe for concurrent use.
type Finder struct {
	rows      *nb.Snapshot
	providers map[nb.Switch]bool // those on which the BGP router has an address
	routers   map[nb.Router]*surroundings
}

// New returns a finder. The snapshot must have every router and switch.
func New(rows *nb.Snapshot) *Finder {
	f := &Finder{rows, map[nb.Switch]bool{}, map[nb.Router]*surroundings{}}
	for _, port := range rows.BGPRouter().Ports {
		if sw := rows.SwitchOf(port); sw.Row != nil && len(addresses(port)) > 0 {
			f.providers[sw] = true
		}
	}
	return f
}

// Search converts to lifecycle.Search, which describes its fields.
type Search struct {
	Switch string
	CIDR   netip.Prefix
	Router string
}

// Find returns the subnets that a search asks for, ready to be leaked, or a refusal.
func (f *Finder) Find(search Search) ([]leak.Subnet, error) {
	found, err := f.matching(search)
	if err != nil {
		return nil, err
	}
	subnets := make([]leak.Subnet, len(found))
	for i, s := range found {
		if subnets[i], err = f.Resolve(s, search.Router); err != nil {
			return nil, err
		}
	}
	return subnets, nil
}

func (f *Finder) matching(search Search) ([]Subnet, error) {
	switch cidr := search.CIDR; {
	case search.Switch == "" && !cidr.IsValid():
		return nil, finding.Refusal(leak.ErrBadInput, "give a switch, a CIDR or both", "the search names no subnet")
	case cidr.IsValid() && cidr != cidr.Masked():
		return nil, finding.Refusal(leak.ErrBadPrefix, fmt.Sprint("write ", cidr.Masked()), "%v has host bits set", cidr)
	case search.Switch == "":
		return f.withCIDR(cidr)
	}
	sw, err := f.tenantSwitch(search.Switch)
	if err != nil {
		return nil, err
	}
	found, wanted := slices.DeleteFunc(f.On(sw), func(s Subnet) bool { return s.Routed }), "an address"
	if search.CIDR.IsValid() {
		found = slices.DeleteFunc(f.On(sw), func(s Subnet) bool { return s.CIDR != search.CIDR })
		wanted = fmt.Sprint("the network ", search.CIDR, ", or a route to it,")
	}
	if len(found) == 0 {
		return nil, finding.Refusal(leak.ErrNoRouter, "attach the subnet to a router, or correct the search", "no router has %s on switch %q", wanted, sw.Name())
	}
	return found, nil
}

func (f *Finder) withCIDR(cidr netip.Prefix) ([]Subnet, error) {
	found := slices.DeleteFunc(f.All(), func(s Subnet) bool { return s.CIDR != cidr })
	switch len(found) {
	case 0:
		return nil, finding.Refusal(leak.ErrNoSwitch, "attach its switch to a router, or ask the database that has it",
			"no tenant's switch has %v as a router's network, or as a route to one of its ports", cidr)
	case 1:
		return found, nil
	}
	var names []string
	for _, s := range found {
		names = append(names, s.Switch.Name())
	}
	return nil, finding.Refusal(leak.ErrAmbiguous, "name the switch", "%v is on the switches %s", cidr, list(names))
}

func (f *Finder) tenantSwitch(name string) (nb.Switch, error) {
	named := nb.As[nb.Switch](f.rows.Named(wire.Switch, name))
	var err error
	switch {
	case len(named) == 0:
		err = finding.Refusal(leak.ErrNoSwitch, "create it first, or correct the name", "there is no logical switch %.255q", name)
	case len(named) > 1:
		err = finding.Refusal(leak.ErrAmbiguous, "rename or delete all but one", "several logical switches are named %q", name)
	case nb.IsNeutrons(named[0].Row):
		err = finding.Refusal(leak.ErrBadInput, "find its subnets with package neutron, which knows their IDs", "switch %q is Neutron's", name)
	case f.external(named[0]):
		err = finding.Refusal(leak.ErrNotGeneve, "name a tenant's switch", "switch %q is on a physical or provider network", name)
	default:
		return named[0], nil
	}
	return nb.Switch{}, err
}

func (f *Finder) external(sw nb.Switch) bool {
	return f.providers[sw] || f.rows.Localnet(sw).Row != nil
}

// list quotes the first few of some names, and counts the rest.
func list(names []string) string {
	const most = 5
	var quoted []string
	for _, name := range slices.Sorted(slices.Values(names))[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}
