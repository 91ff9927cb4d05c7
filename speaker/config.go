package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"
)

// Config is a speaker's identity and peers.
type Config struct {
	AS uint32
	// RouterID is an IPv4 address. The zero value means the lowest of this
	// host's, apart from loopback and link-local ones.
	RouterID netip.Addr
	Peers    []Peer
	// Listen is where to accept sessions from the peers. With the zero value
	// the speaker does not listen.
	Listen netip.AddrPort
	// EVPN makes sessions carry Type-5 routes in place of unicast ones.
	EVPN bool
	// Import, which needs EVPN, says which of the peers' routes to accept. Nil means none.
	Import *Import
	// GracefulRestart is how long peers should keep our routes after the
	// process ends: whole seconds, up to 4,095. Zero turns that off. FRR 10.3
	// keeps unicast routes only.
	GracefulRestart time.Duration
	// Attributes go with every route.
	Attributes Attributes
	// Logger hears of sessions that come and go, and each minute of those that are
	// not up. Nil discards that.
	Logger *slog.Logger
}

// Peer is a router to announce to.
type Peer struct {
	Address  netip.AddrPort // port 0 means 179
	AS       uint32
	Local    netip.Addr    // our end of the session; optional
	Password string        // for TCP MD5, up to 80 bytes; optional
	Multihop uint8         // the most hops to an external peer; zero means adjacent
	HoldTime time.Duration // whole seconds, from 3 to 65,535; zero means 90
	// BFD ends the session when an adjacent peer misses three packets, which
	// are 300 ms apart at best. It opens UDP port 3784 on every address, so no
	// other BFD daemon may run on the host. The packets' source is the kernel's
	// choice, whatever Local says. With an Address and TTLSecurity it also runs on
	// port 4784, since FRR then uses multihop BFD.
	//
	// FRR 10.3 restarts BFD as a new neighbour's first session comes up. That
	// ends the session once, for a few seconds.
	BFD bool
	// TTLSecurity is the most hops to a peer that guards the session as in RFC 5082:
	// both ends send with a TTL of 255, and drop what has come further. It takes the
	// place of Multihop. Zero turns it off.
	TTLSecurity uint8
	// Interface, in place of Address, names a point-to-point link whose far end is the
	// peer. That is unnumbered BGP: the session runs between IPv6 link-local addresses,
	// which each end learns from the other's router advertisements. The speaker sends
	// those, so it needs CAP_NET_RAW. Neither the link nor the peer need be there yet.
	Interface string
}

// name is what errors and logs call the peer. No two of a speaker's have the same.
func (p Peer) name() string { return cmp.Or(p.Interface, p.Address.Addr().String()) }

// PeerStatus is the state of a session.
type PeerStatus struct {
	Address     netip.AddrPort // for a peer on an interface, zero until it is found
	Interface   string         // as in [Peer]
	State       string         // as in RFC 4271, in lower case: "idle", "established" and so on
	Established bool
	Since       time.Time // when it last came up or went down; zero if it was never up
	BFDUp       bool      // a session can be established without it, and is then unprotected
}

const (
	bgpPort      = 179
	asTrans      = 23456 // stands in for a four-byte AS on old sessions (RFC 6793)
	maxPassword  = 80    // Linux's TCP_MD5SIG_MAXKEYLEN
	maxTTL       = 255
	maxInterface = 15 // Linux's IFNAMSIZ, less the final zero
	maxRestart   = 4095 * time.Second
	minHold      = 3 * time.Second
	maxHold      = 65535 * time.Second
)

// validate refuses what GoBGP would truncate, ignore or fail on only later.
func (c Config) validate() error {
	if err := validateAS(c.AS); err != nil {
		return err
	}
	switch {
	case c.RouterID.IsValid() && (!c.RouterID.Is4() || c.RouterID.IsUnspecified() || c.RouterID.IsMulticast()):
		return fmt.Errorf("router ID %v is not a unicast IPv4 address; give one, even for sessions over IPv6", c.RouterID)
	case c.Listen.IsValid() && c.Listen.Port() == 0:
		return fmt.Errorf("the address to listen on, %v, has no port; BGP's is %d", c.Listen.Addr(), bgpPort)
	case !wholeSeconds(c.GracefulRestart, time.Second, maxRestart):
		return fmt.Errorf("graceful restart time %v is not whole seconds up to %d", c.GracefulRestart, maxRestart/time.Second)
	case c.Import != nil && !c.EVPN:
		return errors.New("only Type-5 routes can be imported; set Config.EVPN")
	case len(c.Peers) == 0:
		return errors.New("there is no peer to announce to; give at least one")
	}
	if c.Attributes.LocalPreference != nil && len(c.externalPeers()) == len(c.Peers) {
		return fmt.Errorf("local preference reaches only peers in our own AS, %d, and there is none; use a MED or a community", c.AS)
	}
	seen := map[string]bool{}
	for _, p := range c.Peers {
		if err := p.validate(); err != nil {
			return fmt.Errorf("peer %v: %w", p.name(), err)
		}
		// GoBGP knows a peer by its address alone.
		if seen[p.name()] {
			return fmt.Errorf("peer %v is given twice; an address or an interface can have one session, whatever the port", p.name())
		}
		seen[p.name()] = true
	}
	for _, p := range c.Peers {
		if link := p.Address.Addr().Zone(); seen[link] {
			return fmt.Errorf("peer %v is on the link of peer %s; give it by its address or by its interface", p.name(), link)
		}
	}
	return nil
}

// externalPeers returns the names of the peers in other autonomous systems.
func (c Config) externalPeers() (names []string) {
	for _, p := range c.Peers {
		if p.AS != c.AS {
			names = append(names, p.name())
		}
	}
	return names
}

func (p Peer) validate() error {
	addr, unnumbered := p.Address.Addr(), p.Interface != ""
	distant := p.Multihop > 1 || p.TTLSecurity > 1
	switch {
	case unnumbered && (p.Address != netip.AddrPort{} || p.Local.IsValid()):
		return errors.New("a peer on an interface takes no address, local or remote; give one or the other")
	case len(p.Interface) > maxInterface || strings.ContainsAny(p.Interface, "/:% \t\n\x00"):
		return fmt.Errorf("an interface's name has at most %d bytes, and no space, slash, colon or percent sign", maxInterface)
	case isAddress(p.Interface):
		return errors.New("that is an address, and not an interface's name; give it as the peer's address")
	case addr.Is6() && addr.IsLinkLocalUnicast() && addr.Zone() == "":
		return errors.New("a link-local address needs its interface, as in fe80::1%eth1; or give only the interface")
	case unnumbered && distant:
		return errors.New("a peer on an interface is adjacent; allow it one hop")
	case !unnumbered && (!addr.IsValid() || addr.IsUnspecified() || addr.IsMulticast() || addr.Is4In6()):
		return errors.New("give a unicast IPv4 or IPv6 address, or an interface")
	case p.Local.IsValid() && p.Local.BitLen() != addr.BitLen():
		return fmt.Errorf("local address %v is not of the peer's family", p.Local)
	case p.Multihop > 0 && p.TTLSecurity > 0:
		return errors.New("TTL security has its own count of hops; turn off multihop")
	case len(p.Password) > maxPassword:
		return fmt.Errorf("the password is too long; TCP MD5 takes up to %d bytes", maxPassword)
	case !wholeSeconds(p.HoldTime, minHold, maxHold):
		return fmt.Errorf("hold time %v is not whole seconds from %d to %d", p.HoldTime, minHold/time.Second, maxHold/time.Second)
	case p.BFD && distant: // multihop BFD must come from the session's address, and GoBGP cannot set the source
		return errors.New("BFD works only with an adjacent peer; turn off BFD, or allow one hop")
	}
	return validateAS(p.AS)
}

func validateAS(as uint32) error {
	if as == 0 || as == asTrans {
		return fmt.Errorf("AS %d is reserved; give the AS number", as)
	}
	return nil
}

// wholeSeconds reports whether d is zero, or whole seconds within the bounds.
func wholeSeconds(d, least, most time.Duration) bool {
	return d == 0 || d%time.Second == 0 && least <= d && d <= most
}

// hostRouterID takes the lowest address, so that a restart finds the same one.
func hostRouterID() (id netip.Addr, err error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return id, fmt.Errorf("look for a router ID among this host's addresses: %w", err)
	}
	for _, a := range addrs {
		prefix, err := netip.ParsePrefix(a.String())
		if addr := prefix.Addr(); err == nil && addr.Is4() && addr.IsGlobalUnicast() && (!id.IsValid() || addr.Less(id)) {
			id = addr
		}
	}
	if !id.IsValid() {
		return id, errors.New("this host has no IPv4 address to use as the router ID; give a router ID, which need not be reachable")
	}
	return id, nil
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}
