package lab

import (
	"net"
	"testing"
)

// Tap sees the Ethernet frames that pass an interface, and can send its own. The
// kernel holds the frames until they are asked for, up to some tens of megabytes.
// A bridge shows all that it forwards only while it is promiscuous.
type Tap struct{ socket packetSocket }

// Tap starts to keep the frames that pass an interface of n, until the test ends.
func (n *Namespace) Tap(t testing.TB, device string) *Tap {
	t.Helper()
	var tap Tap
	err := n.Do(func() error {
		link, err := net.InterfaceByName(device)
		if err == nil {
			tap.socket, err = openPacketSocket(link.Index)
		}
		return err
	})
	if err != nil {
		t.Fatalf("tapping %s: %v", device, err)
	}
	t.Cleanup(tap.socket.close)
	return &tap
}

// Frames returns the frames that have passed since the last call. It fails the
// test if there were too many to keep.
func (tap *Tap) Frames(t testing.TB) [][]byte {
	t.Helper()
	frames, err := tap.socket.drain()
	if err != nil {
		t.Fatalf("reading a tap: %v", err)
	}
	return frames
}

// Send sends a frame out of the interface.
func (tap *Tap) Send(t testing.TB, frame []byte) {
	t.Helper()
	if err := tap.socket.send(frame); err != nil {
		t.Fatalf("sending a frame: %v", err)
	}
}
