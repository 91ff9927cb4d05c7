package speaker_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/speaker"
)

func TestNewRefuses(t *testing.T) {
	type config = speaker.Config
	valid := func() config {
		return config{AS: 1, RouterID: speakerID, Peers: []speaker.Peer{{Address: netip.MustParseAddrPort("127.0.0.1:0"), AS: 2}}}
	}
	s, err := speaker.New(valid())
	require.NoError(t, err)
	require.EqualValues(t, 179, peerStatus(t, s)[0].Address.Port())
	require.NoError(t, s.Close())

	for want, spoil := range map[string]func(*config){
		"AS 0 is reserved":           func(c *config) { c.AS = 0 },
		"127.0.0.1: AS 23456":        func(c *config) { c.Peers[0].AS = 23456 },
		"2001:db8::1 is not a":       func(c *config) { c.RouterID = ip("2001:db8::1") },
		"router ID 0.0.0.0":          func(c *config) { c.RouterID = ip("0.0.0.0") },
		"has no port":                func(c *config) { c.Listen = c.Peers[0].Address },
		"whole seconds up to 4095":   func(c *config) { c.GracefulRestart = 4096 * time.Second },
		"restart time -1s":           func(c *config) { c.GracefulRestart = -time.Second },
		"no peer":                    func(c *config) { c.Peers = nil },
		"given twice":                func(c *config) { c.Peers = append(c.Peers, c.Peers[0]) },
		"give a unicast":             func(c *config) { c.Peers[0].Address = netip.AddrPort{} },
		"not of the peer's family":   func(c *config) { c.Peers[0].Local = ip("::1") },
		"up to 80 bytes":             func(c *config) { c.Peers[0].Password = strings.Repeat("é", 40) + "x" },
		"hold time 2s":               func(c *config) { c.Peers[0].HoldTime = 2 * time.Second },
		"hold time 3.5s":             func(c *config) { c.Peers[0].HoldTime = 3500 * time.Millisecond },
		"only with an adjacent peer": func(c *config) { c.Peers[0].BFD, c.Peers[0].Multihop = true, 2 },
	} {
		cfg := valid()
		spoil(&cfg)
		_, err := speaker.New(cfg)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "é")
	}
}
