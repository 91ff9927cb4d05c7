//go:build !unix

package speaker

import (
	"errors"
	"net"
)

func sendWithFullHopLimit(*net.IPConn) error { return errors.ErrUnsupported }
