package ovnfake

import (
	"context"
	"slices"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A DB is an in-memory Northbound database. Make one with [New] or [NewEmpty].
// It is safe for concurrent use.
type DB struct {
	mu     sync.Mutex
	store  *store
	faults faults
	stats  Stats
	model  *network // of the present rows; nil until someone asks

	streams []*stream
}

// Stats counts the transactions of a [DB].
type Stats struct {
	Transactions int // all that it received
	Writes       int // those that changed something
}

// New returns a database whose only row is NB_Global, in which it reports OVN 26.03.2.
func New() *DB {
	db := NewEmpty()
	db.SetVersion("26.03.2")
	return db
}

// NewEmpty returns a database with no rows at all, for loading a dump.
func NewEmpty() *DB { return &DB{store: newStore()} }

// Transact runs operations as one transaction, and answers as a libovsdb client
// of ovsdb-server does:
//
//   - A failed operation is no Go error. Its result has Error set, to "timed out"
//     for a wait that does not hold, and the later results are empty.
//   - A failure at commit, such as a duplicate name, is one extra result.
//   - An empty Where, Row, Rows or Mutations is left out of the request, which is
//     a syntax error. Only a select may have no Where.
//   - A set of one comes back as a bare atom, and an integer as a float64.
//   - Selected rows that are equal are merged, unless _uuid is among the columns.
//
// It returns an error when ctx is done, when ops cannot be sent, and for an
// injected fault.
func (db *DB) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	requests, err := send(ops)
	if err != nil {
		return nil, err
	}
	writes := slices.ContainsFunc(requests, func(r request) bool { return operations[r.Op].writes })
	replies, err := db.serve(requests, writes)
	if err != nil {
		return nil, err
	}
	return receive(replies)
}

func (db *DB) serve(requests []request, writes bool) ([]reply, error) {
	var armed faults
	if writes {
		// The hook may use db, so it runs unlocked, and faults are held back meanwhile.
		if armed = db.takeFaults(); armed.beforeCommit != nil {
			armed.beforeCommit()
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.stats.Transactions++
	if armed.fail != nil {
		db.faults.keepLoseReply(armed)
		return nil, armed.fail
	}
	tx := db.store.begin()
	replies, committed := tx.run(requests)
	if !committed {
		db.faults.keepLoseReply(armed)
		return replies, nil
	}
	if tx.changed() {
		db.stats.Writes++
		db.model = nil
		db.publish(tx.original)
	}
	return replies, armed.loseReply
}

// Stats returns the counts so far.
func (db *DB) Stats() Stats {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.stats
}

// network returns the model of the present rows. It is never changed once built.
func (db *DB) network() *network {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.model == nil {
		db.model = newNetwork(db.store)
	}
	return db.model
}
