package manifest

import (
	"errors"
	"fmt"

	"github.com/ovnleak/ovnleak/leak"
)

// The causes of refusal that only a file can have. Admission has the others.
var (
	errUnknownSubnet = &causeError{"UnknownSubnet", leak.ErrBadInput}
	errSubnetDiffers = &causeError{"SubnetDiffers", leak.ErrBadInput}
	errOtherOwner    = &causeError{string(otherOwner), leak.ErrBadInput}
	errNoLedger      = &causeError{"NoLedger", leak.ErrNotReady}
)

// causeError is a cause that has its own word for [leak.Reason].
type causeError struct {
	reason string
	class  error
}

func (e *causeError) Error() string  { return e.reason }
func (e *causeError) Reason() string { return e.reason }
func (e *causeError) Unwrap() error  { return e.class }

// Refusal is an entry that cannot be applied.
type Refusal struct {
	Line   int
	Subnet string
	Err    error
}

func (r Refusal) String() string { return fmt.Sprintf("line %d: %v", r.Line, r.Err) }

// Why returns one word for the cause, what is wrong, and what to do about it.
func (r Refusal) Why() (reason, problem, remedy string) {
	if refusal := (*leak.Error)(nil); errors.As(r.Err, &refusal) {
		return leak.Reason(r.Err), refusal.Problem, refusal.Remedy
	}
	return leak.Reason(r.Err), r.Err.Error(), ""
}
