package speaker_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

func TestTTLSecurityWithBFD(t *testing.T) {
	t.Parallel()
	host, leaf := lab.NewNamespace(t), newLeaf(t)
	cable(t, 0, host, leaf)
	peer := speaker.Peer{
		Address: netip.MustParseAddrPort("198.18.0.2:0"), AS: speakertest.FabricAS, Local: ip("198.18.0.1"),
		TTLSecurity: 1, BFD: true, HoldTime: 180 * time.Second, // longer than Await's patience
	}
	config := speakertest.Config(speakertest.FabricAS, peer.Local, " neighbor US ttl-security hops 1\n neighbor US bfd")
	config = strings.Replace(config, " neighbor 198.18.0.1 disable-connected-check\n", "", 1)
	f := speakertest.Fabric{FRR: lab.StartFRR(t, lab.FRROptions{Namespace: leaf, Zebra: true, BFD: true, Config: config}), Peer: peer}
	c := startChild(t, host, speaker.Config{Peers: []speaker.Peer{peer}})
	awaitSteady(t, f)
	awaitInstalled(t, f.FRR, leaf)
	f.Await(t, "the speaker's side of BFD", c.log.Has("BFDUp"))

	// The link stays up, and carries nothing to the speaker.
	losses := strings.Count(c.log.String(), "BGP session is down")
	leaf.IP(t, "neighbour replace 198.18.0.1 lladdr 02:00:00:00:00:99 dev eth0")
	f.AwaitRoutes(t)
	f.Await(t, "the speaker to notice", func() error {
		return speakertest.Unless(strings.Count(c.log.String(), "BGP session is down") > losses, "it has not")
	})
	require.NoError(t, c.stop())
}

// The peers are two hops away, and each would take a session. Only our own limit keeps one of them out.
func TestTTLSecurityCountsHops(t *testing.T) {
	t.Parallel()
	host, router := lab.NewNamespace(t), lab.NewNamespace(t)
	cable(t, 0, host, router)
	host.IP(t, "route add default via 198.18.0.2")
	router.Sysctl(t, "ipv4/ip_forward", "1")
	var fabrics []speakertest.Fabric
	for _, hops := range []byte{1, 2} {
		far := lab.NewNamespace(t)
		cable(t, int(hops), router, far)
		far.IP(t, "route add default via 198.18.%d.1", hops)
		address := netip.AddrFrom4([4]byte{198, 18, hops, 2})
		peer := speaker.Peer{Address: netip.AddrPortFrom(address, 0), AS: speakertest.FabricAS, Local: ip("198.18.0.1"), TTLSecurity: hops}
		fabrics = append(fabrics, speakertest.Fabric{Peer: peer, FRR: lab.StartFRR(t, lab.FRROptions{Namespace: far, Zebra: true,
			Config: speakertest.Config(speakertest.FabricAS, peer.Local, " neighbor US passive\n neighbor US ttl-security hops 2")})})
	}
	tooFar, nearEnough := fabrics[0], fabrics[1]
	c := startChild(t, host, speaker.Config{Peers: []speaker.Peer{tooFar.Peer, nearEnough.Peer}})
	nearEnough.AwaitRoutes(t, childRoutes...)
	tooFar.Await(t, "word of the session", c.log.Has("TTL security and BFD at both ends peer=198.18.1.2"))
	require.Zero(t, tooFar.Neighbour(t).ConnectionsEstablished)
}
