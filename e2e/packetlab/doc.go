// Package packetlab is a small cloud and a BGP fabric on one machine, where
// tests send real packets to what the library leaks.
//
//	leaf -- fabric -- bgp-lr-main -- physnet1 -- router -- net -- VMs
//	 FRR      |       '--------------- OVN ------------------'
//	         FRR, which reads the routes that ovn-controller writes
//
// The leaf, the chassis and each VM are network namespaces, so it needs root.
// It leaves the machine's own network alone. `make lab` tells its main test as
// a story; docs/lab.md has the addresses and the limits.
package packetlab
