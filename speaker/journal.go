package speaker

import (
	"cmp"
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
	log, forGoBGP *slog.Logger
	muted         atomic.Bool

	mu         sync.Mutex
	sessions   map[string]transition // by the peer's name
	interfaces map[string]bool       // those of unnumbered peers
}

type transition struct {
	up bool
	at time.Time
}

func newJournal(log *slog.Logger) *journal {
	handler := slog.DiscardHandler
	if log != nil {
		handler = log.Handler()
	}
	j := &journal{sessions: map[string]transition{}, interfaces: map[string]bool{}}
	j.log = slog.New(gate{handler, &j.muted, nil})
	j.forGoBGP = slog.New(gate{handler, &j.muted, troubleOnly})
	return j
}

// troubleOnly keeps GoBGP's warnings, and words two records that it leaves obscure. One is BFD's
// failure. The other is a notice with two numbers, the only trace of dialling a peer with the wrong AS.
func troubleOnly(r *slog.Record) bool {
	if r.Message == "Expired" {
		r.Message = "the peer's BFD packets have stopped, which ends its BGP session"
	}
	if r.Message != "sent notification" {
		return r.Level >= slog.LevelWarn
	}
	numbers := map[string]uint8{}
	for a := range r.Attrs {
		if a.Value.Kind() == slog.KindInt64 {
			numbers[a.Key] = uint8(a.Value.Int64())
		}
	}
	*r = slog.NewRecord(r.Time, slog.LevelWarn, "BGP peer is refused", r.PC)
	r.Add("reason", bgp.NewNotificationErrorCode(numbers["Code"], numbers["Subcode"]).String())
	return numbers["Code"] == bgp.BGP_ERROR_OPEN_MESSAGE_ERROR
}

// mute ends the log, since GoBGP reports the steps of stopping as errors.
func (j *journal) mute() { j.muted.Store(true) }

// nameByInterface says that whatever address is on an interface belongs to one peer.
func (j *journal) nameByInterface(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.interfaces[name] = true
}

// name returns [Peer.name] for the peer that GoBGP knows by an address.
func (j *journal) name(addr netip.Addr) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.interfaces[addr.Zone()] {
		return addr.Zone()
	}
	return addr.String()
}

func (j *journal) peerChanged(event *apiutil.WatchEventMessage_PeerEvent, at time.Time) {
	state := event.Peer.State
	peer, now := j.name(state.NeighborAddress), transition{state.SessionState == bgp.BGP_FSM_ESTABLISHED, at}
	j.mu.Lock()
	changed := j.sessions[peer].up != now.up
	if changed {
		j.sessions[peer] = now
	}
	j.mu.Unlock()
	switch {
	case changed && now.up:
		j.log.Info("BGP session is up", "peer", peer)
	case changed:
		j.log.Warn("BGP session is down", "peer", peer, "reason", cmp.Or(state.DisconnectMessage, "ended on our side"))
	}
}

// since stands in for GoBGP's own times, which are whole seconds.
func (j *journal) since(peer string) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sessions[peer].at
}

// gate is a handler that drops debug records, in which GoBGP shows every path,
// and all records once muted.
type gate struct {
	slog.Handler
	muted *atomic.Bool
	// edit may change a record, and reports whether to log it. Nil logs all.
	edit func(*slog.Record) bool
}

func (g gate) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && !g.muted.Load()
}

func (g gate) Handle(ctx context.Context, r slog.Record) error {
	if g.edit != nil && !g.edit(&r) || !g.Handler.Enabled(ctx, r.Level) {
		return nil
	}
	return g.Handler.Handle(ctx, r)
}

func (g gate) WithAttrs(attrs []slog.Attr) slog.Handler {
	return gate{g.Handler.WithAttrs(attrs), g.muted, g.edit}
}

func (g gate) WithGroup(name string) slog.Handler {
	return gate{g.Handler.WithGroup(name), g.muted, g.edit}
}
