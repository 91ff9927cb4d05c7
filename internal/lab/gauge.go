package lab

import (
	"errors"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// PID returns the ID of the server's process, for reading its use of CPU and memory.
func (s *Server) PID() int {
	process, _ := s.box.daemons.Load(s.name)
	return process.(*os.Process).Pid
}

// File returns the path of the server's database. It may be copied while nothing
// writes, and replaced while the server is killed.
func (s *Server) File() string { return s.file(".db") }

// Term returns the highest Raft term among a cluster's members. Each election raises it.
func Term(t testing.TB, members []*Server) (term int) {
	t.Helper()
	for _, member := range members {
		term = max(term, member.clusterNumber(t, "Term"))
	}
	return term
}

// SetElectionTimer changes a cluster's election timer, and returns once its leader uses it.
func SetElectionTimer(t testing.TB, members []*Server, timer time.Duration) {
	t.Helper()
	for want := int(timer.Milliseconds()); ; {
		leader := Leader(t, members)
		now := leader.clusterNumber(t, "Election timer")
		if now == want {
			return
		}
		next := min(want, 2*now) // The server refuses a larger step.
		leader.control(t, "cluster/change-election-timer", northbound.name, strconv.Itoa(next))
		leader.box.await(t, "the new election timer", func() error {
			if leader.clusterNumber(t, "Election timer") != next {
				return errors.New("it is not committed")
			}
			return nil
		})
	}
}

// clusterNumber returns a field of the member's cluster status.
func (s *Server) clusterNumber(t testing.TB, field string) int {
	t.Helper()
	status := s.control(t, "cluster/status", northbound.name)
	found := regexp.MustCompile(`(?m)^` + field + `: (\d+)`).FindStringSubmatch(status)
	if found == nil {
		t.Fatalf("%s has no %q in its status:\n%s", s.name, field, status)
	}
	n, _ := strconv.Atoi(found[1])
	return n
}
