package speaker_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

var (
	ip        = netip.MustParseAddr
	speakerID = ip("192.0.2.254")
)

// speakerFor returns a speaker with cfg, an identity and more peers.
func speakerFor(t testing.TB, cfg speaker.Config, peers ...speaker.Peer) *speaker.Speaker {
	t.Helper()
	cfg.AS, cfg.RouterID, cfg.Peers = speakertest.SpeakerAS, speakerID, append(cfg.Peers, peers...)
	s, err := speaker.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func announce(t testing.TB, s *speaker.Speaker, lines ...string) speaker.Changes {
	t.Helper()
	changes, err := s.Announce(t.Context(), speakertest.Via(lines...))
	require.NoError(t, err)
	return changes
}

func peerStatus(t testing.TB, s *speaker.Speaker) []speaker.PeerStatus {
	t.Helper()
	status, err := s.Peers(t.Context())
	require.NoError(t, err)
	return status
}
