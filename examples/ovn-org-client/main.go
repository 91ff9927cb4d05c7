// Ovn-org-client is a host that is still on github.com/ovn-org/libovsdb v0.7.0.
// It leaks one subnet on the OVN at $OVN_NB_DB, or ends that leak. The part to
// copy is adapter.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-logr/logr"
	"github.com/ovn-org/libovsdb/client"
	"github.com/ovn-org/libovsdb/model"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func main() {
	s := leak.Subnet{Network: leak.Network{Type: leak.Geneve}, Router: leak.Router{Gateways: make([]netip.Addr, 1)}}
	flag.StringVar(&s.ID, "subnet", "web", "the subnet's `ID`")
	flag.TextVar(&s.CIDR, "cidr", netip.MustParsePrefix("10.0.1.0/24"), "its `prefix`")
	flag.StringVar(&s.Network.Switch, "switch", "blue", "its logical switch's `name`")
	flag.StringVar(&s.Router.ID, "router", "r1", "its router's `ID`")
	flag.TextVar(&s.Router.Gateways[0], "gateway", netip.MustParseAddr("203.0.113.10"), "that router's `address` on the provider network")
	disable := flag.Bool("disable", false, "end the leak instead")
	flag.Parse()
	s.Network.ID = s.Network.Switch

	result, err := run(context.Background(), os.Getenv("OVN_NB_DB"), s, *disable)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Plan)
	for _, warning := range result.Warnings {
		log.Print(warning)
	}
}

func run(ctx context.Context, address string, s leak.Subnet, disable bool) (lifecycle.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	nb, err := connect(ctx, address)
	if err != nil {
		return lifecycle.Result{}, fmt.Errorf("connecting to $OVN_NB_DB: %w", err)
	}
	defer nb.Close()

	m, err := lifecycle.New(adapter{nb}, lifecycle.Config{})
	if err != nil {
		return lifecycle.Result{}, err
	}
	if disable {
		return m.Disable(ctx, s.ID)
	}
	return m.Enable(ctx, s)
}

// connect returns the client that the host already has. Any model will do, even none.
func connect(ctx context.Context, address string) (client.Client, error) {
	if address == "" {
		return nil, errors.New("it is not set; give the Northbound database's address")
	}
	empty, err := model.NewClientDBModel("OVN_Northbound", nil)
	if err != nil {
		return nil, err
	}
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0)) // libovsdb panics if it gives up
	quiet := logr.Discard()                                                 // with no logger, v0.7.0 prints every transaction
	nb, err := client.NewOVSDBClient(empty, client.WithEndpoint(address), client.WithLeaderOnly(true),
		client.WithReconnect(10*time.Second, forever), client.WithLogger(&quiet))
	if err != nil {
		return nil, err
	}
	return nb, nb.Connect(ctx)
}
