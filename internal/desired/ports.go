package desired

import (
	"crypto/sha1" //nolint:gosec // UUIDv5 is defined by it, and guards nothing
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// portPair names a port of the BGP router, and the switch port that faces it.
type portPair struct{ routerPort, switchPort string }

// existing returns those of the pair's ports that are ours, and one that has
// either name and is someone else's. Routers and switches share one set of names.
func (w World) existing(pair portPair) (ours []*nb.Row, theirs *nb.Row) {
	for _, name := range [...]string{pair.routerPort, pair.switchPort} {
		for _, port := range slices.Concat(w.Rows.Named(wire.RouterPort, name), w.Rows.Named(wire.SwitchPort, name)) {
			if w.Rows.IsOurs(port) {
				ours = append(ours, port)
			} else {
				theirs = port
			}
		}
	}
	return ours, theirs
}

// rows returns a pair that joins the BGP router to a switch. The router port has
// no address, and a list of its own of what to advertise.
func (pair portPair) rows(routerUUID, switchUUID, redistribute string, marks nb.Value) (routerPort, switchPort diff.Row) {
	routerPort = diff.Row{Table: wire.RouterPort, Parent: routerUUID, Columns: nb.Columns{
		"name": nb.Set(pair.routerPort), "mac": nb.Set(macOf(pair.routerPort)), "networks": nil,
		"options": nb.Value{{Key: nb.OptRedistribute, Value: redistribute}}, "external_ids": marks,
	}}
	return routerPort, pair.switchPortRow(switchUUID, marks)
}

func (pair portPair) switchPortRow(switchUUID string, marks nb.Value) diff.Row {
	return diff.Row{Table: wire.SwitchPort, Parent: switchUUID, Columns: nb.Columns{
		"name": nb.Set(pair.switchPort), "type": nb.Set("router"), "addresses": nb.Set("router"),
		"options": nb.Value{{Key: nb.OptRouterPort, Value: pair.routerPort}}, "external_ids": marks,
	}}
}

// prunePorts removes the ports of ours that no leak needs. It looks at those that
// the plan's subnets had, and in a sweep at all of them.
func (p producer) prunePorts() {
	// A port goes either because this plan takes its last leak away, or because it
	// was an orphan already. Only an orphan is reported as damage.
	type reason int
	const orphaned, vacated reason = 1, 2
	unneeded := map[*nb.Row]reason{}
	if p.Sweep {
		for _, port := range slices.Concat(p.Rows.Ours(wire.SwitchPort), p.Rows.Ours(wire.RouterPort)) {
			unneeded[port] = orphaned
		}
	}
	for _, s := range p.Subnets {
		if s.Before == nil || s.Settled {
			continue
		}
		link, _ := p.existing(p.linkTo(s.Before.Leak.Switch))
		handoff, _ := p.existing(handoffPair(s.Before.Handoff.Port))
		for _, port := range append(link, handoff...) {
			unneeded[port] = vacated
		}
	}
	maps.DeleteFunc(unneeded, func(port *nb.Row, _ reason) bool {
		return p.neededForLink(port.Name()) || p.NeededForHandoff(port.Name())
	})

	// Each switch port comes just before the router port that it faces.
	order := func(port *nb.Row) []string {
		if port.Table() == wire.SwitchPort {
			return []string{port.Option(nb.OptRouterPort), "", port.Name()}
		}
		return []string{port.Name(), "then"}
	}
	for _, port := range slices.SortedFunc(maps.Keys(unneeded), func(a, b *nb.Row) int { return slices.Compare(order(a), order(b)) }) {
		p.out.Ports = append(p.out.Ports, diff.Group{Have: []*nb.Row{port}, Mark: p.ownerMark(), Settled: unneeded[port] == orphaned})
	}
}

// portLimit returns how many ports OVN allows on a router. Past that limit, northd
// would leave some out, and not only ours.
func (w World) portLimit() int {
	if keys, err := strconv.Atoi(w.Rows.BGPRouter().Global.Option("max_tunid")); err == nil && keys < 1<<12 {
		return 1<<11 - 1 // some chassis uses VXLAN, whose header has fewer bits
	}
	return 1<<15 - 1
}

// CheckRoomForBase refuses a base that has more ports than OVN allows.
func (w World) CheckRoomForBase() error {
	if bgp := w.Rows.BGPRouter(); 2*len(bgp.Ports) > w.portLimit() {
		return finding.Refusal(leak.ErrTooManyPorts, "join only the chassis that can hold a gateway",
			"BGP router %q would be past OVN's limit of %d ports, in which an uplink counts twice", bgp.Name, w.portLimit())
	}
	return w.CheckRoom(0, 0)
}

// CheckRoom refuses more links and handoff ports than OVN allows.
func (w World) CheckRoom(moreLinks, moreHandoffPorts int) error {
	bgp, limit := w.Rows.BGPRouter(), w.portLimit()
	// A port that is bound to chassis has a chassis-redirect twin, which counts too.
	handoffPorts := w.Usage.handoffPorts + moreHandoffPorts
	room, links := limit-2*(len(bgp.Ports)+handoffPorts), w.Usage.switches.Len()+moreLinks
	switch {
	case w.Settings.Advertise == leak.Hosts && links > room:
		return finding.Refusal(leak.ErrTooManyPorts, "set advertise to prefixes, which needs no port for a network",
			"BGP router %q would need %d links, and OVN's limit of %d ports leaves room for %d", bgp.Name, links, limit, max(room, 0))
	case handoffPorts > 0 && room < 0:
		return finding.Refusal(leak.ErrTooManyPorts, "give the gateways fewer different orders of chassis",
			"BGP router %q would need %d handoff ports, which is past OVN's limit of %d ports", bgp.Name, handoffPorts, limit)
	}
	return nil
}

// macOf returns the address that Neutron gives a port of this name: the end of
// a version 5 UUID, locally administered and unicast.
func macOf(port string) string {
	const namespace = "\x9e\xaa\xac\x59\x33\xfc\x4f\x45\xa4\x50\x8c\x22\x0d\x46\xad\x95"
	sum := sha1.Sum([]byte(namespace + port)) //nolint:gosec // see the import
	mac := net.HardwareAddr(sum[10:16])
	mac[0] = mac[0]&^1 | 2
	return mac.String()
}
