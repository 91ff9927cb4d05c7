package speaker_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/speaker"
)

const (
	speakerAS = 4200000001 // so that every session needs four bytes
	fabricAS  = 65000
)

var (
	ip        = netip.MustParseAddr
	speakerID = ip("192.0.2.254")
)

// fabric is an FRR whose one neighbour is the speaker.
type fabric struct {
	*lab.FRR
	peer speaker.Peer // how the speaker reaches it
}

// bgpdConf has every family on. In extra, which follows, "US" is the speaker.
func bgpdConf(as uint32, us netip.Addr, extra string) string {
	return strings.ReplaceAll(fmt.Sprintf(`router bgp %d
 bgp router-id 192.0.2.253
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor US remote-as %d
 neighbor US disable-connected-check
 address-family ipv6 unicast
  neighbor US activate
 exit-address-family
 address-family l2vpn evpn
  neighbor US activate
 exit-address-family
%s
`, as, uint32(speakerAS), extra), "US", us.String())
}

// startFabric starts an FRR that waits for the speaker on a loopback address.
func startFabric(t testing.TB, loopback string, as uint32, extra string) fabric {
	t.Helper()
	peer := speaker.Peer{Address: lab.FreePort(t, ip(loopback)), AS: as, Local: ip("127.0.0.1")}
	if peer.Address.Addr().Is6() {
		peer.Local = netip.IPv6Loopback()
	}
	conf := bgpdConf(as, peer.Local, " neighbor US passive\n"+extra)
	return fabric{lab.StartFRR(t, lab.FRROptions{Config: conf, Listen: peer.Address}), peer}
}

// speakerFor returns a speaker with cfg, an identity and more peers.
func speakerFor(t testing.TB, cfg speaker.Config, peers ...speaker.Peer) *speaker.Speaker {
	t.Helper()
	cfg.AS, cfg.RouterID, cfg.Peers = speakerAS, speakerID, append(cfg.Peers, peers...)
	s, err := speaker.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// via reads routes that are written "DESTINATION NEXT-HOP".
func via(lines ...string) (routes []speaker.Route) {
	for _, line := range lines {
		destination, hop, _ := strings.Cut(line, " ")
		routes = append(routes, speaker.Route{Destination: netip.MustParsePrefix(destination), NextHop: ip(hop)})
	}
	return routes
}

func announce(t testing.TB, s *speaker.Speaker, lines ...string) speaker.Changes {
	t.Helper()
	changes, err := s.Announce(t.Context(), via(lines...))
	require.NoError(t, err)
	return changes
}

// learned returns the routes from the speaker as via reads them, with " stale"
// after those that are kept over a restart.
func (f fabric) learned(t testing.TB) (lines []string) {
	t.Helper()
	for _, family := range []string{"ipv4", "ipv6"} {
		var table struct {
			Routes map[string][]struct {
				PeerID   string
				Stale    bool
				NextHops []struct{ IP string }
			}
		}
		f.JSON(t, "show bgp "+family+" unicast json", &table)
		for destination, paths := range table.Routes {
			for _, p := range paths {
				line := destination + " " + p.NextHops[0].IP
				if p.Stale {
					line += " stale"
				}
				if p.PeerID == f.peer.Local.String() {
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}

func (f fabric) awaitRoutes(t testing.TB, want ...string) {
	t.Helper()
	f.Await(t, "the routes", func() error { return sameLines(f.learned(t), want) })
}

func sameLines(got, want []string) error {
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	return unless(slices.Equal(got, want), "have %q, want %q", got, want)
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// neighbour is FRR's view of the speaker.
type neighbour struct {
	BGPState               string
	RemoteRouterID         string
	BGPTimerHoldTimeMsecs  int
	BGPTimerUpMsec         int
	ConnectionsEstablished int
	MessageStats           struct{ UpdatesRecv int }
	PeerBFDInfo            struct{ Status string }
	AddressFamilyInfo      map[string]struct{ AcceptedPrefixCounter int }
}

func (f fabric) neighbour(t testing.TB) neighbour {
	t.Helper()
	var all map[string]neighbour
	f.JSON(t, "show bgp neighbors json", &all)
	require.Contains(t, all, f.peer.Local.String())
	return all[f.peer.Local.String()]
}

func peerStatus(t testing.TB, s *speaker.Speaker) []speaker.PeerStatus {
	t.Helper()
	status, err := s.Peers(t.Context())
	require.NoError(t, err)
	return status
}

// transcript is a log that a test can read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) has(text string) func() error {
	return func() error { return unless(strings.Contains(l.String(), text), "no %q in the log:\n%s", text, l) }
}
