package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

const (
	// maxCopyAge is how long after it was last seen to be right a copy may restore the ledger.
	maxCopyAge = time.Hour
	// resaveAfter is how often an unchanged copy is saved, to record that it is still right.
	resaveAfter = 5 * time.Minute
	// savedCopyWaits is the head start that a replica with a copy in memory gets over one
	// with a saved copy, which is likelier to be behind.
	savedCopyWaits = 3 * time.Second
)

// Kept is a copy of the ledger, and when the database last agreed with it.
type Kept struct {
	planner.Copy
	Confirmed time.Time
}

// TooOld reports whether the copy is too old to restore a ledger without being asked.
func (k Kept) TooOld() bool { return time.Since(k.Confirmed) > maxCopyAge }

// keeper holds a copy of the ledger while a loop runs, and says when to use it.
// [planner.Copy] explains the dangers.
type keeper struct {
	mu        sync.Mutex
	users     int
	kept      *Kept
	notBefore time.Time // when the copy may first restore the ledger
	// witnessed means that the live view has shown the copy every change, so that it
	// cannot be behind a ledger that vanishes.
	witnessed bool
	displaced []Kept // copies that held something that the ledger which replaced them lacks

	saving  sync.Mutex
	archive Archive
	saved   Kept
}

// Archive stores copies of the ledger outside the process.
type Archive interface {
	// Save replaces the copy that the next process will start from.
	Save(Kept) error
	// SetAside stores a copy where no other will replace it, and says where.
	SetAside(Kept) (where string, err error)
}

// Keep gives e an archive, and the copy that an earlier process saved in it, or nil.
// Call it before any other method.
func (e Engine) Keep(archive Archive, saved *Kept) {
	k := &e.keeper
	k.users++
	k.kept, k.archive, k.notBefore = saved, archive, time.Now().Add(savedCopyWaits)
}

// start keeps a copy until stop is called.
func (k *keeper) start() (stop func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.users++
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.users--; k.users == 0 {
			k.kept = nil
		}
	}
}

// gone reports whether the ledger of which k has a copy has vanished. A blank one of
// another lineage is no successor, unless the copy is too old to use.
func (k *keeper) gone(state *planner.State) bool {
	if k.kept == nil {
		return false
	}
	seen, sound := state.Copy()
	return state.Vanished() || sound && seen.Blank() && !seen.Succeeds(k.kept.Copy) && !k.kept.TooOld()
}

// overruled returns the subnets that an earlier copy than k's has wrongly brought back.
func (k *keeper) overruled(state *planner.State) []string {
	if seen, sound := state.Copy(); k.kept == nil || !sound || seen.SameRow(k.kept.Copy) {
		return nil
	}
	return state.Overruled(k.kept.Copy)
}

// see takes a copy of the ledger in a state that is current, unless that needs mending.
// continuous says that the state is one change on from the last that k saw.
func (k *keeper) see(state *planner.State, continuous bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	seen, sound := state.Copy()
	if gone := k.gone(state); k.users == 0 || gone || !sound || len(k.overruled(state)) > 0 {
		k.witnessed = k.witnessed && continuous && gone
		return
	}
	if old := k.kept; old != nil && (!seen.Succeeds(old.Copy) || !seen.SameRow(old.Copy)) && !seen.Covers(old.Copy) {
		k.displaced = append(k.displaced, *old)
	}
	k.kept, k.notBefore, k.witnessed = &Kept{seen, time.Now()}, time.Time{}, true
}

// confirm notes that the database has just answered, if its ledger still equals the copy.
func (k *keeper) confirm(state *planner.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if seen, sound := state.Copy(); k.kept != nil && sound && seen.Equal(k.kept.Copy) {
		k.kept = &Kept{seen, time.Now()}
	}
}

// judge returns a state that admits nothing, if its ledger has vanished.
func (k *keeper) judge(state *planner.State) *planner.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.gone(state) {
		return state.AsLost()
	}
	return state
}

// mend returns what must be written before any other plan is made from a state, and
// whether that restores the ledger. Usually it is nothing.
func (k *keeper) mend(state *planner.State, owner, actor string, live bool) (plan planner.Plan, restores bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if ended := k.overruled(state); len(ended) > 0 {
		draft := state.Draft(owner, time.Now())
		draft.As(actor)
		err := draft.Disable(planner.WronglyRestored, ended...)
		return draft.Plan(), false, err
	}
	switch {
	case !k.gone(state), k.kept.TooOld():
		return plan, false, nil
	case time.Now().Before(k.notBefore):
		return plan, false, &leak.Error{Cause: leak.ErrLedgerLost, Problem: "the ledger has vanished, and is about to be restored", Remedy: "try again"}
	}
	return state.PlanRestore(k.kept.Copy, live && k.witnessed, actor, time.Now()), true, nil
}

// explain returns why a vanished ledger stays so, or nil.
func (k *keeper) explain() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept == nil || !k.kept.TooOld() {
		return nil
	}
	return &leak.Error{
		Cause: leak.ErrLedgerLost, Problem: "the ledger has vanished, and is not restored because its copy is over an hour old",
		Remedy: "apply a backup, or configure the settings again",
	}
}

// flush sets aside the copies that were displaced, and then saves the present one, if
// it has changed or is due.
func (k *keeper) flush(ctx context.Context, log *slog.Logger) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	kept, displaced := k.kept, k.displaced
	k.mu.Unlock()
	for _, old := range displaced {
		where := "nowhere"
		if k.archive != nil {
			var err error
			if where, err = k.archive.SetAside(old); err != nil {
				return fmt.Errorf("setting aside a copy of the ledger: %w", err)
			}
		}
		log.WarnContext(ctx, "the ledger was replaced by one that lacks some of its settings or leaks", "old_copy", where)
		k.mu.Lock()
		k.displaced = k.displaced[1:]
		k.mu.Unlock()
	}
	if k.archive == nil || kept == nil || kept.Equal(k.saved.Copy) && kept.Confirmed.Sub(k.saved.Confirmed) < resaveAfter {
		return nil
	}
	if err := k.archive.Save(*kept); err != nil {
		return fmt.Errorf("saving the copy of the ledger: %w", err)
	}
	k.saved = *kept
	return nil
}

// mendLedger commits what the keeper asks for, and reports whether there was anything.
func (c *Call) mendLedger(ctx context.Context, state *planner.State) (bool, error) {
	plan, restores, err := c.keeper.mend(state, c.cfg.Owner, c.actor(ctx), c.Live())
	if err != nil || !plan.Writes() {
		return false, err
	}
	if err := c.write(ctx, plan); err != nil {
		return false, err
	}
	outcome := plan.Outcome()
	if restores {
		c.cfg.Logger.WarnContext(ctx, "the ledger had vanished, and was restored from a copy")
	}
	for _, l := range outcome.Removed {
		c.cfg.Logger.WarnContext(ctx, "ended a leak that an older copy of the ledger had brought back", "subnet", l.SubnetID, "cidr", l.CIDR)
	}
	for _, w := range outcome.Warnings {
		c.cfg.Logger.WarnContext(ctx, "finding", "code", w.Code, "subnet", w.SubnetID, "detail", w.Message)
	}
	return true, nil
}
