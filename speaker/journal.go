package speaker

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// journal notes when sessions come and go, and logs it.
type journal struct {
	log   *slog.Logger
	muted atomic.Bool

	mu       sync.Mutex
	sessions map[netip.Addr]transition
}

type transition struct {
	up bool
	at time.Time
}

func newJournal(log *slog.Logger) *journal {
	j := &journal{log: slog.New(slog.DiscardHandler), sessions: map[netip.Addr]transition{}}
	if log != nil {
		j.log = slog.New(gate{log.Handler(), slog.LevelInfo, &j.muted})
	}
	return j
}

// forGoBGP passes on only warnings, such as a peer's refusal. Below that level
// GoBGP logs its configuration and every path.
func (j *journal) forGoBGP() *slog.Logger {
	return slog.New(gate{j.log.Handler(), slog.LevelWarn, &j.muted})
}

// mute ends the log, since GoBGP reports the steps of stopping as errors.
func (j *journal) mute() { j.muted.Store(true) }

func (j *journal) peerChanged(event *apiutil.WatchEventMessage_PeerEvent, at time.Time) {
	state := event.Peer.State
	peer, up := state.NeighborAddress, state.SessionState == bgp.BGP_FSM_ESTABLISHED
	j.mu.Lock()
	changed := j.sessions[peer].up != up
	if changed {
		j.sessions[peer] = transition{up, at}
	}
	j.mu.Unlock()
	switch {
	case changed && up:
		j.log.Info("BGP session is up", "peer", peer)
	case changed:
		j.log.Warn("BGP session is down", "peer", peer, "reason", state.DisconnectMessage)
	}
}

// since stands in for GoBGP's own times, which are whole seconds and move with
// each failed attempt.
func (j *journal) since(peer netip.Addr) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sessions[peer].at
}

// gate is a handler that drops records below a level, and all once muted.
type gate struct {
	slog.Handler
	least slog.Level
	muted *atomic.Bool
}

func (g gate) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= g.least && !g.muted.Load() && g.Handler.Enabled(ctx, level)
}

func (g gate) WithAttrs(attrs []slog.Attr) slog.Handler {
	return gate{g.Handler.WithAttrs(attrs), g.least, g.muted}
}

func (g gate) WithGroup(name string) slog.Handler {
	return gate{g.Handler.WithGroup(name), g.least, g.muted}
}
