package neutron_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// must keeps the examples short.
func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// northbound returns the rows of a real Neutron. A host has its libovsdb client.
func northbound(ctx context.Context) lifecycle.Transactor {
	var rows []ovsdb.Operation
	if err := json.Unmarshal(must(os.ReadFile("../testdata/neutron-cloud/northbound.json")), &rows); err != nil {
		log.Fatal(err)
	}
	nb := ovnfake.NewEmpty()
	must(nb.Transact(ctx, rows...))
	return nb
}

func Example() {
	ctx := context.Background()
	nb := northbound(ctx)
	m := must(lifecycle.New(nb, lifecycle.Config{}))
	must(m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.Prefixes }))

	cloud := must(neutron.Read(ctx, nb))
	subnet := must(cloud.Find("10.1.0.0/24"))
	choice := must(neutron.Choose(ctx, m, cloud, subnet.ID))[0]
	must(m.Enable(ctx, choice.Subnet))

	// From here on, a follower keeps the leak right. A daemon calls Run.
	pass := must(neutron.NewFollower(nb, m, neutron.FollowerConfig{}).RunOnce(ctx))
	for _, l := range pass.Leaks {
		fmt.Println(l.CIDR, "via", l.NextHop, "on", cloud.Networks[l.NetworkID].Name)
	}
	// Output:
	// 10.1.0.0/24 via 203.0.113.65 on plain
}
