// Package speakertest gives the tests of package speaker a real BGP peer. Those
// that need root are in the e2e module, and share it.
package speakertest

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

// The AS numbers of the two ends.
const (
	SpeakerAS = 4200000001 // so that every session needs four bytes
	FabricAS  = 65000
)

// Fabric is an FRR whose one neighbour is the speaker.
type Fabric struct {
	*lab.FRR
	Peer speaker.Peer // how the speaker reaches it
}

// Config returns a bgpd.conf with every family on. In extra, which follows, "US" is the speaker.
func Config(as uint32, us netip.Addr, extra string) string {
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
`, as, uint32(SpeakerAS), extra), "US", us.String())
}

// StartFabric starts an FRR that waits for the speaker on a loopback address.
func StartFabric(t testing.TB, loopback string, as uint32, extra string) Fabric {
	t.Helper()
	peer := speaker.Peer{Address: lab.FreePort(t, netip.MustParseAddr(loopback)), AS: as, Local: netip.MustParseAddr("127.0.0.1")}
	if peer.Address.Addr().Is6() {
		peer.Local = netip.IPv6Loopback()
	}
	conf := Config(as, peer.Local, " neighbor US passive\n"+extra)
	return Fabric{lab.StartFRR(t, lab.FRROptions{Config: conf, Listen: peer.Address}), peer}
}

// Via reads routes that are written "DESTINATION NEXT-HOP".
func Via(lines ...string) (routes []speaker.Route) {
	for _, line := range lines {
		destination, hop, _ := strings.Cut(line, " ")
		routes = append(routes, speaker.Route{Destination: netip.MustParsePrefix(destination), NextHop: netip.MustParseAddr(hop)})
	}
	return routes
}

// Learned returns the routes from the speaker as Via reads them, with " stale"
// after those that are kept over a restart.
func (f Fabric) Learned(t testing.TB) (lines []string) {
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
				if p.PeerID == f.Peer.Local.String() {
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}

// AwaitRoutes waits until FRR has exactly these routes from the speaker.
func (f Fabric) AwaitRoutes(t testing.TB, want ...string) {
	t.Helper()
	f.Await(t, "the routes", func() error { return SameLines(f.Learned(t), want) })
}

// SameLines returns an error unless both hold the same lines, in any order.
func SameLines(got, want []string) error {
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	return Unless(slices.Equal(got, want), "have %q, want %q", got, want)
}

// Unless returns an error unless ok is true.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Neighbour is FRR's view of the speaker.
type Neighbour struct {
	BGPState               string
	RemoteRouterID         string
	BGPTimerHoldTimeMsecs  int
	BGPTimerUpMsec         int
	ConnectionsEstablished int
	MessageStats           struct{ UpdatesRecv int }
	PeerBFDInfo            struct{ Status string }
	AddressFamilyInfo      map[string]struct{ AcceptedPrefixCounter int }
}

// Neighbour returns what FRR knows of the speaker now.
func (f Fabric) Neighbour(t testing.TB) Neighbour {
	t.Helper()
	var all map[string]Neighbour
	f.JSON(t, "show bgp neighbors json", &all)
	require.Contains(t, all, f.Peer.Local.String())
	return all[f.Peer.Local.String()]
}

// Transcript is a log that a test can read while it is written.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Has returns a check, for [lab.FRR.Await], that the log contains text.
func (l *Transcript) Has(text string) func() error {
	return func() error { return Unless(strings.Contains(l.String(), text), "no %q in the log:\n%s", text, l) }
}
