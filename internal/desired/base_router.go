package desired

import (
	"cmp"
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

// macAge is how many seconds a new router trusts a neighbour's MAC address. With
// no limit, IPv6 never recovers from a gateway that returns with a new one.
const macAge = "300"

const optVRF = "dynamic-routing-vrf-id"

// CheckOwnRouter refuses a BGP router that exists and is not a base's.
func (w World) CheckOwnRouter() error {
	switch bgp := w.Rows.BGPRouter(); {
	case len(w.Rows.Named(wire.Router, bgp.Name)) > 1:
		return bgp.Fault()
	case bgp.Row != nil && !w.Rows.InBase(bgp.Row):
		return finding.Refusal(leak.ErrNameTaken, "leave its ports and uplinks to its owner, such as Neutron's BGP plugin, or name another router",
			"BGP router %q is someone else's, since init did not make it", bgp.Name)
	}
	return nil
}

// router asks for the BGP router. One that exists is mended in place, since the
// leaks' rows and other people's hang on it.
func (l *layer) router() error {
	if err := l.CheckOwnRouter(); err != nil {
		return err
	}
	router, options := l.Rows.BGPRouter().Row, l.routerOptions(l.After.VRF)
	if router == nil {
		for _, port := range l.Rows.Named(wire.RouterPort, ledger.FirstInterconnect(l.name).RouterPort) {
			if l.Rows.InBase(port) { // a second router would take its ports, and share its table
				return finding.Refusal(leak.ErrNoBGPRouter, "give it its name back", "BGP router %q has been renamed to %q", l.name, l.Rows.RouterOf(nb.RouterPort{Row: port}).Name())
			}
		}
		l.routerUUID = l.put(diff.Row{Table: wire.Router, Notes: nb.Value{{Key: ledger.MarkRecord, Value: l.Text}}, Columns: nb.Columns{
			"name": nb.Set(l.name), "options": options.Edited(nil, nb.Value{{Key: nb.OptMACAge, Value: macAge}}),
		}})
		return nil
	}
	l.routerUUID = router.UUID()
	delete(l.unclaimed, identify(router))
	l.txn.Facts.Includes(router, "external_ids", baseMark)
	l.txn.Relabel(router, "")

	var stale []string
	for _, key := range []string{optVRF, nb.OptTunnelKey} {
		if l.Before != nil && l.Before.VRF != l.After.VRF && router.Option(key) == strconv.Itoa(l.Before.VRF) {
			stale = append(stale, key)
		}
	}
	if len(stale) > 0 || !router.Satisfies("options", options) {
		l.mendRouter(diff.Edit{Column: "options", Remove: nb.Set(stale...), Add: options}, "to have the options of its base", "has lost an option that its base needs")
	}
	if !router.Enabled() {
		l.mendRouter(diff.Edit{Column: "enabled", Remove: nb.Set("false")}, "to be enabled", "is disabled")
	}
	return nil
}

func (l *layer) mendRouter(e diff.Edit, change, problem string) {
	e.Row = l.Rows.BGPRouter().Row
	e.Step = diff.Step{Action: diff.Change, Object: diff.Phrase("%v %s", e.Row, change)}
	if l.settled() {
		e.Step.Damage, e.Step.Problem = diff.Missing, fmt.Sprintf("%v %s", e.Row, problem)
	}
	l.txn.Edit(e)
}

// routerOptions has no list of what to redistribute, so that the router advertises
// only what each port asks for.
func (w World) routerOptions(vrf int) nb.Value {
	options := map[string]string{nb.OptDynamicRouting: "true"}
	if vrf != 0 {
		if options[optVRF] = strconv.Itoa(vrf); w.tableIsTunnelKey() {
			options[nb.OptTunnelKey] = options[optVRF]
		}
	}
	return nb.Map(options)
}

// tableIsTunnelKey reports whether OVN may take the kernel table's number from the
// router's tunnel key. Elsewhere we request none, since northd renumbers whoever had
// it. A northd that has never run has numbered nobody.
func (w World) tableIsTunnelKey() bool {
	release, _, _ := strings.Cut(w.Rows.BGPRouter().Version(), "-")
	return slices.Contains([]string{"", "25.03.0", "25.03.1", "25.09.0"}, release)
}

// CheckVRF refuses a table that another router has, in a snapshot of [nb.AuditQuery].
func (w World) CheckVRF(table int) error {
	vrf := strconv.Itoa(table)
	for _, row := range slices.Concat(w.Rows.Table(wire.Router), w.Rows.Table(wire.Switch)) {
		key := cmp.Or(row.Option(nb.OptTunnelKey), row.Get("other_config").Get(nb.OptTunnelKey))
		taken := cmp.Or(row.Option(optVRF), row.Option(nb.OptTunnelKey)) == vrf || w.tableIsTunnelKey() && key == vrf
		if taken && row != w.Rows.BGPRouter().Row {
			return finding.Refusal(leak.ErrNameTaken, "choose another VRF", "%q has %s as its VRF or tunnel key", row.Name(), vrf)
		}
	}
	return nil
}

// copyOntoRouter keeps a copy of the declaration on the router, so that the base
// outlives a lost ledger. A router of the first release gets one at its first change.
func (l *layer) copyOntoRouter() {
	router := l.Rows.BGPRouter().Row
	copied := router.ExternalID(ledger.MarkRecord)
	if router == nil || copied == l.Text || copied == "" && !l.txn.Writes() {
		return
	}
	e := diff.Edit{Row: router, Column: "external_ids", Add: nb.Value{{Key: ledger.MarkRecord, Value: l.Text}}}
	if !l.txn.Writes() && l.settled() {
		e.Step = diff.Step{Action: diff.Change, Object: diff.Phrase("the copy of the base on %v", router), Damage: diff.Outdated}
	}
	l.txn.Edit(e)
}

// UndeclaredBase returns the base that the rows show, for a ledger that declares none,
// or nil. That is the copy on the router, or else what the first release made. The
// latter counts only if to lay it would change no row.
func (w World) UndeclaredBase() *ledger.Base {
	bgp := w.Rows.BGPRouter()
	if !w.Rows.InBase(bgp.Row) {
		return nil
	}
	if base, err := ledger.DecodeBase(bgp.ExternalID(ledger.MarkRecord)); err == nil {
		return base
	}
	port := bgp.Port(ledger.FirstInterconnect(bgp.Name).RouterPort)
	localnet := w.Rows.Localnet(w.Rows.SwitchOf(port))
	provider := leak.ProviderNetwork{PhysicalNetwork: localnet.Option("network_name"), MAC: port.Text("mac")}
	provider.VLAN, _ = strconv.Atoi(localnet.Text("tag_request"))
	for _, network := range port.Networks() {
		if !slices.Contains(w.Added.Ports[port.Name()].Networks, network) {
			provider.Addresses = append(provider.Addresses, network)
		}
	}
	base := ledger.Base{Providers: []leak.ProviderNetwork{provider}}
	if base.VRF, _ = strconv.Atoi(bgp.Option(optVRF)); base.Validate() != nil {
		return nil
	}
	base = base.Completed(nil)
	if txn, faults := w.LayBase(BaseChange{Before: &base, After: &base}); txn.Writes() || len(faults) > 0 {
		return nil
	}
	return &base
}
