package evpn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// view is the part of the database that one chassis needs. Routes and bindings
// are read and watched apart, so that a migration costs only the latter.
type view struct {
	sb              Transactor
	watch           WatchFunc
	router, chassis string

	advertisements []Advertisement
	bindings       map[string]Binding

	ids                        rowIDs                 // what the watches are for
	tracked                    map[string]trackedPort // see readRouter
	routesRead                 time.Time
	routesStale                bool
	routesMoved, bindingsMoved <-chan struct{}
	stopWatching               context.CancelFunc
}

// rowIDs are the UUIDs of the router and the chassis, or empty while either is
// missing. Each changes when its row is made again, as ovn-controller does at a
// restart.
type rowIDs struct{ datapath, chassis string }

// refresh reads the bindings, and the routes if they may have changed. The
// watches that it starts outlive ctx, until close.
func (v *view) refresh(ctx context.Context) error {
	stale := v.routesStale || v.stopWatching == nil
	v.routesStale = true // a failure may hide a change
	if stale {
		if err := v.refreshRoutes(ctx); err != nil {
			return err
		}
	}
	results, err := query(ctx, v.sb, append(selectBindings(v.ids.datapath, v.ids.chassis), selectChassis(v.chassis))...)
	if err != nil {
		return err
	}
	ours, gateways, chassis := wire.Rows(results[0]), wire.Rows(results[1]), wire.ByUUID(results[2])

	// No chassis sees a port that is on none. Someone must say why its route has
	// no owner, so the gateway's agent looks, though it does not watch.
	var unbound []wire.Row
	if slices.ContainsFunc(gateways, func(p wire.Row) bool { return p.String("chassis") == v.ids.chassis }) {
		if results, err = query(ctx, v.sb, selectUnbound()...); err != nil {
			return err
		}
		unbound = slices.Concat(wire.Rows(results[0]), wire.Rows(results[1]))
	}
	v.bindings = bindings(slices.Concat(ours, gateways, unbound), chassis)
	v.routesStale = false
	return nil
}

func (v *view) refreshRoutes(ctx context.Context) error {
	results, err := query(ctx, v.sb, selectRouter(v.router), selectChassis(v.chassis))
	if err != nil {
		return err
	}
	datapath, noRouter := only(results[0], "router", v.router)
	chassis, noChassis := only(results[1], "chassis", v.chassis)
	if err := cmp.Or(noRouter, noChassis); err != nil {
		v.close() // the agent asks again until both are there
		return err
	}
	if ids := (rowIDs{datapath, chassis}); ids != v.ids {
		if err := v.startWatching(ctx, ids); err != nil {
			return fmt.Errorf("watching the Southbound database: %w", err)
		}
	}
	rows, err := readRouter(ctx, v.sb, datapath, v.tracked)
	if err != nil {
		return err
	}
	v.advertisements, v.tracked, v.routesRead = rows.advertisements(), rows.tracked, time.Now()
	return nil
}

func (v *view) startWatching(ctx context.Context, ids rowIDs) (err error) {
	v.close()
	if v.watch == nil {
		v.ids = ids
		return nil
	}
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)() // but ctx bounds their start
	named := []ovsdb.Operation{selectRouter(v.router), selectChassis(v.chassis)}
	if v.routesMoved, err = v.watch(lasting, append(named, selectRoutes(ids.datapath)...)...); err == nil {
		v.bindingsMoved, err = v.watch(lasting, selectBindings(ids.datapath, ids.chassis)...)
	}
	if v.ids, v.stopWatching = ids, stop; err != nil {
		v.close()
	}
	return err
}

// close ends the watches.
func (v *view) close() {
	if v.stopWatching != nil {
		v.stopWatching()
	}
	v.ids, v.routesMoved, v.bindingsMoved, v.stopWatching = rowIDs{}, nil, nil, nil
}
