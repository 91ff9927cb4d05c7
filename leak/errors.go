package leak

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
)

// The classes of refusal. Every refusal matches exactly one under [errors.Is].
var (
	// ErrInvalid means that the request itself is wrong: HTTP 400.
	ErrInvalid = errors.New("invalid request")
	// ErrConflict means that something else is in the way: HTTP 409.
	ErrConflict = errors.New("conflict")
	// ErrNotReady means that the cloud is not set up for it: HTTP 503.
	ErrNotReady = errors.New("not ready")
)

// The causes of refusal. Every refusal matches exactly one under [errors.Is],
// and a cause matches its class.
var (
	ErrBadInput       error = &cause{ErrInvalid, "BadInput", "a field is empty or malformed"}
	ErrBadPrefix      error = &cause{ErrInvalid, "BadPrefix", "the prefix cannot be a tenant subnet"}
	ErrNotGeneve      error = &cause{ErrInvalid, "NotGeneve", "the network is not a geneve network"}
	ErrNoRouter       error = &cause{ErrInvalid, "NoRouter", "the subnet is attached to no router"}
	ErrNoGateway      error = &cause{ErrInvalid, "NoGateway", "the router has no gateway address of the subnet's family"}
	ErrPartialNetwork error = &cause{ErrInvalid, "PartialNetwork", "the leak would advertise unleaked subnets"}

	ErrOverlap   error = &cause{ErrConflict, "Overlap", "the prefix overlaps another"}
	ErrNameTaken error = &cause{ErrConflict, "NameTaken", "someone else's row has the name of one of ours"}

	ErrAddressTaken error = &cause{ErrConflict, "AddressTaken", "someone else has an address that the BGP router would take"}
	ErrInUse        error = &cause{ErrConflict, "InUse", "something still depends on what would be removed"}

	ErrStallsNorthd error = &cause{ErrConflict, "StallsNorthd", "OVN would advertise a route twice, which stops northd for the whole cloud"}
	ErrDefaultRoute error = &cause{ErrConflict, "DefaultRoute", "OVN would advertise someone else's default route with the leaks"}

	ErrNoBGPRouter      error = &cause{ErrNotReady, "NoBGPRouter", "the BGP router does not exist"}
	ErrNoDynamicRouting error = &cause{ErrNotReady, "NoDynamicRouting", "the BGP router advertises nothing"}
	ErrNoProvider       error = &cause{ErrNotReady, "NoProvider", "no port of the BGP router reaches the next hop"}
	ErrNoSwitch         error = &cause{ErrNotReady, "NoSwitch", "the logical switch does not exist"}
	ErrAmbiguous        error = &cause{ErrNotReady, "Ambiguous", "several rows fit where one is needed"}
	ErrOldOVN           error = &cause{ErrNotReady, "OldOVN", "OVN is too old for the advertise mode"}
	ErrTooManyPorts     error = &cause{ErrNotReady, "TooManyPorts", "the BGP router has no room for another link"}
	ErrLedgerLost       error = &cause{ErrNotReady, "LedgerLost", "the ledger is gone while its routes remain"}
	ErrLedgerDamaged    error = &cause{ErrNotReady, "LedgerDamaged", "part of the ledger cannot be read"}
	ErrLedgerVersion    error = &cause{ErrNotReady, "LedgerVersion", "the ledger has an unknown format version"}
)

type cause struct {
	class        error
	reason, text string
}

func (c *cause) Error() string  { return c.text }
func (c *cause) Unwrap() error  { return c.class }
func (c *cause) Reason() string { return c.reason }

// Reason returns a CamelCase word for err, fit for a Kubernetes condition or a
// metric label. For a refusal it is the name of the cause without "Err", such
// as "Overlap". Otherwise it is what the error's own Reason method returns, or
// "Timeout", "Canceled" or "Error". For nil it is "OK".
func Reason(err error) string {
	var named interface{ Reason() string }
	switch {
	case err == nil:
		return "OK"
	case errors.As(err, &named):
		return named.Reason()
	case errors.Is(err, context.DeadlineExceeded):
		return "Timeout"
	case errors.Is(err, context.Canceled):
		return "Canceled"
	}
	return "Error"
}

// Error is a refusal.
type Error struct {
	SubnetID string // empty when the refusal is not about one subnet
	Cause    error  // one of the causes above, or an [*OverlapError]
	Problem  string
	Remedy   string
}

func (e *Error) Error() string {
	if e.SubnetID == "" {
		return e.Problem + "; " + e.Remedy
	}
	return fmt.Sprintf("subnet %.255q: %s; %s", e.SubnetID, e.Problem, e.Remedy)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// OverlapKind says what a prefix overlaps.
type OverlapKind string

// What a prefix can overlap, and what [OverlapError.OtherID] then holds.
const (
	OverlapLeak      OverlapKind = "leak"      // the other subnet's ID
	OverlapReserved  OverlapKind = "reserved"  // the range, as text
	OverlapConnected OverlapKind = "connected" // the name of the BGP router's port
	OverlapRoute     OverlapKind = "route"     // the static route's ID
)

// OverlapError details an [ErrOverlap]. Get it with [errors.As].
type OverlapError struct {
	CIDR    netip.Prefix // the prefix that was refused
	Other   netip.Prefix
	Kind    OverlapKind
	OtherID string
}

func (e *OverlapError) Error() string {
	switch e.Kind {
	case OverlapReserved:
		return fmt.Sprintf("%v overlaps the reserved range %v", e.CIDR, e.Other)
	case OverlapConnected:
		return fmt.Sprintf("%v overlaps %v on the BGP router's port %q", e.CIDR, e.Other, e.OtherID)
	case OverlapRoute:
		return fmt.Sprintf("%v overlaps the BGP router's static route to %v (%s)", e.CIDR, e.Other, e.OtherID)
	default:
		return fmt.Sprintf("%v overlaps %v of leaked subnet %q", e.CIDR, e.Other, e.OtherID)
	}
}

// Unwrap returns [ErrOverlap].
func (e *OverlapError) Unwrap() error { return ErrOverlap }

func (e *OverlapError) refuse(subnetID string) *Error {
	remedy := map[OverlapKind]string{
		OverlapLeak:      "stop leaking that subnet",
		OverlapReserved:  "take that range out of the settings",
		OverlapConnected: "renumber that port",
		OverlapRoute:     "delete that route",
	}[e.Kind]
	return &Error{SubnetID: subnetID, Cause: e, Problem: e.Error(), Remedy: remedy + ", or use another range"}
}
