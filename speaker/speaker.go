package speaker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/ovnleak/ovnleak/evpn"
)

var errClosed = errors.New("the speaker is closed")

// Speaker announces routes over BGP, and accepts only those of [Config.Import].
// It is safe for concurrent use.
type Speaker struct {
	cfg        Config
	engine     *engine
	attributes []bgp.PathAttributeInterface // those of cfg
	multihop   multihopBFD

	mu      sync.Mutex
	routes  []Route // what the engine holds, sorted
	type5   []type5 // likewise
	dialing int     // how many of the peers the engine has
	closed  bool
}

// New checks cfg and returns a speaker, which the caller must close. No session
// starts before the first call to [Speaker.Announce] or [Speaker.AnnounceEVPN]
// that succeeds, so a restart never shows the peers an empty table.
func New(cfg Config) (*Speaker, error) {
	attributes, err := cfg.Attributes.encode()
	if err == nil {
		err = cfg.validate()
	}
	if err == nil && !cfg.RouterID.IsValid() {
		cfg.RouterID, err = hostRouterID()
	}
	if err == nil && slices.ContainsFunc(cfg.Peers, func(p Peer) bool { return p.BFD }) {
		err = checkBFDPort()
	}
	if err == nil && slices.ContainsFunc(cfg.Peers, func(p Peer) bool { return p.Interface != "" }) {
		err = checkDiscovery()
	}
	if err != nil {
		return nil, err
	}
	cfg.Peers = slices.Clone(cfg.Peers)
	for i, p := range cfg.Peers {
		if p.Interface == "" && p.Address.Port() == 0 {
			cfg.Peers[i].Address = netip.AddrPortFrom(p.Address.Addr(), bgpPort)
		}
	}
	e, err := startEngine(cfg)
	if err != nil {
		return nil, fmt.Errorf("start BGP: %w", err)
	}
	if external := cfg.externalPeers(); cfg.Attributes.LocalPreference != nil && len(external) > 0 {
		e.journal.log.Warn("local preference does not reach the peers in another AS; for them use a MED or a community", "peers", external)
	}
	s := &Speaker{cfg: cfg, engine: e, attributes: attributes}
	if slices.ContainsFunc(cfg.Peers, Peer.needsMultihopBFD) {
		if err := s.multihop.open(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Announce makes routes the whole set that the peers hear, and sends only the
// difference. A new next hop replaces the old in one update, with no withdrawal
// in between. It does not wait for the peers: one that is down gets the set when
// it comes up. An invalid route, or a ctx that is done, fails the call before
// anything is sent.
//
// A destination may have up to 255 next hops. A peer that receives additional
// paths (RFC 7911) gets them all. Any other gets the lowest address, whatever
// the order of routes and whatever was announced before.
func (s *Speaker) Announce(ctx context.Context, routes []Route) (Changes, error) {
	if s.cfg.EVPN {
		return Changes{}, errors.New("an EVPN speaker carries no unicast routes; use another without Config.EVPN")
	}
	want, err := sortRoutes(routes)
	if err != nil {
		return Changes{}, err
	}
	return replace(ctx, s, &s.routes, want, compareDestinations, func(a, b Route) bool { return a == b })
}

// AnnounceEVPN is [Speaker.Announce] for a speaker with [Config.EVPN], and makes
// it an [evpn.Announcer]. Routes to one destination must differ in their
// distinguisher.
func (s *Speaker) AnnounceEVPN(ctx context.Context, routes []evpn.Route) error {
	_, err := s.announceType5(ctx, routes)
	return err
}

func (s *Speaker) announceType5(ctx context.Context, routes []evpn.Route) (Changes, error) {
	if !s.cfg.EVPN {
		return Changes{}, errors.New("this speaker carries no Type-5 routes; set Config.EVPN")
	}
	want, err := sortType5(routes)
	if err != nil {
		return Changes{}, err
	}
	return replace(ctx, s, &s.type5, want, type5.compareKey, type5.equal)
}

func replace[R pather](ctx context.Context, s *Speaker, have *[]R, want []R, compareKey func(a, b R) int, equal func(a, b R) bool) (Changes, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return Changes{}, err
	}
	d := diff(*have, want, compareKey, equal)
	if err := send(s.engine, d, s.attributes); err != nil {
		return Changes{}, fmt.Errorf("announce: %w", err)
	}
	*have = want
	// Routes go in before peers. A session's first table ends with a marker,
	// at which the peer drops whatever else it kept over our restart.
	for _, p := range s.cfg.Peers[s.dialing:] {
		if err := s.startPeer(p); err != nil {
			return d.changes, fmt.Errorf("peer %v: %w", p.name(), err)
		}
		if s.dialing++; s.dialing == len(s.cfg.Peers) {
			s.engine.background.Go(func() { s.complain(s.engine.alive) })
		}
	}
	return d.changes, nil
}

func (s *Speaker) usable(ctx context.Context) error {
	if s.closed {
		return errClosed
	}
	return ctx.Err()
}

// Peers returns the state of each session, in the order of [Config.Peers].
// A session that is lost is tried again after about seven seconds, and then
// every two.
func (s *Speaker) Peers(ctx context.Context) ([]PeerStatus, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	return s.status(ctx)
}

// Close ends the sessions, which withdraws every route. With
// [Config.GracefulRestart], peers that support it keep the routes for that long
// instead. A second call does nothing.
func (s *Speaker) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	return errors.Join(s.multihop.close(), s.engine.stop(s.cfg.GracefulRestart > 0))
}
