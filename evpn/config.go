package evpn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// DefaultWithdrawAfter is the default of [Config.WithdrawAfter]. It outlasts a
// cluster's election.
const DefaultWithdrawAfter = 15 * time.Second

// Route is an EVPN IP prefix route (RFC 9136) over VXLAN.
type Route struct {
	Destination   netip.Prefix
	Distinguisher string     // such as "192.0.2.1:100"; each chassis needs its own
	Targets       []string   // route targets, such as "65000:100"; at least one
	VNI           uint32     // from 1 to 16,777,215
	VTEP          netip.Addr // the next hop
	RouterMAC     [6]byte
}

// Announcer speaks BGP for an [Agent]. A *speaker.Speaker is one.
type Announcer interface {
	// AnnounceEVPN makes these the only routes that are announced.
	AnnounceEVPN(context.Context, []Route) error
}

// WatchFunc returns a channel that signals whenever the result of one of these
// selects may have changed, until ctx ends. That includes each start of its
// monitor. It may signal more often, and must not close the channel.
type WatchFunc func(ctx context.Context, selects ...ovsdb.Operation) (<-chan struct{}, error)

// Config says what an [Agent] announces, and for which chassis.
type Config struct {
	Router  string // the name of the router whose routes to announce
	Chassis string // this chassis's name in the Southbound database

	// Template is every route, but for its destination. An announcer that needs only
	// destinations, such as one that hands them to FRR, can do with just the VNI.
	Template Route
	// FloatingIPMAC gives a distributed floating IP's route that address's own
	// MAC in place of the Router's MAC. OVN translates only what is sent to it.
	FloatingIPMAC bool
	// OwnGateways has another router's addresses announced by that router's gateway, and
	// not by Router's. Every agent of the router must agree. See [Advertisement.ByOwnGateway].
	OwnGateways bool

	// Ready returns why this chassis cannot take the VNI's traffic, or nil. It is
	// asked every second, and before each change, and must return by the end of
	// ctx. The default is [InterfaceUp] of "vxlan-" and the VNI.
	Ready func(ctx context.Context) error

	// Reaches reports whether this chassis can deliver to a destination that it would
	// own. One that it cannot is not announced. Nil means that it always can.
	Reaches func(netip.Prefix) bool

	// Watch wakes the agent. With nil it polls: it reads all that it needs three
	// times in each WithdrawAfter.
	Watch WatchFunc
	// WithdrawAfter is how long routes outlast the latest successful read, and so
	// how long a chassis that is cut off can announce a VM that has left it.
	// Zero means [DefaultWithdrawAfter].
	WithdrawAfter time.Duration

	// Observe, if set, hears the outcome of each pass. The agent waits for it.
	Observe func(Status)
	// Logger hears of routes and faults as they come and go. Nil discards that.
	Logger *slog.Logger
}

func (c Config) validate() error {
	t := c.Template
	complete := t.VTEP.IsValid() && t.Distinguisher != "" && len(t.Targets) > 0 && unicast(t.RouterMAC)
	onlyVNI := !t.VTEP.IsValid() && t.Distinguisher == "" && len(t.Targets) == 0 && t.RouterMAC == [6]byte{}
	switch {
	case c.Router == "" || c.Chassis == "":
		return errors.New("an agent needs the names of a router and of its chassis")
	case t.VNI == 0 || t.VNI >= 1<<24:
		return fmt.Errorf("the VNI is %d; it must be from 1 to %d", t.VNI, 1<<24-1)
	case !complete && !onlyVNI:
		return errors.New("routes need a VTEP, a route distinguisher, a route target and a unicast Router's MAC")
	case c.WithdrawAfter != 0 && c.WithdrawAfter < time.Second:
		return fmt.Errorf("withdrawing after %v would drop routes at any slow read; allow a second or more", c.WithdrawAfter)
	}
	return nil
}

func unicast(mac [6]byte) bool { return mac != [6]byte{} && mac[0]&1 == 0 }

// InterfaceUp returns a check for [Config.Ready] that an interface is up.
func InterfaceUp(name string) func(context.Context) error {
	return func(context.Context) error {
		link, err := net.InterfaceByName(name)
		if err != nil {
			return fmt.Errorf("interface %s: %w", name, err)
		}
		if link.Flags&net.FlagUp == 0 {
			return fmt.Errorf("interface %s is down", name)
		}
		return nil
	}
}
