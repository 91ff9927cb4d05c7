package audit

import (
	"fmt"
	"iter"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

// auditHandoffs reports the handoff ports that a repair would exchange. It returns
// the IDs of all the leaks whose delivery that repair would change.
func (a *auditor) auditHandoffs(repair planner.Plan) (redirected map[string]bool) {
	if len(repair.Outcome().Changed) == 0 {
		return nil
	}
	redirected = map[string]bool{}
	repaired := repair.Next()
	for _, l := range repair.Outcome().Changed {
		before, after := a.state.Record(l.SubnetID), repaired.Record(l.SubnetID)
		if before.Handoff == after.Handoff && before.Leak.Handoff == after.Leak.Handoff {
			continue
		}
		redirected[l.SubnetID] = true
		if before.Leak.Handoff && after.Handoff.Port != "" {
			a.Add(leak.HandoffOutOfStep, leak.Broken, l.SubnetID,
				"its route no longer matches the chassis and MAC address of its gateway, so its traffic can be lost; run a repair, and keep ovnleak serve running")
		}
	}
	return redirected
}

// auditProviderDelivery reports, once for some leaks, what provider delivery loses.
func (a *auditor) auditProviderDelivery(leaks iter.Seq[leak.Leak]) {
	var acrossChassis, ipv6 []string
	for l := range leaks {
		if l.Handoff || l.GatewayLost || a.domain.Settings.Advertise == leak.External {
			continue
		}
		if a.state.NeedsHandoff(a.rows.GatewayOf(a.state.Record(l.SubnetID))) {
			acrossChassis = append(acrossChassis, fmt.Sprintf("%q", l.SubnetID))
		}
		if l.CIDR.Addr().Is6() {
			ipv6 = append(ipv6, fmt.Sprintf("%q", l.SubnetID))
		}
	}
	if len(acrossChassis) > 0 {
		severity, remedy := leak.Broken, "set delivery to auto"
		if a.state.Delivery() != leak.DeliveryProvider {
			remedy = "run a repair, which hands it off"
		} else if a.domain.Settings.Delivery == leak.DeliveryProvider {
			severity = leak.Warning // whoever chose it may have such a network
		}
		a.Add(leak.ProviderDelivery, severity, "",
			"traffic to subnet %s is lost when it enters at a chassis other than its gateway's, unless the provider network joins all chassis; %s",
			lowest(1, acrossChassis, strings.Compare), remedy)
	}
	// OVN announces a gateway's new MAC address only for IPv4. Neutron sets this
	// option on every router, and to 0 unless it is configured otherwise.
	if age := a.rows.BGPRouter().Option(nb.OptMACAge); len(ipv6) > 0 && (age == "" || age == "0") {
		a.Add(leak.NeighbourAgeing, leak.Warning, "",
			"the BGP router never forgets a neighbour, so IPv6 traffic to subnet %s stops if its gateway gets a new MAC address; "+
				"set %s in Neutron's [ovn] section, or without Neutron in the router's options, or set delivery to handoff",
			lowest(1, ipv6, strings.Compare), nb.OptMACAge)
	}
}
