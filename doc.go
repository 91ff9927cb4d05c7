// Package ovnleak makes private OVN tenant subnets reachable from a BGP fabric
// without NAT. This package holds no code; it is the guide to the others.
package ovnleak
