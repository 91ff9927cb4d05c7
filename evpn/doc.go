// Package evpn announces a router's routes as EVPN Type-5 routes, each from one
// chassis: a distributed floating IP from the chassis that hosts its VM, and any
// other route from the router's gateway.
//
// [Read] finds what a router advertises, [Decide] says who owns each route, and
// an [Agent] keeps one chassis's announcements in step. All three need only the
// Southbound database.
//
// The routes only attract traffic. On Linux, package dataplane delivers it.
package evpn
