package speaker_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

// newLeaf returns a namespace that is on the provider network, where the next hops of childRoutes are.
func newLeaf(t *testing.T) *lab.Namespace {
	t.Helper()
	leaf := lab.NewNamespace(t)
	leaf.Connect(t, "provider", lab.NewNamespace(t), "eth0")
	leaf.AddAddress(t, "provider", "192.0.2.253/24")
	leaf.AddAddress(t, "provider", "2001:db8::fd/64")
	return leaf
}

// startUnnumberedFRR starts an FRR whose neighbour is whoever is on swp1.
func startUnnumberedFRR(t *testing.T, leaf *lab.Namespace, extra string) *lab.FRR {
	t.Helper()
	return lab.StartFRR(t, lab.FRROptions{Namespace: leaf, Zebra: true, BFD: strings.Contains(extra, "bfd"), Config: `router bgp 65000
 bgp router-id 192.0.2.253
 no bgp ebgp-requires-policy
 neighbor swp1 interface remote-as external
` + extra + `
 address-family ipv6 unicast
  neighbor swp1 activate
 exit-address-family
 address-family l2vpn evpn
  neighbor swp1 activate
 exit-address-family
`})
}

// awaitInstalled waits until the leaf's kernel forwards by childRoutes.
func awaitInstalled(t *testing.T, f *lab.FRR, leaf *lab.Namespace) {
	t.Helper()
	f.Await(t, "the kernel's routes", func() error {
		table := leaf.IP(t, "-4 route show proto 186") + "\n" + leaf.IP(t, "-6 route show proto 186")
		var got []string
		for line := range strings.Lines(table) {
			if _, hop, found := strings.Cut(line, " via "); found && strings.Contains(hop, " dev provider") {
				got = append(got, strings.Fields(line)[0]+" "+strings.Fields(hop)[0])
			}
		}
		return speakertest.Unless(speakertest.SameLines(got, childRoutes) == nil, "it has\n%s\n%s", table, f.Run(t, "show bgp neighbors"))
	})
}

// awaitWithdrawn waits until the leaf's kernel has no IPv4 route from BGP.
func awaitWithdrawn(t *testing.T, f *lab.FRR, leaf *lab.Namespace) {
	t.Helper()
	f.Await(t, "the withdrawal", func() error { return speakertest.Unless(leaf.IP(t, "route show proto 186") == "", "routes remain") })
}

func onInterface(p speaker.Peer) speaker.Config {
	p.Interface, p.AS = "uplink", speakertest.FabricAS
	return speaker.Config{RouterID: ip("192.0.2.254"), Peers: []speaker.Peer{p}}
}

func TestAnUnnumberedPeerMayComeLateAndItsLinkBeReplaced(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), newLeaf(t)
	c := startChild(t, host, onInterface(speaker.Peer{}))
	t.Run("first", func(t *testing.T) { // whose FRR must end before the link, at the loss of which zebra 10.3 crashes
		f := startUnnumberedFRR(t, leaf, "")
		f.Await(t, "word of the link", c.log.Has("waiting for the link to a BGP peer peer=uplink"))
		host.Connect(t, "uplink", leaf, "swp1")
		awaitInstalled(t, f, leaf)
		f.Await(t, "word of the session", c.log.Has("BGP session is up peer=uplink\n"))
		require.Empty(t, leaf.IP(t, "-6 route show default"), "our advertisements make no default route")

		// With no carrier, the session ends long before its hold time.
		leaf.IP(t, "link set swp1 down")
		f.Await(t, "word of the loss", c.log.Has("BGP session is down peer=uplink "))
	})

	// The new link has another index, and other addresses at both ends.
	host.IP(t, "link delete uplink")
	leaf = newLeaf(t)
	host.Connect(t, "uplink", leaf, "swp1")
	f := startUnnumberedFRR(t, leaf, "")
	awaitInstalled(t, f, leaf)

	require.NoError(t, c.stop())
	awaitWithdrawn(t, f, leaf)
}

func TestAnUnnumberedPeerMayRestartOrBeReplaced(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*testing.T, *lab.Namespace){
		"restarted": func(*testing.T, *lab.Namespace) {},
		"replaced": func(t *testing.T, leaf *lab.Namespace) { // as behind a media converter, where our link stays up
			leaf.IP(t, "address flush dev swp1 scope link")
			leaf.AddAddress(t, "swp1", "fe80::99/64")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, leaf := lab.NewNamespace(t), newLeaf(t)
			host.Connect(t, "uplink", leaf, "swp1")
			c := startChild(t, host, onInterface(speaker.Peer{}))
			t.Run("first", func(t *testing.T) { awaitInstalled(t, startUnnumberedFRR(t, leaf, ""), leaf) })
			leaf.IP(t, "nexthop flush") // and with them the routes that the killed FRR has left
			require.Empty(t, leaf.IP(t, "route show proto 186"))
			change(t, leaf)
			awaitInstalled(t, startUnnumberedFRR(t, leaf, ""), leaf)
			require.NoError(t, c.stop())
		})
	}
}

func TestAnUnnumberedPeerWithEveryGuard(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), newLeaf(t)
	host.Connect(t, "uplink", leaf, "swp1")
	f := startUnnumberedFRR(t, leaf, " neighbor swp1 ttl-security hops 1\n neighbor swp1 bfd\n neighbor swp1 password secret")
	c := startChild(t, host, onInterface(speaker.Peer{TTLSecurity: 1, BFD: true, Password: "secret"}))
	f.Await(t, "BFD", c.log.Has("BFDUp"))
	awaitInstalled(t, f, leaf)

	// The link stays up, and carries nothing to the speaker.
	host.IP(t, "-6 rule add priority 1 lookup local")
	host.IP(t, "-6 rule delete priority 0")
	host.IP(t, "-6 rule add priority 0 iif uplink blackhole")
	host.IP(t, "-6 route flush cache")
	f.Await(t, "the speaker to notice", c.log.Has("BFD packets have stopped"))
	awaitWithdrawn(t, f, leaf)
	host.IP(t, "-6 rule delete priority 0")
	awaitInstalled(t, f, leaf)
}

func TestASecondLinkLocalAddressLeavesTheSessionAlone(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), newLeaf(t)
	host.Connect(t, "uplink", leaf, "swp1")
	f := startUnnumberedFRR(t, leaf, "")
	c := startChild(t, host, onInterface(speaker.Peer{}))
	awaitInstalled(t, f, leaf)

	// The speaker looks at its addresses several times between two advertisements.
	sent := func() string {
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/snmp6", c.Process.Pid))
		require.NoError(t, err)
		return string(regexp.MustCompile(`Icmp6OutRouterAdvertisements.*`).Find(counters))
	}
	host.AddAddress(t, "uplink", "fe80::77/64")
	before := sent()
	f.Await(t, "the next advertisement", func() error { return speakertest.Unless(sent() != before, "none has come") })
	require.NotContains(t, c.log.String(), "BGP session is down")
}

func TestAnUnnumberedPeerTakesType5Routes(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), lab.NewNamespace(t)
	host.Connect(t, "uplink", leaf, "swp1")
	host.AddAddress(t, "uplink", "fe80::1/64")
	leaf.IP(t, "route add %v via inet6 fe80::1 dev swp1", childType5.VTEP) // the underlay, which the speaker does not announce
	f := startUnnumberedFRR(t, leaf, "")
	cfg := onInterface(speaker.Peer{})
	cfg.EVPN = true
	startChild(t, host, cfg)
	f.Await(t, "a valid and best route", func() error {
		table := f.Run(t, "show bgp l2vpn evpn")
		return speakertest.Unless(strings.Contains(table, "*>  [5]:[0]:[32]:[203.0.113.10]"), "it has\n%s", table)
	})
}

func TestAnUnnumberedPeerThatIsSilentIsLogged(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), lab.NewNamespace(t)
	host.Connect(t, "uplink", leaf, "swp2")
	f := startUnnumberedFRR(t, leaf, "")
	c := startChild(t, host, onInterface(speaker.Peer{}))
	f.Await(t, "word of the silence", c.log.Has("an unnumbered neighbour on it peer=uplink"))
	require.NotContains(t, c.log.String(), "found a BGP peer", "it does not take itself for the peer")
}
