package desired

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A provider port is someone else's port on the BGP router, whose network holds
// tenants' gateways. It may need two things from us: the addresses in the settings,
// and in prefixes mode "static" in its list of what to advertise. The ledger
// records what we added, and we take back nothing else.

// The members of a list of what to advertise.
const (
	static          = "static"
	connected       = "connected"
	connectedAsHost = "connected-as-host"
)

func lists(list, member string) bool { return slices.Contains(strings.Split(list, ","), member) }

// providers gives each provider port what it needs, and takes back what it no longer does.
func (p producer) providers() {
	p.out.Added.Ports = map[string]ledger.PortAdditions{}
	for _, port := range p.bgp.Ports {
		name, editsBefore := port.Name(), len(p.out.Edits)
		var added ledger.PortAdditions

		networks, ours, hazard := p.networks(port)
		p.out.Warnings.AddRefusal(leak.Critical, hazard)
		p.editNetworks(port, networks)
		added.Networks = ours

		needsStatic := p.Settings.Advertise == leak.Prefixes && p.Usage.LeavesBy(name)
		list := p.ownList(port, needsStatic && p.mayAdvertiseStatic(name), &added)
		p.editList(port, list)

		if len(added.Networks) > 0 || added.Redistribute != "" {
			p.out.Added.Ports[name] = added
		}
		// No guard can say that a key is absent, so this covers all the options.
		if edited := len(p.out.Edits) > editsBefore; edited || needsStatic && p.keepsLeaks() {
			p.out.Facts.Unchanged(port.Row, "name", "networks", "options")
		}
	}
}

// mayAdvertiseStatic reports whether a port can safely advertise its static
// routes, and warns if not.
func (p producer) mayAdvertiseStatic(port string) bool {
	hazard := p.staticHazard(port)
	p.out.Warnings.AddRefusal(leak.Critical, hazard)
	return hazard == nil
}

// networks returns the networks that a port should have, as they are written, and
// which of them are ours to take back. If the settings' addresses are a hazard,
// it leaves them all out.
func (w World) networks(port nb.RouterPort) (networks []string, ours []netip.Prefix, hazard error) {
	wanted, added := w.Settings.Providers[port.Name()], w.Added.Ports[port.Name()].Networks
	if w.external() {
		wanted = nil
	}
	theirs := slices.DeleteFunc(port.Get("networks").Keys(), func(text string) bool {
		network, _ := wire.ParsePrefix(text)
		return slices.Contains(added, network)
	})
	present := wire.ParsePrefixes(theirs)
	networks = slices.Clip(theirs)
	for _, network := range wanted {
		if !slices.Contains(present, network) {
			networks, ours = append(networks, network.String()), append(ours, network)
		}
	}
	if hazard = w.addressHazard(port, present, ours); hazard != nil {
		return theirs, nil, hazard
	}
	return networks, ours, nil
}

func (p producer) editNetworks(port nb.RouterPort, networks []string) {
	have := port.Get("networks").Keys()
	for _, network := range have {
		if !slices.Contains(networks, network) {
			p.out.Edits = append(p.out.Edits, diff.Edit{Row: port.Row, Column: "networks", Remove: nb.Set(network), Step: diff.Step{
				Action: diff.Remove, Object: diff.Phrase("address %s from port %q", network, port.Name()),
			}})
		}
	}
	for _, network := range networks {
		if !slices.Contains(have, network) {
			p.out.Edits = append(p.out.Edits, diff.Edit{Row: port.Row, Column: "networks", Add: nb.Set(network), Step: diff.Step{
				Action: diff.Add, Object: diff.Phrase("address %s to port %q", network, port.Name()),
				Damage: diff.Missing, Problem: fmt.Sprintf("provider port %q lacks the address %s", port.Name(), network),
			}})
			p.out.startsAdvertising = true
		}
	}
}

// portList is a port's own list of what to advertise. A port without one
// inherits the router's.
type portList struct {
	members string
	own     bool
}

func listOf(port nb.RouterPort) portList {
	members, own := port.Get("options").Lookup(nb.OptRedistribute)
	return portList{members, own}
}

func (w World) inEffect(list portList) string {
	if list.own {
		return list.members
	}
	return w.Rows.BGPRouter().Option(nb.OptRedistribute)
}

// theirList returns a port's list without the "static" that we added.
func (w World) theirList(port nb.RouterPort) portList {
	list, added := listOf(port), w.Added.Ports[port.Name()]
	switch {
	case added.Redistribute == "" || !lists(list.members, static):
		return list
	case added.Inherited && list.members == added.Redistribute:
		return portList{}
	}
	rest := slices.DeleteFunc(strings.Split(list.members, ","), func(member string) bool { return member == static })
	return portList{strings.Join(rest, ","), true}
}

// ownList returns the list that a port should have, and notes in added what to take back later.
func (w World) ownList(port nb.RouterPort, withStatic bool, added *ledger.PortAdditions) portList {
	list, theirs := listOf(port), w.theirList(port)
	if !withStatic || lists(w.inEffect(theirs), static) {
		return theirs
	}
	if alreadyAdded := theirs.own && theirs != list; !alreadyAdded {
		list = portList{strings.TrimPrefix(w.inEffect(theirs)+","+static, ","), true}
	}
	added.Redistribute, added.Inherited = list.members, !theirs.own
	return list
}

func (p producer) editList(port nb.RouterPort, list portList) {
	e := diff.Edit{Row: port.Row, Column: "options"}
	switch name := port.Name(); {
	case list == listOf(port):
		return
	case list.own:
		e.Add, e.Step = nb.Value{{Key: nb.OptRedistribute, Value: list.members}}, diff.Step{
			Action: diff.Change, Object: diff.Phrase("port %q to redistribute %q", name, list.members),
			Damage: diff.Missing, Problem: fmt.Sprintf("provider port %q should redistribute %q", name, list.members),
		}
	default:
		e.Remove, e.Step = nb.Set(nb.OptRedistribute), diff.Step{
			Action: diff.Change, Object: diff.Phrase("port %q to redistribute what its router does", name),
			Damage: diff.Orphaned, Problem: fmt.Sprintf("provider port %q has a redistribute list that no leak needs", name),
		}
	}
	p.out.Edits = append(p.out.Edits, e)
	if lists(list.members, static) {
		p.out.Warnings = append(p.out.Warnings, p.AlsoAdvertised(port.Name())...)
		p.out.startsAdvertising = true
	}
}

// AdmissionView returns the BGP router as package leak sees it. Its ports have the
// addresses that the settings ask for, since every plan puts those in place.
func (w World) AdmissionView() *leak.BGPRouter {
	bgp := w.Rows.BGPRouter()
	view := &leak.BGPRouter{Name: bgp.Name, DynamicRouting: strings.EqualFold(bgp.Option(nb.OptDynamicRouting), "true"), OVNVersion: bgp.Version()}
	for _, port := range bgp.Ports {
		if networks, _, _ := w.networks(port); len(networks) > 0 {
			view.Ports = append(view.Ports, leak.Port{Name: port.Name(), Networks: wire.ParsePrefixes(networks)})
		}
	}
	for _, route := range bgp.Routes {
		if route.Ordinary() {
			view.Routes = append(view.Routes, leak.Route{ID: route.UUID(), Prefix: route.Prefix()})
		}
	}
	return view
}
