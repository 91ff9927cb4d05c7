package ovsconn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// session is one connection to one server, from its opening to its loss. It
// speaks the JSON-RPC of RFC 7047.
//
// libovsdb's client is no use here. It races with a connection that drops while
// it connects, as one does when a leader dies, and it leaves a goroutine behind
// each connection to a leader.
type session struct {
	member   member
	database string

	alive context.Context // its cause says why the session ended
	end   context.CancelCauseFunc

	outbox chan []byte

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan message
}

// message is a request, a notification or a reply from the server.
type message struct {
	ID     json.RawMessage   `json:"id"`
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
	Result json.RawMessage   `json:"result"`
	Error  json.RawMessage   `json:"error"`
}

var errLost = errors.New("the connection was lost")

// newSession takes charge of conn, and closes it when the session or ctx ends.
// notified gets each notification, before any later reply is read. If it
// returns an error, the session ends.
func newSession(ctx context.Context, conn net.Conn, m member, database string, notified func(message) error) *session {
	s := &session{member: m, database: database, outbox: make(chan []byte), waiting: map[uint64]chan message{}}
	s.alive, s.end = context.WithCancelCause(ctx)
	context.AfterFunc(s.alive, func() { conn.Close() })
	go func() { s.end(s.read(conn, notified)) }()
	go func() { s.end(s.write(conn)) }()
	return s
}

func (s *session) read(conn net.Conn, notified func(message) error) error {
	for decoder := json.NewDecoder(conn); ; {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return fmt.Errorf("%w: %w", errLost, err)
		}
		switch m.Method {
		case "":
			s.deliver(m)
		case "echo":
			go s.answerEcho(m) // a server stops reading from a client that does not read
		default:
			if err := notified(m); err != nil {
				return err
			}
		}
	}
}

// write has a goroutine of its own, so that no caller is stuck behind a peer
// that does not read.
func (s *session) write(conn net.Conn) error {
	for {
		select {
		case data := <-s.outbox:
			if _, err := conn.Write(data); err != nil {
				return fmt.Errorf("%w: %w", errLost, err)
			}
		case <-s.alive.Done():
			return context.Cause(s.alive)
		}
	}
}

func (s *session) answerEcho(m message) {
	data, _ := json.Marshal(map[string]any{"id": m.ID, "result": m.Params, "error": nil}) // it was just read as JSON
	select {
	case s.outbox <- data:
	case <-s.alive.Done():
	}
}

// deliver hands a reply to its caller, unless that has given up.
func (s *session) deliver(reply message) {
	var id uint64
	_ = json.Unmarshal(reply.ID, &id) // nobody waits for 0
	if caller := s.forget(id); caller != nil {
		caller <- reply
	}
}

func (s *session) expect() (id uint64, reply <-chan message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	s.waiting[s.lastID] = make(chan message, 1)
	return s.lastID, s.waiting[s.lastID]
}

func (s *session) forget(id uint64) chan<- message {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller := s.waiting[id]
	delete(s.waiting, id)
	return caller
}

// call returns when the server answers, or when ctx or the session ends.
func (s *session) call(ctx context.Context, result any, method string, params ...any) error {
	id, reply := s.expect()
	defer s.forget(id)
	request, err := json.Marshal(map[string]any{"id": id, "method": method, "params": params})
	if err != nil {
		return err
	}
	for outbox := s.outbox; ; {
		select {
		case outbox <- request:
			outbox = nil
		case m := <-reply:
			return m.decode(result)
		case <-ctx.Done():
			return ctx.Err()
		case <-s.alive.Done():
			if len(reply) == 0 { // else the answer came first
				return context.Cause(s.alive)
			}
		}
	}
}

func (m message) decode(result any) error {
	if len(m.Error) > 0 && string(m.Error) != "null" {
		return fmt.Errorf("the server refused: %.300s", m.Error)
	}
	return json.Unmarshal(m.Result, result)
}

func (s *session) transact(ctx context.Context, ops ...ovsdb.Operation) (results []ovsdb.OperationResult, _ error) {
	if err := s.call(ctx, &results, "transact", ovsdb.NewTransactArgs(s.database, ops...)...); err != nil {
		return nil, fmt.Errorf("%s: %w", s.member, err)
	}
	return results, nil
}

// probe sends empty transactions until the session ends, and ends it when one
// gets no answer.
func (s *session) probe(t timing) {
	for sleep(s.alive, t.probeEvery) {
		ctx, cancel := context.WithTimeout(s.alive, t.probeTimeout)
		_, err := s.transact(ctx)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			s.end(fmt.Errorf("the server did not answer for %v", t.probeTimeout))
		case err != nil:
			s.end(errLost)
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
