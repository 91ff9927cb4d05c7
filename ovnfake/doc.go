// Package ovnfake is an in-memory OVN Northbound database for tests, with a
// model of what OVN advertises and forwards.
//
// A [DB] has the Transact method of a libovsdb client, so it stands in for one.
// A test builds rows with a [Cloud], runs the code under test, and asks two
// questions: which routes does the fabric hear ([DB.Routes]), and where does a
// packet end up ([DB.Trace], or [DB.TraceFrom] one chassis of several)? It can
// also make a transaction fail ([DB.FailBeforeCommit]), lose its reply
// ([DB.LoseReply]) or lose a race ([DB.BeforeCommit]).
//
// A DB also has the Stream method of an ovsclient.Conn, for code that follows
// changes. [DB.Stream] delivers each commit before the committing call returns.
//
// For a test that already has a database, [Copy] takes its rows, so that the two
// questions can be asked of them. For code that needs a typed libovsdb client,
// package nbserver serves a DB on a socket.
//
// The database is as strict as ovsdb-server. Transactions are atomic, and are
// checked for column types, set sizes, enumerations, unique names and strong
// references. Unreferenced rows are collected and weak references are cleared.
// Operations and results pass through JSON, so the traps of the wire are here
// too: see [DB.Transact].
//
// The package shares no code with the rest of this module, which makes it an
// independent witness of what that code writes.
//
// # Limits of the database
//
// What is not implemented is rejected, never ignored.
//
//   - The tables and columns are those of OVN 26.03, whatever release the
//     database reports: see [Schema]. Only _version is missing.
//   - The operations are select, insert, update, mutate, delete, comment, and wait
//     with a timeout of 0. The mutators are insert, delete, += and -=. There are
//     no locks.
//   - A stream gets one batch for each commit, and only its first is whole. A real
//     server can merge several commits into one batch, and can send every row
//     again after a reconnection or a schema conversion.
//   - An unknown table or column fails its operation, as on the server. A
//     libovsdb client catches most of these first, and returns a Go error.
//   - A transaction whose context is already done never commits. A real one can;
//     [DB.LoseReply] covers that outcome.
//
// # Limits of the model
//
// Routes and Trace follow ovn-northd 26.03, or the release given to
// [DB.SetVersion], and see a commit at once.
//
//   - There is no Southbound database. Every switch port counts as claimed,
//     except for virtual ones, and no dynamic address is assigned.
//   - A chassis is only a name in a router port's list. It is never down, so a
//     test plays a failover with [Cloud.Bind]. Routes is what all chassis
//     advertise together, and dynamic-routing-redistribute-local-only has no effect.
//   - A VM is on no particular chassis. TraceFrom therefore treats a distributed
//     floating IP like a centralised one, and takes the last hop to a VM for granted.
//   - TraceFrom never carries a frame between chassis over a physical network.
//     Where a real one joins them, Trace is the better guide.
//   - Of the faults of 25.03.0, only those of connected-as-host are modelled. The
//     real one also stops converging when a port would advertise one prefix twice,
//     and its nat can leave out the addresses of neighbouring routers.
//   - The option dynamic-routing-advertise follows the source of OVN's development
//     branch. No release that the fake is tested against has it.
//   - Load balancers, ACLs, port security, BFD, proxy ARP, static MAC bindings and
//     learned routes play no part.
//   - Trace follows one packet inwards, and not the reply. Its source is outside
//     the cloud, so a route or a policy for a tenant's source addresses never
//     applies. It takes the lowest of equal next hops. A port whose address is
//     "unknown" answers for no address. A route that northd could attach to several
//     ports leaves by the first in name order.
//   - Every address is resolved afresh. A real router can go on sending to the MAC
//     address of a port that has been replaced.
package ovnfake
