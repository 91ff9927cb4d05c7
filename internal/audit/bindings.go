package audit

import (
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// UnboundGateways reports the leaks whose gateway no chassis has claimed, given the results
// of [UplinkQuery]. A database without any chassis is not yet a cloud, and gets no finding.
func UnboundGateways(state *planner.State, southbound []ovsdb.OperationResult) (findings finding.List) {
	if len(southbound[0].Rows) == 0 {
		return nil
	}
	unbound := map[string]bool{}
	for _, binding := range wire.Rows(southbound[1]) {
		unbound[binding.String("logical_port")] = binding.String("chassis") == ""
	}
	for l := range state.Domain().All() {
		if gateway := state.Rows().GatewayOf(state.Record(l.SubnetID)); unbound["cr-"+gateway.Name()] {
			findings.Add(leak.NotBound, leak.Broken, l.SubnetID,
				"no chassis has claimed its gateway, port %q; check that ovn-controller runs on its chassis, and that their tunnels are up", gateway.Name())
		}
	}
	return findings
}
