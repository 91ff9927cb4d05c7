package neutron

import (
	"slices"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// events returns what must have happened since the leaks were made, for the
// cloud to be as it is. Leaks of switches that are not Neutron's are some other
// host's business.
func (c *Cloud) events(leaks []leak.Leak) []lifecycle.Event {
	var events []lifecycle.Event
	told := map[string]bool{} // the routers that have their event
	for _, l := range leaks {
		if l.Switch != namePrefix+l.NetworkID {
			continue
		}
		router, exists := c.Routers[l.RouterID]
		gateways := router.addrs()
		var e lifecycle.Event
		switch {
		case c.Networks[l.NetworkID].ID == "":
			events = append(events, lifecycle.NetworkDeleted{NetworkID: l.NetworkID})
		case !exists:
			e = lifecycle.RouterDeleted{RouterID: l.RouterID}
		case !slices.Contains(c.Subnets[l.SubnetID].RouterIDs, l.RouterID):
			events = append(events, lifecycle.InterfaceRemoved{RouterID: l.RouterID, SubnetIDs: []string{l.SubnetID}})
		case len(gateways) > 0 && (l.GatewayLost || !slices.Contains(gateways, l.NextHop)):
			e = lifecycle.GatewaySet{RouterID: l.RouterID, Gateways: gateways}
		case len(gateways) == 0 && !l.GatewayLost:
			e = lifecycle.GatewayRemoved{RouterID: l.RouterID}
		}
		if e != nil && !told[l.RouterID] {
			told[l.RouterID] = true
			events = append(events, e)
		}
	}
	return events
}
