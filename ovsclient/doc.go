// Package ovsclient connects to an OVN database as ovn-nbctl does: with the same
// addresses and certificates, and to a cluster's leader. A [Conn] runs
// transactions, and streams changes.
//
//	nb, err := ovsclient.Dial(ctx, ovsclient.Options{Address: "unix:/run/ovn/ovnnb_db.sock", Reconnect: true})
//	if err != nil {
//		return err
//	}
//	defer nb.Close()
//	manager, err := lifecycle.New(nb, lifecycle.Config{})
//
// # Why not libovsdb's client
//
// Operations, results and rows are libovsdb's types, and a host that has a
// libovsdb client can give that to a manager instead. This client exists for
// what that one, as of v0.8.1, does not do:
//
//   - It hands over the changes themselves, a whole commit at a time and in order
//     with the replies to transactions. libovsdb applies them to a cache of typed
//     models, and tells of them row by row from another goroutine.
//   - It leaves a server whose rows may be stale, as described below.
//   - It reconnects for ever, and closes cleanly at any moment. libovsdb panics
//     when its backoff gives up, and can when a connection closes during an
//     inactivity check.
//   - It reads and writes JSON in one pass, where libovsdb goes over a value again
//     at each level of nesting. BenchmarkClient in e2e/bench compares the two, and
//     docs/performance.md has the figures.
//
// It has no models, cache or locks, and leaves it to the server to check
// operations against the schema.
//
// # Which server
//
// A Conn tries the listed servers in order, and judges them as Open vSwitch's
// own client does. It passes over, or later leaves:
//
//   - a member that has not joined its cluster, or is cut off from it;
//   - a follower, unless [Options.AnyMember] is set;
//   - a member whose log is shorter than one that its cluster has already shown;
//   - a relay that is cut off from its source, which it admits after 30 seconds.
//
// It is more lenient in two ways. When the leader is wanted it still takes a
// relay, if no other listed server will do. And it needs no reset when a
// cluster's log starts again: it accepts a cluster with a new ID at once, and
// the leader of one that was put back from a backup after 30 seconds.
//
// A follower or a relay can lag. Its transactions and streams agree with each
// other, and include the Conn's own writes, but may lack another client's latest.
//
// With [Options.Reconnect], a server that has sent nothing for 5 seconds is asked
// for an echo, and is left if it sends nothing for 30 more.
package ovsclient
