package manifest

import (
	"context"
	"errors"
	"fmt"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Outcome is what applying a file did.
type Outcome struct {
	lifecycle.Result
	// Refusals are the entries that cannot be applied, in the order of their lines.
	// They may be set along with an error.
	Refusals []Refusal
}

const partialRemedy = "pass --partial to apply the rest"

// Apply makes the settings and leaks those of the file, in one transaction: all or
// nothing. m must have the cloud's owner.
func (f File) Apply(ctx context.Context, m *lifecycle.Manager, c Cloud) (Outcome, error) {
	r := f.Resolve(c)
	if n := len(r.Refusals); n > 0 {
		return Outcome{Refusals: r.Refusals},
			fmt.Errorf("%w: %d of the file's %d leaks cannot be applied, so nothing was written; %s", leak.ErrInvalid, n, len(f.Leaks), partialRemedy)
	}
	result, err := f.applyAll(ctx, m, r.Subnets)
	for r.Reroute(err) {
		result, err = f.applyAll(ctx, m, r.Subnets)
	}
	switch {
	case r.refused(err) != nil:
		return Outcome{}, fmt.Errorf("%w; or %s", f.blameSettings(r.Locate(err)), partialRemedy)
	case err != nil:
		return Outcome{}, f.blameSettings(err)
	}
	result.Warnings = append(r.Warnings, result.Warnings...)
	return Outcome{Result: result}, nil
}

func (f File) applyAll(ctx context.Context, m *lifecycle.Manager, subnets []leak.Subnet) (lifecycle.Result, error) {
	manner := engine.FromDatabase
	if f.Base != nil {
		manner = engine.OfBase
	}
	result, _, err := engine.Of(m).Change(ctx, "Apply", manner, engine.Fixed(engine.Intent{Draft: func(d *planner.Draft) error { return f.draft(d, subnets) }}))
	return lifecycle.Result(result), err
}

// draft asks for these leaks, under the base and settings that the file has.
func (f File) draft(d *planner.Draft, subnets []leak.Subnet) error {
	if f.Settings == nil {
		return d.ApplyWithBase(f.Base, nil, subnets)
	}
	return d.ApplyWithBase(f.Base, func(s *leak.Settings) { *s = f.Settings.Clone() }, subnets)
}

// blameSettings drops the cause of a refusal whose usual remedy is to change the
// stored settings. That would not help, since the file replaces them.
func (f File) blameSettings(err error) error {
	if f.Settings != nil && (errors.Is(err, leak.ErrNoProvider) || errors.Is(err, leak.ErrOldOVN)) {
		return fmt.Errorf("%w: %s (the file's settings are the ones that count)", leak.ErrNotReady, err.Error())
	}
	return err
}
