package frr

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Source says which filter to take from the Northbound database.
type Source struct {
	// Router is the BGP router's name. Empty means [lifecycle.DefaultRouter].
	Router string
	// Name is as in [Filter].
	Name string
	// ProviderRanges also permits every gateway address and floating IP on the provider
	// networks. It never permits an uplink's network.
	ProviderRanges bool
	// Chassis, if set, is a chassis of the router's base. The filter then denies everything
	// unless that chassis has an uplink, and has the provider ranges if the base advertises NAT.
	Chassis string
}

// Read returns the filter that the leaks call for now. It fails rather than leave one out.
func (s Source) Read(ctx context.Context, db lifecycle.Transactor) (Filter, error) {
	read, stop := s.follow(db, nil)
	defer stop()
	state, err := read(ctx)
	if err != nil {
		return Filter{}, err
	}
	return s.filter(state)
}

// follow returns a way to read the state. If db streams, that costs only the changes
// until stop is called, and changed is told of those that may matter.
func (s Source) follow(db lifecycle.Transactor, changed chan<- struct{}) (read func(context.Context) (*planner.State, error), stop func()) {
	router := cmp.Or(s.Router, lifecycle.DefaultRouter)
	selects := nb.FilterQuery(router, s.ProviderRanges || s.Chassis != "")
	rows := func(ctx context.Context) (*nb.Snapshot, error) {
		return live.Extend(ctx, nb.Empty(router), selects, func(ctx context.Context, ops []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
			results, err := db.Transact(ctx, ops...)
			if err != nil {
				return nil, fmt.Errorf("reading the Northbound database: %w", err)
			}
			return results, nil
		})
	}
	stop = func() {}
	if streamer, streams := db.(live.Streamer); streams {
		view := live.Open(streamer, live.Config{Router: router, Selects: selects, Changed: func(_ *nb.Snapshot, changes []nb.Change) {
			if changes == nil || slices.ContainsFunc(changes, mayAlterFilter) {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}})
		rows, stop = view.Rows, view.Close
	}
	return func(ctx context.Context) (*planner.State, error) {
		snapshot, err := rows(ctx)
		if err != nil {
			return nil, err
		}
		return planner.Load(snapshot), nil
	}, stop
}

// mayAlterFilter is false for the commonest change: a VM's port comes to a switch, or goes.
func mayAlterFilter(c nb.Change) bool {
	return c.Table() != wire.Switch || c.Old == nil || c.New == nil
}

// joined reports whether the source's chassis has an uplink, or it names none.
func (s Source) joined(state *planner.State) bool {
	return s.Chassis == "" || state.Base() != nil && len(state.Base().UplinksOf(s.Chassis)) > 0
}

func (s Source) filter(state *planner.State) (Filter, error) {
	settings, err := state.Settings()
	if err = cmp.Or(state.Present(), err); err != nil {
		return Filter{}, err
	}
	filter, withRanges := Filter{Name: s.Name, Advertise: settings.Advertise}, s.ProviderRanges
	if !s.joined(state) {
		return filter, state.World().CheckOwnRouter()
	}
	withRanges = withRanges || s.Chassis != "" && state.Base().AdvertiseNAT
	if withRanges {
		filter.Ranges = providerRanges(state)
	}
	if settings.Advertise != leak.External { // in which OVN has no route for any
		filter.Leaks, err = state.Leaks()
	}
	return filter, err
}
