package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A write is accounted for in three places: the ledger's history, which the planner adds to;
// a comment in the database's own log; and the logger.

const (
	maxCommented = 3  // changes that one comment names
	maxLogged    = 50 // lines for one write's changes, and again for its repairs
)

type actorKey struct{}

// WithActor returns a context that names who makes the calls on it.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, ledger.Field(actor))
}

// Actor returns the name that a context has from [WithActor], or "".
func Actor(ctx context.Context) string {
	actor, _ := ctx.Value(actorKey{}).(string)
	return actor
}

func (e Engine) actor(ctx context.Context) string { return cmp.Or(Actor(ctx), e.cfg.Owner) }

// commenting returns the context for a transaction of this call that does what is said.
func (c *Call) commenting(ctx context.Context, what string) context.Context {
	return wire.WithComment(ctx, fmt.Sprintf("ovnleak: %s on %q by %q: %s", c.Method, c.cfg.Router, c.actor(ctx), what))
}

// summary says what a plan does, in one line of bounded length.
func summary(plan planner.Plan) string {
	var parts []string
	outcome := plan.Outcome()
	named := outcome.History[max(0, len(outcome.History)-maxCommented):]
	for _, c := range named {
		if c.SubnetID == "" {
			parts = append(parts, fmt.Sprintf("%s %q (%s)", c.Kind, ledger.Field(c.Detail), c.Cause))
		} else {
			parts = append(parts, fmt.Sprintf("%s %q %v (%s)", c.Kind, c.SubnetID, c.CIDR, c.Cause))
		}
	}
	if more := outcome.Changes - len(named); more > 0 {
		parts = append(parts, fmt.Sprintf("more changes: %d", more))
	}
	if n := len(repairs(plan)); n > 0 {
		parts = append(parts, fmt.Sprintf("repairs: %d", n))
	}
	if _, _, hostOps := plan.Split(); hostOps > 0 {
		parts = append(parts, fmt.Sprintf("operations of the host: %d", hostOps))
	}
	return cmp.Or(strings.Join(parts, "; "), "no leak changes")
}

// repairs returns the steps of a plan that mend damage. A step that sets a value on a row
// which all leaks share names a problem even when a change calls for it, as the first leak
// does. So it counts only in a plan that changes nothing in the ledger.
func repairs(plan planner.Plan) (steps []diff.Step) {
	for _, s := range plan.Steps() {
		mayBeAsked := s.Subnet == "" && s.Problem != "" && plan.Outcome().Changes > 0
		if s.Damage != diff.None && !mayBeAsked {
			steps = append(steps, s)
		}
	}
	return steps
}

var damages = map[diff.Damage]string{diff.Missing: "missing", diff.Altered: "altered", diff.Orphaned: "orphaned", diff.Outdated: "outdated"}

// logPlan logs what a committed plan changed and why, and what it repaired.
func logPlan(ctx context.Context, log *slog.Logger, plan planner.Plan) {
	if !log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	outcome := plan.Outcome()
	changes := outcome.History[max(0, len(outcome.History)-maxLogged):]
	for _, c := range changes {
		logChange(ctx, log, c)
	}
	steps := repairs(plan)
	for _, s := range steps[:min(len(steps), maxLogged)] {
		log.InfoContext(ctx, "repaired", "subnet", s.Subnet, "damage", damages[s.Damage], "step", fmt.Sprint(s.Action, " ", s.Object))
	}
	if moreChanges, moreSteps := outcome.Changes-len(changes), max(0, len(steps)-maxLogged); moreChanges+moreSteps > 0 {
		log.InfoContext(ctx, "more was done than is listed", "changes", moreChanges, "repairs", moreSteps)
	}
}

func logChange(ctx context.Context, log *slog.Logger, c leak.Change) {
	message, attrs := "leak "+string(c.Kind), []slog.Attr{slog.String("subnet", c.SubnetID), slog.String("cidr", c.CIDR.String())}
	switch {
	case c.Kind == leak.ChangeLeaked:
		message = "leak started"
	case c.SubnetID == "":
		message, attrs = string(c.Kind)+" changed", nil
	}
	attrs = append(attrs, slog.String("cause", c.Cause), slog.String("actor", c.Actor))
	if c.Detail != "" {
		attrs = append(attrs, slog.String("detail", ledger.Field(c.Detail)))
	}
	log.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
}
