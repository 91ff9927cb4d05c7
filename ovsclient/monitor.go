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
// A new session asks for them before it carries any transaction. That leaves a
// schema conversion, at which the server cancels the monitors while
// transactions may be on their way. The session then holds replies back until
// the monitors run again.

// noTransaction asks a server for every row, where a transaction's ID would ask
// for the changes since it.
const noTransaction = "00000000-0000-0000-0000-000000000000"

// startMonitor asks for the changes that st has not seen yet.
func (s *session) startMonitor(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.monitors[st.id] = st
	s.postLocked(func(m message) error { return s.started(st, m) }, "monitor_cond_since", s.database, st.id, st.tables, st.since)
}

func (s *session) cancelMonitor(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.monitors[st.id] != nil {
		delete(s.monitors, st.id)
		s.postLocked(nil, "monitor_cancel", st.id)
	}
}

// started handles the reply to a request for a monitor.
func (s *session) started(st *stream, m message) error {
	if err := m.refusal(); err != nil {
		if bytes.Contains(m.fault, []byte(`"unknown database"`)) || bytes.Contains(m.fault, []byte(`"database not available"`)) {
			return err // the fault is this server's, and another may do
		}
		st.stop(fmt.Errorf("%s: %w", s.member, err))
		return nil
	}
	var resumed bool
	d := newDecoder(m.result)
	b, err := d.batch(func() (err error) { resumed, err = d.Bool(); return err })
	if err != nil {
		return err
	}
	st.receive(!resumed, b)
	return nil
}

// updated handles a monitor's notification of changes.
func (s *session) updated(params []byte) error {
	var id uint64
	d := newDecoder(params)
	b, err := d.batch(func() (err error) { id, err = d.UInt64(); return err })
	if err != nil {
		return err
	}
	s.mu.Lock()
	st := s.monitors[id]
	s.mu.Unlock()
	if st != nil {
		st.receive(false, b)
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
	st := s.monitors[id]
	if st == nil {
		return nil
	}
	st.since = noTransaction
	s.restarting++
	s.postLocked(func(m message) error {
		if err := s.started(st, m); err != nil {
			return err
		}
		if s.restarting--; s.restarting == 0 {
			for _, handOver := range s.held {
				handOver()
			}
			s.held = nil
		}
		return nil
	}, "monitor_cond_since", s.database, st.id, st.tables, st.since)
	return nil
}

// afterRestarts calls handOver as soon as every monitor runs.
func (s *session) afterRestarts(handOver func()) {
	if s.restarting > 0 {
		s.held = append(s.held, handOver)
		return
	}
	handOver()
}

// A batch is what a monitor sends at one time.
type batch struct {
	last    string // the ID of the latest transaction that it covers
	updates []byte
}

// batch reads an array of three elements whose last two are a batch.
func (d *decoder) batch(first func() error) (b batch, _ error) {
	err := d.tuple(first,
		func() (err error) { b.last, err = d.Str(); return err },
		func() (err error) { b.updates, err = d.Raw(); return err })
	if err != nil {
		return b, fmt.Errorf("reading a monitor's message: %w", err)
	}
	return b, nil
}
