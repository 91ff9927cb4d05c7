package speaker_test

import (
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

// manyRoutes returns 100,000 subnets behind 1,000 gateways, out of order.
func manyRoutes() []speaker.Route {
	routes := make([]speaker.Route, 100_000)
	for i := range routes {
		n, gateway := i*7919%len(routes), i%1000
		routes[i] = speaker.Route{
			Destination: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n >> 10), byte(n >> 2), byte(n << 6)}), 26),
			NextHop:     netip.AddrFrom4([4]byte{198, 18, byte(gateway / 250), byte(gateway%250 + 1)}),
		}
	}
	return routes
}

// quietFabric does not send the routes back, as FRR would by default. Its input
// queue holds them all: once that fills, FRR 10.3 leaves the last updates unread
// until the next keepalive, and every time would be a multiple of 30 seconds.
func quietFabric(b *testing.B) speakertest.Fabric {
	return speakertest.StartFabric(b, "127.0.0.2", speakertest.FabricAS, ` address-family ipv4 unicast
  neighbor US route-map none out
route-map none deny 1
exit
bgp input-queue-limit 1000000`)
}

func awaitCount(b *testing.B, f speakertest.Fabric, want int) {
	f.Await(b, "the routes", func() error {
		n := f.Neighbour(b)
		got := n.AddressFamilyInfo["ipv4Unicast"].AcceptedPrefixCounter
		return speakertest.Unless(n.BGPState == "Established" && got == want, "%s with %d routes", n.BGPState, got)
	})
}

// A contender dials a peer, and returns how to announce to it and how to stop.
type contender func(*testing.B, speaker.Peer) (send func([]speaker.Route), stop func())

func ourSpeaker(b *testing.B, peer speaker.Peer) (send func([]speaker.Route), stop func()) {
	s, err := speaker.New(speaker.Config{AS: speakertest.SpeakerAS, RouterID: speakerID, Peers: []speaker.Peer{peer}})
	require.NoError(b, err)
	announce(b, s)
	return func(routes []speaker.Route) {
		_, err := s.Announce(b.Context(), routes)
		require.NoError(b, err)
	}, func() { require.NoError(b, s.Close()) }
}

// bareGoBGP has no policy and no add-path, and remembers nothing of its own.
func bareGoBGP(b *testing.B, peer speaker.Peer) (send func([]speaker.Route), stop func()) {
	s := server.NewBgpServer()
	go s.Serve()
	require.NoError(b, s.StartBgp(b.Context(), &api.StartBgpRequest{Global: &api.Global{Asn: speakertest.SpeakerAS, RouterId: speakerID.String(), ListenPort: -1}}))
	require.NoError(b, s.AddPeer(b.Context(), &api.AddPeerRequest{Peer: &api.Peer{
		Conf:      &api.PeerConf{NeighborAddress: peer.Address.Addr().String(), PeerAsn: peer.AS},
		Transport: &api.Transport{RemotePort: uint32(peer.Address.Port()), LocalAddress: peer.Local.String()},
	}}))
	return func(routes []speaker.Route) {
		origin := bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP)
		paths := make([]*apiutil.Path, len(routes))
		for i, r := range routes {
			nlri, _ := bgp.NewIPAddrPrefix(r.Destination) // these fail only on zero values
			hop, _ := bgp.NewPathAttributeNextHop(r.NextHop)
			paths[i] = &apiutil.Path{Family: bgp.RF_IPv4_UC, Nlri: nlri, Attrs: []bgp.PathAttributeInterface{origin, hop}}
		}
		_, err := s.AddPath(apiutil.AddPathRequest{Paths: paths})
		require.NoError(b, err)
	}, s.Stop
}

type cost struct{ seconds, heapMiB float64 }

// add measures from a session that is up, since GoBGP waits at random before it dials.
func (c *cost) add(b *testing.B, start contender, routes []speaker.Route) {
	liveMiB := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	f := quietFabric(b)
	send, stop := start(b, f.Peer)
	awaitCount(b, f, 0)
	heap, began := liveMiB(), time.Now()
	send(routes)
	awaitCount(b, f, len(routes))
	c.seconds += time.Since(began).Seconds()
	c.heapMiB += liveMiB() - heap
	stop()
	f.Await(b, "FRR to forget", func() error {
		state := f.Neighbour(b).BGPState
		return speakertest.Unless(state != "Established" && state != "Clearing", "it is %s", state)
	})
}

// BenchmarkAnnounce100k compares the time until FRR has every route, and the
// live heap then. The target for both ratios is 1.3.
func BenchmarkAnnounce100k(b *testing.B) {
	routes := manyRoutes()
	var ours, bare cost
	for b.Loop() {
		bare.add(b, bareGoBGP, routes)
		ours.add(b, ourSpeaker, routes)
	}
	n := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.seconds/n, "speaker-s")
	b.ReportMetric(bare.seconds/n, "gobgp-s")
	b.ReportMetric(ours.seconds/bare.seconds, "time-ratio")
	b.ReportMetric(ours.heapMiB/n, "speaker-MiB")
	b.ReportMetric(bare.heapMiB/n, "gobgp-MiB")
	b.ReportMetric(ours.heapMiB/bare.heapMiB, "memory-ratio")
}

// BenchmarkChangeOneOf100k gives one route a new next hop, waits until FRR has
// it, and counts the updates that FRR received. The target is one.
func BenchmarkChangeOneOf100k(b *testing.B) {
	routes := manyRoutes()
	f := quietFabric(b)
	send, stop := ourSpeaker(b, f.Peer)
	defer stop()
	send(routes)
	awaitCount(b, f, len(routes))
	before := f.Neighbour(b).MessageStats.UpdatesRecv
	r := &routes[len(routes)/2]
	for b.Loop() {
		r.NextHop = r.NextHop.Next()
		send(routes)
		f.Await(b, "the new next hop", func() error {
			shown := f.Run(b, "show bgp ipv4 unicast "+r.Destination.String())
			return speakertest.Unless(strings.Contains(shown, " "+r.NextHop.String()+" "), "%s", shown)
		})
	}
	b.ReportMetric(float64(f.Neighbour(b).MessageStats.UpdatesRecv-before)/float64(b.N), "updates/op")
}
