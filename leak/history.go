package leak

import (
	"net/netip"
	"time"
)

// Origin says since when a subnet has been leaked, and by whom. A leak keeps it when it
// moves, and when it resumes by itself. It is zero for a leak of a release that kept none.
type Origin struct {
	Since time.Time // in UTC, to the second, by the writer's clock
	By    string    // the actor: the name that the writer gave, which nothing verifies
}

// Change is one entry in a ledger's history.
type Change struct {
	Time  time.Time // in UTC, to the second, by the writer's clock
	Actor string    // the name that the writer gave, which nothing verifies
	Kind  ChangeKind

	// SubnetID and CIDR are zero for a change that is not about one leak.
	SubnetID string
	CIDR     netip.Prefix

	// Cause says why, and Detail what is now different. Both are for people, and their
	// wording may change. Detail may be empty, and is cut at [MaxNameLen] bytes.
	Cause, Detail string
}

// ChangeKind is what a [Change] did. A later release may add kinds.
type ChangeKind string

// The kinds of change.
const (
	ChangeLeaked    ChangeKind = "leaked"
	ChangeAltered   ChangeKind = "changed" // in its prefix, switch, router, gateway or delivery
	ChangeSuspended ChangeKind = "suspended"
	ChangeResumed   ChangeKind = "resumed"
	ChangeEnded     ChangeKind = "ended"
	ChangeSettings  ChangeKind = "settings"
	ChangeBase      ChangeKind = "base"
	ChangeRestored  ChangeKind = "restored" // the ledger, from a copy
)
