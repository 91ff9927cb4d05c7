package ovsconn

import (
	"context"
	"fmt"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Watch returns a channel that signals when a row of these tables comes, goes,
// or changes in the listed columns. Signals coalesce. One also follows each
// start of the monitor, since anything may have changed before it.
//
// The monitor has a connection of its own, which ends with ctx or c. The
// channel is never closed. With [Options.Reconnect], Watch does not wait for
// the monitor, and logs its failures.
func (c *Conn) Watch(ctx context.Context, columns map[string][]string) (<-chan struct{}, error) {
	return c.watch(ctx, columns, nil)
}

// WatchSelects is [Conn.Watch] for the rows and columns that selects read. A
// monitor cannot ask for two conditions at once, so it uses each select's first.
func (c *Conn) WatchSelects(ctx context.Context, selects ...ovsdb.Operation) (<-chan struct{}, error) {
	columns, anyOf := map[string][]string{}, map[string][]ovsdb.Condition{}
	for _, s := range selects {
		named := slices.DeleteFunc(slices.Clone(s.Columns), func(column string) bool { return column == "_uuid" })
		columns[s.Table] = append(columns[s.Table], named...)
		anyOf[s.Table] = append(anyOf[s.Table], s.Where[:min(len(s.Where), 1)]...)
	}
	for _, s := range selects {
		if len(s.Where) == 0 {
			delete(anyOf, s.Table)
		}
	}
	return c.watch(ctx, columns, anyOf)
}

// watch covers the rows that meet any of their table's conditions, or all rows
// of a table that has none.
func (c *Conn) watch(ctx context.Context, columns map[string][]string, anyOf map[string][]ovsdb.Condition) (<-chan struct{}, error) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(c.alive, cancel)
	changes := make(chan struct{}, 1)
	open := func(ctx context.Context) (*session, error) {
		return c.monitor(ctx, columns, anyOf, func() {
			select {
			case changes <- struct{}{}:
			default:
			}
		})
	}
	if c.opts.Reconnect {
		go c.keep(ctx, c.log.With("connection", "monitor"), open)
	} else if _, err := open(ctx); err != nil {
		return nil, fmt.Errorf("watching %s: %w", c.opts.Database, err)
	}
	return changes, nil
}

// monitor opens a session that calls signal on every change, until ctx ends.
func (c *Conn) monitor(ctx context.Context, columns map[string][]string, anyOf map[string][]ovsdb.Condition, signal func()) (*session, error) {
	type request struct {
		Columns []string          `json:"columns"`
		Where   []ovsdb.Condition `json:"where,omitempty"`
		Select  map[string]bool   `json:"select"`
	}
	requests := map[string]request{}
	for table, wanted := range columns {
		requests[table] = request{
			Columns: slices.Compact(slices.Sorted(slices.Values(append([]string{"_uuid"}, wanted...)))),
			Where:   anyOf[table],
			Select:  map[string]bool{"initial": false},
		}
	}
	s, err := c.open(ctx, signal)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { s.end(errClosed) })
	context.AfterFunc(s.alive, func() { stop() })
	start, cancel := context.WithTimeout(ctx, c.timing.probeTimeout)
	defer cancel()
	if err := s.call(start, &struct{}{}, "monitor_cond", s.database, "watch", requests); err != nil {
		s.end(err)
		return nil, err
	}
	signal()
	return s, nil
}
