package ovsclient

import (
	"bytes"
	"fmt"
)

// This file keeps a session's monitors, one for each stream, and with them the
// promise that no transaction's reply overtakes a change.
//
// ovsdb-server takes a session's requests in order, and sends what its monitors
// have pending before every reply (ovsdb_jsonrpc_session_send in its source).
// The read loop delivers each batch before it reads on. So the promise holds
// whenever the monitors were asked for before the transaction was sent.
//
// That leaves the time in which a monitor is still loading: on a new session, and
// after a schema conversion, at which the server cancels the monitors. The session
// holds replies back until no monitor is loading.
//
// Loading takes several requests. The server has one thread, and does not look up
// from it while it sends a conditional monitor's rows, so a large reply can cost a
// cluster its leader. A monitor therefore begins with no rows, and is widened by
// one select at a time. The stream gets all that came meanwhile as one batch.
//
// The answer to that first, empty request also says whether the server can resume the
// stream. If so, the changes that we missed are few, and we ask again for all of them at once.

// noTransaction asks a server for every row, where a transaction's ID would ask
// for the changes since it.
const noTransaction = "00000000-0000-0000-0000-000000000000"

// A monitor serves one stream on one session. Only the read loop writes to it.
type monitor struct {
	*stream
	loading bool
	loaded  batch // what has come while it was loading
}

// startMonitor asks for the changes that st has not seen yet.
func (s *session) startMonitor(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startLocked(st)
}

func (s *session) startLocked(st *stream) {
	mon := &monitor{stream: st, loading: true}
	s.monitors[st.id] = mon
	if len(st.scope.steps) == 1 {
		s.askForAll(mon)
		return
	}
	s.ask(mon, func(reply []byte) error {
		resumable, b, err := firstBatch(reply)
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if resumable {
			s.postLocked(nil, "monitor_cancel", st.id)
			s.askForAll(mon)
		} else {
			mon.loaded = b
			s.widen(mon, st.scope.steps)
		}
		return nil
	}, "monitor_cond_since", s.database, st.id, st.scope.withoutRows(), st.since)
}

// askForAll loads a monitor by one request. The caller holds s.mu.
func (s *session) askForAll(mon *monitor) {
	s.ask(mon, func(reply []byte) error {
		resumed, b, err := firstBatch(reply)
		if err == nil {
			s.finishLoading(mon, !resumed, b)
		}
		return err
	}, "monitor_cond_since", s.database, mon.id, mon.scope.requests, mon.since)
}

// widen takes some steps, each when the server has answered the one before. The
// rows that a step adds come as a notification, ahead of its reply. The caller holds s.mu.
func (s *session) widen(mon *monitor, steps []step) {
	if len(steps) == 0 {
		s.askWhere(mon)
		return
	}
	s.ask(mon, func([]byte) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.widen(mon, steps[1:])
		return nil
	}, "monitor_cond_change", mon.id, mon.id, steps[0])
}

// askWhere ends the steps by asking which transaction they have come to, with a monitor
// that lasts for one reply. A step that adds no row does not say, and to resume from
// before it could miss a row. The caller holds s.mu.
func (s *session) askWhere(mon *monitor) {
	const noStream = 0
	s.ask(mon, func(reply []byte) error {
		_, now, err := firstBatch(reply)
		if err == nil {
			s.finishLoading(mon, true, batch{now.last, mon.loaded.updates})
		}
		return err
	}, "monitor_cond_since", s.database, noStream, mon.scope.withoutRows(), noTransaction)
	s.postLocked(nil, "monitor_cancel", noStream)
}

// ask sends a request about a monitor, and has next take the result unless the
// monitor has ended by then. A refusal ends the stream. The caller holds s.mu.
func (s *session) ask(mon *monitor, next func(result []byte) error, method string, params ...any) {
	if s.monitors[mon.id] != mon {
		return
	}
	s.postLocked(func(m message) error {
		if s.monitor(mon.id) != mon {
			return nil
		}
		err := m.refusal()
		switch {
		case err == nil:
			return next(m.result)
		case bytes.Contains(m.fault, []byte(`"unknown database"`)), bytes.Contains(m.fault, []byte(`"database not available"`)):
			return err // the fault is this server's, and another may do
		}
		mon.stop(fmt.Errorf("%s: %w", s.member, err)) // and Stream cancels the monitor
		return nil
	}, method, params...)
}

func (s *session) monitor(id uint64) *monitor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.monitors[id]
}

func (s *session) finishLoading(mon *monitor, whole bool, b batch) {
	mon.receive(whole, b)
	s.mu.Lock()
	defer s.mu.Unlock()
	mon.loading, mon.loaded = false, batch{}
	s.releaseLocked()
}

func (s *session) cancelMonitor(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.monitors[st.id] != nil {
		delete(s.monitors, st.id)
		s.postLocked(nil, "monitor_cancel", st.id)
		s.releaseLocked()
	}
}

// updated handles a monitor's notification of changes.
func (s *session) updated(params []byte) error {
	var id uint64
	d := newDecoder(params)
	b, err := d.batch(func() (err error) { id, err = d.UInt64(); return err })
	if err != nil {
		return err
	}
	switch mon := s.monitor(id); {
	case mon == nil:
	case mon.loading:
		mon.loaded = batch{b.last, append(mon.loaded.updates, b.updates...)}
	default:
		mon.receive(false, b)
	}
	return nil
}

// canceled starts again a monitor that the server has ended. A conversion can
// change any row without a transaction, so it asks for every row.
func (s *session) canceled(params []byte) error {
	var id uint64
	d := newDecoder(params)
	if err := d.tuple(func() (err error) { id, err = d.UInt64(); return err }); err != nil {
		return fmt.Errorf("the server cancelled the monitor of its own status: %s", params)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if mon := s.monitors[id]; mon != nil {
		if mon.loading { // a request that is on its way may start it again, and IDs must differ
			s.postLocked(nil, "monitor_cancel", id)
		}
		mon.since = noTransaction
		s.startLocked(mon.stream)
	}
	return nil
}

// afterLoading calls handOver as soon as no monitor is loading.
func (s *session) afterLoading(handOver func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = append(s.held, handOver)
	s.releaseLocked()
}

func (s *session) releaseLocked() {
	for _, mon := range s.monitors {
		if mon.loading {
			return
		}
	}
	for _, handOver := range s.held {
		handOver()
	}
	s.held = nil
}

// A batch is what a stream delivers at one time.
type batch struct {
	last    string   // the ID of the latest transaction that it covers
	updates [][]byte // of each message, in order
}

// firstBatch reads the reply to monitor_cond_since. resumed says that the server
// knew the transaction that we named, and has sent only the later changes.
func firstBatch(reply []byte) (resumed bool, _ batch, _ error) {
	d := newDecoder(reply)
	b, err := d.batch(func() (err error) { resumed, err = d.Bool(); return err })
	return resumed, b, err
}

// batch reads an array of three elements whose last two are a batch.
func (d *decoder) batch(first func() error) (b batch, _ error) {
	err := d.tuple(first,
		func() (err error) { b.last, err = d.Str(); return err },
		func() error {
			updates, err := d.Raw()
			if string(updates) != "{}" {
				b.updates = [][]byte{updates}
			}
			return err
		})
	if err != nil {
		return b, fmt.Errorf("reading a monitor's message: %w", err)
	}
	return b, nil
}
