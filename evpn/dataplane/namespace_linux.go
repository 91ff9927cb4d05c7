package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// namespace is an open network namespace, and a netlink socket in it.
type namespace struct {
	*netlink.Handle
	file netns.NsHandle
}

// openNamespace opens the namespace that open returns. That may move the thread that calls it.
func openNamespace(open func() (netns.NsHandle, error)) (*namespace, error) {
	n := &namespace{file: netns.None()}
	err := onSpareThread(func() (err error) {
		if n.file, err = open(); err != nil {
			return err
		}
		if err = netns.Set(n.file); err == nil {
			n.Handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		}
		if err != nil {
			n.file.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *namespace) close() {
	if n != nil {
		n.Close()
		n.file.Close()
	}
}

// onSpareThread calls f on a thread that f may move to another namespace. No other goroutine runs on it meanwhile.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			defer home.Close()
			err = f()
		}
		if netns.Set(home) == nil { // otherwise the thread stays locked, and ends with this goroutine
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// sysctl writes settings such as "ipv4/ip_forward=1". It passes over IPv6's on a kernel that has none.
func (n *namespace) sysctl(settings ...string) error {
	return onSpareThread(func() error {
		if err := netns.Set(n.file); err != nil {
			return err
		}
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
			if noIPv6 := errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(name, "ipv6/"); err != nil && !noIPv6 {
				return err
			}
		}
		return nil
	})
}

// raise brings up the link of this name, and returns it.
func (n *namespace) raise(name string) (netlink.Link, error) {
	link, err := n.LinkByName(name)
	if err == nil {
		err = n.LinkSetUp(link)
	}
	if err != nil {
		return nil, fmt.Errorf("interface %s: %w", name, err)
	}
	return link, nil
}
