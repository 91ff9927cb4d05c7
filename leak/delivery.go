package leak

import (
	"fmt"
	"strings"
)

// Delivery is how the BGP router gets a leak's traffic to the tenant's router.
//
// The zero value means that nobody has chosen. It acts as [DeliveryAuto], except
// in a ledger that was created before deliveries existed, where it acts as
// [DeliveryProvider] so that an upgrade moves no route. Storing the zero value
// leaves an earlier choice in place.
type Delivery int

const (
	// DeliveryAuto picks [DeliveryHandoff] for each leak that needs it: the BGP
	// router has ports on several chassis, and the tenant's gateway port is bound
	// to chassis on a switch with a localnet port. Other leaks get [DeliveryProvider].
	DeliveryAuto Delivery = iota + 1

	// DeliveryProvider routes out of the provider port to the gateway's address.
	// OVN takes such traffic only on the gateway's chassis, so the provider
	// network must carry it there from wherever it entered the cloud.
	DeliveryProvider

	// DeliveryHandoff routes out of a handoff port: a port of the BGP router on
	// the tenant's external switch, bound to the same chassis as the tenant's
	// gateway port. OVN tunnels to it from any chassis.
	DeliveryHandoff
)

var deliveryNames = [...]string{"", DeliveryAuto: "auto", DeliveryProvider: "provider", DeliveryHandoff: "handoff"}

func (d Delivery) valid() bool { return 0 <= d && int(d) < len(deliveryNames) }

// String returns "auto", "provider" or "handoff", and "" for the zero value.
func (d Delivery) String() string {
	if !d.valid() {
		return fmt.Sprintf("Delivery(%d)", int(d))
	}
	return deliveryNames[d]
}

// MarshalText implements [encoding.TextMarshaler].
func (d Delivery) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. It ignores case, and
// reads empty text as the zero value.
func (d *Delivery) UnmarshalText(text []byte) error {
	for i, name := range deliveryNames {
		if strings.EqualFold(string(text), name) {
			*d = Delivery(i)
			return nil
		}
	}
	return badSetting("use auto, provider or handoff", "%.40q is not a delivery", text)
}
