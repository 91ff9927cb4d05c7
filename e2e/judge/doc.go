// Package judge checks Manager.Explain and Manager.Audit against ovn-trace.
//
// Each case takes a healthy cloud on real OVN, picks a workload of a leaked subnet, and
// damages one or two rows on its path at random: it disables, deletes, renumbers or
// reroutes them. The judge then finds out from northd's logical flows whether the path
// still works, and Explain must say the same. "Cannot evaluate" counts as wrong. A broken
// path must also give the audit a new finding, unless the damage concerns one workload
// alone, and the ovn-nbctl command offered for a disabled row must mend the path.
//
// A path works if three things hold:
//
//   - The Southbound database advertises the address. External mode needs no such route.
//   - A packet from far away that enters by an uplink of the BGP router, or in external
//     mode by the gateway's external switch, is output to the workload's port.
//   - The reply leaves OVN by a localnet port or by another workload's port, or reaches
//     Neutron's placeholder default route on a BGP router that has an enabled uplink.
//     A physical router is taken to have any next hop that no router of OVN has there.
//
// With several next hops, all must work. If the packet is handed to another workload,
// Explain may say either, but must not pass over it in silence.
//
// ovn-trace crosses no physical network and resolves no neighbours. So the judge traces one
// router or switch at a time, traces ARP and neighbour discovery too, and carries frames
// between the localnet ports of one physical network and VLAN. It shares no code with what
// it judges. It knows nothing of chassis, leaves the ACLs out, and lets no NAT rule rewrite
// a reply, as connection tracking would not. ovn-trace aborts when a router answers a neighbour
// solicitation, so the judge makes that answer itself. No case has routes that crash or stall northd,
// or that leave it a free choice.
//
//	go test -C e2e ./judge -v -cases 1000 -seed 7
//	go test -C e2e ./judge -v -cases 1000 -seed 7 -case 123  # one of them again, with its traces
package judge
