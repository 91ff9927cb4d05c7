package planner

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// AuditQuery returns the transaction whose results [Audit] takes. It only reads.
func AuditQuery(router string) []ovsdb.Operation { return append(Query(router), cloudQuery()...) }

// Audit returns what an operator should know about a BGP router's leaks, the
// worst first.
func Audit(router string, results []ovsdb.OperationResult) ([]leak.Finding, error) {
	if err := wire.Check(len(AuditQuery(router)), results); err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	s, err := Load(router, results)
	if err != nil {
		return nil, err
	}
	a := auditor{State: s, cloud: loadCloud(wire.Rows(results[qSwitches]), results[queryLen:])}
	a.auditRows()
	if s.ledger.foreign == nil && s.router.fault == nil {
		a.auditRouter()
		for l := range s.domain.All() {
			a.auditLeak(l)
		}
		a.auditLinks()
	}
	return tidy(a.findings), nil
}

type auditor struct {
	*State
	cloud    *cloud
	findings []leak.Finding
}

func (a *auditor) report(code leak.Code, severity leak.Severity, subnetID, format string, args ...any) {
	a.findings = append(a.findings, finding(code, severity, subnetID, format, args...))
}

func (a *auditor) refusal(severity leak.Severity, err error) {
	if err != nil {
		a.findings = append(a.findings, findingOf(severity, err))
	}
}

// auditRows reports what a repair would mend, or why there can be none.
func (a *auditor) auditRows() {
	a.refusal(leak.Broken, a.router.fault)
	d := a.Draft("")
	if err := d.Repair(); err != nil {
		a.refusal(leak.Broken, err)
		return
	}
	p := d.differ()
	a.findings = slices.Concat(a.findings, p.faults, p.warnings)
}

func (a *auditor) auditRouter() {
	if a.settingsKnown() != nil {
		return
	}
	settings := a.domain.Settings
	a.refusal(leak.Broken, a.domain.BGPRouter.Ready(settings))
	for _, name := range slices.Sorted(maps.Keys(settings.Providers)) {
		if !a.router.hasPort(name) {
			a.refusal(leak.Warning, noSuchProvider(a.name, name))
		}
	}
	for name, leaks := range a.providers {
		if leaks > 0 && settings.Advertise == leak.Prefixes {
			a.findings = append(a.findings, a.alsoAdvertised(name)...)
		}
	}
}

func (a *auditor) auditLeak(l leak.Leak) {
	if err := a.domain.CheckOverlap(l); err != nil {
		severity := leak.Critical
		if overlap := (*leak.OverlapError)(nil); errors.As(err, &overlap) && overlap.Other.Bits() < l.CIDR.Bits() {
			severity = leak.Warning // the leak still wins its own traffic
		}
		a.refusal(severity, err)
	}
	pin := a.record(l.SubnetID).pin
	own := a.cloud.routerOf(l, pin)
	discarding := pathOf(l, a.domain.Settings).nextHop == discard
	connected := a.router.hasPort(l.Provider)
	switch holder, held := a.cloud.holder(l.Provider, l.NextHop, own); {
	case held && (own == nil || holder.router != own) && !discarding:
		a.report(leak.NextHopTaken, leak.Critical, l.SubnetID,
			"its next hop %v now belongs to %s, which receives its traffic; stop leaking it, or give it its router's present gateway", l.NextHop, holder)
	case held && holder.router == own && l.GatewayLost:
		a.report(leak.GatewayLost, leak.Warning, l.SubnetID, "its router has the gateway %v again, and the ledger says otherwise; enable it again", l.NextHop)
	case !held && connected || l.GatewayLost: // without the provider port, its network is unknown
		a.findings = append(a.findings, gatewayLost(l))
	}
	if own == nil || !a.cloud.attached(own, pin, l.CIDR) {
		a.report(leak.InterfaceMissing, leak.Broken, l.SubnetID,
			"its router %q has no interface on %v; attach the subnet again, or stop leaking it", l.RouterID, l.CIDR)
		return
	}
	if own.down {
		a.report(leak.RouterDown, leak.Broken, l.SubnetID, "its router %q is disabled, so its traffic is dropped; enable the router, or stop leaking it", l.RouterID)
	}
	if i := slices.IndexFunc(own.snat, func(n snat) bool { return n.logical.Overlaps(l.CIDR) }); i >= 0 {
		a.report(leak.SNAT, leak.Info, l.SubnetID,
			"its outbound connections show the router's address %v; turn SNAT off on the router to keep their own", own.snat[i].external)
	}
}

// auditLinks reports how what each link advertises differs from its leaks.
func (a *auditor) auditLinks() {
	if a.domain.Settings.Advertise != leak.Hosts {
		return
	}
	audited := map[string]bool{}
	for l := range a.domain.All() {
		if audited[l.Switch] {
			continue
		}
		audited[l.Switch] = true
		var outside, stolen []netip.Addr
		for _, p := range a.cloud.switches[a.record(l.SubnetID).pin] {
			if p.unknown {
				a.report(leak.PortNotAdvertised, leak.Warning, l.SubnetID,
					"OVN knows no address of port %q, so it advertises none; give the port its addresses, or set advertise to prefixes", p.name)
			}
			for _, addr := range p.addrs {
				switch other, leaked := a.domain.Find(netip.PrefixFrom(addr, addr.BitLen())); {
				case !leaked:
					outside = append(outside, addr)
				case other.Switch != l.Switch:
					stolen = append(stolen, addr)
				}
			}
		}
		const remedy = "leak their subnets too, set advertise to prefixes, or filter them in the BGP daemon"
		if len(outside) > 0 {
			a.report(leak.AddressNotLeaked, leak.Warning, l.SubnetID, "switch %q also advertises %s, outside any leak; %s", l.Switch, some(outside), remedy)
		}
		if len(stolen) > 0 {
			a.report(leak.AddressNotLeaked, leak.Critical, l.SubnetID,
				"switch %q also advertises %s, whose traffic goes to another network's leak; renumber those ports, or set advertise to prefixes", l.Switch, some(stolen))
		}
	}
}

// some names the lowest of the addresses, and counts the rest.
func some(addrs []netip.Addr) string {
	slices.SortFunc(addrs, netip.Addr.Compare)
	if addrs = slices.Compact(addrs); len(addrs) > 1 {
		return fmt.Sprintf("%v and %d more", addrs[0], len(addrs)-1)
	}
	return addrs[0].String()
}
