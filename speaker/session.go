package speaker

import (
	"cmp"
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
)

const (
	defaultHold = 90 * time.Second
	// By default GoBGP dials every two minutes, and rests for half a minute
	// after BFD ends a session. It dials no faster than this.
	redialSeconds = 2
	restSeconds   = 1

	firstComplaint, nextComplaint = 10 * time.Second, time.Minute
)

// startPeer begins to dial a peer, or to look for it on its link.
func (s *Speaker) startPeer(p Peer) error {
	e := s.engine
	if p.Interface != "" {
		e.journal.nameByInterface(p.Interface)
		e.background.Go(func() { (&unnumbered{engine: e, cfg: s.cfg, peer: p}).run(e.alive) })
		return nil
	}
	err := e.addPeer(s.cfg, p)
	if err == nil && p.needsMultihopBFD() {
		s.multihop.add(e, p.Address.Addr())
	}
	return err
}

func (e *engine) addPeer(cfg Config, p Peer) error {
	hold := uint64(cmp.Or(p.HoldTime, defaultHold) / time.Second)
	graceful := cfg.GracefulRestart > 0
	peer := &api.Peer{
		Conf:      &api.PeerConf{NeighborAddress: p.Address.Addr().String(), PeerAsn: p.AS, AuthPassword: p.Password},
		Transport: &api.Transport{RemotePort: uint32(p.Address.Port())},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime: hold, KeepaliveInterval: hold / 3, ConnectRetry: redialSeconds, IdleHoldTimeAfterReset: restSeconds,
		}},
		EbgpMultihop:    &api.EbgpMultihop{Enabled: p.Multihop > 0, MultihopTtl: uint32(p.Multihop)},
		GracefulRestart: &api.GracefulRestart{Enabled: graceful, RestartTime: uint32(cfg.GracefulRestart / time.Second)},
	}
	if cfg.Import != nil {
		peer.Conf.AllowOwnAsn = 1
	}
	if p.Local.IsValid() {
		peer.Transport.LocalAddress = p.Local.String()
	}
	if p.TTLSecurity > 0 {
		peer.TtlSecurity = &api.TtlSecurity{Enabled: true, TtlMin: maxTTL + 1 - uint32(p.TTLSecurity)}
	}
	if p.BFD { // from the start, since FRR takes no session while BFD is down
		interval := uint32(bfdInterval.Microseconds())
		peer.Bfd = &api.BfdPeerConfig{Enabled: true, DesiredMinimumTxInterval: interval, RequiredMinimumReceive: interval, DetectionMultiplier: bfdMisses}
	}
	carry := func(afi api.Family_Afi, safi api.Family_Safi, paths uint32) {
		peer.AfiSafis = append(peer.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: &api.Family{Afi: afi, Safi: safi}, Enabled: true},
			AddPaths:          &api.AddPaths{Config: &api.AddPathsConfig{SendMax: paths}},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: graceful}},
		})
	}
	if cfg.EVPN {
		carry(api.Family_AFI_L2VPN, api.Family_SAFI_EVPN, 0)
	} else { // GoBGP would offer only the family of the peer's address
		carry(api.Family_AFI_IP, api.Family_SAFI_UNICAST, maxNextHops)
		carry(api.Family_AFI_IP6, api.Family_SAFI_UNICAST, maxNextHops)
	}
	return e.bgp.AddPeer(context.Background(), &api.AddPeerRequest{Peer: peer})
}

// status reports a peer that was not yet added as idle.
func (e *engine) status(ctx context.Context, peers []Peer) ([]PeerStatus, error) {
	known := map[string]*api.Peer{}
	addresses := map[string]netip.AddrPort{}
	err := e.bgp.ListPeer(ctx, &api.ListPeerRequest{}, func(p *api.Peer) {
		addr, _ := netip.ParseAddr(p.GetConf().GetNeighborAddress())
		name := e.journal.name(addr)
		known[name], addresses[name] = p, netip.AddrPortFrom(addr, bgpPort)
	})
	if err != nil {
		return nil, err
	}
	all := make([]PeerStatus, len(peers))
	for i, p := range peers {
		session := known[p.name()].GetState()
		state := cmp.Or(session.GetSessionState(), api.PeerState_SESSION_STATE_IDLE)
		all[i] = PeerStatus{
			Address:     cmp.Or(p.Address, addresses[p.name()]),
			Interface:   p.Interface,
			State:       strings.ToLower(strings.TrimPrefix(state.String(), "SESSION_STATE_")),
			Established: state == api.PeerState_SESSION_STATE_ESTABLISHED,
			Since:       e.journal.since(p.name()),
			BFDUp:       session.GetBfdState().GetSessionState() == api.BfdSessionState_BFD_SESSION_STATE_UP,
		}
	}
	return all, nil
}

// status is the engine's, with what only multihop BFD knows.
func (s *Speaker) status(ctx context.Context) ([]PeerStatus, error) {
	all, err := s.engine.status(ctx, s.cfg.Peers)
	for i, p := range all {
		all[i].BFDUp = p.BFDUp || s.multihop.up(p.Address.Addr())
	}
	return all, err
}

// complain logs the peers that are not up, until ctx ends. GoBGP says nothing of
// most reasons why a session does not start.
func (s *Speaker) complain(ctx context.Context) {
	log := s.engine.journal.log
	for wait := firstComplaint; ; wait = nextComplaint {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		all, _ := s.status(ctx) // it fails only as we stop
		for i, p := range all {
			switch name := cmp.Or(p.Interface, p.Address.String()); {
			case !p.Address.IsValid():
				log.Warn("no router advertises itself on this link, so it has no BGP session; check the link, and that the peer has an unnumbered neighbour on it",
					"peer", name)
			case !p.Established:
				log.Warn("BGP session is not up, so this peer has no routes; check the addresses, AS numbers, families, password, TTL security and BFD at both ends",
					"peer", name, "state", p.State)
			case s.cfg.Peers[i].BFD && !p.BFDUp:
				log.Warn("BFD is not up, so only the hold timer guards this session; turn it on at the peer", "peer", name)
			}
		}
	}
}
