package lifecycle

import (
	"context"
	"net/netip"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/leak"
)

// Search says which subnets [Manager.Discover] is to find. It needs Switch, CIDR or both.
type Search struct {
	// Switch is the name of a Logical_Switch. On its own, it finds every network that a
	// router has on that switch.
	Switch string
	// CIDR finds one subnet, which may also be a prefix that is routed to a workload. On
	// its own, it must be on only one switch.
	CIDR netip.Prefix
	// Router is the name of the Logical_Router that has the gateway. It is needed only
	// where several would do.
	Router string
}

// Discover fills in subnets from the Northbound rows, ready for [Manager.Enable] or
// [Manager.Sync]. It returns at least one, in order of address, or else an error. Unless
// [Manager.Run] is following the database, each call reads it.
//
// It walks from the switch along static routes, through join switches and peered routers,
// to a router that has a gateway: an address on a switch with a localnet port, or on one
// where the BGP router has an address. It needs no BGP router. Of several such routers it
// takes the one that the subnet's replies are routed to, and never guesses. It refuses with
//
//   - [leak.ErrNoSwitch] if no switch has the name or the CIDR;
//   - [leak.ErrNotGeneve] if the switch is itself on a physical network;
//   - [leak.ErrNoRouter] if no router has the subnet on the switch;
//   - [leak.ErrNoGateway] if no router that leads there has a gateway of its family;
//   - [leak.ErrAmbiguous] if several switches or routers fit, which it names.
//
// A subnet's ID is like "net1@10.0.0.0_24", its network's is the switch's name, and its
// router's is the name of the router with the gateway. "ovnleak serve" follows the gateways
// of leaks that have these IDs. Give a subnet an ID of your own, and it does not.
//
// Neutron's switches are left to package neutron.
func (m *Manager) Discover(ctx context.Context, search Search) (_ []leak.Subnet, err error) {
	c := m.begin("Discover")
	defer c.End(&err)
	state, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	return discover.New(state.Rows()).Find(discover.Search(search))
}
