package audit

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
)

// auditLinks reports how what each link advertises differs from its leaks.
func (a *auditor) auditLinks() {
	audited := map[string]bool{}
	for l := range a.domain.All() {
		if a.domain.Settings.Advertise == leak.Hosts && !audited[l.Switch] {
			audited[l.Switch] = true
			a.auditLink(l)
		}
	}
}

func (a *auditor) auditLink(l leak.Leak) {
	var unleaked, othersLeak []netip.Addr
	for _, p := range a.rows.Ports(a.rows.Switch(a.state.Record(l.SubnetID).SwitchUUID)) {
		addrs := a.rows.Addresses(p)
		if p.Type() == "" && len(addrs) == 0 && p.TakesUnknown() {
			a.Add(leak.PortNotAdvertised, leak.Warning, l.SubnetID,
				"OVN knows no address of port %q, so it advertises none; give the port its addresses, or set advertise to prefixes", p.Name())
		}
		for _, addr := range addrs {
			switch other, leaked := a.domain.Find(hostRoute(addr)); {
			case !leaked:
				unleaked = append(unleaked, addr)
			case other.Switch != l.Switch:
				othersLeak = append(othersLeak, addr)
			}
		}
	}
	if len(unleaked) > 0 {
		a.Add(leak.AddressNotLeaked, leak.Warning, l.SubnetID,
			"switch %q also advertises %s, outside any leak; leak their subnets too, set advertise to prefixes, or filter them in the BGP daemon",
			l.Switch, lowest(1, unleaked, netip.Addr.Compare))
	}
	if len(othersLeak) > 0 {
		a.Add(leak.AddressNotLeaked, leak.Critical, l.SubnetID,
			"switch %q also advertises %s, whose traffic goes to another network's leak; renumber those ports, or set advertise to prefixes",
			l.Switch, lowest(1, othersLeak, netip.Addr.Compare))
	}
}

func hostRoute(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// lowest names the lowest few of some values, and counts the rest.
func lowest[T comparable](few int, values []T, compare func(T, T) int) string {
	values = slices.Compact(slices.SortedFunc(slices.Values(values), compare))
	var names []string
	for _, v := range values[:min(len(values), few)] {
		names = append(names, fmt.Sprint(v))
	}
	if len(values) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(values)-few)
	}
	return strings.Join(names, ", ")
}
