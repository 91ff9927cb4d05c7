package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// elsewhere calls enter and then f on a thread that ends afterwards, so that
// no other goroutine ever runs in the namespaces that they join.
func elsewhere(enter, f func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. While it is held, the next try gets another.
			defer runtime.UnlockOSThread()
			done <- <-elsewhere(enter, f)
			return
		}
		err := enter()
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return done
}

// unshare gives the calling thread a new namespace of one kind.
func unshare(kind int) error {
	if err := unix.Unshare(kind); err != nil {
		return fmt.Errorf("%w: making a namespace: %w", errNotAllowed, err)
	}
	return nil
}

func newNetwork() (handle *os.File, err error) {
	err = <-elsewhere(func() error { return unshare(unix.CLONE_NEWNET) }, func() (err error) {
		handle, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return handle, err
}

func joinNetwork(handle *os.File) error {
	return os.NewSyscallError("setns", unix.Setns(int(handle.Fd()), unix.CLONE_NEWNET))
}

// computeChecksums does what ethtool -K name tx off does. A veth leaves
// checksums to hardware, and Open vSwitch in user space passes them on unfilled.
func computeChecksums(name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	type ethtoolValue struct{ command, value uint32 }
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data *ethtoolValue
		_    [20]byte
	}{data: &ethtoolValue{command: unix.ETHTOOL_STXCSUM, value: 0}}
	copy(request.name[:], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}

// confine gives the calling thread mounts of its own. In them the file groups
// stands for /etc/group, the folder pam for /etc/pam.d, and the folders where
// daemons keep state are read-only, except for dir.
func confine(dir, groups, pam string) error {
	if err := unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	// Until this succeeds, a mount would show on the machine too.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("%w: making mounts private: %w", errNotAllowed, err)
	}
	bind := func(from, to string) error { return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") }
	if err := errors.Join(bind(groups, "/etc/group"), bind(pam, "/etc/pam.d"), bind(dir, dir)); err != nil {
		return os.NewSyscallError("mount", err)
	}
	for _, state := range []string{"/run", "/var/lib", "/var/tmp"} {
		err := bind(state, state)
		if err == nil {
			err = unix.Mount("", state, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("making %s read-only: %w", state, err)
		}
	}
	return nil
}

// replaceRun puts the folder dir in the place of /run, for a thread that is
// confined. mgmtd keeps its sockets there, and zebra takes each name in /run/netns
// for a VRF.
func replaceRun(dir string, names map[string]*Namespace) error {
	err := errors.Join(os.MkdirAll(filepath.Join(dir, "frr"), 0o700), os.MkdirAll(filepath.Join(dir, "netns"), 0o700))
	for name, ns := range names {
		file := filepath.Join(dir, "netns", name)
		err = errors.Join(err, os.WriteFile(file, nil, 0o600), unix.Mount(ns.Path(), file, "", unix.MS_BIND, ""))
	}
	if err := errors.Join(err, unix.Mount(dir, "/run", "", unix.MS_BIND|unix.MS_REC, "")); err != nil {
		return fmt.Errorf("replacing /run: %w", err)
	}
	return nil
}
