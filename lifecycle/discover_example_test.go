package lifecycle_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The switch of an ovn-kubernetes node is two routers away from its gateway.
func ExampleManager_Discover() {
	ctx, nb := context.Background(), ovnfake.New()
	if _, err := nb.Transact(ctx, lab.OVNKubernetes()...); err != nil {
		log.Fatal(err)
	}
	m, err := lifecycle.New(nb, lifecycle.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.External }); err != nil {
		log.Fatal(err)
	}

	subnets, err := m.Discover(ctx, lifecycle.Search{Switch: "node1"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := m.Enable(ctx, subnets...)
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range result.Added {
		fmt.Println(l.SubnetID, "via", l.NextHop, "of", l.RouterID)
	}
	// Output: node1@10.244.0.0_24 via 172.18.0.2 of GR_node1
}
