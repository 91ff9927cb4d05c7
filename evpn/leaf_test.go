package evpn_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/speaker"
)

// leaf is FRR, with a session for each of two chassis.
type leaf struct {
	*lab.FRR
	t       testing.TB
	address netip.AddrPort
}

func startLeaf(t testing.TB) leaf {
	address := lab.FreePort(t, netip.MustParseAddr("127.0.0.1"))
	return leaf{lab.StartFRR(t, lab.FRROptions{Listen: address, Config: `router bgp 65000
 bgp router-id 192.0.2.1
 no bgp ebgp-requires-policy
 no bgp default ipv4-unicast
 neighbor chassis peer-group
 neighbor chassis remote-as 65001
 neighbor chassis passive
 neighbor 127.0.0.11 peer-group chassis
 neighbor 127.0.0.12 peer-group chassis
 address-family l2vpn evpn
  neighbor chassis activate
`}), t, address}
}

// attach gives an agent a speaker, whose session with the leaf is up.
func (l leaf) attach(a *agent, c *evpn.Config) {
	local := netip.AddrFrom4([4]byte{127, 0, 0, c.Template.VTEP.As4()[3]})
	s, err := speaker.New(speaker.Config{
		AS: 65001, RouterID: c.Template.VTEP, EVPN: true,
		Peers: []speaker.Peer{{Address: l.address, AS: 65000, Local: local}},
	})
	require.NoError(l.t, err)
	l.t.Cleanup(func() { assert.NoError(l.t, s.Close()) })
	a.next = s
	require.NoError(l.t, a.next.AnnounceEVPN(l.t.Context(), nil))
	await(l.t, "the session", func() bool {
		peers, err := s.Peers(l.t.Context())
		return err == nil && peers[0].Established
	})
}

// vteps returns the next hop of each route that the leaf has.
func (l leaf) vteps() (found []netip.Addr) {
	var table map[string]json.RawMessage
	l.JSON(l.t, "show bgp l2vpn evpn json", &table)
	for distinguisher, raw := range table {
		if !strings.Contains(distinguisher, ":") {
			continue
		}
		var routes map[string]json.RawMessage
		require.NoError(l.t, json.Unmarshal(raw, &routes))
		for key, raw := range routes {
			if key == "rd" {
				continue
			}
			require.Equal(l.t, "[5]:[0]:[32]:["+fip+"]", key)
			var route struct {
				Paths []struct{ NextHops []struct{ IP netip.Addr } }
			}
			require.NoError(l.t, json.Unmarshal(raw, &route))
			for _, path := range route.Paths {
				found = append(found, path.NextHops[0].IP)
			}
		}
	}
	return found
}

// awaitOnly waits until the leaf's one route is to this chassis.
func (l leaf) awaitOnly(chassis string) {
	l.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		got := l.vteps()
		if slices.Equal(got, []netip.Addr{vtep(chassis)}) {
			return
		}
		require.True(l.t, time.Now().Before(deadline), "the leaf has routes to %v, want one to %s", got, chassis)
	}
}

func TestTheLeafHasOneRouteAfterEachOfAHundredMigrations(t *testing.T) {
	t.Parallel()
	c, l := startCloud(t), startLeaf(t)
	c.bind("cr-gw", "c2", true)
	f := fleet{
		"c1": c.start("c1", l.attach),
		"c2": c.start("c2", l.attach, func(_ *agent, c *evpn.Config) { c.FloatingIPMAC = true }),
	}
	hasRoute := func(chassis, mac string) {
		t.Helper()
		l.awaitOnly(chassis)
		detail := l.Run(t, "show bgp l2vpn evpn route detail")
		for _, want := range []string{"Route Distinguisher: " + vtep(chassis).String() + ":100", "VNI 100", "RT:65000:100", "Rmac:" + mac} {
			assert.Contains(t, detail, want)
		}
	}
	hasRoute("c1", "02:00:00:00:00:0b")
	assert.False(t, f["c2"].ever.Load(), "the gateway's chassis is silent")

	for i := range 100 {
		to := chassisNames[(i+1)%2]
		if i%3 == 0 { // as a cold migration does
			c.bind("vm", "", false)
			c.bind("vm", to, false)
		}
		c.bind("vm", to, true)
		l.awaitOnly(to)
		c.settles(f, fip, to, evpn.WorkloadBound)
	}
	c.bind("vm", "c2", true)
	hasRoute("c2", fipMAC)
}

// BenchmarkMigration times from the write of a binding until the leaf has the new
// route, and not the old. agent-ms is the median until the speaker is told.
func BenchmarkMigration(b *testing.B) {
	for _, size := range []struct{ ports, floating int }{{0, 0}, {5000, 1000}} {
		b.Run(fmt.Sprintf("ports=%d/floating=%d", size.ports+1, size.floating+1), func(b *testing.B) {
			c, l := startCloud(b), startLeaf(b)
			c.crowd(size.ports, size.floating)
			f := fleet{"c1": c.start("c1", l.attach), "c2": c.start("c2", l.attach)}
			c.Sync(b)
			l.awaitOnly("c1")
			var laps, decided []time.Duration
			for b.Loop() {
				to, start := chassisNames[(len(laps)+1)%2], time.Now()
				c.bind("vm", to, true)
				l.awaitOnly(to)
				laps, decided = append(laps, time.Since(start)), append(decided, f[to].changed.Load().Sub(start))
			}
			slices.Sort(laps)
			slices.Sort(decided)
			b.ReportMetric(decided[len(laps)/2].Seconds()*1000, "agent-ms")
			b.ReportMetric(laps[len(laps)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(laps[len(laps)-1].Seconds()*1000, "worst-ms")
		})
	}
}
