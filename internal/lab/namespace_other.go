//go:build !linux

package lab

import "os"

// Only Linux has namespaces.

func elsewhere(_, _ func() error) <-chan error {
	done := make(chan error, 1)
	done <- errNotAllowed
	return done
}

func newNetwork() (*os.File, error) { return nil, errNotAllowed }
func joinNetwork(*os.File) error    { return errNotAllowed }
func computeChecksums(string) error { return errNotAllowed }
func confine(_, _, _ string) error  { return errNotAllowed }

func replaceRun(string, map[string]*Namespace) error { return errNotAllowed }
