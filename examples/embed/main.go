// Embed is the smallest host: it leaks one subnet on the real OVN at $OVN_NB_DB.
// docs/embedding.md builds the cloud that it expects, and explains each step.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// This stands in for a libovsdb client, in a host that has none.
	nb, err := ovsclient.Dial(ctx, ovsclient.Options{Address: os.Getenv("OVN_NB_DB")})
	if err != nil {
		return fmt.Errorf("connecting to $OVN_NB_DB: %w", err)
	}
	defer nb.Close()

	m, err := lifecycle.New(nb, lifecycle.Config{}) // nb is your libovsdb client
	if err != nil {
		return err
	}
	subnets, err := m.Discover(ctx, lifecycle.Search{Switch: "blue"})
	if err != nil {
		return err
	}
	result, err := m.Enable(ctx, subnets...)
	if err != nil {
		return err
	}
	fmt.Println(result.Plan)
	return nil
}
