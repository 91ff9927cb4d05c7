package leak_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/leak"
)

// Hosts put reasons in metrics and map classes to HTTP statuses, so neither may change.
var causes = []struct {
	err, class error
	reason     string
}{
	{leak.ErrBadInput, leak.ErrInvalid, "BadInput"},
	{leak.ErrBadPrefix, leak.ErrInvalid, "BadPrefix"},
	{leak.ErrNotGeneve, leak.ErrInvalid, "NotGeneve"},
	{leak.ErrNoRouter, leak.ErrInvalid, "NoRouter"},
	{leak.ErrNoGateway, leak.ErrInvalid, "NoGateway"},
	{leak.ErrPartialNetwork, leak.ErrInvalid, "PartialNetwork"},
	{leak.ErrOverlap, leak.ErrConflict, "Overlap"},
	{leak.ErrNameTaken, leak.ErrConflict, "NameTaken"},
	{leak.ErrStallsNorthd, leak.ErrConflict, "StallsNorthd"},
	{leak.ErrDefaultRoute, leak.ErrConflict, "DefaultRoute"},
	{leak.ErrNoBGPRouter, leak.ErrNotReady, "NoBGPRouter"},
	{leak.ErrNoDynamicRouting, leak.ErrNotReady, "NoDynamicRouting"},
	{leak.ErrNoProvider, leak.ErrNotReady, "NoProvider"},
	{leak.ErrNoSwitch, leak.ErrNotReady, "NoSwitch"},
	{leak.ErrAmbiguous, leak.ErrNotReady, "Ambiguous"},
	{leak.ErrOldOVN, leak.ErrNotReady, "OldOVN"},
	{leak.ErrTooManyPorts, leak.ErrNotReady, "TooManyPorts"},
	{leak.ErrLedgerLost, leak.ErrNotReady, "LedgerLost"},
	{leak.ErrLedgerDamaged, leak.ErrNotReady, "LedgerDamaged"},
	{leak.ErrLedgerVersion, leak.ErrNotReady, "LedgerVersion"},
}

func TestEveryCauseHasOneClassAndAReason(t *testing.T) {
	for _, c := range causes {
		err := fmt.Errorf("wrapped: %w", &leak.Error{Cause: c.err})
		assert.Equal(t, c.reason, leak.Reason(err))
		for _, class := range []error{leak.ErrInvalid, leak.ErrConflict, leak.ErrNotReady} {
			assert.Equal(t, errors.Is(c.class, class), errors.Is(err, class), "is %s of class %q?", c.reason, class)
		}
	}
}

func TestReasonOfWhatIsNoRefusal(t *testing.T) {
	for want, err := range map[string]error{
		"OK":       nil,
		"Timeout":  fmt.Errorf("reading: %w", context.DeadlineExceeded),
		"Canceled": context.Canceled,
		"Error":    errors.New("anything else"),
	} {
		assert.Equal(t, want, leak.Reason(err))
	}
}

func TestFindingString(t *testing.T) {
	assert.Equal(t, `critical NextHopTaken: subnet "s": text`,
		leak.Finding{Code: leak.NextHopTaken, Severity: leak.Critical, SubnetID: "s", Message: "text"}.String())
	assert.Equal(t, "info Orphan: text", leak.Finding{Code: leak.Orphan, Message: "text"}.String())
	assert.Equal(t, "Severity(-1)", leak.Severity(-1).String())
}
