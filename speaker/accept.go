package speaker

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// Import makes an EVPN speaker accept some of its peers' Type-5 routes. It never passes
// one on to another peer. A route may have been through the speaker's own AS once, so
// chassis can share an AS number.
type Import struct {
	// Like is one of this chassis's routes. The accepted ones have its VNI, one of
	// its route targets, and another VTEP. Its destination is ignored.
	Like evpn.Route
	// Routes hears all the accepted routes whenever they change, in order of destination, and
	// one call at a time. Of a destination's routes it gets those with the best local preference,
	// AS path length and MED. They lack their distinguishers and targets.
	Routes func([]evpn.Route)
}

func (i *Import) parse() (type5, error) {
	if i.Routes == nil {
		return type5{}, errors.New("an Import needs a function that hears the routes")
	}
	like := i.Like
	like.Destination = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	return parseType5(like)
}

// accept lets the imported routes into the table, and reports them until the engine stops.
func (e *engine) accept(ctx context.Context, i Import) error {
	like, err := i.parse()
	if err == nil {
		err = e.admit(ctx, like)
	}
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	signal := func([]*apiutil.Path, time.Time) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	e.background.Go(func() { e.report(ctx, changed, like.vni, i.Routes) })
	return e.bgp.WatchEvent(ctx, server.WatchEventMessageCallbacks{OnBestPath: signal}, server.WatchBestPath(false))
}

// admit adds to the import policy, and keeps what that lets in from going out again.
func (e *engine) admit(ctx context.Context, like type5) error {
	targets := &api.DefinedSet{DefinedType: api.DefinedType_DEFINED_TYPE_EXT_COMMUNITY, Name: "targets"}
	for _, t := range like.targets {
		target, err := t.target()
		if err != nil {
			return err
		}
		targets.List = append(targets.List, "rt:^"+regexp.QuoteMeta(target.String())+"$")
	}
	if err := e.bgp.AddDefinedSet(ctx, &api.AddDefinedSetRequest{DefinedSet: targets}); err != nil {
		return err
	}
	imported := &api.Policy{Name: "imported", Statements: []*api.Statement{{
		// A peer sends our own routes back. Such an echo must not compete with its original.
		Name:       "echoes",
		Conditions: &api.Conditions{NextHopInList: []string{like.vtep.String()}},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_REJECT},
	}, {
		Name:       "targets",
		Conditions: &api.Conditions{ExtCommunitySet: &api.MatchSet{Type: api.MatchSet_TYPE_ANY, Name: targets.Name}},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	}}}
	if err := e.bgp.AddPolicy(ctx, &api.AddPolicyRequest{Policy: imported}); err != nil {
		return err
	}
	ours := &api.Policy{Name: ourPolicy}
	return errors.Join(
		e.allowOnly(ctx, api.PolicyDirection_POLICY_DIRECTION_IMPORT, ours, imported),
		e.allowOnly(ctx, api.PolicyDirection_POLICY_DIRECTION_EXPORT, ours))
}

// report reads the whole table after each burst of changes.
func (e *engine) report(ctx context.Context, changed <-chan struct{}, vni uint32, hear func([]evpn.Route)) {
	var heard []evpn.Route
	unusable := 0
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		var offers []offer
		skipped := 0
		err := e.bgp.ListPath(apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_GLOBAL, Family: bgp.RF_EVPN}, func(_ bgp.NLRI, paths []*apiutil.Path) {
			if len(paths) == 0 || !paths[0].PeerAddress.IsValid() { // the first is the best, and ours have no peer
				return
			}
			if o, isType5 := offerOf(paths[0]); isType5 && o.usable(vni) {
				offers = append(offers, o)
			} else if isType5 {
				skipped++
			}
		})
		if err != nil {
			return // it fails only as the engine stops
		}
		if skipped > 0 && skipped != unusable {
			e.journal.log.Warn("ignoring routes that have our route target, but another VNI, no Router's MAC or no IPv4 VTEP", "count", skipped, "vni", vni)
		}
		unusable = skipped
		if routes := best(offers); !slices.EqualFunc(routes, heard, sameWay) {
			heard = routes
			hear(slices.Clone(routes))
		}
	}
}

func sameWay(a, b evpn.Route) bool {
	return a.Destination == b.Destination && a.VTEP == b.VTEP && a.RouterMAC == b.RouterMAC
}

// offer is a peer's Type-5 route, with the attributes that rank it.
type offer struct {
	evpn.Route
	preference, med uint32
	pathLength      int
}

const defaultPreference = 100 // what routers assume for a route from another AS

func offerOf(path *apiutil.Path) (o offer, isType5 bool) {
	nlri, isEVPN := path.Nlri.(*bgp.EVPNNLRI)
	if !isEVPN {
		return o, false
	}
	route, isType5 := nlri.RouteTypeData.(*bgp.EVPNIPPrefixRoute)
	if !isType5 {
		return o, false
	}
	o.Destination = netip.PrefixFrom(route.IPPrefix, int(route.IPPrefixLength)).Masked()
	o.VNI, o.preference = route.Label, defaultPreference
	for _, attribute := range path.Attrs {
		switch a := attribute.(type) {
		case *bgp.PathAttributeMpReachNLRI:
			o.VTEP = a.Nexthop.Unmap()
		case *bgp.PathAttributeLocalPref:
			o.preference = a.Value
		case *bgp.PathAttributeMultiExitDisc:
			o.med = a.Value
		case *bgp.PathAttributeAsPath:
			for _, segment := range a.Value {
				o.pathLength += segment.ASLen()
			}
		case *bgp.PathAttributeExtendedCommunities:
			for _, community := range a.Value {
				if mac, ok := community.(*bgp.RouterMacExtended); ok {
					copy(o.RouterMAC[:], mac.Mac)
				}
			}
		}
	}
	return o, true
}

func (o offer) usable(vni uint32) bool {
	hasMAC := o.RouterMAC != [6]byte{} && o.RouterMAC[0]&1 == 0
	return o.VNI == vni && o.Destination.IsValid() && hasMAC && o.VTEP.Is4() && validateNextHop("VTEP", o.VTEP) == nil
}

func (o offer) compareRank(p offer) int {
	return cmp.Or(cmp.Compare(p.preference, o.preference), cmp.Compare(o.pathLength, p.pathLength), cmp.Compare(o.med, p.med))
}

// best keeps the best routes to each destination. GoBGP cannot rank them, since to BGP
// routes with different distinguishers have nothing to do with each other.
func best(offers []offer) (routes []evpn.Route) {
	slices.SortFunc(offers, func(a, b offer) int {
		return cmp.Or(wire.ComparePrefixes(a.Destination, b.Destination), a.compareRank(b), a.VTEP.Compare(b.VTEP), slices.Compare(a.RouterMAC[:], b.RouterMAC[:]))
	})
	var first offer
	for _, o := range offers {
		if o.Destination != first.Destination {
			first = o
		}
		if o.compareRank(first) == 0 {
			routes = append(routes, o.Route)
		}
	}
	return slices.CompactFunc(routes, sameWay)
}
