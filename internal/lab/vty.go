package lab

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// vty runs commands in one session with bgpd, and returns the last one's output.
// It stands in for vtysh, which needs root: see [FRR.Shell].
func (f *FRR) vty(commands ...string) (out string, err error) {
	conn, err := net.Dial("unix", f.box.path("bgpd.vty"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	replies := bufio.NewReader(conn)
	for _, command := range append([]string{"enable"}, commands...) {
		if out, err = exchange(conn, replies, command); err != nil {
			return "", fmt.Errorf("%q: %w", command, err)
		}
	}
	return out, nil
}

// exchange sends a command, which ends in a zero byte, and reads its reply,
// which ends in three and a status.
func exchange(w io.Writer, r *bufio.Reader, command string) (string, error) {
	if _, err := io.WriteString(w, command+"\x00"); err != nil {
		return "", err
	}
	out, err := r.ReadString(0)
	if err != nil {
		return "", err
	}
	out = strings.TrimSuffix(out, "\x00")
	var end [3]byte
	if _, err := io.ReadFull(r, end[:]); err != nil {
		return "", err
	}
	if status := end[2]; status != 0 {
		return "", fmt.Errorf("status %d: %s", status, strings.TrimSpace(out))
	}
	return out, nil
}
