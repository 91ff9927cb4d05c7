package desired

import (
	"strings"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// A link is a pair of ports between the BGP router and a leaked switch. It makes
// OVN advertise a host route for each address on the switch, and carries nothing.
// All the leaks of a switch share one.

func (w World) linkTo(sw string) (pair portPair) {
	pair.routerPort, pair.switchPort = ledger.LinkNames(w.Rows.BGPRouter().Name, sw)
	return pair
}

// LinkedSwitch returns the switch whose link has a port of this name, or "".
func (w World) LinkedSwitch(port string) string {
	router := w.Rows.BGPRouter().Name
	if sw, found := strings.CutPrefix(port, "bgp-lrp-"+router+"-to-"); found {
		return sw
	}
	if sw := strings.TrimSuffix(strings.TrimPrefix(port, "bgp-lsp-"), "-to-"+router); w.linkTo(sw).switchPort == port {
		return sw
	}
	return ""
}

// links gives each leaked switch a link, in hosts mode.
func (p producer) links() {
	linked := map[string]bool{}
	for _, s := range p.Subnets {
		if s.After != nil && p.Settings.Advertise == leak.Hosts && !linked[s.After.Leak.Switch] {
			linked[s.After.Leak.Switch] = true
			p.link(s)
		}
	}
}

// neededForLink reports whether a port is half of a link that some leak needs.
func (w World) neededForLink(port string) bool {
	_, leaked := w.Usage.Switch(w.LinkedSwitch(port))
	return leaked && (w.Settings.Advertise == leak.Hosts || w.SettingsUnknown)
}

func (p producer) link(s Subnet) {
	sw, pair := p.Rows.Switch(s.After.SwitchUUID), p.linkTo(s.After.Leak.Switch)
	have, theirs := p.existing(pair)
	if theirs != nil {
		p.out.Warnings.AddRefusal(leak.Broken, finding.About(s.ID, linkNameTaken(theirs)))
		return
	}
	group := diff.Group{Subnet: s.ID, Have: have, Mark: p.ownerMark()}
	hazard := p.linkHazard(sw)
	if hazard == nil {
		// Enabled, the router port would be a gateway by which any VM could bypass
		// its router. With the router's own list, it would advertise NAT addresses
		// too. With an address, it can stall northd 25.03.0.
		routerPort, switchPort := pair.rows(p.bgp.UUID(), sw.UUID(), connectedAsHost, p.marks(ledger.KindLink))
		routerPort.Columns["enabled"] = nb.Set("false")
		group.Want, group.Settled = []diff.Row{routerPort, switchPort}, s.Settled
	}
	p.out.Warnings.AddRefusal(leak.Critical, finding.About(s.ID, hazard))
	p.out.Ports = append(p.out.Ports, group)
	if hazard != nil || len(have) < 2 {
		p.relyOnAddresses(sw)
	}
}

func linkNameTaken(theirs *nb.Row) error {
	return finding.Refusal(leak.ErrNameTaken, "have its owner remove that port, or set advertise to prefixes",
		"its link needs the name of port %q, which is someone else's", theirs.Name())
}
