package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

// Server is an ovsdb-server for an empty Northbound database, with no northd.
// A test can kill it and start it again. It is not safe for concurrent use.
type Server struct {
	Address   string // of its unix socket, which outlasts a restart
	ClusterID string // empty unless it is a member of a cluster

	box      *sandbox
	name     string
	database string // as ovsdb-server takes it
	args     []string
	kill     func()
}

// StartServer starts a standalone server. args go to ovsdb-server, such as
// "--remote=ptcp:0:127.0.0.1".
func StartServer(t testing.TB, args ...string) *Server {
	t.Helper()
	s := newServer(newSandbox(t), "nb", args)
	s.box.run(t, "ovsdb-tool", "create", s.file(".db"), installed(t).schema(northbound))
	s.Start(t)
	return s
}

// StartRelay starts a relay of the Northbound database at source. It returns
// once the relay listens, which can be before it has reached its source.
func StartRelay(t testing.TB, source string) *Server {
	t.Helper()
	s := newServer(newSandbox(t), "relay", nil)
	s.database = "relay:" + northbound.name + ":" + source
	s.Start(t)
	return s
}

// electionTimer is half of Raft's default, in milliseconds. Any lower, and a busy
// machine would depose leaders by itself.
const electionTimer = "500"

// StartCluster starts n servers, and returns once each has joined the first.
func StartCluster(t testing.TB, n int) []*Server {
	t.Helper()
	box := newSandbox(t)
	var members []*Server
	for i := range n {
		s := newServer(box, fmt.Sprint("nb", i), nil)
		members = append(members, s)
		raft, first := "unix:"+s.file(".raft"), members[0]
		if s == first {
			box.run(t, "ovsdb-tool", "--election-timer="+electionTimer, "create-cluster", s.file(".db"), installed(t).schema(northbound), raft)
		} else {
			box.run(t, "ovsdb-tool", "join-cluster", s.file(".db"), northbound.name, raft, "unix:"+first.file(".raft"))
		}
		s.ClusterID = box.run(t, "ovsdb-tool", "db-cid", first.file(".db"))
		s.Start(t)
		s.AwaitCluster(t)
	}
	return members
}

// AwaitCluster returns once a member is in touch with its cluster's majority.
func (s *Server) AwaitCluster(t testing.TB) {
	t.Helper()
	s.box.run(t, "ovsdb-client", "wait", s.Address, northbound.name, "connected")
}

// Leader returns the member that leads a cluster, once one does. All must be running.
func Leader(t testing.TB, members []*Server) (leader *Server) {
	t.Helper()
	members[0].box.await(t, "a leader", func() error {
		for _, leader = range members {
			if strings.Contains(leader.control(t, "cluster/status", northbound.name), "\nRole: leader\n") {
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

// Resign makes a leader hand over to another member, as it does by itself
// before each compaction.
func (s *Server) Resign(t testing.TB) {
	t.Helper()
	s.control(t, "cluster/failure-test", "transfer-leadership")
}

// Convert converts the running database to its own schema, less some columns
// that are named as "Table.column". The server ends every monitor, as it does at
// an upgrade.
func (s *Server) Convert(t testing.TB, without ...string) {
	t.Helper()
	var schema map[string]any
	if err := json.Unmarshal([]byte(s.box.run(t, "ovsdb-client", "get-schema", s.Address, northbound.name)), &schema); err != nil {
		t.Fatal(err)
	}
	delete(schema, "cksum")
	for _, name := range without {
		table, column, _ := strings.Cut(name, ".")
		object := schema
		for _, key := range []string{"tables", table, "columns"} {
			object, _ = object[key].(map[string]any)
		}
		if object[column] == nil {
			t.Fatalf("the schema has no column %s", name)
		}
		delete(object, column)
	}
	text, err := json.Marshal(schema)
	if err == nil {
		err = os.WriteFile(s.file(".ovsschema"), text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.box.run(t, "ovsdb-client", "convert", s.Address, s.file(".ovsschema"))
}

// Backup returns what ovsdb-client backup prints, from a lone server or a cluster's leader.
func Backup(t testing.TB, members []*Server) (backup string, err error) {
	t.Helper()
	return askLeader(t, members, nil, "backup")
}

// Restore replaces every row with those of a backup, under new UUIDs, in one
// transaction. After an error, that may or may not have committed.
func Restore(t testing.TB, members []*Server, backup string) error {
	t.Helper()
	file, err := os.Create(members[0].file(".backup")) // ovsdb-client seeks in its input
	if err == nil {
		defer file.Close()
		_, err = file.WriteAt([]byte(backup), 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = askLeader(t, members, file, "--force", "restore") // Convert changes the schema's checksum
	return err
}

// askLeader runs a command of ovsdb-client, which an election can make fail.
func askLeader(t testing.TB, members []*Server, input io.Reader, command ...string) (string, error) {
	t.Helper()
	leader := members[0]
	if len(members) > 1 {
		leader = Leader(t, members)
	}
	ctx, cancel := leader.box.deadline()
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := leader.box.command(ctx, t, "ovsdb-client", append(command, leader.Address, northbound.name)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &stdout, &stderr
	if err := <-leader.box.launch(cmd.Run); err != nil {
		return "", fmt.Errorf("ovsdb-client %s: %w: %s", command, explain(ctx, err), &stderr)
	}
	return stdout.String(), nil
}

func (s *Server) control(t testing.TB, command ...string) string {
	t.Helper()
	return s.box.run(t, "ovn-appctl", append([]string{"--target=" + s.file(".ctl")}, command...)...)
}

func newServer(box *sandbox, name string, args []string) *Server {
	return &Server{Address: "unix:" + box.path(name+".sock"), box: box, name: name, database: box.path(name + ".db"), args: args}
}

func (s *Server) file(suffix string) string { return s.box.path(s.name + suffix) }

// Kill ends the server without warning.
func (s *Server) Kill() { s.kill() }

// Start starts a killed server again with its rows, and returns once it listens.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	args := append([]string{"--remote=p" + s.Address, "--unixctl=" + s.file(".ctl"), s.database}, s.args...)
	s.kill = s.box.daemon(t, s.name, "ovsdb-server", args...)
	s.box.await(t, s.name, listening(s.file(".sock")))
}

var portLine = regexp.MustCompile(`listening on port (\d+)\n`)

// Port returns the port that the server chose for its one remote with port 0.
func (s *Server) Port(t testing.TB) (port string) {
	t.Helper()
	s.box.await(t, s.name+"'s port", func() error {
		log, err := os.ReadFile(s.file(".log"))
		found := portLine.FindSubmatch(log)
		if found == nil {
			return errors.Join(err, errors.New("none in its log"))
		}
		port = string(found[1])
		return nil
	})
	return port
}
