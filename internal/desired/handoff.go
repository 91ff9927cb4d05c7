package desired

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A tenant's gateway port takes traffic only on the chassis that it is bound to. On
// a switch with a localnet port, OVN leaves it to the physical network to get the
// traffic there. Neutron's BGP plugin has no such network, only a bridge inside each
// chassis, so whatever enters the cloud at another chassis is lost.
//
// OVN does tunnel a packet that leaves a router by a bound port. A handoff port is
// such a port of the BGP router, on the tenant's external switch, with the gateway's
// chassis in the gateway's order. The two ports then fail over together, with no help
// from us. It has no address, so a route out of it leads to the gateway's link-local
// address, in either family.
//
// Gateways with the same switch and the same order share one handoff port. Its name
// is made from those two, so a gateway with another order gets another port.

const (
	handoffPrefix = "ovnleak-handoff-"
	peerSuffix    = "-peer"

	// optDynamicNeighbours makes a router find its neighbours by asking. Without it,
	// northd writes flows for each pair of a handoff port and a tenant's gateway.
	optDynamicNeighbours = "dynamic_neigh_routers"
)

func handoffPair(port string) portPair { return portPair{port, port + peerSuffix} }

// HandoffTo returns the way to a gateway port by a handoff port. It is the zero
// value if the gateway is absent, on no switch, or without a MAC address.
func (w World) HandoffTo(gateway nb.RouterPort) ledger.Handoff {
	sw, nextHop := w.Rows.SwitchOf(gateway), gateway.LinkLocal()
	if sw.Row == nil || !nextHop.IsValid() {
		return ledger.Handoff{}
	}
	switchID := sw.Name() // which outlasts a restore of the database
	if len(w.Rows.Named(wire.Switch, switchID)) != 1 {
		switchID = sw.UUID()
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", w.Rows.BGPRouter().Name, switchID, w.Rows.Chassis(gateway)))
	return ledger.Handoff{Port: fmt.Sprintf("%s%x", handoffPrefix, digest[:8]), NextHop: nextHop}
}

// handoffPorts makes the handoff ports that the plan's leaks leave by.
func (p producer) handoffPorts() {
	made := map[string]bool{"": true}
	for _, s := range p.Subnets {
		if s.After != nil && !made[s.After.Handoff.Port] {
			made[s.After.Handoff.Port] = true
			p.handoffPort(s)
		}
	}
}

func (p producer) handoffPort(s Subnet) {
	name, gateway := s.After.Handoff.Port, p.Rows.GatewayOf(*s.After)
	have, theirs := p.existing(handoffPair(name))
	if theirs != nil {
		return // the producer of routes warns of it
	}
	redistribute := ""
	if p.Settings.Advertise == leak.Prefixes && p.mayAdvertiseStatic(name) {
		redistribute = static
		if !slices.ContainsFunc(nb.As[nb.RouterPort](have), p.advertisesStatic) {
			p.out.Warnings = append(p.out.Warnings, p.AlsoAdvertised(name)...)
			p.out.startsAdvertising = true
		}
	}
	routerPort, switchPort := handoffPair(name).rows(p.bgp.UUID(), p.Rows.SwitchOf(gateway).UUID(), redistribute, p.marks(ledger.KindHandoff))

	// The list is copied even from an HA_Chassis_Group. A reference to the cloud's
	// group would keep the cloud from deleting it.
	chassis := p.Rows.Chassis(gateway)
	for i, c := range chassis {
		routerPort.Children = append(routerPort.Children, diff.Row{Table: wire.GatewayChassis, Columns: nb.Columns{
			"name": nb.Set(name + "_" + c), "chassis_name": nb.Set(c), "priority": nb.Set(strconv.Itoa(len(chassis) - i)),
		}})
	}
	if len(chassis) == 0 {
		routerPort.Columns["gateway_chassis"] = nil
	}
	routerPort.Columns["ha_chassis_group"], routerPort.Columns["enabled"], switchPort.Columns["enabled"] = nil, nil, nil
	p.out.Ports = append(p.out.Ports, diff.Group{
		Subnet: s.ID, Have: have, Want: []diff.Row{routerPort, switchPort}, Mark: p.ownerMark(), Settled: s.Settled,
	})
}

// advertisesStatic reports whether a port is on the BGP router, and advertises its static routes.
func (p producer) advertisesStatic(port nb.RouterPort) bool {
	return p.Rows.RouterOf(port) == p.bgp.Router && lists(p.bgp.Redistributes(port), static)
}

// handoffNameTaken refuses a handoff port if someone else's port has its name.
func (w World) handoffNameTaken(r ledger.Record) error {
	if r.Handoff.Port == "" {
		return nil
	}
	if _, theirs := w.existing(handoffPair(r.Handoff.Port)); theirs != nil {
		return finding.Refusal(leak.ErrNameTaken, "have its owner remove that port",
			"its handoff port needs the name of port %q, which is someone else's", theirs.Name())
	}
	return nil
}

// NeededForHandoff reports whether a port is half of a handoff port that some leak leaves by.
func (w World) NeededForHandoff(port string) bool {
	return strings.HasPrefix(port, handoffPrefix) && w.Usage.LeavesBy(strings.TrimSuffix(port, peerSuffix))
}

// dynamicNeighbours turns that option on while the router has handoff ports, and
// afterwards puts back what was there.
func (p producer) dynamicNeighbours() {
	added := &p.out.Added.Router
	present := p.bgp.Option(optDynamicNeighbours)
	on, needed := strings.EqualFold(present, "true"), p.Usage.handoffPorts > 0
	e := diff.Edit{Row: p.bgp.Row, Column: "options", Step: diff.Step{Action: diff.Change}}
	switch {
	case needed && !on:
		added.DynamicNeighbours, added.DynamicNeighboursWas = true, present
		e.Add = nb.Value{{Key: optDynamicNeighbours, Value: "true"}}
		e.Step.Object = diff.Phrase("%v to have %s=true", p.bgp.Row, optDynamicNeighbours)
		e.Step.Damage, e.Step.Problem = diff.Outdated, fmt.Sprintf("%v lacks %s=true, so its handoff ports slow northd down", p.bgp.Row, optDynamicNeighbours)
	case !needed && added.DynamicNeighbours:
		was := added.DynamicNeighboursWas
		if added.DynamicNeighbours, added.DynamicNeighboursWas = false, ""; !on {
			return
		}
		if e.Remove = nb.Set(optDynamicNeighbours); was != "" {
			e.Add = nb.Value{{Key: optDynamicNeighbours, Value: was}}
		}
		e.Step.Object = diff.Phrase("%v to have %s as it was", p.bgp.Row, optDynamicNeighbours)
	default:
		return
	}
	p.out.Edits = append(p.out.Edits, e)
	p.out.Facts.Unchanged(p.bgp.Row, "options")
}
