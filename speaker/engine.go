package speaker

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"
)

// engine is a running GoBGP.
type engine struct {
	bgp     *server.BgpServer
	journal *journal

	alive      context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

// gobgpGlobals guards package variables that each GoBGP writes as it starts,
// and that every other reads as it ranks paths. Sessions read them too, out of
// this lock's reach, but the values never change.
var gobgpGlobals sync.RWMutex

func startEngine(cfg Config) (*engine, error) {
	ctx, cancel := context.WithCancel(context.Background())
	j := newJournal(cfg.Logger)
	// Without an address for it, GoBGP opens no gRPC port.
	e := &engine{bgp: server.NewBgpServer(server.LoggerOption(j.forGoBGP, nil)), journal: j, alive: ctx, end: cancel}
	go e.bgp.Serve()

	global := &api.Global{Asn: cfg.AS, RouterId: cfg.RouterID.String(), ListenPort: -1} // 0 would mean 179
	if cfg.Listen.IsValid() {
		global.ListenAddresses = []string{cfg.Listen.Addr().String()}
		global.ListenPort = int32(cfg.Listen.Port())
	}
	gobgpGlobals.Lock()
	err := e.bgp.StartBgp(ctx, &api.StartBgpRequest{Global: global})
	gobgpGlobals.Unlock()
	if err == nil {
		err = e.refuseRoutes(ctx)
	}
	if err == nil && cfg.Import != nil {
		err = e.accept(ctx, *cfg.Import)
	}
	if err == nil {
		err = e.bgp.WatchEvent(ctx, server.WatchEventMessageCallbacks{OnPeerUpdate: j.peerChanged}, server.WatchPeer())
	}
	if err != nil {
		return nil, errors.Join(err, e.stop(false))
	}
	return e, nil
}

// ourPolicy names the policy that accepts the routes which the speaker announces.
const ourPolicy = "ours"

// refuseRoutes keeps the peers' routes out of the table. Our own pass through
// the same policy, and would vanish without a word if it only rejected.
func (e *engine) refuseRoutes(ctx context.Context) error {
	ours := &api.Policy{Name: ourPolicy, Statements: []*api.Statement{{
		Name:       "ours",
		Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	}}}
	if err := e.bgp.AddPolicy(ctx, &api.AddPolicyRequest{Policy: ours}); err != nil {
		return err
	}
	return e.allowOnly(ctx, api.PolicyDirection_POLICY_DIRECTION_IMPORT, ours)
}

// allowOnly rejects each route in one direction that none of the policies accepts.
func (e *engine) allowOnly(ctx context.Context, direction api.PolicyDirection, policies ...*api.Policy) error {
	return e.bgp.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
		Name:          "global",
		Direction:     direction,
		Policies:      policies,
		DefaultAction: api.RouteAction_ROUTE_ACTION_REJECT,
	}})
}

func (e *engine) stop(graceful bool) error {
	e.journal.mute()
	e.end()
	e.background.Wait()
	// Stop alone would tell the peers to drop our routes. StopBgp alone would
	// leave BFD's goroutine running.
	err := e.bgp.StopBgp(context.Background(), &api.StopBgpRequest{AllowGracefulRestart: graceful})
	e.bgp.Stop()
	return err
}

// pather is a route of either kind.
type pather interface {
	path() (*apiutil.Path, error)
}

// send applies a difference, with attributes on each route. Its routes must be
// valid: GoBGP fails a batch that has a bad path, yet sends the rest.
func send[R pather](e *engine, d difference[R], attributes []bgp.PathAttributeInterface) error {
	gobgpGlobals.RLock()
	defer gobgpGlobals.RUnlock()
	err := inBatches(d.put, attributes, func(paths []*apiutil.Path) error {
		_, err := e.bgp.AddPath(apiutil.AddPathRequest{Paths: paths})
		return err
	})
	if err != nil {
		return err
	}
	return inBatches(d.drop, attributes, func(paths []*apiutil.Path) error {
		// By path: deleting by UUID searches the whole table. Either way GoBGP
		// keeps an empty entry for the destination, which it reuses.
		return e.bgp.DeletePath(apiutil.DeletePathRequest{Paths: paths})
	})
}

// batchSize bounds how long GoBGP's one loop is kept from its sessions.
const batchSize = 1024

func inBatches[R pather](routes []ranked[R], attributes []bgp.PathAttributeInterface, do func([]*apiutil.Path) error) error {
	for batch := range slices.Chunk(routes, batchSize) {
		paths := make([]*apiutil.Path, len(batch))
		for i, r := range batch {
			p, err := (*r.route).path()
			if err != nil {
				return err
			}
			p.Attrs = append(p.Attrs, attributes...)
			// A path replaces the one with its ID. Among equals GoBGP prefers the
			// oldest, so an age by rank makes the first the best whenever it came.
			p.RemoteID, p.Age = uint32(r.rank), int64(r.rank)
			paths[i] = p
		}
		if err := do(paths); err != nil {
			return err
		}
	}
	return nil
}
