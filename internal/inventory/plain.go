package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// A plain subnet is one that package discover finds on a switch that is not Neutron's. It
// joins Neutron's in one cloud, so that listing, leaking and applying treat both alike.

// Undecided holds, by subnet ID, why the rows give a plain subnet no one router.
type Undecided map[string]error

// ReadCloud returns Neutron's cloud with the plain subnets of a state, which must have every row.
func ReadCloud(ctx context.Context, db lifecycle.Transactor, state *planner.State) (*neutron.Cloud, Undecided, error) {
	cloud, err := neutron.Read(ctx, db)
	if err != nil {
		return nil, nil, err
	}
	return cloud, addPlain(cloud, state, state.Rows().Table(wire.Switch)), nil
}

// addPlain adds the plain subnets of some switches to a cloud. It leaves out one that a
// host has leaked under an ID of its own, which would otherwise be there twice.
func addPlain(cloud *neutron.Cloud, state *planner.State, switches []*nb.Row) Undecided {
	finder, undecided := discover.New(state.Rows()), Undecided{}
	for _, sw := range nb.As[nb.Switch](switches) {
		for _, s := range finder.On(sw) {
			l, leaked := state.Domain().Find(s.CIDR)
			leaked = leaked && l.Switch == sw.Name() && l.CIDR == s.CIDR
			if leaked && Embedded(l) || !leaked && finder.Transit(sw) {
				continue
			}
			chosen, err := finder.Resolve(s, "")
			routers := finder.Routers(s)
			isLeaks := func(r nb.Router) bool { return leaked && r.Name() == l.RouterID }
			if err != nil && (!errors.Is(err, leak.ErrAmbiguous) || !slices.ContainsFunc(routers, isLeaks)) {
				undecided[s.ID()] = err
			}
			cloud.Networks[s.Network.ID] = neutron.Network{ID: s.Network.ID, Name: sw.Name(), Type: s.Network.Type, Switch: sw.Name(), CIDRs: s.Network.CIDRs}
			cloud.Subnets[s.ID()] = neutron.Subnet{ID: s.ID(), CIDR: s.CIDR, NetworkID: s.Network.ID, RouterIDs: addRouters(cloud, finder, routers, chosen.Router.ID)}
		}
	}
	return undecided
}

// addRouters adds routers to a cloud, and returns their IDs with the chosen one first.
func addRouters(cloud *neutron.Cloud, finder *discover.Finder, routers []nb.Router, chosen string) (ids []string) {
	for _, r := range routers {
		if !finder.Identifies(r) {
			continue
		}
		router := neutron.Router{ID: r.Name(), Name: r.Name(), AdminUp: r.Enabled()}
		for _, addr := range finder.Gateways(r) {
			router.Gateways = append(router.Gateways, neutron.Gateway{Addr: addr})
		}
		if cloud.Routers[router.ID] = router; router.ID == chosen {
			ids = slices.Insert(ids, 0, router.ID)
		} else {
			ids = append(ids, router.ID)
		}
	}
	return ids
}

func isPlain(s neutron.Subnet) bool { return s.ID == discover.ID(s.NetworkID, s.CIDR) }

// find is [neutron.Cloud.Find], except that a plain subnet goes by the whole name of its
// switch, and never by the start of its ID: "node1" must not find a subnet of "node10".
func (inv *Inventory) find(ref string) (neutron.Subnet, error) {
	_, isID := inv.Cloud.Subnets[ref]
	if _, err := netip.ParsePrefix(strings.TrimSpace(ref)); isID || err == nil {
		return inv.Cloud.Find(ref)
	}
	others := neutron.Cloud{Networks: inv.Cloud.Networks, Subnets: maps.Clone(inv.Cloud.Subnets)}
	var onSwitch []string
	for id, s := range inv.Cloud.Subnets {
		if isPlain(s) {
			if delete(others.Subnets, id); s.NetworkID == ref {
				onSwitch = append(onSwitch, id)
			}
		}
	}
	s, err := others.Find(ref)
	switch slices.Sort(onSwitch); {
	case len(onSwitch) == 0 || !errors.Is(err, neutron.ErrNotFound):
		return s, err
	case inv.focused:
		return s, engine.ErrOutOfFocus
	case len(onSwitch) > 1:
		return s, fmt.Errorf("%w %q: %q; give the ID or the CIDR", neutron.ErrAmbiguous, ref, onSwitch)
	}
	return inv.Cloud.Subnets[onSwitch[0]], nil
}
