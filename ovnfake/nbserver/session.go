package nbserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/ovn-kubernetes/libovsdb/ovsdb/serverdb"

	"github.com/ovnleak/ovnleak/ovnfake"
)

const northbound = "OVN_Northbound"

// libovsdb compares an error with this text, to fall back on an older method.
var errUnknownMethod = errors.New("unknown method")

// An object is a JSON object.
type object = map[string]any

// A request is a JSON-RPC call from a client.
type request struct {
	ID     json.RawMessage   `json:"id"`
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
}

// param decodes parameter i into v, keeping numbers exact.
func (r request) param(i int, v any) error {
	if i >= len(r.Params) {
		return fmt.Errorf("%s needs more than %d parameters", r.Method, len(r.Params))
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Params[i]))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return fmt.Errorf("parameter %d of %s: %w", i, r.Method, err)
	}
	return nil
}

// database returns the name in the first parameter, if the server has that database.
func (r request) database() (name string, err error) {
	if err = r.param(0, &name); err == nil && name != northbound && name != statusDB {
		err = fmt.Errorf("unknown database %q", name)
	}
	return name, err
}

// A session is one client's connection.
type session struct {
	db       *ovnfake.DB
	out      *outbox
	running  sync.WaitGroup
	monitors map[string]func() // stops each, by its ID in JSON; only the reading goroutine uses it
}

// serve answers a client until it hangs up or sends what is not JSON-RPC, or ctx ends.
func serve(ctx context.Context, db *ovnfake.DB, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	s := &session{db: db, out: newOutbox(), monitors: map[string]func(){}}
	defer s.running.Wait()
	defer cancel()
	s.running.Go(func() {
		defer cancel()
		s.out.drain(ctx, conn)
	})
	s.running.Go(func() {
		<-ctx.Done()
		conn.Close()
	})
	for decoder := json.NewDecoder(conn); ; {
		var req request
		if decoder.Decode(&req) != nil {
			return
		}
		// A message with no method is an answer, which libovsdb gives even to an update.
		if req.Method == "" {
			continue
		}
		if err := s.handle(ctx, req); err != nil {
			s.refuse(req, err)
		}
	}
}

// handle sees to it that req is answered, unless it returns an error.
func (s *session) handle(ctx context.Context, req request) error {
	switch req.Method {
	case "echo":
		s.answer(req, req.Params)
		return nil
	case "list_dbs":
		s.answer(req, []string{northbound, statusDB})
		return nil
	case "get_schema":
		return s.getSchema(req)
	case "transact":
		return s.transact(ctx, req)
	case "monitor_cond", "monitor_cond_since":
		return s.monitor(ctx, req)
	case "monitor_cancel":
		return s.cancelMonitor(req)
	default:
		return errUnknownMethod
	}
}

func (s *session) getSchema(req request) error {
	switch name, err := req.database(); {
	case err != nil:
		return err
	case name == statusDB:
		s.answer(req, serverdb.Schema())
	default:
		s.answer(req, ovnfake.Schema())
	}
	return nil
}

func (s *session) answer(req request, result any) {
	s.out.put(object{"id": req.ID, "result": result, "error": nil})
}

// refuse sends an error as a string, the only form that libovsdb's RPC client reads.
func (s *session) refuse(req request, err error) {
	s.out.put(object{"id": req.ID, "result": nil, "error": err.Error()})
}

func (s *session) notify(method string, params ...any) {
	s.out.put(object{"id": nil, "method": method, "params": params})
}
