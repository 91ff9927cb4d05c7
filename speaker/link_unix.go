//go:build unix

package speaker

import (
	"errors"
	"net"
	"syscall"
)

// sendWithFullHopLimit gives multicast packets the hop limit 255. A router ignores
// router discovery that has any other.
func sendWithFullHopLimit(conn *net.IPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var refused error
	err = raw.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_IPV6, syscall.IPV6_MULTICAST_HOPS, maxTTL)
	})
	return errors.Join(err, refused)
}
