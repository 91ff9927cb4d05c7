package evpn_test

import (
	"fmt"
	"net/netip"

	"github.com/ovnleak/ovnleak/evpn"
)

func ExampleDecide() {
	floatingIP := evpn.Advertisement{
		Destination: netip.MustParsePrefix("203.0.113.10/32"),
		Workloads:   []evpn.Workload{{Port: "vm"}},
		Gateways:    []string{"cr-gateway"},
	}
	verdict := evpn.Decide(floatingIP, map[string]evpn.Binding{
		"vm":         {Chassis: "compute-1", Up: true},
		"cr-gateway": {Chassis: "compute-2", Up: true},
	})
	fmt.Println(verdict.Destination, verdict.Owner(), verdict.Reason)
	fmt.Println("on the gateway's chassis:", verdict.On("compute-2", true).Reason)
	fmt.Println("without the VNI:", verdict.On("compute-1", false).Reason)
	// Output:
	// 203.0.113.10/32 compute-1 WorkloadBound
	// on the gateway's chassis: NotLocal
	// without the VNI: VNINotReady
}
