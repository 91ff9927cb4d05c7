// Package dataplane carries the traffic that an [evpn.Agent]'s routes attract. It runs only on Linux.
//
// Type-5 traffic is addressed to one Router's MAC for each chassis, while OVN takes a floating
// IP's packets only at that address's own MAC. A router in between rewrites the MAC, as any router
// does. That router is the hop:
//
//	             +------- the hop: a network namespace -------+
//	fabric ======| uplink     (routes and rules)      gateway |------ provider bridge ------ br-int
//	      VXLAN  +--------------------------------------------+  an internal port
//
// The uplink is a VXLAN device. On a chassis that has FRR it is a veth into FRR's VRF, which then
// owns the VNI. The gateway is a macvlan on an internal port of the provider bridge. It has the
// provider network's gateway addresses, so OVN sends it all that is bound for the fabric.
//
// The namespace has no name, and only this process holds it open. So however the process ends, the
// kernel removes the namespace, its two links, and every route that leads into them. The internal
// port stays, for the next start.
//
// The files follow the work: port.go decides and writes Open vSwitch's rows, plan.go decides the
// routes, links_linux.go makes the namespace, routes_linux.go fills its tables, and announcer.go
// puts a path before its route.
package dataplane
