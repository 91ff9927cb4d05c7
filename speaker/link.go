package speaker

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"
)

// The messages of IPv6 router discovery (RFC 4861), by their first byte, and where they go.
const (
	routerSolicitation  = 133
	routerAdvertisement = 134

	advertisementSize = 16 // without options
)

var allNodes, allRouters = net.IPv6linklocalallnodes, net.IPv6linklocalallrouters

// linkEnd is our end of a link. A session lasts only while none of it changes.
type linkEnd struct {
	index int
	mac   string     // its bytes
	addr  netip.Addr // link-local, with the interface's name as its zone
}

// findLinkEnd fails unless the interface can carry a session now. Of several
// link-local addresses it keeps the one in use, if any, or else takes the first.
func findLinkEnd(name string, inUse netip.Addr) (linkEnd, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return linkEnd{}, err
	}
	if link.Flags&net.FlagRunning == 0 {
		return linkEnd{}, errors.New("the interface is down, or has no carrier")
	}
	addrs, err := link.Addrs()
	if err != nil {
		return linkEnd{}, err
	}
	var usable []netip.Addr
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Is6() && prefix.Addr().IsLinkLocalUnicast() {
			usable = append(usable, prefix.Addr().WithZone(name))
		}
	}
	if len(usable) == 0 {
		return linkEnd{}, errors.New("the interface has no IPv6 link-local address; turn IPv6 on for it")
	}
	if !slices.Contains(usable, inUse) {
		inUse = usable[0]
	}
	return linkEnd{link.Index, string(link.HardwareAddr), inUse}, nil
}

// discovery sends and hears router discovery on one link.
type discovery struct {
	*net.IPConn
	end linkEnd
}

func openDiscovery(end linkEnd) (discovery, error) {
	// Package net remembers the index of an interface's name for a minute, so GoBGP would dial
	// through an interface that has been replaced. Giving the zone as a number misses that cache,
	// which makes package net read the interfaces again.
	conn, err := net.ListenIP("ip6:58", &net.IPAddr{IP: end.addr.AsSlice(), Zone: strconv.Itoa(end.index)})
	if err != nil {
		return discovery{}, err
	}
	if err := sendWithFullHopLimit(conn); err != nil {
		return discovery{}, errors.Join(err, conn.Close())
	}
	return discovery{conn, end}, nil
}

// checkDiscovery fails if this process could never open a [discovery].
func checkDiscovery() error {
	conn, err := net.ListenIP("ip6:58", nil)
	if err == nil {
		err = errors.Join(sendWithFullHopLimit(conn), conn.Close())
	}
	if err != nil {
		return fmt.Errorf("a peer on an interface needs a raw IPv6 socket; grant CAP_NET_RAW, or give the peer's address: %w", err)
	}
	return nil
}

// advertise tells the neighbour our address. Every field is zero, the router's
// lifetime too, so the neighbour takes no route or setting from it.
func (d discovery) advertise() error {
	message := make([]byte, advertisementSize)
	message[0] = routerAdvertisement
	if len(d.end.mac) == 6 {
		const sourceMAC, eightBytes = 1, 1
		message = append(append(message, sourceMAC, eightBytes), d.end.mac...)
	}
	_, err := d.WriteToIP(message, &net.IPAddr{IP: allNodes})
	return err
}

// solicit asks the neighbour to advertise itself now.
func (d discovery) solicit() error {
	_, err := d.WriteToIP([]byte{routerSolicitation, 7: 0}, &net.IPAddr{IP: allRouters})
	return err
}

// listen calls heard with the sender of each advertisement until the deadline. No
// router forwards a packet from a link-local address, so each sender is on the link.
func (d discovery) listen(deadline time.Time, heard func(netip.Addr)) error {
	if err := d.SetReadDeadline(deadline); err != nil {
		return err
	}
	message := make([]byte, advertisementSize)
	for {
		n, from, err := d.ReadFromIP(message)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
		sender, _ := netip.AddrFromSlice(from.IP)
		sender = sender.WithZone(d.end.addr.Zone())
		if n == advertisementSize && message[0] == routerAdvertisement && sender.IsLinkLocalUnicast() && sender != d.end.addr {
			heard(sender)
		}
	}
}
