package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// newTerminal returns the end of a pseudo-terminal that a program has, and what it shows.
func newTerminal(t *testing.T) (terminal *os.File, screen *bufio.Reader) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { master.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return terminal, bufio.NewReader(master)
}

func TestASlowCommandShowsProgressAndErasesIt(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(lab.SocketDir(t), "silent.sock")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	defer listener.Close()
	terminal, screen := newTerminal(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		defer terminal.Close()
		run(ctx, []string{"export", "--nb", "unix:" + socket}, nil, io.Discard, terminal)
	}()

	shown, err := screen.ReadString(')')
	require.NoError(t, err, shown)
	assert.Regexp(t, `^\rovnleak: connecting \(\d+s\)$`, shown)
	interrupt()
	shown, err = screen.ReadString('\n')
	require.NoError(t, err, shown)
	assert.Regexp(t, `\r +\rovnleak: .*canceled\r\n$`, shown)
}
