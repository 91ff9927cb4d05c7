package dataplane

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// watchdog is a kernel timer that sends this process SIGKILL unless it is fed in time. It needs
// no thread of ours, so it also ends a process that is stopped or deadlocked. FRR would
// otherwise announce a hung agent's routes for ever. The zero value does nothing.
type watchdog struct {
	timer    int32
	patience time.Duration
}

func startWatchdog(patience time.Duration) (watchdog, error) {
	if patience == 0 {
		return watchdog{}, nil
	}
	event := struct { // struct sigevent, whose zero way to notify is by a signal
		_      uintptr
		signal int32
		_      [60]byte
	}{signal: int32(unix.SIGKILL)}
	w := watchdog{patience: patience}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&w.timer)))
	if errno != 0 {
		return watchdog{}, os.NewSyscallError("timer_create", errno)
	}
	w.set(patience + ovsWithin) // the first pass comes after the first look at the port
	return w, nil
}

func (w watchdog) feed() { w.set(w.patience) }

func (w watchdog) set(after time.Duration) {
	if w.patience != 0 {
		once := unix.ItimerSpec{Value: unix.NsecToTimespec(after.Nanoseconds())}
		_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(w.timer), 0, uintptr(unsafe.Pointer(&once)), 0, 0, 0) // it fails only for a bad timer
	}
}

func (w watchdog) stop() {
	if w.patience != 0 {
		_, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(w.timer), 0, 0)
	}
}
