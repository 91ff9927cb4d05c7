// Package evpnlab sends real packets through `ovnleak evpn run`, between an FRR
// leaf and the floating IPs of VMs on three chassis:
//
//	client -- leaf -- VNI -- the agent's hop -- provider bridge -- router -- VM
//
// Every machine is a network namespace, so the tests need root, and leave the real
// machine's network alone. docs/lab.md has the addresses and the limits.
package evpnlab
