package dataplane_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/evpn/dataplane"
	"github.com/ovnleak/ovnleak/speaker"
)

// A chassis without FRR gives the hop a speaker, which announces its routes and hears of the fabric's.
func Example() {
	var sb, ovs evpn.Transactor // clients of the Southbound database, and of this chassis's Open_vSwitch
	route := evpn.Route{
		VNI: 100, VTEP: netip.MustParseAddr("192.0.2.11"), RouterMAC: [6]byte{2, 0, 0, 0, 0, 0x11},
		Distinguisher: "192.0.2.11:100", Targets: []string{"65000:100"},
	}
	hop, err := dataplane.New(dataplane.Config{
		Agent:  evpn.Config{Router: "edge", Chassis: "compute-1", Template: route},
		Bridge: "br-ex", Gateways: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	bgp, err := speaker.New(speaker.Config{
		AS: 65011, Peers: []speaker.Peer{{Address: netip.MustParseAddrPort("192.0.2.1:179"), AS: 65000}},
		EVPN: true, Import: &speaker.Import{Like: route, Routes: hop.SetFabric},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer bgp.Close()
	fmt.Println(hop.Run(context.Background(), sb, ovs, bgp))
}
