// Quickstart leaks a subnet on an in-memory OVN database, so it needs no set-up:
//
//	go run github.com/ovnleak/ovnleak/examples/quickstart
//
// On real OVN, the only difference is that [lifecycle.New] gets a libovsdb client.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const bgpRouter = lifecycle.DefaultRouter

// Two tenants' subnets, as their cloud describes them. The ranges overlap.
var (
	web = leak.Subnet{
		ID:      "web",
		CIDR:    netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "net1", Type: leak.Geneve, Switch: "net1"},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
	batch = leak.Subnet{
		ID:      "batch",
		CIDR:    netip.MustParsePrefix("10.0.0.0/16"),
		Network: leak.Network{ID: "net2", Type: leak.Geneve, Switch: "net2"},
		Router:  leak.Router{ID: "r2", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.20")}},
	}
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	nb := newCloud()
	m, err := lifecycle.New(nb, lifecycle.Config{})
	if err != nil {
		return err
	}
	fmt.Println("== At first, the VM is private")
	showFabric(nb)

	fmt.Println("\n== Leak its subnet")
	result, err := m.Enable(ctx, web)
	if err != nil {
		return err
	}
	showResult(result)
	showFabric(nb)

	fmt.Println("\n== Try to leak another tenant's overlapping subnet")
	switch _, err := m.Enable(ctx, batch); {
	case errors.Is(err, leak.ErrConflict):
		fmt.Printf("409 %s: %v\n", leak.Reason(err), err)
	case err != nil:
		return err
	}

	fmt.Println("\n== Tear down")
	if result, err = m.Disable(ctx, web.ID); err != nil {
		return err
	}
	showResult(result)
	showFabric(nb)
	return nil
}

func showResult(result lifecycle.Result) {
	fmt.Println(strings.TrimSpace(result.Plan.String()))
	for _, warning := range result.Warnings {
		fmt.Println(warning)
	}
}

func showFabric(nb *ovnfake.DB) {
	vm := netip.MustParseAddr("10.0.1.5")
	fmt.Println("the fabric hears:", nb.Routes(bgpRouter))
	fmt.Printf("a packet for %v: %v\n", vm, nb.Trace(bgpRouter, vm))
}

// newCloud returns the database of a cloud with a BGP router and two tenants.
func newCloud() *ovnfake.DB {
	nb := ovnfake.New()
	cloud := ovnfake.NewCloud(exitOnError{log.Default()}, nb)
	cloud.BGPRouter(bgpRouter, "203.0.113.1/24")

	cloud.Router("r1", "203.0.113.10/24")
	cloud.Switch("net1")
	cloud.Attach("r1", "net1", "10.0.1.1/24")
	cloud.Port("net1", "vm1", "10.0.1.5")

	cloud.Router("r2", "203.0.113.20/24")
	cloud.Switch("net2")
	cloud.Attach("r2", "net2", "10.0.0.1/16")
	return nb
}

// exitOnError stands in for a test's *testing.T.
type exitOnError struct{ *log.Logger }

func (exitOnError) Helper() {}
