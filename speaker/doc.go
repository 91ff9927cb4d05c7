// Package speaker announces tenant routes over BGP, for clouds that have no BGP
// router in OVN. It carries no traffic: each route's next hop is a tenant
// router's own gateway address, which the peer must be able to reach.
//
// It has two halves, and a host can use either alone. [Choose] picks routes by
// address scope, and does no I/O. A [Speaker] announces any set of routes.
// A [Follower] joins the two for a Neutron cloud.
//
// This is the only package of the module that links a BGP implementation.
package speaker
