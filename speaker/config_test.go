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
		"AS 0 is reserved":                      func(c *config) { c.AS = 0 },
		"127.0.0.1: AS 23456":                   func(c *config) { c.Peers[0].AS = 23456 },
		"2001:db8::1 is not a":                  func(c *config) { c.RouterID = ip("2001:db8::1") },
		"router ID 0.0.0.0":                     func(c *config) { c.RouterID = ip("0.0.0.0") },
		"has no port":                           func(c *config) { c.Listen = c.Peers[0].Address },
		"whole seconds up to 4095":              func(c *config) { c.GracefulRestart = 4096 * time.Second },
		"restart time -1s":                      func(c *config) { c.GracefulRestart = -time.Second },
		"no peer":                               func(c *config) { c.Peers = nil },
		"given twice":                           func(c *config) { c.Peers = append(c.Peers, c.Peers[0]) },
		"give a unicast":                        func(c *config) { c.Peers[0].Address = netip.AddrPort{} },
		"not of the peer's family":              func(c *config) { c.Peers[0].Local = ip("::1") },
		"up to 80 bytes":                        func(c *config) { c.Peers[0].Password = strings.Repeat("é", 40) + "x" },
		"hold time 2s":                          func(c *config) { c.Peers[0].HoldTime = 2 * time.Second },
		"hold time 3.5s":                        func(c *config) { c.Peers[0].HoldTime = 3500 * time.Millisecond },
		"turn off multihop":                     func(c *config) { c.Peers[0].TTLSecurity, c.Peers[0].Multihop = 2, 2 },
		"turn off BFD":                          func(c *config) { c.Peers[0].BFD, c.Peers[0].TTLSecurity = true, 2 },
		"swp1: a peer on an interface takes no": func(c *config) { c.Peers[0].Interface = "swp1" },
		"at most 15 bytes":                      func(c *config) { c.Peers[0] = speaker.Peer{Interface: "sixteen-letters!", AS: 2} },
		"interface is adjacent":                 func(c *config) { c.Peers[0] = speaker.Peer{Interface: "swp1", AS: 2, TTLSecurity: 2} },
		"swp1 is given twice":                   func(c *config) { c.Peers = []speaker.Peer{{Interface: "swp1", AS: 2}, {Interface: "swp1", AS: 3}} },
		"that is an address":                    func(c *config) { c.Peers = []speaker.Peer{{Interface: "192.0.2.1", AS: 2}} },
		"needs its interface":                   func(c *config) { c.Peers[0].Address = netip.MustParseAddrPort("[fe80::1]:0") },
		"one at a time":                         func(c *config) { c.Attributes.Communities = []string{"1:2,3:4"} },
		"on the link of peer swp1": func(c *config) {
			c.Peers = []speaker.Peer{{Address: netip.MustParseAddrPort("[fe80::1%swp1]:0"), AS: 2}, {Interface: "swp1", AS: 2}}
		},
		`community "65536:1"`:        func(c *config) { c.Attributes.Communities = []string{"65536:1"} },
		`community "1:65536"`:        func(c *config) { c.Attributes.Communities = []string{"1:65536"} },
		`community "100"`:            func(c *config) { c.Attributes.Communities = []string{"100"} },
		`community "no-exports"`:     func(c *config) { c.Attributes.Communities = []string{"no-exports"} },
		`large community "1:2"`:      func(c *config) { c.Attributes.LargeCommunities = []string{"1:2"} },
		`"1:2:4294967296"`:           func(c *config) { c.Attributes.LargeCommunities = []string{"1:2:4294967296"} },
		"give at most 128":           func(c *config) { c.Attributes.Communities = make([]string, 129) },
		"give at most 64":            func(c *config) { c.Attributes.LargeCommunities = make([]string, 65) },
		"only peers in our own AS":   func(c *config) { c.Attributes.LocalPreference = new(uint32) },
		"only with an adjacent peer": func(c *config) { c.Peers[0].BFD, c.Peers[0].Multihop = true, 2 },
	} {
		cfg := valid()
		spoil(&cfg)
		_, err := speaker.New(cfg)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "é")
	}
}
