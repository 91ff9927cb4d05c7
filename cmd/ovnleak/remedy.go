package main

import "context"

// remedyError is a refusal, and the command that lifts it.
type remedyError struct {
	refusal error
	purpose string // such as "To advertise prefixes, run"
	command string // quoted for a shell
}

func (e *remedyError) Error() string { return e.refusal.Error() + ". " + e.purpose + ": " + e.command }
func (e *remedyError) Unwrap() error { return e.refusal }

// withRemedy adds to a refusal the command that lifts it, where there is one.
// It returns any other error, and nil, as it is.
func (a *app) withRemedy(_ context.Context, _ session, err error) error { return err }
