package speaker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// Announcer takes the whole wanted set of routes. A [*Speaker] is one.
type Announcer interface {
	Announce(context.Context, []Route) (Changes, error)
}

// FollowerConfig says what a [Follower] announces, and when it looks.
type FollowerConfig struct {
	Rules Rules
	// Interval is the time between passes when nothing wakes it. Zero means one
	// second, or half a minute with Wake or a database that streams.
	Interval time.Duration
	// Wake starts a pass at once. See [Watched].
	Wake <-chan struct{}
	// Logger hears of changes, of what is withheld, and of failures. Nil discards that.
	Logger *slog.Logger
	// Observe, if set, is called after every pass.
	Observe func(Choice, error)
}

// Watched returns the Northbound columns, by table, in which a change can alter
// a [Choice]. A host whose client does not stream monitors them to drive [FollowerConfig.Wake].
func Watched() map[string][]string {
	return map[string][]string{
		wire.Switch:     {"name"},
		wire.SwitchPort: {"external_ids"},
		wire.Router:     {"enabled", "ports", "nat"},
		wire.RouterPort: {"networks", "external_ids"},
		wire.NAT:        {"type", "external_ip", "logical_ip"},
		nb.LoadBalancer: {"vips", "external_ids"},
	}
}

func altersChoice(c nb.Change) bool {
	return slices.ContainsFunc(Watched()[c.Table()], c.In) || c.Table() == wire.DHCP
}

// Follower announces what [Choose] picks from a Neutron cloud's Northbound
// database. It only reads.
type Follower struct {
	nb  lifecycle.Transactor
	to  Announcer
	cfg FollowerConfig
}

// NewFollower returns a follower that reads nb and announces through to.
func NewFollower(nb lifecycle.Transactor, to Announcer, cfg FollowerConfig) *Follower {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Follower{nb, to, cfg}
}

// Run makes passes until ctx is done, and returns its error.
//
// If the database streams, as ovsclient.Conn does, Run follows it live. It then reads
// nothing twice, and never hears of VMs' ports.
//
// A pass that fails withdraws nothing, and is tried again within a second. So
// is one that finds none of the gateway networks, as in a database that was
// emptied: Neutron deletes a network only after its last gateway.
func (f *Follower) Run(ctx context.Context) error {
	cfg, log := f.cfg, f.cfg.Logger
	told := map[Withheld]bool{}
	db, changed := f.nb, make(chan struct{}, 1)
	if streamer, streams := db.(live.Streamer); streams {
		selects := nb.Monitored("")
		if cfg.Rules.FloatingIPs {
			selects = append(selects, nb.SelectPortForwarding())
		}
		view := live.Open(streamer, live.Config{Selects: selects, Changed: func(_ *nb.Snapshot, changes []nb.Change) {
			if changes == nil || slices.ContainsFunc(changes, altersChoice) {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}})
		defer view.Close()
		db, cfg.Interval = live.Held{Transactor: db, Rows: view.Rows}, cmp.Or(max(cfg.Interval, 0), pace.WokenInterval)
	}
	return pace.Loop[Choice]{
		Interval: cfg.Interval, Wake: cfg.Wake, Changed: changed,
		Pass: func(ctx context.Context, _ bool) (Choice, error) {
			cloud, err := neutron.Read(ctx, db)
			if err != nil {
				return Choice{}, err
			}
			if !slices.ContainsFunc(cfg.Rules.GatewayNetworks, func(id string) bool { return cloud.Networks[id].ID != "" }) {
				return Choice{}, fmt.Errorf("the database has none of the gateway networks %q; restore it, or name others", cfg.Rules.GatewayNetworks)
			}
			choice := Choose(cloud, cfg.Rules)
			changes, err := f.to.Announce(ctx, choice.Routes)
			if err != nil {
				return Choice{}, err
			}
			if changes != (Changes{}) {
				log.InfoContext(ctx, "routes changed", "announced", changes.Announced, "withdrawn", changes.Withdrawn, "routes", len(choice.Routes))
			}
			withheld := map[Withheld]bool{}
			for _, w := range choice.Withheld {
				if withheld[w] = true; !told[w] {
					log.WarnContext(ctx, "withheld", "id", w.ID, "destination", w.Destination, "reason", w.Reason, "detail", w.Message)
				}
			}
			told = withheld
			return choice, nil
		},
		Warn: func(err error) {
			log.WarnContext(ctx, "cannot follow the cloud; the routes stay as they are", "error", err)
		},
		Done: func(choice Choice, err error) {
			if cfg.Observe != nil {
				cfg.Observe(choice, err)
			}
		},
	}.Run(ctx)
}
