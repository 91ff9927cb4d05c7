package ovsclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A session is one connection to one server, from its opening to its loss. It
// speaks the JSON-RPC of RFC 7047.
//
// One goroutine, the read loop, handles every message in the order of arrival.
// Another writes, so that no caller is stuck behind a peer that does not read.
type session struct {
	member   member
	database string

	alive    context.Context // its cause says why the session ended
	end      context.CancelCauseFunc
	finished chan struct{} // closed when the read loop has returned

	outbox chan []byte   // takes a caller's request when the writer is free
	posted chan struct{} // tells the writer that the queue has grown
	lastID atomic.Uint64

	refusesComments atomic.Bool // the server has said that it has no comment operation

	mu       sync.Mutex
	queue    [][]byte            // messages that nobody waits to send; they go before any later request
	waiting  map[uint64]handler  // by the request's ID
	monitors map[uint64]*monitor // by the stream's ID
	held     []func()            // each hands over a reply that came while a monitor was loading

	onStatus func(updates []byte) error // hears in the read loop what the server says of itself
}

// A handler takes a reply in the read loop. Its error ends the session.
type handler func(message) error

var errLost = errors.New("the connection was lost")

// newSession returns a session that lasts at most as long as ctx. It does
// nothing until [session.run].
func newSession(ctx context.Context, m member, database string) *session {
	s := &session{
		member: m, database: database,
		finished: make(chan struct{}), outbox: make(chan []byte), posted: make(chan struct{}, 1),
		waiting: map[uint64]handler{}, monitors: map[uint64]*monitor{},
	}
	s.alive, s.end = context.WithCancelCause(ctx)
	return s
}

// run takes charge of conn, and closes it when the session ends. With probe
// set, silence ends the session too.
func (s *session) run(conn net.Conn, t timing, probe bool) {
	in := &watchdog{conn: conn, timing: t}
	if probe {
		in.probe = func() { s.post(nil, "echo") }
	}
	context.AfterFunc(s.alive, func() { conn.Close() })
	go func() { s.end(s.write(conn)) }()
	go func() {
		defer close(s.finished)
		s.end(s.read(in))
	}()
}

func (s *session) read(in io.Reader) error {
	for messages := newMessageReader(in); ; {
		m, err := messages.next()
		if err != nil {
			return fmt.Errorf("%w: %w", errLost, err)
		}
		if err := s.handle(m); err != nil {
			return err
		}
	}
}

func (s *session) handle(m message) error {
	switch m.method {
	case "":
		id, _ := strconv.ParseUint(string(m.id), 10, 64) // nobody waits for 0
		if handle := s.forget(id); handle != nil {
			return handle(m)
		}
	case "echo":
		s.mu.Lock()
		defer s.mu.Unlock()
		s.enqueue(fmt.Appendf(nil, `{"id":%s,"result":%s,"error":null}`, m.id, m.params))
	case "update2": // only the monitor of the server's status is of this version
		d := newDecoder(m.params)
		return d.tuple(d.Skip, func() error {
			updates, err := d.Raw()
			if err != nil {
				return err
			}
			return s.onStatus(updates)
		})
	case "update3":
		return s.updated(m.params)
	case "monitor_canceled":
		return s.canceled(m.params)
	}
	return nil
}

func (s *session) write(conn net.Conn) error {
	for {
		var request []byte
		select {
		case request = <-s.outbox:
		case <-s.posted:
		case <-s.alive.Done():
			return context.Cause(s.alive)
		}
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()
		if request != nil {
			batch = append(batch, request)
		}
		for _, data := range batch {
			if _, err := conn.Write(data); err != nil {
				return fmt.Errorf("%w: %w", errLost, err)
			}
		}
	}
}

// enqueue has the writer send a message. The caller holds s.mu.
func (s *session) enqueue(data []byte) {
	s.queue = append(s.queue, data)
	select {
	case s.posted <- struct{}{}:
	default:
	}
}

// post sends a request without waiting, and has handle take its reply. A nil
// handle ignores the reply.
func (s *session) post(handle handler, method string, params ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.postLocked(handle, method, params...)
}

func (s *session) postLocked(handle handler, method string, params ...any) {
	id := s.lastID.Add(1)
	request, err := encodeRequest(id, method, params...)
	if err != nil {
		s.end(err)
		return
	}
	s.waiting[id] = handle
	s.enqueue(request)
}

func (s *session) forget(id uint64) handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	handle := s.waiting[id]
	delete(s.waiting, id)
	return handle
}

// call returns a request's result when the server answers, or an error when ctx
// or the session ends.
func (s *session) call(ctx context.Context, method string, params ...any) ([]byte, error) {
	id := s.lastID.Add(1)
	request, err := encodeRequest(id, method, params...)
	if err != nil {
		return nil, err
	}
	reply := make(chan message, 1)
	s.mu.Lock()
	s.waiting[id] = func(m message) error {
		s.afterLoading(func() { reply <- m })
		return nil
	}
	s.mu.Unlock()
	defer s.forget(id)
	for outbox := s.outbox; ; {
		select {
		case outbox <- request:
			outbox = nil
		case m := <-reply:
			return m.result, m.refusal()
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.alive.Done():
			if len(reply) == 0 { // else the answer came first
				return nil, context.Cause(s.alive)
			}
		}
	}
}

func (s *session) transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	params := append(make([]any, 0, 1+len(ops)), s.database)
	for i := range ops {
		params = append(params, &ops[i])
	}
	reply, err := s.call(ctx, "transact", params...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.member, err)
	}
	results, err := newDecoder(reply).results()
	if err != nil {
		return nil, fmt.Errorf("%s: reading its reply: %w", s.member, err)
	}
	return results, nil
}
