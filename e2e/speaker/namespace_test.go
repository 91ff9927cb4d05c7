package speaker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

// GoBGP opens its sockets from goroutines of its own, so a speaker gets into a
// namespace only as a process: this test binary, with a Config in a variable.
const childConfig = "SPEAKER_TEST_CONFIG"

var ip = netip.MustParseAddr

var childRoutes = []string{"10.0.0.0/24 192.0.2.1", "2001:db8:a::/64 2001:db8::1"}

var childType5 = evpn.Route{
	Destination: netip.MustParsePrefix("203.0.113.10/32"), Distinguisher: "192.0.2.1:100", Targets: []string{"65000:100"},
	VNI: 100, VTEP: ip("192.0.2.1"), RouterMAC: [6]byte{2, 0, 0, 0, 0, 1},
}

func init() {
	if text := os.Getenv(childConfig); text != "" {
		if err := announceUntilEOF(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func announceUntilEOF(config string) error {
	var cfg speaker.Config
	if err := json.Unmarshal([]byte(config), &cfg); err != nil {
		return err
	}
	cfg.Logger = slog.Default()
	s, err := speaker.New(cfg)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if peers, err := s.Peers(context.Background()); err == nil && peers[0].BFDUp {
				slog.Info("BFDUp")
				return
			}
		}
	}()
	if cfg.EVPN {
		err = s.AnnounceEVPN(context.Background(), []evpn.Route{childType5})
	} else {
		_, err = s.Announce(context.Background(), speakertest.Via(childRoutes...))
	}
	if err == nil {
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	return errors.Join(err, s.Close())
}

type child struct {
	*exec.Cmd
	input io.Closer
	log   speakertest.Transcript
}

func startChild(t *testing.T, ns *lab.Namespace, cfg speaker.Config) *child {
	t.Helper()
	cfg.AS = speakertest.SpeakerAS
	text, err := json.Marshal(struct {
		speaker.Config
		Import *struct{} // hides the field that holds a function, which no test here sets
	}{Config: cfg})
	require.NoError(t, err)
	c := &child{Cmd: exec.CommandContext(t.Context(), os.Args[0])}
	c.Env, c.Stderr = append(os.Environ(), childConfig+"="+string(text)), &c.log
	c.input, err = c.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, ns.Do(c.Start))
	t.Cleanup(func() {
		_ = c.Wait() // killed by now, unless the test stopped it
		if t.Failed() {
			t.Logf("the speaker said:\n%s", &c.log)
		}
	})
	return c
}

func (c *child) stop() error { return errors.Join(c.input.Close(), c.Wait()) }

// listening returns the ports, in hexadecimal, that are open in its namespace.
func (c *child) listening(t *testing.T) (ports []string) {
	t.Helper()
	for table, state := range map[string]string{"tcp": "0A", "tcp6": "0A", "udp": "07", "udp6": "07"} {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", c.Process.Pid, table))
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); fields[3] == state {
				_, port, _ := strings.Cut(fields[1], ":")
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// cable joins two namespaces as hosts 1 and 2 of 198.18.N.0/24. Each end is "ethN".
func cable(t *testing.T, n int, a, b *lab.Namespace) {
	t.Helper()
	name := fmt.Sprint("eth", n)
	a.Connect(t, name, b, name)
	a.IP(t, "address add 198.18.%d.1/24 dev %s", n, name)
	b.IP(t, "address add 198.18.%d.2/24 dev %s", n, name)
	b.IP(t, "address add 2001:db8:%d::2/64 dev %s nodad", n, name)
}

func TestMultihopWithBothFamiliesOverIPv4(t *testing.T) {
	t.Parallel()
	host, router, far := lab.NewNamespace(t), lab.NewNamespace(t), lab.NewNamespace(t)
	cable(t, 0, host, router)
	cable(t, 1, router, far)
	host.IP(t, "route add default via 198.18.0.2")
	far.IP(t, "route add default via 198.18.1.1")
	require.NoError(t, router.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
	peer := speaker.Peer{Address: netip.MustParseAddrPort("198.18.1.2:0"), AS: speakertest.FabricAS, Local: ip("198.18.0.1"), Multihop: 2}
	f := speakertest.Fabric{FRR: lab.StartFRR(t, lab.FRROptions{Namespace: far, Zebra: true,
		Config: speakertest.Config(speakertest.FabricAS, peer.Local, " neighbor US passive\n neighbor US ebgp-multihop 2")}), Peer: peer}

	c := startChild(t, host, speaker.Config{Peers: []speaker.Peer{peer}})
	f.AwaitRoutes(t, childRoutes...)
	require.Equal(t, "198.18.0.1", f.Neighbour(t).RemoteRouterID)
	require.Empty(t, c.listening(t))
	require.NoError(t, c.stop())
}

// startWithBFD returns once the routes are there and BFD is up.
func startWithBFD(t *testing.T, host, leaf *lab.Namespace, cfg speaker.Config) (speakertest.Fabric, *child) {
	t.Helper()
	cable(t, 0, host, leaf)
	// The hold time is longer than Await's patience, so only BFD can notice in time.
	peer := speaker.Peer{Address: netip.MustParseAddrPort("198.18.0.2:0"), AS: speakertest.FabricAS, Local: ip("198.18.0.1"), BFD: true, HoldTime: 180 * time.Second}
	f := speakertest.Fabric{FRR: lab.StartFRR(t, lab.FRROptions{Namespace: leaf, Zebra: true, BFD: true,
		Config: speakertest.Config(speakertest.FabricAS, peer.Local, " neighbor US passive\n neighbor US bfd")}), Peer: peer}
	cfg.Peers = []speaker.Peer{peer}
	c := startChild(t, host, cfg)
	awaitSteady(t, f)
	return f, c
}

// awaitSteady waits out the one reset that Peer.BFD describes.
func awaitSteady(t *testing.T, f speakertest.Fabric) {
	t.Helper()
	f.Await(t, "a steady session", func() error {
		n := f.Neighbour(t)
		return speakertest.Unless(n.BGPState == "Established" && n.BGPTimerUpMsec >= 2000, "%+v", n)
	})
	f.AwaitRoutes(t, childRoutes...)
	awaitBFD(t, f, true)
}

func awaitBFD(t *testing.T, f speakertest.Fabric, up bool) {
	t.Helper()
	f.Await(t, "BFD", func() error {
		status := f.Neighbour(t).PeerBFDInfo.Status
		return speakertest.Unless(up == (status == "Up"), "it is %q", status)
	})
}

func TestBFD(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), lab.NewNamespace(t)
	f, c := startWithBFD(t, host, leaf, speaker.Config{})
	require.Equal(t, []string{fmt.Sprintf("%04X", 3784)}, c.listening(t))
	f.Await(t, "the speaker's side of BFD", c.log.Has("BFDUp"))
	second := startChild(t, host, speaker.Config{Peers: []speaker.Peer{f.Peer}})
	require.Error(t, second.stop())
	require.Contains(t, second.log.String(), "BFD needs its port to itself")

	// The link stays up, and carries nothing either way.
	host.IP(t, "route add blackhole 198.18.0.2")
	leaf.IP(t, "neighbour replace 198.18.0.1 lladdr 02:00:00:00:00:99 dev eth0")
	f.AwaitRoutes(t)
	f.Await(t, "the speaker to notice", c.log.Has("BGP session is down"))

	host.IP(t, "route delete blackhole 198.18.0.2")
	leaf.IP(t, "neighbour delete 198.18.0.1 dev eth0")
	f.AwaitRoutes(t, childRoutes...)
	awaitBFD(t, f, true)
	require.NoError(t, c.stop())
}

func TestGracefulRestartOutlastsBFD(t *testing.T) {
	t.Parallel()
	host, cfg := lab.NewNamespace(t), speaker.Config{GracefulRestart: 2 * time.Minute}
	f, c := startWithBFD(t, host, lab.NewNamespace(t), cfg)
	require.NoError(t, c.stop())
	awaitBFD(t, f, false)
	require.NoError(t, speakertest.SameLines(f.Learned(t), []string{childRoutes[0] + " stale", childRoutes[1] + " stale"}))

	cfg.Peers = []speaker.Peer{f.Peer}
	sessions := f.Neighbour(t).ConnectionsEstablished
	startChild(t, host, cfg)
	awaitSteady(t, f)
	require.Equal(t, sessions+1, f.Neighbour(t).ConnectionsEstablished)
}

func TestWhatDoesNotComeUpIsLogged(t *testing.T) {
	t.Parallel()
	host := lab.NewNamespace(t)
	var peers []speaker.Peer
	var f *lab.FRR
	for n, extra := range []string{"", " neighbor US shutdown"} {
		leaf := lab.NewNamespace(t)
		cable(t, n, host, leaf)
		peers = append(peers, speaker.Peer{Address: netip.AddrPortFrom(ip(fmt.Sprintf("198.18.%d.2", n)), 0), AS: speakertest.FabricAS, BFD: true})
		f = lab.StartFRR(t, lab.FRROptions{Namespace: leaf, Zebra: true,
			Config: speakertest.Config(speakertest.FabricAS, ip(fmt.Sprintf("198.18.%d.1", n)), " neighbor US passive\n"+extra)})
	}
	child := startChild(t, host, speaker.Config{Peers: peers})
	f.Await(t, "word of BFD", child.log.Has("turn it on at the peer peer=198.18.0.2"))
	f.Await(t, "word of the session", child.log.Has("at both ends peer=198.18.1.2"))
	require.NotContains(t, child.log.String(), "BFDUp")
}

func TestNoAddressForARouterID(t *testing.T) {
	t.Parallel()
	host := lab.NewNamespace(t)
	host.IP(t, "address add 2001:db8::1/128 dev lo")
	c := startChild(t, host, speaker.Config{Peers: []speaker.Peer{{Address: netip.MustParseAddrPort("[::1]:0"), AS: speakertest.FabricAS}}})
	require.Error(t, c.stop())
	require.Contains(t, c.log.String(), "no IPv4 address to use as the router ID; give a router ID")
}
