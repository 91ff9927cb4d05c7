package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// startLeaf runs FRR with the configuration in a file, and sets $LEAF to its address.
func startLeaf(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 1 {
		ts.Fatalf("usage: leaf FILE")
	}
	c := cloudOf(ts)
	listen := lab.FreePort(c.t, netip.MustParseAddr("127.0.0.1"))
	c.leaf = lab.StartFRR(c.t, lab.FRROptions{Config: ts.ReadFile(args[0]), Listen: listen})
	ts.Setenv("LEAF", listen.String())
}

// learned lists the leaf's unicast routes, IPv4 first.
func learned(ts *testscript.TestScript, _ []string) (string, error) {
	c := cloudOf(ts)
	var b strings.Builder
	for _, family := range []string{"ipv4", "ipv6"} {
		var table struct {
			Routes map[string][]struct{ NextHops []struct{ IP string } }
		}
		c.leaf.JSON(c.t, "show bgp "+family+" unicast json", &table)
		for _, prefix := range slices.Sorted(maps.Keys(table.Routes)) {
			for _, path := range table.Routes[prefix] {
				fmt.Fprintln(&b, prefix, path.NextHops[0].IP)
			}
		}
	}
	return b.String(), nil
}
