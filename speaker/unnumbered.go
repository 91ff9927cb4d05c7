package speaker

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/osrg/gobgp/v4/api"
)

// An unnumbered peer is known only by the interface that leads to it. Each end learns
// the other's link-local address from its router advertisements, and FRR refuses a
// session from an address that it has not learnt so.
//
// GoBGP has such peers too, but sends no advertisement, and looks for the neighbour only
// once, in the kernel's cache. So we find it, and give GoBGP an ordinary peer.
const (
	// linkInterval is the time between looks at the link. While the session is down,
	// it is also the time between our advertisements and solicitations.
	linkInterval = time.Second
	// advertiseInterval is the time between our advertisements while the session is up.
	advertiseInterval = 10 * time.Second
	// replaceAfter is how long a neighbour with no session must be silent before another
	// takes its place. A router may put off its answer to a solicitation for 3.5 seconds.
	replaceAfter = 4 * time.Second
)

// unnumbered keeps GoBGP's peer in step with whoever is at the far end of a link.
type unnumbered struct {
	engine *engine
	cfg    Config
	peer   Peer

	local     netip.Addr // our latest address on the link
	neighbour netip.Addr // the address that GoBGP has, if any
	lastHeard time.Time  // when it last advertised itself
}

// run follows the link until ctx ends. It leaves the last session for the engine to close.
func (u *unnumbered) run(ctx context.Context) {
	for told := ""; ; {
		err := u.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		hadNeighbour := u.neighbour.IsValid()
		if err = errors.Join(err, u.forget(ctx)); hadNeighbour || err.Error() != told {
			told = err.Error()
			u.engine.journal.log.Warn("waiting for the link to a BGP peer", "peer", u.peer.Interface, "error", err)
		}
		select {
		case <-time.After(linkInterval):
		case <-ctx.Done():
			return
		}
	}
}

// follow runs until our end of the link fails or changes, and returns why.
func (u *unnumbered) follow(ctx context.Context) error {
	end, err := findLinkEnd(u.peer.Interface, u.local)
	if err != nil {
		return err
	}
	u.local = end.addr
	link, err := openDiscovery(end)
	if err != nil {
		return err
	}
	defer link.Close()
	defer context.AfterFunc(ctx, func() { _ = link.Close() })() // which ends a read

	for advertised := (time.Time{}); ; {
		status, err := u.engine.status(ctx, []Peer{u.peer})
		if err != nil {
			return err
		}
		// A packet can be lost anyway, so a failure to send one must not end a session.
		up := status[0].Established
		if !up || time.Since(advertised) >= advertiseInterval {
			_, advertised = link.advertise(), time.Now()
		}
		if !up {
			_ = link.solicit()
		}
		var stranger netip.Addr
		err = link.listen(time.Now().Add(linkInterval), func(sender netip.Addr) {
			if sender == u.neighbour {
				u.lastHeard = time.Now()
			} else {
				stranger = sender
			}
		})
		if err != nil {
			return err
		}
		if now, err := findLinkEnd(u.peer.Interface, u.local); err != nil {
			return err
		} else if now != end {
			return errors.New("the interface was replaced, or its address has changed")
		}
		if stranger.IsValid() && !up && time.Since(u.lastHeard) >= replaceAfter {
			if err := u.adopt(ctx, stranger); err != nil {
				return err
			}
		}
	}
}

// adopt makes a neighbour GoBGP's peer, in place of any other.
func (u *unnumbered) adopt(ctx context.Context, neighbour netip.Addr) error {
	if err := u.forget(ctx); err != nil {
		return err
	}
	numbered := u.peer
	numbered.Address, numbered.Local = netip.AddrPortFrom(neighbour, bgpPort), u.local
	if err := u.engine.addPeer(u.cfg, numbered); err != nil {
		return err
	}
	u.neighbour, u.lastHeard = neighbour, time.Now()
	u.engine.journal.log.Info("found a BGP peer on its link", "peer", u.peer.Interface, "address", neighbour)
	return nil
}

// forget takes the neighbour from GoBGP, which ends its session.
func (u *unnumbered) forget(ctx context.Context) error {
	if !u.neighbour.IsValid() {
		return nil
	}
	request := &api.DeletePeerRequest{Address: u.neighbour.String()}
	u.neighbour, u.lastHeard = netip.Addr{}, time.Time{}
	return u.engine.bgp.DeletePeer(ctx, request)
}
