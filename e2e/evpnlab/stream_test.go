package evpnlab_test

import (
	"cmp"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
)

// connect opens a flow's connection to a host, and returns both ends of it. They
// are closed when the test ends.
func connect(t testing.TB, f flow, to *packetlab.Host) (client, server net.Conn) {
	t.Helper()
	var listener *net.TCPListener
	require.NoError(t, to.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: f.want.To.AsSlice()})
		return err
	}))
	defer listener.Close()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()

	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: f.from.AsSlice()}, Timeout: patience}
	require.NoError(t, f.host.Do(func() (err error) {
		client, err = dialer.Dial("tcp", netip.AddrPortFrom(f.to, port).String())
		return err
	}))
	t.Cleanup(func() { client.Close() })
	require.NoError(t, listener.SetDeadline(time.Now().Add(patience)))
	server, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return client, server
}

// transfer sends size bytes from one end of a connection, and returns once the
// other has read them all.
func transfer(from, to net.Conn, size int) error {
	deadline := time.Now().Add(patience)
	if err := cmp.Or(from.SetWriteDeadline(deadline), to.SetReadDeadline(deadline)); err != nil {
		return err
	}
	read := make(chan error, 1)
	go func() {
		_, err := io.CopyN(io.Discard, to, int64(size))
		read <- err
	}()
	_, err := from.Write(make([]byte, size))
	if err != nil {
		to.Close() // nothing more will come
	}
	return cmp.Or(err, <-read)
}
