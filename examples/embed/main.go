// Embed is the smallest host: it leaks one subnet on the real OVN at $OVN_NB_DB.
// docs/embedding.md builds the cloud that it expects, and explains each step.
package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	nb, err := connect(ctx, os.Getenv("OVN_NB_DB"))
	if err != nil {
		return fmt.Errorf("connecting to $OVN_NB_DB: %w", err)
	}
	defer nb.Close()

	m, err := lifecycle.New(nb, lifecycle.Config{}) // nb is your libovsdb client
	if err != nil {
		return err
	}
	result, err := m.Enable(ctx, leak.Subnet{
		ID:      "web",
		CIDR:    netip.MustParsePrefix("10.0.1.0/24"),
		Network: leak.Network{ID: "blue", Type: leak.Geneve, Switch: "blue"},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	})
	if err != nil {
		return err
	}
	fmt.Println(result.Plan)
	return nil
}

// connect is for a host that has no client yet. Any model will do, even none.
func connect(ctx context.Context, address string) (client.Client, error) {
	empty, err := model.NewClientDBModel("OVN_Northbound", nil)
	if err != nil {
		return nil, err
	}
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0)) // libovsdb panics if it gives up
	nb, err := client.NewOVSDBClient(empty, client.WithEndpoint(address), client.WithLeaderOnly(true),
		client.WithReconnect(10*time.Second, forever))
	if err != nil {
		return nil, err
	}
	return nb, nb.Connect(ctx)
}
