package speaker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// Announcer takes the whole wanted set of routes. A [*Speaker] is one.
type Announcer interface {
	Announce(context.Context, []Route) (Changes, error)
}

// FollowConfig says what [Follow] announces, and when it looks.
type FollowConfig struct {
	Rules Rules
	// Interval is the time between passes when nothing wakes it. Zero means one
	// second, or with Wake half a minute.
	Interval time.Duration
	// Wake starts a pass at once. See [Watched].
	Wake <-chan struct{}
	// Logger hears of changes, of what is withheld, and of failures. Nil is quiet.
	Logger *slog.Logger
	// OnPass, if set, is called after every pass.
	OnPass func(Choice, error)
}

// Watched returns the Northbound columns, by table, in which a change can alter
// a [Choice]. A host monitors them to drive [FollowConfig.Wake].
func Watched() map[string][]string {
	return map[string][]string{
		wire.Switch:     {"name"},
		wire.SwitchPort: {"external_ids"},
		wire.Router:     {"enabled", "ports", "nat"},
		wire.RouterPort: {"networks", "external_ids"},
		wire.NAT:        {"type", "external_ip", "logical_ip"},
	}
}

// Follow announces what [Choose] picks from a Neutron cloud's Northbound
// database, until ctx is done, and returns ctx's error. It only reads.
//
// A pass that fails withdraws nothing, and is tried again within a second. So
// is one that finds none of the gateway networks, as in a database that was
// emptied: Neutron deletes a network only after its last gateway.
func Follow(ctx context.Context, nb lifecycle.Transactor, to Announcer, cfg FollowConfig) error {
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	told := map[Withheld]bool{}
	return pace.Loop[Choice]{
		Interval: cfg.Interval, Wake: cfg.Wake,
		Pass: func(ctx context.Context) (Choice, error) {
			cloud, err := neutron.Read(ctx, nb)
			if err != nil {
				return Choice{}, err
			}
			if !slices.ContainsFunc(cfg.Rules.GatewayNetworks, func(id string) bool { return cloud.Networks[id].ID != "" }) {
				return Choice{}, fmt.Errorf("the database has none of the gateway networks %q; restore it, or name others", cfg.Rules.GatewayNetworks)
			}
			choice := Choose(cloud, cfg.Rules)
			changes, err := to.Announce(ctx, choice.Routes)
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
			if cfg.OnPass != nil {
				cfg.OnPass(choice, err)
			}
		},
	}.Run(ctx)
}
