package engine

import (
	"context"
	"fmt"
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

// keeper holds a copy of the ledger while a loop runs, and says when to use it.
// [planner.Copy] explains the dangers.
type keeper struct {
	mu        sync.Mutex
	users     int
	kept      *Kept
	notBefore time.Time // when the copy may first restore the ledger
	// contradicted means that the database has since had a ledger that does not succeed
	// the copy, so that leaks may have ended without the copy knowing.
	contradicted bool
	overruling   bool // an earlier copy has restored the ledger, and this one knows better

	saving sync.Mutex
	save   func(Kept) error
	saved  Kept
}

// Keep gives e a copy that an earlier process saved, or nil, and a way to save later
// ones. Call it before any other method.
func (e Engine) Keep(saved *Kept, save func(Kept) error) {
	k := &e.keeper
	k.users++
	k.kept, k.save, k.notBefore = saved, save, time.Now().Add(savedCopyWaits)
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
			k.kept, k.contradicted, k.overruling = nil, false, false
		}
	}
}

// see compares the copy with a state that is current, and replaces it if that succeeds it.
func (k *keeper) see(state *planner.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	seen, sound := state.Copy()
	if k.users == 0 || !sound {
		return
	}
	if k.kept != nil {
		k.contradicted, k.overruling = !seen.Succeeds(k.kept.Copy), false
		if !seen.SameRow(k.kept.Copy) {
			ended, fromEarlierCopy := state.Overruled(k.kept.Copy)
			k.overruling = len(ended) > 0 || fromEarlierCopy && k.contradicted
		}
		if k.contradicted || k.overruling {
			return
		}
	}
	k.kept, k.notBefore = &Kept{seen, time.Now()}, time.Time{}
}

// confirm notes that the database has just answered, with no change since the state was seen.
func (k *keeper) confirm(state *planner.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept != nil && !k.contradicted && !k.overruling && !state.Vanished() {
		k.kept = &Kept{k.kept.Copy, time.Now()}
	}
}

// judge returns a state that admits nothing, if its ledger has vanished.
func (k *keeper) judge(state *planner.State) *planner.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept != nil && state.Vanished() {
		return state.AsLost()
	}
	return state
}

// mend returns what must be written before any other plan is made from a state.
// Usually that is nothing.
func (k *keeper) mend(state *planner.State, owner string) (planner.Plan, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch now := time.Now(); {
	case k.overruling && !state.Vanished():
		draft := state.Draft(owner, now)
		err := draft.Overrule(k.kept.Copy)
		return draft.Plan(), err
	case k.kept == nil, !state.Vanished(), k.doubt(now) != "":
		return planner.Plan{}, nil
	case now.Before(k.notBefore):
		return planner.Plan{}, &leak.Error{Cause: leak.ErrLedgerLost, Problem: "the ledger has vanished, and is about to be restored", Remedy: "try again"}
	}
	return state.PlanRestore(k.kept.Copy), nil
}

// doubt says why the copy must not restore the ledger, or is empty.
func (k *keeper) doubt(now time.Time) string {
	switch {
	case k.contradicted:
		return "the database has had another ledger since the copy was taken"
	case now.Sub(k.kept.Confirmed) > maxCopyAge:
		return "the copy is over an hour old"
	}
	return ""
}

// explain returns why a vanished ledger stays so, or nil.
func (k *keeper) explain() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept == nil || k.doubt(time.Now()) == "" {
		return nil
	}
	return &leak.Error{
		Cause: leak.ErrLedgerLost, Problem: "the ledger has vanished, and is not restored because " + k.doubt(time.Now()),
		Remedy: "apply a backup, or configure the settings again",
	}
}

// flush saves the copy, if it has changed or is due.
func (k *keeper) flush() error {
	if k.save == nil {
		return nil
	}
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	kept, contradicted := k.kept, k.contradicted
	k.mu.Unlock()
	if kept == nil {
		return nil
	}
	next := *kept
	if contradicted {
		next.Confirmed = time.Time{} // so that it is not trusted after a restart either
	}
	unchanged := k.saved.Keys != nil && next.Equal(k.saved.Copy)
	if unchanged && next.Confirmed.Sub(k.saved.Confirmed).Abs() < resaveAfter {
		return nil
	}
	if err := k.save(next); err != nil {
		return fmt.Errorf("saving the copy of the ledger: %w", err)
	}
	k.saved = next
	return nil
}

// mendLedger commits what the keeper asks for, and reports whether there was anything.
func (c *Call) mendLedger(ctx context.Context, state *planner.State) (bool, error) {
	plan, err := c.keeper.mend(state, c.cfg.Owner)
	if err != nil || !plan.Writes() {
		return false, err
	}
	if err := c.write(ctx, plan); err != nil {
		return false, err
	}
	outcome := plan.Outcome()
	if state.Vanished() {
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
