package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// packetSocket is the descriptor of an AF_PACKET socket that never blocks.
type packetSocket int

func openPacketSocket(index int) (packetSocket, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: index}))
	if err != nil {
		unix.Close(fd)
	}
	return packetSocket(fd), err
}

func (s packetSocket) close() { unix.Close(int(s)) }

func (s packetSocket) send(frame []byte) error {
	_, err := unix.Write(int(s), frame)
	return err
}

func (s packetSocket) drain() (frames [][]byte, err error) {
	buffer := make([]byte, 1<<16)
	for {
		n, err := unix.Read(int(s), buffer)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if err != nil {
			return nil, err
		}
		frames = append(frames, bytes.Clone(buffer[:n]))
	}
	stats, err := unix.GetsockoptTpacketStats(int(s), unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err == nil && stats.Drops > 0 {
		err = fmt.Errorf("%d frames did not fit", stats.Drops)
	}
	return frames, err
}
