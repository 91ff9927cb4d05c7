// Package e2e is the module of the tests that are slow or need root. It is a
// module of its own so that their dependencies stay out of the module graph of
// a program that imports ovnleak. `make e2e` runs it.
//
//	packetlab  real packets, from a BGP fabric to VMs
//	chaos      managers under faults, checked against a model
//	judge      Explain and Audit under random damage, checked against ovn-trace
//	speaker    the BGP speaker across network namespaces
//	release    what a release promises
//	bench      benchmarks
package e2e
