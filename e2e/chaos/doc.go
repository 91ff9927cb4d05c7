// Package chaos tests managers under faults, on a real cluster of three
// ovsdb-servers. It has no code but its tests.
//
// Eight managers make random calls on colliding subnets. Meanwhile the leader is
// killed or resigns, connections are cut before and after a commit, requests
// arrive late, routes are wiped, switches are deleted and made again, and the
// database is put back to a backup. Two managers connect through a relay, and in
// some rounds three follow the database live. These must hold:
//
//   - The calls are linearizable, so no leak is lost or resurrected. Only an
//     answer from a relay that changes nothing may be as old as its round.
//   - A leak whose switch vanishes stays suspended until a call ends it.
//   - A restore keeps the backup's leaks whose router is on their switch, and
//     suspends the rest.
//   - Live managers put the rows right without being asked.
//   - No two leaks overlap, nor their routes.
//   - After a repair, the routes and links are exactly those of the leaks.
//   - No row of anyone else's has changed.
//   - No write commits after its manager's next successful write call.
//   - No goroutine is left.
//
// Further tests sabotage the managers' transactions, to show that each of those
// checks can fail.
//
// The default run is short. For a long one, with its counts:
//
//	go test -C e2e ./chaos -run TestManagersSurviveFaults -v -timeout 1h -calls 10000 -seed 2
//
// The seed fixes the calls and the faults, and not how they interleave.
package chaos
