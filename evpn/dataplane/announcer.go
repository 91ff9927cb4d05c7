package dataplane

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"time"

	"github.com/ovnleak/ovnleak/evpn"
)

// reannounceAfter is long enough that FRR does not merge a withdrawal with the announcement that follows.
const reannounceAfter = 500 * time.Millisecond

// announcer gives each route its path before the fabric hears of it, and takes a path away only afterwards.
type announcer struct {
	*Hop
	bgp evpn.Announcer // nil if FRR announces
}

// AnnounceEVPN works around a fault of FRR 10.3. When it loses a VTEP's last IPv4 route, it forgets
// that VTEP's MAC, which the IPv6 routes need too. So those are then withdrawn and announced anew.
func (a announcer) AnnounceEVPN(ctx context.Context, routes []evpn.Route) error {
	wanted := make(addresses, len(routes))
	for _, r := range routes {
		wanted[r.Destination.Addr()] = true
	}
	a.mu.Lock()
	losesIPv4 := a.announced.has(netip.IPv4Unspecified()) && !wanted.has(netip.IPv4Unspecified())
	a.mu.Unlock()
	if losesIPv4 && len(wanted) > 0 {
		if err := a.announce(ctx, nil, addresses{}); err != nil {
			return err
		}
		select {
		case <-time.After(reannounceAfter):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return a.announce(ctx, routes, wanted)
}

// announce hands over routes, whose destinations are wanted.
func (a announcer) announce(ctx context.Context, routes []evpn.Route, wanted addresses) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.links == nil && len(wanted) > 0 {
		return a.fault
	}
	both := maps.Clone(wanted)
	maps.Copy(both, a.delivered)
	if len(both) > len(a.delivered) {
		if err := a.links.deliver(both); err != nil {
			return err
		}
		a.delivered = both
	}
	if a.bgp != nil {
		if err := a.bgp.AnnounceEVPN(ctx, routes); err != nil {
			return err
		}
	}
	if a.announced = wanted; a.links != nil {
		if err := cmp.Or(a.links.announceInVRF(wanted), a.links.deliver(wanted)); err != nil {
			return err
		}
	}
	a.delivered = wanted
	return nil
}
