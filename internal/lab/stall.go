package lab

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// northd writes everything that it has worked out in one Southbound transaction.
// If some Northbound rows make that transaction break the schema, northd tries
// it again for ever, and no change reaches any chassis. That is a stall.
// [OVN.Sync] often succeeds during one, so the lab looks for stalls by itself.
//
// northd logs "OVNSB commit failed" for each try, but also when it merely loses
// a race, as when ovn-controller changes or refers to a row that northd is about
// to change or delete. The next try then succeeds. So a test fails if
//
//   - the server ever answered northd with a constraint violation, which no race
//     causes, even if a later change ended that stall; or
//   - northd is stalled, for whatever reason, when the test ends.
//
// "OVNNB commit failed" is a race lost to a Northbound writer, and is ignored.
const (
	failedCommit = "OVNSB commit failed"
	violation    = `"constraint violation"`

	// stallLength is how many failed commits, with no success among them, are
	// taken for a stall and not for lost races.
	stallLength = 10

	// probeKey is a key of NB_Global's options. northd copies those to SB_Global
	// in the same transaction as its other work, which is not true of nb_cfg.
	probeKey = "lab-probe"
)

// stalls is what an [OVN] knows of its northd's failed commits.
type stalls struct {
	allowed atomic.Bool
	probes  atomic.Int64

	mu        sync.Mutex
	offset    int64  // how much of the log has been read
	failures  int    // the failed commits in that part
	violation string // the first line in it that reports a constraint violation
}

// AllowStall keeps a stall of northd from failing the test. It is for a test
// that causes one on purpose, and asks about it with [OVN.Stalled].
func (o *OVN) AllowStall() { o.stalls.allowed.Store(true) }

// Stalled reports whether the Northbound rows, as they are now, keep northd from
// committing to the Southbound database. It waits until northd has either
// committed them or failed several times.
func (o *OVN) Stalled(t testing.TB) (stalled bool) {
	t.Helper()
	if o.sb == nil {
		t.Fatal("nothing can stall: this OVN was started with NoNorthd")
	}
	probe := o.stalls.probes.Add(1)
	o.transact(t, o.nb, wire.Mutate(wire.Global, atLeast("nb_cfg", 0),
		ovsdb.Mutation{Column: "options", Mutator: ovsdb.MutateOperationDelete, Value: wire.Set(probeKey)},
		ovsdb.Mutation{Column: "options", Mutator: ovsdb.MutateOperationInsert, Value: wire.Pair(probeKey, strconv.FormatInt(probe, 10))}))
	before, _ := o.failedCommits(t)
	o.box.await(t, "northd to commit or to fail", func() error {
		failures, _ := o.failedCommits(t)
		for _, global := range wire.Rows(o.transact(t, o.sb, wire.Select("SB_Global", []string{"options"}))[0]) {
			if seen, _ := strconv.ParseInt(global.Key("options", probeKey), 10, 64); seen >= probe {
				return nil
			}
		}
		if stalled = failures-before >= stallLength; stalled {
			return nil
		}
		return errors.New("it has done neither")
	})
	return stalled
}

// failOnStall runs when the test ends, before the daemons do.
func (o *OVN) failOnStall(t testing.TB) {
	t.Helper()
	if o.stalls.allowed.Load() {
		return
	}
	// After a failure the daemons may be gone, but the log can still explain it.
	if !t.Failed() && o.Stalled(t) {
		t.Errorf("northd is stalled: it keeps logging %q", failedCommit)
	}
	if _, line := o.failedCommits(t); line != "" {
		t.Errorf("rows that this test wrote stalled northd: %s", line)
	}
}

// failedCommits reads what northd has logged since the last call. It returns the
// number of failed commits so far, and the first constraint violation, if any.
func (o *OVN) failedCommits(t testing.TB) (failures int, firstViolation string) {
	t.Helper()
	s := &o.stalls
	s.mu.Lock()
	defer s.mu.Unlock()
	log, err := os.Open(o.box.path("northd.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if _, err := log.Seek(s.offset, io.SeekStart); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) { // half a line is left for the next call
			return s.failures, s.violation
		} else if err != nil {
			t.Fatal(err)
		}
		s.offset += int64(len(line))
		if strings.Contains(line, failedCommit) {
			s.failures++
		} else if s.violation == "" && strings.Contains(line, violation) {
			s.violation = strings.TrimSpace(line)
		}
	}
}
