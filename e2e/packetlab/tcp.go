package packetlab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// TCPPort is where every [Host] listens.
const TCPPort = 7

// payload crosses every connection both ways. A handshake alone proves too
// little: OVN can translate the data of a connection whose handshake it did not.
// It fills two packets, so it also needs the MTU to be right.
var payload = bytes.Repeat([]byte("ovnleak "), 256)

// Greeting is the far end's account of a TCP connection.
type Greeting struct {
	Host     string
	From, To netip.Addr
}

// answer is what a host sends once it has read the payload.
type answer struct {
	Greeting
	Echo []byte
}

// greet answers connections until the listener closes, and then ends those that
// are still open.
func (h *Host) greet(l net.Listener) {
	addr := func(a net.Addr) netip.Addr { return netip.MustParseAddrPort(a.String()).Addr() }
	var answering sync.WaitGroup
	defer answering.Wait()
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		answering.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(listening, func() { conn.Close() })()
			a := answer{Greeting{h.Name, addr(conn.RemoteAddr()), addr(conn.LocalAddr())}, make([]byte, len(payload))}
			if _, err := io.ReadFull(conn, a.Echo); err == nil {
				_ = json.NewEncoder(conn).Encode(a) // if this fails, so does the caller's read
			}
		})
	}
}

// Dial opens a TCP connection to another host, sends data, and returns that
// host's greeting once the data has come back. The whole exchange must take less
// than limit. It is safe for concurrent use.
func (h *Host) Dial(from, to netip.Addr, limit time.Duration) (Greeting, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Deadline: time.Now().Add(limit)}
	var conn *net.TCPConn
	err := h.Do(func() error {
		c, err := dialer.Dial("tcp", netip.AddrPortFrom(to, TCPPort).String())
		conn, _ = c.(*net.TCPConn)
		return err
	})
	if err != nil {
		return Greeting{}, err
	}
	defer conn.Close()

	// With no linger, a connection that failed stops sending when it is closed.
	err = errors.Join(conn.SetDeadline(dialer.Deadline), conn.SetLinger(0))
	if err == nil {
		_, err = conn.Write(payload)
	}
	var a answer
	if err == nil {
		err = json.NewDecoder(conn).Decode(&a)
	}
	if err == nil && !bytes.Equal(a.Echo, payload) {
		err = errors.New("other data came back")
	}
	if err != nil {
		return Greeting{}, fmt.Errorf("%w: %w", ErrAfterHandshake, err)
	}
	return a.Greeting, nil
}

// ErrAfterHandshake marks a connection that opened, and then carried no data.
var ErrAfterHandshake = errors.New("after the handshake")
