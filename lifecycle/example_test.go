package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

// logTB lets an example build a cloud without a *testing.T.
type logTB struct{ *log.Logger }

func (logTB) Helper() {}

// exampleCloud returns a database with one VM behind a tenant router, a manager
// for it, and the VM's subnet. A real host passes New its libovsdb client.
func exampleCloud() (*ovnfake.DB, *lifecycle.Manager, leak.Subnet) {
	nb := ovnfake.New()
	cloud := ovnfake.NewCloud(logTB{log.Default()}, nb)
	cloud.BGPRouter("bgp-lr-main", "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Switch("net1")
	cloud.Attach("r1", "net1", "10.0.1.1/24")
	cloud.Port("net1", "vm1", "10.0.1.5")

	m, err := lifecycle.New(nb, lifecycle.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return nb, m, leak.Subnet{
		ID:      "web",
		CIDR:    netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "net1", Type: leak.Geneve, Switch: "net1"},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
}

func ExampleManager_Enable() {
	nb, m, web := exampleCloud()

	result, err := m.Enable(context.Background(), web)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Plan)
	fmt.Println("advertised:", nb.Routes("bgp-lr-main"))
	// Output:
	// 1. add router port "bgp-lrp-bgp-lr-main-to-net1"
	// 2. add switch port "bgp-lsp-net1-to-bgp-lr-main"
	// 3. add record of subnet "web"
	// 4. add route 10.0.1.0/24 via 203.0.113.10 on "bgp-lr-main-provider"
	// advertised: [10.0.1.1/32 10.0.1.5/32 203.0.113.1/32]
}

func ExampleManager_Check() {
	ctx := context.Background()
	_, m, web := exampleCloud()
	if _, err := m.Enable(ctx, web); err != nil {
		log.Fatal(err)
	}

	wide := web
	wide.ID, wide.CIDR = "wide", netip.MustParsePrefix("10.0.0.0/16")
	err := m.Check(ctx, wide)
	fmt.Println("conflict:", errors.Is(err, leak.ErrConflict))
	fmt.Println(err)
	// Output:
	// conflict: true
	// subnet "wide": 10.0.0.0/16 overlaps 10.0.1.0/24 of leaked subnet "web"; stop leaking that subnet, or use another range
}

func ExampleManager_Sync() {
	_, m, web := exampleCloud()
	detached := web
	detached.ID, detached.Router = "detached", leak.Router{}

	result, err := m.Sync(context.Background(), func(context.Context) ([]leak.Subnet, error) {
		// Read the host's own store here, not before the call.
		return []leak.Subnet{web, detached}, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range result.Added {
		fmt.Println("added", l.SubnetID)
	}
	for id, refusal := range result.Refused {
		fmt.Println("refused", id, leak.Reason(refusal))
	}
	// Output:
	// added web
	// refused detached NoRouter
}

func ExampleManager_Handle() {
	ctx := context.Background()
	_, m, web := exampleCloud()
	if _, err := m.Enable(ctx, web); err != nil {
		log.Fatal(err)
	}

	result, err := m.Handle(ctx, lifecycle.InterfaceRemoved{RouterID: "r1", SubnetIDs: []string{"web"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range result.Removed {
		fmt.Println("reset leak_routes of", l.SubnetID)
	}
	// Output: reset leak_routes of web
}

func ExampleManager_Configure() {
	ctx := context.Background()
	nb, m, web := exampleCloud()

	if _, err := m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.Prefixes }); err != nil {
		log.Fatal(err)
	}
	if _, err := m.Enable(ctx, web); err != nil {
		log.Fatal(err)
	}
	fmt.Println("advertised:", nb.Routes("bgp-lr-main"))
	// Output: advertised: [10.0.1.0/24 203.0.113.1/32]
}

func ExampleManager_Init() {
	m, err := lifecycle.New(ovnfake.New(), lifecycle.Config{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := m.Init(context.Background(), topology.Base{
		PhysicalNetwork: "physnet1",
		Addresses:       []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Plan)
	// Output:
	// 1. add router "bgp-lr-main"
	// 2. add switch "bgp-lr-main-interconnect"
	// 3. add switch port "bgp-lr-main-interconnect-localnet"
	// 4. add router port "bgp-lr-main-provider"
	// 5. add switch port "bgp-lr-main-interconnect-router"
	// 6. add record of the base
}

func ExampleManager_Reconcile() {
	_, m, web := exampleCloud()
	store := map[string]leak.Subnet{"web": web}
	want := func(context.Context) (leak.Subnet, bool, error) {
		s, leaked := store["web"] // read here, so that a retry reads again
		return s, leaked, nil
	}
	for range 2 {
		result, err := m.Reconcile(context.Background(), "web", want)
		fmt.Println("added", len(result.Added), "removed", len(result.Removed), err)
		delete(store, "web")
	}
	// Output:
	// added 1 removed 0 <nil>
	// added 0 removed 1 <nil>
}

func ExampleManager_Repair() {
	nb, m, web := exampleCloud()
	if _, err := m.Enable(context.Background(), web); err != nil {
		log.Fatal(err)
	}
	ovnfake.NewCloud(logTB{log.Default()}, nb).WipeRoutes("bgp-lr-main")

	result, err := m.Repair(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Plan)
	// Output:
	// 1. add route 10.0.1.0/24 via 203.0.113.10 on "bgp-lr-main-provider"
}
