package main

import "github.com/rogpeppe/go-internal/testscript"

func init() { queries["type5"] = type5 }

// type5 prints the leaf's EVPN routes, as FRR shows them.
func type5(ts *testscript.TestScript, _ []string) (string, error) {
	c := cloudOf(ts)
	return c.leaf.Run(c.t, "show bgp l2vpn evpn route detail"), nil
}
