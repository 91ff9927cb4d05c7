package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// patience bounds every wait. Only a broken test or product uses it up.
const patience = time.Minute

// rule is a kind of thing that must never happen.
type rule string

const (
	notLinearizable rule = "history not linearizable"
	overlapping     rule = "overlapping leaks"
	missingRow      rule = "leak without its rows after a repair"
	strayRow        rule = "row without a leak after a repair"
	unrepaired      rule = "live managers left the rows wrong"
	relayStuck      rule = "relay never caught up"
	foreignRow      rule = "foreign row touched"
	lateCommit      rule = "late commit"
	oddError        rule = "unexpected error"
)

// world is a cluster, its managers, and the record of what they did.
type world struct {
	t        *testing.T
	members  []*lab.Server
	relay    *relay // nil unless some replica uses it
	replicas []*replica
	outsider *outsider
	history  *history
	tally    *tally

	committing chan struct{} // tells whoever listens that a write has just been sent

	mu         sync.Mutex
	violations map[rule]string // the first of each
}

// relay is a server that copies the cluster's rows, and forwards writes to it.
type relay struct {
	*lab.Server
	conn    *ovsclient.Conn
	current time.Time // it has every change from before this
}

// newWorld must have the process to itself until t ends, when it counts any new
// goroutine as left behind.
func newWorld(t *testing.T, servers, replicas int, tamper sabotage) *world {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { // the last to run
		err := goleak.Find(before)
		for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); {
			err = goleak.Find(before)
		}
		require.NoError(t, err)
	})
	w := &world{
		t: t, members: lab.StartCluster(t, servers), committing: make(chan struct{}),
		history: &history{start: time.Now()}, tally: &tally{counts: map[string]int{}}, violations: map[rule]string{},
	}
	var addresses []string
	for _, m := range w.members {
		addresses = append(addresses, m.Address)
	}
	w.outsider = w.newOutsider(strings.Join(addresses, ","))
	if replicas > firstRelayed {
		server := lab.StartRelay(t, strings.Join(addresses, ","))
		w.relay = &relay{Server: server, conn: w.dial(server.Address)}
		w.awaitRelay()
	}
	for i := range replicas {
		w.replicas = append(w.replicas, w.newReplica(i, tamper))
	}
	return w
}

func (w *world) dial(address string) *ovsclient.Conn {
	conn, err := ovsclient.Dial(w.t.Context(), ovsclient.Options{Address: address, Database: ovsclient.Northbound, Reconnect: true})
	require.NoError(w.t, err)
	w.t.Cleanup(conn.Close)
	return conn
}

func (w *world) violate(r rule, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.violations[r] == "" {
		w.violations[r] = fmt.Sprintf(format, args...)
	}
}

func (w *world) violated() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.violations) > 0
}

// await polls until nothing is wrong. If that takes too long, a rule is broken.
func (w *world) await(r rule, wrong func() string) {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); ; <-tick.C {
		how := wrong()
		if how == "" {
			return
		}
		if time.Now().After(deadline) {
			w.violate(r, "%s", how)
			return
		}
	}
}

// awaitRelay waits until the relay has a new edit, and so all that came before.
func (w *world) awaitRelay() {
	began := time.Now()
	w.outsider.edit()
	w.await(relayStuck, func() string {
		ctx, cancel := context.WithTimeout(w.t.Context(), callTimeout)
		defer cancel()
		results, err := w.relay.conn.Transact(ctx, wire.Select(wire.Global, nil, wire.Equal("nb_cfg", w.outsider.edits)))
		if err != nil || len(results[0].Rows) == 0 {
			return fmt.Sprintf("it lacks edit %d: %v", w.outsider.edits, err)
		}
		return ""
	})
	w.relay.current = began
}

// settle ends every doubt, repairs, and checks the rows. No call may be under way.
func (w *world) settle() {
	for _, r := range w.replicas {
		if len(r.doubts) > 0 {
			require.NoError(w.t, r.insist(repair))
		}
	}
	require.NoError(w.t, w.replicas[0].insist(repair))
	w.inspectRepaired()
	if err := w.replicas[0].insist(list); err != nil {
		w.violate(oddError, "Leaks: %v", err)
	}
	if w.relay != nil {
		w.awaitRelay()
	}
}

// verdict checks the history of a settled world, and returns all that went wrong.
func (w *world) verdict() map[rule]string {
	for group := range groups {
		if err := w.history.check(group, 2*patience); err != nil {
			w.violate(notLinearizable, "%v", err)
		}
	}
	return w.violations
}

// tally counts what happened, by kind and name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) count(kind, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[kind+": "+name]++
}

// lacks returns those of events that have not happened.
func (t *tally) lacks(events []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(events), func(e string) bool { return t.counts[e] > 0 })
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for _, event := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "%6d %s\n", t.counts[event], event)
	}
	return b.String()
}

// transactFunc makes a Transactor of a function.
type transactFunc func(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)

func (f transactFunc) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return f(ctx, ops...)
}
