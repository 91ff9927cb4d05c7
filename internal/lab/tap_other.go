//go:build !linux

package lab

// Only a namespace is tapped, and only Linux has those.

type packetSocket struct{}

func openPacketSocket(int) (packetSocket, error) { return packetSocket{}, errNotAllowed }
func (packetSocket) close()                      {}
func (packetSocket) send([]byte) error           { return errNotAllowed }
func (packetSocket) drain() ([][]byte, error)    { return nil, errNotAllowed }
