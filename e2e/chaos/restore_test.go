package chaos

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// maxTries is how often in a row an election may spoil a backup or a restore.
const maxTries = 10

func (o *outsider) backUp() string {
	w, began := o.world, time.Now()
	backup, err := lab.Backup(w.t, w.members)
	for try := 1; err != nil && try < maxTries; try++ {
		backup, err = lab.Backup(w.t, w.members)
	}
	require.NoError(w.t, err)
	w.history.addToAll(began, "back up", func(s state) []state { return []state{s.backUp()} })
	for _, l := range w.snapshot().live {
		_, subnet := indexOf(l.SubnetID)
		if _, sw := indexOf(l.Switch); attached(subnet, sw) {
			w.tally.count("at a backup", "leak with an interface")
		} else {
			w.tally.count("at a backup", "leak without an interface")
		}
	}
	return backup
}

// restore undoes the calls since a backup, and gives every row a new UUID. The
// outsider's own rows must be as they were at the backup.
func (o *outsider) restore(backup string) {
	w, began := o.world, time.Now()
	failures := 0
	for err := lab.Restore(w.t, w.members, backup); err != nil; err = lab.Restore(w.t, w.members, backup) {
		failures++
		require.Less(w.t, failures, maxTries, err)
	}
	w.history.addToAll(began, "restore", func(s state) []state { return []state{s.restore()} })
	for range failures {
		w.history.addToAll(began, "maybe restore", func(s state) []state { return []state{s, s.restore()} })
	}
	w.tally.count("fault", "backup restored")
	o.renumber(w.snapshot())
}

// renumber gives the outsider's rows the UUIDs that they have in a snapshot. It takes
// nothing else from there, so the mirror still shows a change to any of them.
func (o *outsider) renumber(s *snapshot) {
	t := o.world.t
	identity := func(table string, r wire.Row) string {
		return fmt.Sprint(table, r.String("name"), r.String("ip_prefix"), r.Map("external_ids"))
	}
	restored, renamed := map[string]string{}, map[string]string{}
	mirrored := map[string][]wire.Row{}
	for table, rows := range s.rows {
		for _, r := range rows {
			restored[identity(table, r)] = r.UUID()
		}
		mirrored[table] = wire.Rows(lab.Transact(t, o.mirror, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})[0])
		for _, r := range mirrored[table] {
			renamed[r.UUID()] = restored[identity(table, r)]
			require.NotEmpty(t, renamed[r.UUID()], "the restore lost %s", identity(table, r))
			require.NotEqual(t, r.UUID(), renamed[r.UUID()], "the restore kept a UUID")
		}
	}
	rename := func(uuids []string) []string {
		for i, uuid := range uuids {
			uuids[i] = renamed[uuid]
		}
		return uuids
	}
	var inserts []ovsdb.Operation
	for table, rows := range mirrored {
		for _, r := range rows {
			row := ovsdb.Row(maps.Clone(r))
			delete(row, "_uuid")
			delete(row, "_version")
			for _, column := range []string{"ports", "static_routes"} {
				if r.Has(column) {
					row[column] = wire.Refs(rename(r.Strings(column))...)
				}
			}
			inserts = append(inserts, wire.Insert(table, renamed[r.UUID()], row))
		}
	}
	o.mirror = ovnfake.NewEmpty()
	lab.Transact(t, o.mirror, inserts...)
	o.router, o.routes = renamed[o.router], rename(o.routes)
	for name, uuid := range o.switches {
		o.switches[name] = renamed[uuid]
	}
}

// A restore pins a record again by its switch's name, even if that switch had been
// replaced before the backup. Such a record must not outlast the giving away of its range.
func TestARestoreRevivesNoLeakWhoseRangeWasTaken(t *testing.T) {
	w := newWorld(t, 1, 2, intact)
	w.succeed(w.replicas[0], enable(0, placement{0: 1}))
	w.outsider.rebuildSwitch(0, 1)
	w.outsider.wipeRoutes()
	w.succeed(w.replicas[1], enable(0, placement{1: 1}))
	w.outsider.restore(w.outsider.backUp())
	w.succeed(w.replicas[1], list)
	w.settle()
	require.Empty(t, w.verdict())
}
