package dataplane

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/ovnleak/ovnleak/evpn"
)

// DefaultMaxRoutes is the default of [Config.MaxRoutes].
const DefaultMaxRoutes = 20_000

const (
	ethernetMTU   = 1500
	vxlanOverhead = 50   // the outer IPv4, UDP and VXLAN headers, and the inner Ethernet header
	leastMTU      = 1280 // IPv6 needs that much
	mostMTU       = 65535
	mostVLAN      = 4094
)

// Config describes one chassis's hop.
type Config struct {
	// Agent says what to announce. Its Template gives the hop its VNI, VTEP and Router's MAC; with
	// a VRF it needs only the VNI. Its Ready, if set, is a check on top of the hop's own.
	// The hop sets Reaches and OwnGateways.
	Agent evpn.Config

	Bridge string // the provider bridge, as in ovn-bridge-mappings
	VLAN   uint16 // the tag of the provider network's localnet port; zero if it has none

	// Gateways are the provider subnets, each with the address that OVN's routers have as
	// their gateway, such as 203.0.113.1/24. The hop takes those addresses on every chassis,
	// so the provider network must have no wire. Only these subnets' packets reach the fabric.
	Gateways []netip.Prefix
	// InboundOnly is for a provider network that keeps its wire and a real gateway, and takes
	// the place of Gateways. Requests come by the VNI, and replies leave by the wire.
	InboundOnly bool

	// VRF names the VRF device in which the chassis's own FRR has the VNI. The hop then writes
	// the agent's routes into that VRF, for FRR to announce, and FRR has the way back.
	VRF string
	// VRFNamespace is VRF for a zebra whose VRFs are network namespaces. It is the namespace's
	// path, such as /run/netns/red.
	VRFNamespace string

	// UnderlayMTU is the size of the largest packet between VTEPs. Zero means the MTU of the interface
	// that has the VTEP's address, or 1500 if that is a loopback or dummy one, or there is no VTEP.
	UnderlayMTU int
	// MaxRoutes limits the destinations of each family that [Hop.SetFabric] installs. Past it the
	// shortest prefixes win, since they cover the rest. Zero means [DefaultMaxRoutes].
	MaxRoutes int

	// KillAfter is how long the agent may hang before the kernel kills this whole process, which
	// ends its routes. It must be at least three times Agent.WithdrawAfter. Zero means never.
	KillAfter time.Duration
}

func (c Config) hasVRF() bool { return c.VRF != "" || c.VRFNamespace != "" }

func (c Config) validate() error {
	switch {
	case c.Bridge == "":
		return errors.New("name the provider bridge")
	case c.VLAN > mostVLAN:
		return fmt.Errorf("the VLAN is %d; it must be from 1 to %d", c.VLAN, mostVLAN)
	case c.InboundOnly == (len(c.Gateways) > 0):
		return errors.New("give the provider network's gateways, or else choose inbound only if it has a real one")
	case c.VRF != "" && c.VRFNamespace != "":
		return errors.New("FRR's VRF is either a device or a namespace; give one")
	case !c.hasVRF() && !c.Agent.Template.VTEP.Is4():
		return errors.New("the hop needs an IPv4 VTEP, or else FRR's VRF")
	case c.Agent.FloatingIPMAC:
		return errors.New("the hop takes traffic at the Router's MAC, so routes cannot carry their floating IPs' own")
	case c.UnderlayMTU != 0 && (c.UnderlayMTU < leastMTU+vxlanOverhead || c.UnderlayMTU > mostMTU):
		return fmt.Errorf("the underlay's MTU is %d; it must be from %d to %d", c.UnderlayMTU, leastMTU+vxlanOverhead, mostMTU)
	case c.MaxRoutes < 0:
		return fmt.Errorf("the limit of %d routes is negative", c.MaxRoutes)
	case c.KillAfter != 0 && c.KillAfter < 3*c.Agent.WithdrawAfter:
		return fmt.Errorf("killing the process after %v would end an agent that is only waiting; allow %v or more", c.KillAfter, 3*c.Agent.WithdrawAfter)
	}
	for i, g := range c.Gateways {
		switch {
		case !g.IsValid() || !g.Addr().IsGlobalUnicast() || g.Addr().Is4In6() || g.Bits() == 0 || g.IsSingleIP() || g == g.Masked():
			return fmt.Errorf("provider gateway %v is not an address in a subnet, such as 203.0.113.1/24", g)
		case slices.ContainsFunc(c.Gateways[:i], g.Overlaps):
			return fmt.Errorf("provider gateway %v overlaps an earlier one; give one for each subnet", g)
		}
	}
	return nil
}

// reaches reports whether the hop can deliver to a destination. It finds the MAC by asking on the
// provider network, where OVN answers only for single addresses of its own.
func (c Config) reaches(destination netip.Prefix) bool {
	inSubnet := func(g netip.Prefix) bool { return g.Contains(destination.Addr()) && g.Addr() != destination.Addr() }
	return destination.IsSingleIP() && (c.InboundOnly || slices.ContainsFunc(c.Gateways, inSubnet))
}

// carries reports whether the hop is set up for an address's family.
func (c Config) carries(a netip.Addr) bool {
	return c.InboundOnly || slices.ContainsFunc(c.Gateways, func(g netip.Prefix) bool { return g.Addr().Is4() == a.Is4() })
}

// portName names the internal port. With the largest VNI it has the 15 bytes that Linux allows.
func (c Config) portName() string { return fmt.Sprint("ovnleak", c.Agent.Template.VNI) }
