package dataplane

import (
	"fmt"
	"net"
)

// claim keeps other agents on this chassis from what two cannot share, until release is called. Two agents
// of one VNI would fight over its port. Two gateways of one provider network would each get a copy of
// every frame, and send the other's traffic into their own VNI.
//
// A claim is an abstract unix socket, since that ends with its process and needs no writable folder.
func (c Config) claim() (release func(), err error) {
	things := []string{fmt.Sprint("VNI ", c.Agent.Template.VNI)}
	if !c.InboundOnly {
		things = append(things, fmt.Sprintf("VLAN %d of bridge %s", c.VLAN, c.Bridge))
	}
	var held []net.Listener
	release = func() {
		for _, socket := range held {
			_ = socket.Close() // nothing was written
		}
	}
	for _, thing := range things {
		socket, err := net.Listen("unix", "@ovnleak evpn "+thing)
		if err != nil {
			release()
			return nil, fmt.Errorf("%w: only one agent on a chassis may serve %s; stop the other: %w", ErrRefused, thing, err)
		}
		held = append(held, socket)
	}
	return release, nil
}
