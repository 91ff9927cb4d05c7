package nb

import (
	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// LoadBalancer is the table in which Neutron writes the ports that a floating IP forwards.
const LoadBalancer = "Load_Balancer"

// SelectPortForwarding reads those load balancers, and no others. A cloud can have one
// for each forwarded port, so [Monitored] leaves them to the readers that need them.
func SelectPortForwarding() ovsdb.Operation {
	return wire.Select(LoadBalancer, []string{"vips", "external_ids"},
		wire.Includes("external_ids", wire.Pair("neutron:device_owner", "port_forwarding_plugin")))
}
