package nbserver

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// noTransaction is the transaction ID of a server that keeps no history.
const noTransaction = "00000000-0000-0000-0000-000000000000"

// A tableRequest is what a monitor asks of one table.
type tableRequest struct {
	Columns []string            `json:"columns"`
	Where   []clause            `json:"where"` // a row must meet one of them, if there are any
	Select  ovsdb.MonitorSelect `json:"select"`
}

// wants reports whether the monitor asked for this kind of update.
func (r tableRequest) wants(u *ovsdb.RowUpdate2) bool {
	switch {
	case u.Initial != nil:
		return r.Select.Initial()
	case u.Insert != nil:
		return r.Select.Insert()
	case u.Modify != nil:
		return r.Select.Modify()
	default:
		return r.Select.Delete()
	}
}

// A monitor is one call of monitor_cond or monitor_cond_since.
type monitor struct {
	*session
	req    request
	tables map[string]tableRequest
}

// monitor starts a monitor, and returns once its first rows are in the outbox.
func (s *session) monitor(ctx context.Context, req request) error {
	m := monitor{session: s, req: req}
	name, err := req.database()
	if err == nil {
		err = req.param(2, &m.tables)
	}
	if err != nil {
		return err
	}
	id := string(req.Params[1])
	if s.monitors[id] != nil {
		return fmt.Errorf("duplicate monitor ID %s", id)
	}
	if name == statusDB {
		m.answerWith(statusUpdates())
		s.monitors[id] = func() {}
		return nil
	}

	ctx, cancel := context.WithCancel(ctx)
	started, ended := make(chan struct{}), make(chan error, 1)
	s.running.Go(func() {
		defer cancel()
		// A stream delivers a commit before the committing call returns, so the update
		// is in the outbox ahead of the answer to that transaction.
		ended <- s.db.Stream(ctx, m.selects(), func(whole bool, changes iter.Seq[ovsdb.TableUpdates2]) {
			if updates := m.collect(changes); whole {
				m.answerWith(updates)
				close(started)
			} else if len(updates) > 0 {
				m.send(updates)
			}
		})
	})
	select {
	case err := <-ended:
		return err
	case <-started:
		s.monitors[id] = func() {
			cancel()
			<-ended
		}
		return nil
	}
}

func (s *session) cancelMonitor(req request) error {
	if len(req.Params) != 1 || s.monitors[string(req.Params[0])] == nil {
		return errors.New("unknown monitor")
	}
	id := string(req.Params[0])
	s.monitors[id]()
	delete(s.monitors, id)
	s.answer(req, object{})
	return nil
}

// selects returns the monitor in the form that a stream takes, a select for each condition.
func (m monitor) selects() []ovsdb.Operation {
	var selects []ovsdb.Operation
	for table, r := range m.tables {
		op := ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table, Columns: r.Columns}
		if len(r.Where) == 0 {
			selects = append(selects, op)
		}
		for _, c := range r.Where {
			op.Where = []ovsdb.Condition{c.condition()}
			selects = append(selects, op)
		}
	}
	return selects
}

// collect joins the pieces of a batch, so that a client sees a commit at once.
func (m monitor) collect(changes iter.Seq[ovsdb.TableUpdates2]) ovsdb.TableUpdates2 {
	updates := ovsdb.TableUpdates2{}
	for piece := range changes {
		for table, rows := range piece {
			for uuid, u := range rows {
				if !m.tables[table].wants(u) {
					continue
				}
				if updates[table] == nil {
					updates[table] = ovsdb.TableUpdate2{}
				}
				updates[table][uuid] = u
			}
		}
	}
	return updates
}

func (m monitor) answerWith(initial ovsdb.TableUpdates2) {
	if m.req.Method == ovsdb.ConditionalMonitorSinceRPC {
		m.answer(m.req, ovsdb.MonitorCondSinceReply{LastTransactionID: noTransaction, Updates: initial})
	} else {
		m.answer(m.req, initial)
	}
}

func (m monitor) send(updates ovsdb.TableUpdates2) {
	if id := m.req.Params[1]; m.req.Method == ovsdb.ConditionalMonitorSinceRPC {
		m.notify("update3", id, noTransaction, updates)
	} else {
		m.notify("update2", id, updates)
	}
}
