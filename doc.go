// Package ovnleak makes private OVN tenant subnets reachable from a BGP fabric
// without NAT. This package is empty; it is the guide to the others.
//
// To leak a subnet is to give OVN's BGP router a route to it, by way of its
// tenant router's gateway, and to have OVN advertise it.
//
// # Leaking a subnet
//
// Make one [github.com/ovnleak/ovnleak/lifecycle.Manager] with the libovsdb
// client that you already have. Describe the subnet with the types of package
// leak, or have Manager.Discover do that:
//
//	m, err := lifecycle.New(nb, lifecycle.Config{})
//	...
//	result, err := m.Enable(ctx, subnet)
//
// Each call is one guarded transaction, so replicas need no lock. A cloud that
// has no BGP router gets one from Manager.Init. A host that runs BGP itself needs
// none: it sets leak.External, and announces Manager.Announcements. Manager.With
// commits a host's own operations along with a call.
//
// # Staying in step
//
// The Northbound database remembers the leaks, and others can damage their
// rows. Choose by who knows best what should be leaked:
//
//   - A host with its own store calls Reconcile when one subnet changes, and
//     at start Configure, and then Run with a function that reads the store.
//   - A host without one calls Enable and Disable, tells Handle of its events,
//     and at start calls Run.
//
// Run repairs rows and follows gateways: live on an ovsclient.Conn, and otherwise
// by polling. Sync and Repair are one pass of it.
//
// Audit says what an operator should know, and DryRun plans without writing.
//
// # Errors
//
// A refusal matches leak.ErrInvalid, leak.ErrConflict or leak.ErrNotReady under
// [errors.Is], and its text names the cause and the remedy. leak.Reason gives one
// word for a condition or a metric. Any other error is worth a retry. Nothing
// was written unless it is lifecycle.ErrOutcomeUnknown, and every call is safe
// to repeat.
//
// # Packages
//
// A host that imports only the first five links no BGP, HTTP or OVSDB client code.
//
//	leak       types, settings and admission rules; no I/O
//	lifecycle  the manager, which is the only writer
//	topology   plans, and the planner for a host that commits them itself
//	ovnfake    an in-memory Northbound database for your tests; ovnfake/nbserver serves it
//	overlap    an index of disjoint address intervals
//	ovsclient  a connection to OVN's databases that streams changes
//	neutron    a Neutron cloud, read from its rows and followed
//	restapi    Neutron's leak_routes attribute, as an http.Handler
//	frr        a chassis's FRR configuration, and lists that let out only what is leaked
//	speaker    announces routes itself, where OVN has no BGP router
//	evpn       which chassis announces a floating IP's Type-5 route
//
// The manual is in the docs folder, and whole hosts are in examples.
package ovnleak
