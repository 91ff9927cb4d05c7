// Package live keeps a snapshot of the Northbound database current, from streams of
// its changes. After the first load, that costs the server only as much as the changes.
package live

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
)

// Transactor runs transactions, as lifecycle.Transactor does.
type Transactor interface {
	Transact(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)
}

// Streamer is a database that also streams changes, as ovsclient.Conn does. No
// transaction of its returns before the streams have delivered every earlier change.
type Streamer interface {
	Transactor
	Stream(ctx context.Context, selects []ovsdb.Operation, deliver func(whole bool, changes iter.Seq[ovsdb.TableUpdates2])) error
}

// Held is a database whose rows are at hand, so that a reader need not select them.
type Held struct {
	Transactor
	// Rows returns the rows as they are now.
	Rows func(context.Context) (*nb.Snapshot, error)
	// SubnetIDs, unless nil, are the only subnets that the reader is asked about.
	SubnetIDs []string
}

// VMPorts says whether a view holds VMs' ports. They are most of a cloud's rows.
type VMPorts int

// The choices.
const (
	NoVMPorts   VMPorts = iota
	VMAddresses         // all that a plan needs
)

// Config is what a [View] follows.
type Config struct {
	Router  string // the BGP router's name
	VMPorts VMPorts
	// Selects, unless nil, replace those of [nb.Monitored], for a reader that needs less.
	Selects []ovsdb.Operation
	// Changed, if set, is told of each new snapshot in order, and of the changes that led to
	// it. Those are nil when it was loaded anew. It must not wait for the database.
	Changed func(*nb.Snapshot, []nb.Change)
}

// retryAfter is the pause before streams that have failed are asked for again.
const retryAfter = time.Second

// View is a snapshot that follows the database. It is safe for concurrent use.
type View struct {
	db      Streamer
	cfg     Config
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	feed *feed
}

// feed is one attempt to follow the database. The view's lock guards its fields.
type feed struct {
	rows    *nb.Snapshot
	loading int           // how many streams have yet to deliver
	settled chan struct{} // closed once it has loaded or failed
	err     error
}

// Open starts to follow db, until [View.Close].
func Open(db Streamer, cfg Config) *View {
	ctx, stop := context.WithCancel(context.Background())
	if cfg.Selects == nil {
		cfg.Selects = nb.Monitored(cfg.Router)
	}
	v := &View{db: db, cfg: cfg, stop: stop}
	f := v.newFeed()
	v.running.Go(func() {
		for ; ; f = v.newFeed() {
			v.follow(ctx, f)
			select {
			case <-time.After(retryAfter):
			case <-ctx.Done():
				return
			}
		}
	})
	return v
}

// Close ends the streams. Changed is not called after it has returned.
func (v *View) Close() {
	v.stop()
	v.running.Wait()
}

func (v *View) newFeed() *feed {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.feed = &feed{rows: nb.Empty(v.cfg.Router), loading: 2, settled: make(chan struct{})}
	if v.cfg.VMPorts == NoVMPorts {
		v.feed.loading = 1
	}
	return v.feed
}

// applying is a method of a snapshot that takes in one stream's batches.
type applying func(rows *nb.Snapshot, whole bool, batch iter.Seq[ovsdb.TableUpdates2]) (*nb.Snapshot, []nb.Change)

// follow runs the streams until one of them ends.
func (v *View) follow(ctx context.Context, f *feed) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := func(selects []ovsdb.Operation, apply applying) {
		defer cancel()
		first := true
		v.fail(f, v.db.Stream(ctx, selects, func(whole bool, batch iter.Seq[ovsdb.TableUpdates2]) {
			v.mu.Lock()
			defer v.mu.Unlock()
			var changes []nb.Change
			f.rows, changes = apply(f.rows, whole, batch)
			if first && f.err == nil {
				if f.loading--; f.loading == 0 {
					defer close(f.settled)
				}
			}
			if first = false; f.loading == 0 && v.cfg.Changed != nil && (whole || len(changes) > 0) {
				v.cfg.Changed(f.rows, changes)
			}
		}))
	}
	var other sync.WaitGroup
	if v.cfg.VMPorts != NoVMPorts {
		other.Go(func() { stream(nb.MonitoredVMPorts(), (*nb.Snapshot).FollowVMPorts) })
	}
	stream(v.cfg.Selects, (*nb.Snapshot).Follow)
	other.Wait()
}

func (v *View) fail(f *feed, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if f.err == nil {
		if f.err = err; f.loading > 0 {
			close(f.settled)
		}
	}
}

// Rows returns a snapshot that has every change made before the call. It costs one
// empty transaction, which the server answers only after it has sent those changes.
func (v *View) Rows(ctx context.Context) (*nb.Snapshot, error) {
	rows, err := v.catchUp(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	return rows, nil
}

func (v *View) catchUp(ctx context.Context) (*nb.Snapshot, error) {
	for {
		v.mu.Lock()
		f, loaded := v.feed, v.feed.loading == 0
		v.mu.Unlock()

		// Only streams that have loaded hold back the answer, so until then this must be
		// repeated. It is sent anyway, so that a server out of reach gives an error.
		if _, err := v.db.Transact(ctx); err != nil {
			return nil, err
		}
		select {
		case <-f.settled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		v.mu.Lock()
		rows, err := f.rows, f.err
		v.mu.Unlock()
		if loaded || err != nil {
			return rows, err
		}
	}
}
