// Package packetlab is a small cloud and a BGP fabric on one machine, where
// tests send real packets to what ovnleak leaks. It has three labs.
//
// [StartNeutron] builds three chassis on the topology of Neutron's BGP plugin.
// It shows whether traffic arrives, whichever chassis it enters at:
//
//	client -- leaf -- a router on each chassis -- BGP router -- tenant router -- VMs
//
// [StartBare] builds the same chassis and tenant with no BGP at all, for a test that
// follows docs/fabric.md.
//
// [Start] builds one chassis. It shows what each call of the library does to
// routes and packets, and `make lab` tells its main test as a story:
//
//	leaf -- BGP router -- tenant router -- VMs
//
// Every machine in them is a network namespace, so they need root, and leave the
// real machine's network alone. docs/lab.md has the addresses and the limits.
package packetlab
