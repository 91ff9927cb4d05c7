package speaker_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

// awaitShown waits until a command's output has each text, and returns it.
func awaitShown(t *testing.T, f speakertest.Fabric, command string, want ...string) {
	t.Helper()
	f.Await(t, command, func() error {
		shown := f.Run(t, command)
		for _, text := range want {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("no %q in\n%s", text, shown)
			}
		}
		return nil
	})
}

const showType5 = "show bgp l2vpn evpn route detail"

func TestAttributesReachFRR(t *testing.T) {
	for name, commands := range map[string][]string{
		"unicast": {"show bgp ipv4 unicast detail-routes", "show bgp ipv6 unicast detail-routes"},
		"EVPN":    {showType5},
	} {
		t.Run(name, func(t *testing.T) {
			external := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, "")
			internal := speakertest.StartFabric(t, "127.0.0.3", speakertest.SpeakerAS, "")
			var log speakertest.Transcript
			med, preference := uint32(0), uint32(4294967295)
			s := speakerFor(t, speaker.Config{EVPN: name == "EVPN", Logger: slog.New(slog.NewTextHandler(&log, nil)), Attributes: speaker.Attributes{
				Communities:      []string{"65000:1", "no-export", "NO-ADVERTISE", "local-AS", "no-export-subconfed", "no-peer", "blackhole", "65000:1"},
				LargeCommunities: []string{"4200000001:0:4294967295"},
				MED:              &med, LocalPreference: &preference,
			}}, external.Peer, internal.Peer)
			require.Regexp(t, `local preference does not reach .* peers=\[127.0.0.2\]`, log.String())
			if name == "EVPN" {
				require.NoError(t, s.AnnounceEVPN(t.Context(), []evpn.Route{floatingIPRoute()}))
			} else {
				announce(t, s, "10.0.0.0/24 192.0.2.1", "2001:db8:a::/64 2001:db8::1")
			}
			both := []string{"Community: 65000:1 blackhole no-export no-advertise local-AS no-peer\n", "Large Community: 4200000001:0:4294967295\n", "metric 0,"}
			for _, command := range commands {
				awaitShown(t, external, command, both...)
				awaitShown(t, internal, command, append(both, "localpref 4294967295")...)
			}
		})
	}
}

func TestTheMostAttributesFitInAnUpdate(t *testing.T) {
	numbered := func(format string, n int) (texts []string) {
		for i := range n {
			texts = append(texts, fmt.Sprintf(format, i+1))
		}
		return texts
	}
	f := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, "")
	s := speakerFor(t, speaker.Config{EVPN: true, Attributes: speaker.Attributes{
		Communities: append(numbered("1:%d", 127), "graceful-shutdown"), LargeCommunities: numbered("2:2:%d", 64), MED: new(uint32),
	}}, f.Peer)
	route := floatingIPRoute()
	route.Targets = numbered("3:%d", 256)
	require.NoError(t, s.AnnounceEVPN(t.Context(), []evpn.Route{route}))
	awaitShown(t, f, showType5, "1:127 graceful-shutdown", "2:2:64", "RT:3:256")
}
