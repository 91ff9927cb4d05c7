package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovsclient"
)

const (
	exitDone = iota
	exitFailed
	exitUsage
	exitRefused
	exitConflict
	exitPartial
)

// errPartial ends a command that did its work, and left some of the request out.
var errPartial = errors.New("done in part")

// usageError is a mistake in the command line.
type usageError struct{ error }

func (e *usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return &usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	var usage *usageError
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errPartial):
		return exitPartial
	case errors.As(err, &usage), errors.Is(err, ovsclient.ErrOptions):
		return exitUsage
	case errors.Is(err, leak.ErrConflict):
		return exitConflict
	case errors.Is(err, leak.ErrInvalid), errors.Is(err, leak.ErrNotReady),
		errors.Is(err, neutron.ErrNotFound), errors.Is(err, neutron.ErrAmbiguous):
		return exitRefused
	}
	return exitFailed
}

// report prints the error that ended a command. A command to paste gets a line
// of its own. A usage error names the variables that gave flags, since the mistake
// may be in one of them.
func report(w io.Writer, commandPath string, fromEnvironment []string, err error) {
	message, advice := err.Error(), ""
	if e := (*remedyError)(nil); errors.As(err, &e) {
		message, advice = strings.Replace(message, e.Error(), e.refusal.Error(), 1), e.String()+"\n"
	} else if exitCode(err) == exitUsage {
		advice = fmt.Sprintf("See '%s --help'.\n", commandPath)
		if len(fromEnvironment) > 0 {
			advice = fmt.Sprintf("It took %s.\n%s", strings.Join(fromEnvironment, ", "), advice)
		}
	}
	fmt.Fprintf(w, "ovnleak: %s\n%s", safe(message), advice)
}
