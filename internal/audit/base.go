package audit

import (
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// auditBase reports what a repair cannot mend about the base: an address that someone
// has taken since, and chassis that should have joined.
func (a *auditor) auditBase() {
	base := a.state.Base()
	if base == nil {
		return
	}
	for i := range base.Providers {
		a.AddRefusal(leak.Critical, a.state.CheckProviderAddresses(i))
	}
	for chassis, gateways := range a.state.GatewaysOnUnjoined() {
		a.List = append(a.List, gateways.Finding(chassis))
	}
}

// auditSessions reports the BFD sessions that crash northd, in the rows as they are.
func (a *auditor) auditSessions(rows *nb.Snapshot) {
	for _, session := range rows.SessionsWithoutPorts() {
		a.Add(leak.CrashesNorthd, leak.Broken, "",
			"the %v is on port %.255q, which does not exist or has a disabled router, and northd crashes on that; run a repair or destroy BFD row %s, and start northd again",
			session, session.Text("logical_port"), session.UUID())
	}
}
