package desired

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// ProviderNames returns the names of the rows for the i'th provider network of a base.
func ProviderNames(router string, base *ledger.Base, i int) ledger.Interconnect {
	first, p := ledger.FirstInterconnect(router), base.Providers[i]
	if i == 0 {
		return first
	}
	suffix := "-" + cmp.Or(p.Switch, p.PhysicalNetwork)
	if p.VLAN != 0 {
		suffix += "-" + strconv.Itoa(p.VLAN)
	}
	return ledger.NewInterconnect(first.RouterPort+suffix, first.Switch+suffix)
}

// providers asks for a port on each provider network, and returns their names.
func (l *layer) providers() (ports []string) {
	for i, p := range l.After.Providers {
		names := ProviderNames(l.name, l.After, i)
		ports = append(ports, names.RouterPort)
		switchUUID := l.providerSwitch(names, p)
		if switchUUID == "" {
			l.spare(names)
			continue
		}
		// The providers setting may have added addresses, which are not damage.
		networks := texts(p.Addresses)
		for _, network := range l.Rows.BGPRouter().Port(names.RouterPort).Networks() {
			if slices.Contains(l.Added.Ports[names.RouterPort].Networks, network) {
				networks = append(networks, network.String())
			}
		}
		l.plug(names, switchUUID, diff.Row{Columns: nb.Columns{"mac": nb.Set(p.MAC), "networks": nb.Set(networks...), "enabled": nil}})
	}
	if l.After.AdvertiseNAT {
		for _, p := range l.After.Providers {
			for _, sw := range l.externalSwitches(p) {
				l.natPort(sw)
			}
		}
	}
	return ports
}

// providerSwitch returns the UUID of the switch for a provider port, or "" after a fault.
func (l *layer) providerSwitch(names ledger.Interconnect, p leak.ProviderNetwork) string {
	if !l.mayUse(names) {
		return ""
	}
	if p.Switch == "" {
		return l.physicalSwitch(names, p.PhysicalNetwork, p.VLAN)
	}
	switch named := l.Rows.Named(wire.Switch, p.Switch); len(named) {
	case 0:
		l.fault(leak.ErrNoSwitch, "create it first, or correct the name", "there is no logical switch %q for the provider port", p.Switch)
	case 1:
		return named[0].UUID()
	default:
		l.fault(leak.ErrAmbiguous, "rename or delete all but one", "several logical switches are named %q", p.Switch)
	}
	return ""
}

// externalSwitches returns the tenants' switches on a provider network.
func (l *layer) externalSwitches(p leak.ProviderNetwork) []nb.Switch {
	if p.Switch != "" {
		// Of two with its name, it is the one that has the provider port.
		named := nb.As[nb.Switch](l.Rows.Named(wire.Switch, p.Switch))
		if len(named) < 2 {
			return named
		}
		return slices.DeleteFunc(named, func(sw nb.Switch) bool { return !l.Rows.HasBasePort(sw.Row) })
	}
	return slices.DeleteFunc(l.Rows.SwitchesOn(nb.PhysicalSegment(p.PhysicalNetwork, p.VLAN)), func(sw nb.Switch) bool {
		return sw.Satisfies("external_ids", baseMark)
	})
}

// natPort asks for the port that advertises the NAT addresses of the routers on an
// external switch. OVN looks only at the routers on a port's own switch, so the provider
// port would find none. Like a link, this one is disabled and carries nothing. With an
// address it could stall northd 25.03.0, and "lb" would advertise tenants' private VIPs.
func (l *layer) natPort(sw nb.Switch) {
	id := sw.Name()
	if len(l.Rows.Named(wire.Switch, id)) != 1 {
		id = sw.UUID()
	}
	names := ledger.Interconnect{RouterPort: l.name + "-nat-" + id, SwitchPort: l.name + "-nat-" + id + peerSuffix}
	if l.claimed[identity{wire.RouterPort, names.RouterPort}] || !l.mayUse(names) {
		l.spare(names)
		return
	}
	l.plug(names, sw.UUID(), diff.Row{Columns: nb.Columns{
		"mac": nb.Set(macOf(names.RouterPort)), "networks": nil, "enabled": nb.Set("false"),
		"options": nb.Value{{Key: nb.OptRedistribute, Value: "nat"}},
	}})
}
