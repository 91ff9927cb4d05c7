package lab

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// Namespace is a network namespace. It has no name in the system: only a file
// descriptor holds it, so it ends with the test, or with the test's process.
// Its methods are safe for concurrent use, and fail the test on any error.
type Namespace struct {
	handle *os.File
	box    *sandbox
}

// A new namespace copies some of the machine's settings, so these are spelt out.
var namespaceSettings = map[string]string{
	"ipv4/ip_forward":             "0",
	"ipv4/icmp_echo_ignore_all":   "0",
	"ipv4/conf/all/rp_filter":     "0",
	"ipv4/conf/default/rp_filter": "0",
	// Open vSwitch in user space shares its interfaces with the kernel, which
	// must not answer on them for a bridge's address.
	"ipv4/conf/all/arp_ignore": "1",
	// A killed daemon's connections keep the namespace alive until they give up.
	"ipv4/tcp_orphan_retries": "1",
	// An address is usable at once.
	"ipv6/conf/all/accept_dad":     "0",
	"ipv6/conf/default/accept_dad": "0",
}

// NewNamespace returns a namespace that has only a loopback interface. Without
// the privilege it skips the test, or fails it when $CI is set.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	handle, err := newNetwork()
	need(t, err)
	t.Cleanup(func() { handle.Close() })
	n := &Namespace{handle: handle}
	n.box = n.newSandbox(t)
	err = n.Do(func() (err error) {
		for name, value := range namespaceSettings {
			err = errors.Join(err, os.WriteFile("/proc/sys/net/"+name, []byte(value), 0))
		}
		return err
	})
	if err != nil {
		need(t, fmt.Errorf("%w: %w", errNotAllowed, err))
	}
	n.IP(t, "link set lo up")
	return n
}

// newSandbox returns a sandbox whose processes run in n.
func (n *Namespace) newSandbox(t testing.TB) *sandbox {
	t.Helper()
	box := newSandbox(t)
	box.enter = n.enter
	return box
}

func (n *Namespace) enter() error { return joinNetwork(n.handle) }

// Do calls f inside n. A socket that f opens stays there, whoever uses it.
// Goroutines that f starts are outside, so it must dial addresses, not names.
func (n *Namespace) Do(f func() error) error { return <-elsewhere(n.enter, f) }

// IP runs ip inside n, with arguments that are formatted as by [fmt.Sprintf]
// and split at spaces. It returns the output.
func (n *Namespace) IP(t testing.TB, format string, args ...any) string {
	t.Helper()
	return n.box.run(t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
}

// Daemon starts a program inside n, by its absolute path. It is killed when the test ends.
func (n *Namespace) Daemon(t testing.TB, name, path string, args ...string) *Process {
	t.Helper()
	return n.box.start(t, name, path, args...)
}

// Path returns a file by which another process can open n while the test runs.
func (n *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.handle.Fd()) }

// AddAddress gives an interface an address, such as "192.0.2.1/24", which a
// socket can bind at once.
func (n *Namespace) AddAddress(t testing.TB, device, address string) {
	t.Helper()
	if strings.Contains(address, ":") {
		address += " nodad" // otherwise it is tentative for a moment, even with detection off
	}
	n.IP(t, "address add %s dev %s", address, device)
}

// Sysctl sets one of the namespace's files under /proc/sys/net, such as
// "ipv4/ip_forward".
func (n *Namespace) Sysctl(t testing.TB, name, value string) {
	t.Helper()
	if err := n.Do(func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }); err != nil {
		t.Fatal(err)
	}
}

// Connect runs a cable from a new interface of n to one of peer. Both are up.
func (n *Namespace) Connect(t testing.TB, name string, peer *Namespace, peerName string) {
	t.Helper()
	n.IP(t, "link add %s type veth peer name %s netns %s", name, peerName, peer.Path())
	n.raise(t, name)
	peer.raise(t, peerName)
}

func (n *Namespace) raise(t testing.TB, name string) {
	t.Helper()
	if err := n.Do(func() error { return computeChecksums(name) }); err != nil {
		t.Fatalf("turning off checksum offload on %s: %v", name, err)
	}
	n.IP(t, "link set %s up", name)
}
