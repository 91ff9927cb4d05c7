package ovsconn

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/cache"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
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
	primary, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	schema := primary.client.Schema()
	models := map[string]model.Model{}
	request := &client.Monitor{Method: ovsdb.ConditionalMonitorRPC}
	for name, wanted := range columns {
		table := schema.Table(name)
		if table == nil {
			return nil, fmt.Errorf("the database has no table %s", name)
		}
		// libovsdb's cache needs the columns that the table is indexed by.
		fields := slices.Concat(wanted, slices.Concat(table.Indexes...))
		fields = slices.Compact(slices.Sorted(slices.Values(fields)))
		if models[name], err = rowModel(name, table, fields); err != nil {
			return nil, err
		}
		if len(fields) == 0 {
			fields = []string{"_uuid"} // none would mean all
		}
		request.Tables = append(request.Tables, client.TableMonitor{Table: name, Fields: fields, Conditions: anyOf[name]})
	}

	s, err := c.open(ctx, models)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { s.end(errClosed) })
	context.AfterFunc(s.alive, func() { stop() })
	rows := s.client.Cache()
	if rows == nil {
		s.end(errLost)
		return nil, errLost
	}
	rows.AddEventHandler(&cache.EventHandlerFuncs{
		AddFunc:    func(string, model.Model) { signal() },
		UpdateFunc: func(string, model.Model, model.Model) { signal() },
		DeleteFunc: func(string, model.Model) { signal() },
	})
	start, cancel := context.WithTimeout(s.alive, c.timing.probeTimeout)
	defer cancel()
	if _, err := s.client.Monitor(start, request); err != nil {
		s.end(err)
		return nil, err
	}
	signal()
	return s, nil
}

// rowModel returns a pointer to a struct with a field for each column, which is
// how libovsdb must be told what it monitors.
func rowModel(name string, table *ovsdb.TableSchema, columns []string) (model.Model, error) {
	// libovsdb finds a model's table by its type, so no two may be identical.
	fields := []reflect.StructField{{
		Name: "UUID", Type: reflect.TypeFor[string](), Tag: reflect.StructTag(fmt.Sprintf(`ovsdb:"_uuid" table:%q`, name)),
	}}
	for i, column := range columns {
		schema := table.Column(column)
		if schema == nil {
			return nil, fmt.Errorf("table %s has no column %s", name, column)
		}
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("Column", i), Type: ovsdb.NativeType(schema), Tag: reflect.StructTag(fmt.Sprintf("ovsdb:%q", column)),
		})
	}
	return reflect.New(reflect.StructOf(fields)).Interface(), nil
}
