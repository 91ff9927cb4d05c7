package speaker_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

func TestAnnounceSendsTheDifference(t *testing.T) {
	f := speakertest.StartFabric(t, "::1", speakertest.FabricAS, "")
	s := speakerFor(t, speaker.Config{}, f.Peer)
	const a, b = "10.0.0.0/24 192.0.2.1", "2001:db8:a::/64 2001:db8::1"
	require.Equal(t, speaker.Changes{Announced: 2}, announce(t, s, a, b, a))
	f.AwaitRoutes(t, a, b)
	require.Contains(t, f.Run(t, "show bgp ipv4 unicast 10.0.0.0/24"), "4200000001")

	// Updates arrive in order, so the last step's count would show any stray one.
	updates := f.Neighbour(t).MessageStats.UpdatesRecv
	const a2, b2, host = "10.0.0.0/24 192.0.2.2", "2001:db8:a::/64 2001:db8::2", "198.51.100.7/32 192.0.2.1"
	for _, step := range []struct {
		name    string
		routes  []string
		changes speaker.Changes
	}{
		{"the same in another order", []string{b, a}, speaker.Changes{}},
		{"a new next hop", []string{a2, b}, speaker.Changes{Announced: 1}},
		{"a new IPv6 next hop", []string{a2, b2}, speaker.Changes{Announced: 1}},
		{"a floating IP", []string{a2, b2, host}, speaker.Changes{Announced: 1}},
		{"its server is deleted", []string{a2, b2}, speaker.Changes{Withdrawn: 1}},
		{"the router is down", nil, speaker.Changes{Withdrawn: 2}},
		{"and up", []string{a2, b2}, speaker.Changes{Announced: 2}},
	} {
		_, err := s.Announce(t.Context(), speakertest.Via("10.9.0.0/24 192.0.2.1", "10.8.0.0/24 0.0.0.0"))
		require.Error(t, err)
		require.Equal(t, step.changes, announce(t, s, step.routes...), step.name)
		f.AwaitRoutes(t, step.routes...)
		updates += step.changes.Announced + step.changes.Withdrawn
		require.Equal(t, updates, f.Neighbour(t).MessageStats.UpdatesRecv, step.name)
	}

	require.NoError(t, s.Close())
	f.AwaitRoutes(t)
}

func TestSeveralNextHops(t *testing.T) {
	addPath := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, "")
	plain := speakertest.StartFabric(t, "127.0.0.3", speakertest.FabricAS, " address-family ipv4 unicast\n  neighbor US disable-addpath-rx")
	s := speakerFor(t, speaker.Config{}, addPath.Peer, plain.Peer)
	const low, mid, high = "10.0.0.0/24 192.0.2.9", "10.0.0.0/24 192.0.2.10", "10.0.0.0/24 192.0.2.11"
	for _, step := range []struct {
		routes  []string
		lowest  string
		changes speaker.Changes
	}{
		{[]string{high, mid}, mid, speaker.Changes{Announced: 2}},
		{[]string{high, low, mid}, low, speaker.Changes{Announced: 1}},
		{[]string{high, low}, low, speaker.Changes{Withdrawn: 1}},
		{[]string{high}, high, speaker.Changes{Withdrawn: 1}},
		{[]string{mid, high, low}, low, speaker.Changes{Announced: 2}},
	} {
		require.Equal(t, step.changes, announce(t, s, step.routes...))
		addPath.AwaitRoutes(t, step.routes...)
		plain.AwaitRoutes(t, step.lowest)
	}

	var most []string
	for i := range 256 {
		most = append(most, fmt.Sprintf("10.0.0.0/24 198.18.%d.1", i))
	}
	_, err := s.Announce(t.Context(), speakertest.Via(most...))
	require.ErrorContains(t, err, "the most is 255")
	announce(t, s, most[1:]...)
	addPath.AwaitRoutes(t, most[1:]...)
	plain.AwaitRoutes(t, most[1])

	require.Equal(t, speaker.Changes{Withdrawn: 255}, announce(t, s))
	addPath.AwaitRoutes(t)
	plain.AwaitRoutes(t)
}

func TestAcceptsNoRoutes(t *testing.T) {
	sender := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS+1, " address-family ipv4 unicast\n  network 203.0.113.0/24\n  network 10.0.0.0/24")
	other := speakertest.StartFabric(t, "127.0.0.3", speakertest.FabricAS, " bgp allow-martian-nexthop") // or it would hide a leak from loopback
	// From loopback, FRR's routes would fail GoBGP's own checks before they met ours.
	sender.Configure(t, `route-map out permit 1
 set ip next-hop 192.0.2.77
exit
router bgp
 address-family ipv4 unicast
  neighbor 127.0.0.1 route-map out out`)
	s := speakerFor(t, speaker.Config{}, sender.Peer, other.Peer)
	const ours, later = "10.0.0.0/24 192.0.2.1", "10.1.0.0/24 192.0.2.1"
	announce(t, s, ours)
	other.AwaitRoutes(t, ours)
	sender.Await(t, "its routes to arrive", func() error {
		received, _ := s.Table(t, sender.Peer)
		return speakertest.SameLines(received, []string{"10.0.0.0/24", "203.0.113.0/24"})
	})

	announce(t, s, later) // and ours does not give way to the sender's
	other.AwaitRoutes(t, later)
	_, accepted := s.Table(t, sender.Peer)
	require.Equal(t, []string{"10.1.0.0/24"}, accepted)
}

func TestSessions(t *testing.T) {
	password := "pässwörd-秘密-"
	password += strings.Repeat("x", 80-len(password))
	internal := speakertest.StartFabric(t, "127.0.0.2", speakertest.SpeakerAS, "")
	internal.Peer.HoldTime = 30 * time.Second
	signed := speakertest.StartFabric(t, "127.0.0.3", 4200000002, " neighbor US password "+password)
	signed.Peer.Password = password
	forged := speakertest.StartFabric(t, "127.0.0.4", speakertest.FabricAS, " neighbor US password right")
	forged.Peer.Password = "wrong-secret"
	mistaken := speakertest.StartFabric(t, "127.0.0.5", speakertest.FabricAS, "")
	mistaken.Peer.AS++

	running := goleak.IgnoreCurrent()
	var log speakertest.Transcript
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := speakerFor(t, speaker.Config{Logger: logger}, internal.Peer, signed.Peer, forged.Peer, mistaken.Peer)
	require.Equal(t, speaker.PeerStatus{Address: internal.Peer.Address, State: "idle"}, peerStatus(t, s)[0])

	start := time.Now()
	const route = "10.0.0.0/24 192.0.2.1"
	announce(t, s, route)
	for i, f := range []speakertest.Fabric{internal, signed} {
		f.AwaitRoutes(t, route)
		f.Await(t, "the log", log.Has(`"BGP session is up" peer=`+f.Peer.Address.Addr().String()))
		status := peerStatus(t, s)[i]
		require.Equal(t, speaker.PeerStatus{Address: f.Peer.Address, State: "established", Established: true, Since: status.Since}, status)
		require.WithinRange(t, status.Since, start, time.Now())
	}
	require.Equal(t, 30_000, internal.Neighbour(t).BGPTimerHoldTimeMsecs)
	require.Equal(t, 90_000, signed.Neighbour(t).BGPTimerHoldTimeMsecs)

	// All four are first dialled within half a second of each other.
	mistaken.Await(t, "the cause", log.Has("Key=127.0.0.5 reason=\"code 2(open) subcode 2(bad peer as)"))
	require.Never(t, func() bool { return !peerStatus(t, s)[2].Since.IsZero() }, time.Second, 100*time.Millisecond)
	require.Zero(t, forged.Neighbour(t).ConnectionsEstablished)
	require.False(t, peerStatus(t, s)[3].Established)

	require.NoError(t, s.Close())
	goleak.VerifyNone(t, running)
	require.NotContains(t, log.String(), "xxxx")
	require.NotContains(t, log.String(), "wrong-secret")
	require.NotContains(t, log.String(), "level=ERROR")
}

func TestListen(t *testing.T) {
	listen := lab.FreePort(t, ip("127.0.0.1"))
	// Nothing answers at this address, so only FRR can open the session.
	peer := speaker.Peer{Address: lab.FreePort(t, ip("127.0.0.2")), AS: speakertest.FabricAS, Local: listen.Addr(), Password: "sécret"}
	s := speakerFor(t, speaker.Config{Listen: listen}, peer)
	announce(t, s, "10.0.0.0/24 192.0.2.1")
	f := speakertest.Fabric{FRR: lab.StartFRR(t, lab.FRROptions{Config: speakertest.Config(speakertest.FabricAS, peer.Local, fmt.Sprintf(
		" neighbor US port %d\n neighbor US update-source 127.0.0.2\n neighbor US timers connect 1\n neighbor US password sécret", listen.Port()))}), Peer: peer}
	f.AwaitRoutes(t, "10.0.0.0/24 192.0.2.1")

	running := goleak.IgnoreCurrent()
	_, err := speaker.New(speaker.Config{AS: 1, RouterID: speakerID, Peers: []speaker.Peer{peer}, Listen: listen})
	require.ErrorContains(t, err, "address already in use")
	goleak.VerifyNone(t, running)
}

func TestGracefulRestart(t *testing.T) {
	f := speakertest.StartFabric(t, "::1", speakertest.FabricAS, "")
	cfg := speaker.Config{GracefulRestart: 2 * time.Minute}
	const kept, kept6, gone = "10.0.0.0/24 192.0.2.1", "2001:db8:a::/64 2001:db8::1", "10.1.0.0/24 192.0.2.1"
	s := speakerFor(t, cfg, f.Peer)
	announce(t, s, kept, kept6, gone)
	f.AwaitRoutes(t, kept, kept6, gone)
	require.NoError(t, s.Close())
	f.AwaitRoutes(t, kept+" stale", kept6+" stale", gone+" stale")

	// A speaker that is slow to learn its routes, or fails to, must not dial.
	s = speakerFor(t, cfg, f.Peer)
	_, err := s.Announce(t.Context(), []speaker.Route{{}})
	require.Error(t, err)
	require.Never(t, func() bool { return peerStatus(t, s)[0].State != "idle" }, 300*time.Millisecond, 50*time.Millisecond)

	announce(t, s, kept, kept6)
	f.Await(t, "fresh routes", func() error {
		learned := f.Learned(t)
		require.Contains(t, strings.Join(learned, ","), kept)
		require.Contains(t, strings.Join(learned, ","), kept6)
		return speakertest.SameLines(learned, []string{kept, kept6})
	})
}

// With GoBGP's own timers, the second session would take longer than Await allows.
// No other test in this process may be parallel: see gobgpGlobals.
func TestReconnects(t *testing.T) {
	t.Parallel()
	f := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, "")
	var log speakertest.Transcript
	s := speakerFor(t, speaker.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, f.Peer)
	announce(t, s, "10.0.0.0/24 192.0.2.1")
	f.AwaitRoutes(t, "10.0.0.0/24 192.0.2.1")

	lost := time.Now()
	f.Configure(t, "router bgp\n neighbor 127.0.0.1 shutdown")
	f.Await(t, "the loss", log.Has("BGP session is down"))
	require.False(t, peerStatus(t, s)[0].Established)
	require.WithinRange(t, peerStatus(t, s)[0].Since, lost, time.Now())

	announce(t, s, "10.1.0.0/24 192.0.2.1")
	f.Configure(t, "router bgp\n no neighbor 127.0.0.1 shutdown")
	f.AwaitRoutes(t, "10.1.0.0/24 192.0.2.1")
}

func TestAnnounceRefuses(t *testing.T) {
	nobody := speaker.Peer{Address: lab.FreePort(t, ip("127.0.0.1")), AS: speakertest.FabricAS}
	s := speakerFor(t, speaker.Config{}, nobody)
	for want, routes := range map[string][]speaker.Route{
		"no destination":           {{NextHop: ip("192.0.2.1")}},
		"has no next hop":          {{Destination: netip.MustParsePrefix("10.0.0.0/24")}},
		`"0.0.0.0" is not`:         speakertest.Via("10.0.0.0/24 0.0.0.0"),
		`"::" is not`:              speakertest.Via("2001:db8::/64 ::"),
		`"224.0.0.1" is not`:       speakertest.Via("10.0.0.0/24 224.0.0.1"),
		`"fe80::1" is not`:         speakertest.Via("2001:db8::/64 fe80::1"),
		`"::ffff:10.0.0.1" is not`: speakertest.Via("2001:db8::/64 ::ffff:10.0.0.1"),
		"other family":             speakertest.Via("10.0.0.0/24 2001:db8::1"),
		"network is 10.0.0.0/24":   speakertest.Via("10.0.0.1/24 192.0.2.1"),
		"write it as IPv4":         speakertest.Via("::ffff:10.0.0.0/120 2001:db8::1"),
	} {
		_, err := s.Announce(t.Context(), append(speakertest.Via("10.9.0.0/24 192.0.2.1"), routes...))
		require.ErrorContains(t, err, want)
	}
	done, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Announce(done, speakertest.Via("10.9.0.0/24 192.0.2.1"))
	require.ErrorIs(t, err, context.Canceled)
	err = s.AnnounceEVPN(t.Context(), nil)
	require.ErrorContains(t, err, "set Config.EVPN")
	require.Equal(t, speaker.Changes{}, announce(t, s), "something was announced")

	require.NoError(t, s.Close())
	_, err = s.Announce(t.Context(), nil)
	require.ErrorContains(t, err, "closed")
	_, err = s.Peers(t.Context())
	require.ErrorContains(t, err, "closed")
}
