package ovnfake

// faults are what awaits the next transaction that writes.
type faults struct {
	beforeCommit    func()
	fail, loseReply error
}

// FailBeforeCommit makes the next transaction that writes return err, with
// nothing committed. A transaction writes if it has an insert, update, mutate or
// delete operation.
func (db *DB) FailBeforeCommit(err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.faults.fail = err
}

// LoseReply makes the next transaction that writes, and commits, return err in
// place of its results. One that fails answers as usual, and leaves the fault
// for the next.
func (db *DB) LoseReply(err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.faults.loseReply = err
}

// BeforeCommit runs f once, just before the first operation of the next
// transaction that writes: f is another writer, who wins the race.
//
// f may use db. Its transactions do not meet the faults that were set before it
// began, and faults that it sets are for later transactions than the one it
// interrupts.
func (db *DB) BeforeCommit(f func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.faults.beforeCommit = f
}

// ClearFaults cancels the faults that no transaction has met yet.
func (db *DB) ClearFaults() { db.takeFaults() }

func (db *DB) takeFaults() faults {
	db.mu.Lock()
	defer db.mu.Unlock()
	taken := db.faults
	db.faults = faults{}
	return taken
}

// keepLoseReply puts back the fault of a transaction that did not commit, unless
// a newer one has been set.
func (f *faults) keepLoseReply(unused faults) {
	if f.loseReply == nil {
		f.loseReply = unused.loseReply
	}
}
