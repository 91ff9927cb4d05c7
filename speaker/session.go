package speaker

import (
	"cmp"
	"context"
	"fmt"
	"net"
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
	bfdInterval   = 300 * time.Millisecond
	bfdMisses     = 3
	bfdPort       = 3784

	firstComplaint, nextComplaint = 10 * time.Second, time.Minute
)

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
	if err := e.bgp.ListPeer(ctx, &api.ListPeerRequest{}, func(p *api.Peer) { known[p.GetConf().GetNeighborAddress()] = p }); err != nil {
		return nil, err
	}
	all := make([]PeerStatus, len(peers))
	for i, p := range peers {
		addr := p.Address.Addr()
		state := cmp.Or(known[addr.String()].GetState().GetSessionState(), api.PeerState_SESSION_STATE_IDLE)
		all[i] = PeerStatus{
			Address:     p.Address,
			State:       strings.ToLower(strings.TrimPrefix(state.String(), "SESSION_STATE_")),
			Established: state == api.PeerState_SESSION_STATE_ESTABLISHED,
			Since:       e.journal.since(addr),
			BFDUp:       known[addr.String()].GetState().GetBfdState().GetSessionState() == api.BfdSessionState_BFD_SESSION_STATE_UP,
		}
	}
	return all, nil
}

// complain logs the peers that are not up, until ctx ends. GoBGP says nothing of
// most reasons why a session does not start.
func (e *engine) complain(ctx context.Context, peers []Peer) {
	for wait := firstComplaint; ; wait = nextComplaint {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		all, _ := e.status(ctx, peers) // it fails only as we stop
		for i, s := range all {
			switch {
			case !s.Established:
				e.journal.log.Warn("BGP session is not up, so this peer has no routes; check the addresses, AS numbers, families and password at both ends",
					"peer", s.Address, "state", s.State)
			case peers[i].BFD && !s.BFDUp:
				e.journal.log.Warn("BFD is not up, so only the hold timer guards this session; turn it on at the peer", "peer", s.Address)
			}
		}
	}
}

// checkBFDPort fails if the port is taken. GoBGP would share it, and miss packets.
func checkBFDPort() error {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: bfdPort})
	if err != nil {
		return fmt.Errorf("BFD needs its port to itself; stop the host's other BFD daemon, or do without: %w", err)
	}
	return conn.Close()
}
