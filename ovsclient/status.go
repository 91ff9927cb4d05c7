package ovsclient

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Why a server will not do.
var (
	errNotJoined = errors.New("it has not joined its cluster yet")
	errNoQuorum  = errors.New("it is cut off from its cluster, so its rows may be stale; list every member, with commas between, and check that most of them run")
	errFollower  = errors.New("it is not its cluster's leader; list every member, with commas between")
	errBehind    = errors.New("its rows are older than some that its cluster has already shown us")
	errNoSource  = errors.New("it is a relay that is cut off from its source, so its rows may be stale")
	errRelay     = errors.New("it is a relay, and not a leader")
	errNoSchema  = errors.New("it has no schema for the database yet")
)

// A status is what a server says of one database, in the table Database of its
// own database _Server. It is nil if the server does not have that database.
type status wire.Row

// statusRequest returns the monitor's request for the status of a database.
func statusRequest(database string) map[string]monitorRequest {
	return map[string]monitorRequest{"Database": {
		Columns: []string{"name", "model", "schema", "connected", "leader", "cid", "index"},
		Where:   []ovsdb.Condition{wire.Equal("name", database)},
	}}
}

// after returns the status once a monitor's updates are applied to it. No column
// has several values, so a modification simply holds the new ones.
func (s status) after(updates []byte) (status, error) {
	var added status
	err := newDecoder(updates).updates(nil, func(piece ovsdb.TableUpdates2) bool {
		for _, update := range piece["Database"] {
			switch {
			case update.Initial != nil:
				added = status(*update.Initial)
			case update.Insert != nil:
				added = status(*update.Insert)
			case update.Modify != nil && s != nil:
				maps.Copy(s, *update.Modify)
			default:
				s = nil
			}
		}
		return true
	})
	if added != nil {
		return added, err
	}
	return s, err
}

// A judge decides which servers will do, by the rules of Open vSwitch's own
// client (ovsdb_cs_check_server_db__ in its source).
type judge struct {
	database   string
	cluster    string // the ID that the address demands, if any
	leaderOnly bool
	patience   time.Duration // see timing.rollback

	mu       sync.Mutex
	progress map[string]progress // by cluster ID, so that a cluster that was made anew starts afresh
}

// progress is how far a cluster's log is known to have come.
type progress struct {
	index       int
	behindSince time.Time // when its leader was first found to be short of index
}

// check returns why a server will not do, or nil.
func (j *judge) check(s status, acceptRelay bool) error {
	row := wire.Row(s)
	model, hasSchema, connected := row.String("model"), row.Has("schema"), row.Bool("connected", false)
	switch {
	case s == nil:
		return fmt.Errorf("database %s not found", j.database)
	case model == "clustered" && !hasSchema:
		return errNotJoined
	case j.cluster != "" && row.String("cid") != j.cluster:
		return fmt.Errorf("it is not a member of cluster %s", j.cluster)
	case model == "clustered" && !connected:
		return errNoQuorum
	case model == "clustered":
		return j.checkMember(row.String("cid"), row.Int("index"), row.Bool("leader", false))
	case model == "relay" && (!hasSchema || !connected):
		return errNoSource
	case model == "relay" && j.leaderOnly && !acceptRelay:
		return errRelay
	case !hasSchema:
		return errNoSchema
	}
	return nil
}

// checkMember judges a member that is in touch with its cluster, and remembers
// how far it has come.
//
// A new leader can be behind for a moment. One that stays behind leads a cluster
// whose files were all put back from a backup, and waiting for it would be in vain.
func (j *judge) checkMember(cluster string, index int, leader bool) error {
	if j.leaderOnly && !leader {
		return errFollower
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	known := j.progress[cluster]
	if index < known.index {
		if leader && known.behindSince.IsZero() {
			known.behindSince = time.Now()
			j.progress[cluster] = known
		}
		if rolledBack := leader && time.Since(known.behindSince) >= j.patience; !rolledBack {
			return errBehind
		}
	}
	j.progress[cluster] = progress{index: index}
	return nil
}
