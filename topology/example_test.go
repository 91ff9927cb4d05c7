package topology_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

type fatal struct{ *log.Logger }

func (fatal) Helper() {}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// A host commits a plan itself. The guards stop a second commit of the same one.
func Example() {
	ctx, nb := context.Background(), ovnfake.New()
	cloud := ovnfake.NewCloud(fatal{log.Default()}, nb)
	cloud.BGPRouter("bgp", "203.0.113.1/24")
	cloud.Switch("blue")
	load := func() *topology.State {
		return must(topology.Load("bgp", must(nb.Transact(ctx, topology.Query("bgp")...))))
	}
	commit := func(plan topology.Plan) error {
		ops := plan.Operations()
		_, err := ovsdb.CheckOperationResults(must(nb.Transact(ctx, ops...)), ops)
		return err
	}

	plan := must(load().Enable("me", leak.Subnet{
		ID: "web", CIDR: netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}))
	fmt.Println(plan)
	fmt.Println("committed:", commit(plan) == nil)
	fmt.Println("committed again:", commit(plan) == nil)

	cloud.WipeRoutes("bgp")
	fmt.Println(must(load().Repair()))
	fmt.Println(must(load().Disable("web")).Steps()[0])
	// Output:
	// 1. add router port "bgp-lrp-bgp-to-blue"
	// 2. add switch port "bgp-lsp-blue-to-bgp"
	// 3. add record of subnet "web"
	// 4. add route 10.0.1.0/24 via 203.0.113.10 on "bgp-provider"
	// committed: true
	// committed again: false
	// 1. add route 10.0.1.0/24 via 203.0.113.10 on "bgp-provider"
	// remove record of subnet "web"
}
