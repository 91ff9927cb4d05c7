//go:build !linux

package dataplane

import (
	"fmt"
	"net/netip"
	"time"
)

// This file lets a program that has the hop as an option build anywhere.

var errNotLinux = fmt.Errorf("%w: it needs Linux", ErrRefused)

type watchdog struct{}

func startWatchdog(time.Duration) (watchdog, error) { return watchdog{}, errNotLinux }
func (watchdog) feed()                              {}
func (watchdog) stop()                              {}

type links struct{}

func underlayMTU(Config) (int, error)        { return 0, errNotLinux }
func makeLinks(Config, int) (*links, error)  { return nil, errNotLinux }
func (*links) damage(int) error              { return errNotLinux }
func (*links) carrier() error                { return errNotLinux }
func (*links) blockChassis() error           { return errNotLinux }
func (*links) deliver(addresses) error       { return errNotLinux }
func (*links) announceInVRF(addresses) error { return errNotLinux }
func (*links) proxy(addresses) error         { return errNotLinux }
func (*links) routeBack(wayBack) error       { return errNotLinux }
func (*links) probe() netip.Addr             { return netip.Addr{} }
func (*links) checkVRF()                     {}
func (*links) close()                        {}
