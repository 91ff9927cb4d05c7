package audit

import "github.com/ovnleak/ovnleak/leak"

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
