package speaker_test

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

// chassisRoute returns a route from the VTEP 192.0.2.n.
func chassisRoute(n byte, destination string, targets ...string) evpn.Route {
	return evpn.Route{
		Destination: netip.MustParsePrefix(destination), Distinguisher: fmt.Sprintf("192.0.2.%d:100", n), Targets: targets,
		VNI: 100, VTEP: netip.AddrFrom4([4]byte{192, 0, 2, n}), RouterMAC: [6]byte{2, 0, 0, 0, 0, n},
	}
}

func TestImport(t *testing.T) {
	// The leaf has a second neighbour, which is in our AS and plays the rest of the fabric.
	const second = " neighbor 127.0.0.9 remote-as 4200000001\n neighbor 127.0.0.9 passive\n neighbor 127.0.0.9 disable-connected-check\n" +
		" address-family l2vpn evpn\n  neighbor 127.0.0.9 activate\n  neighbor 127.0.0.9 route-map rank in\n  neighbor US route-map far out\n exit-address-family\n" +
		"route-map rank permit 10\nroute-map far permit 10\n match evpn rd 192.0.2.4:100\n set as-path prepend 64999\nroute-map far permit 20\n"
	leaf, bystander := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, second), speakertest.StartFabric(t, "127.0.0.3", 65001, "")
	othersPeer := leaf.Peer
	othersPeer.Local = ip("127.0.0.9")
	others := speakerFor(t, speaker.Config{EVPN: true}, othersPeer)

	var heard atomic.Pointer[[]string]
	heard.Store(new([]string))
	ours, log := chassisRoute(1, "203.0.113.1/32", "65000:100", "4200000001:7", "192.0.2.1:9"), &speakertest.Transcript{}
	s := speakerFor(t, speaker.Config{EVPN: true, Logger: slog.New(slog.NewTextHandler(log, nil)), Import: &speaker.Import{Like: ours, Routes: func(routes []evpn.Route) {
		var lines []string
		for _, r := range routes {
			lines = append(lines, fmt.Sprint(r.Destination, " ", r.VTEP, " ", r.RouterMAC[5]))
		}
		heard.Store(&lines)
	}}}, leaf.Peer, bystander.Peer)
	hears := func(want ...string) {
		t.Helper()
		leaf.Await(t, "the imported routes", func() error { return speakertest.SameLines(*heard.Load(), want) })
	}

	// No route relies on the target that starts with an address. FRR 10.3 strips those as it passes a route on.
	otherVNI := chassisRoute(2, "10.4.0.0/16", "65000:100")
	otherVNI.VNI = 200
	offered := []evpn.Route{
		chassisRoute(2, "0.0.0.0/0", "65000:100"), chassisRoute(3, "0.0.0.0/0", "65000:100"), chassisRoute(4, "0.0.0.0/0", "65000:100"),
		chassisRoute(2, "2001:db8::/32", "1:1", "4200000001:7"),
		chassisRoute(2, "10.3.0.0/16", "65000:1000", "165000:100", "1:7", "1:9"), otherVNI,
	}
	require.NoError(t, s.AnnounceEVPN(t.Context(), []evpn.Route{ours}))
	require.NoError(t, others.AnnounceEVPN(t.Context(), offered))
	hears("0.0.0.0/0 192.0.2.2 2", "0.0.0.0/0 192.0.2.3 3", "2001:db8::/32 192.0.2.2 2")
	leaf.Await(t, "a warning", log.Has("another VNI"))

	// This route follows the imported ones on the session, so they would have arrived by now.
	const attributes = " 192.0.2.1 100 RT:65000:100 RT:192.0.2.1:9 RT:4200000001:7 ET:8 Rmac:02:00:00:00:00:01"
	ours.Destination = netip.MustParsePrefix("203.0.113.2/32")
	require.NoError(t, s.AnnounceEVPN(t.Context(), []evpn.Route{ours}))
	awaitType5(t, bystander, "192.0.2.1:100 203.0.113.2/32"+attributes)

	require.NoError(t, others.AnnounceEVPN(t.Context(), offered[2:3]))
	hears("0.0.0.0/0 192.0.2.4 4") // whose AS path is longer
	leaf.Configure(t, "router bgp 65000\n neighbor 127.0.0.1 shutdown")
	hears()
}

func TestImportNeedsEVPNAndARoute(t *testing.T) {
	hear := func([]evpn.Route) {}
	for want, cfg := range map[string]speaker.Config{
		"set Config.EVPN":  {Import: &speaker.Import{Like: floatingIPRoute(), Routes: hear}},
		"needs a function": {EVPN: true, Import: &speaker.Import{Like: floatingIPRoute()}},
		"VNI 0":            {EVPN: true, Import: &speaker.Import{Routes: hear}},
	} {
		cfg.AS, cfg.RouterID, cfg.Peers = 65001, speakerID, []speaker.Peer{{Address: netip.MustParseAddrPort("127.0.0.1:1"), AS: 65000}}
		_, err := speaker.New(cfg)
		require.ErrorContains(t, err, want)
	}
}
