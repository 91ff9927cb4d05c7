package leak_test

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/ovnleak/ovnleak/leak"
)

func exampleSubnet(id, cidr string) leak.Subnet {
	return leak.Subnet{
		ID:      id,
		CIDR:    netip.MustParsePrefix(cidr),
		Network: leak.Network{ID: "net-" + id, Type: leak.Geneve, Switch: "net-" + id},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
}

// A host decides with no I/O, as it must inside its own SQL transaction.
func ExampleDomain() {
	var d leak.Domain
	fmt.Println(d.Admit("my-host", exampleSubnet("web", "10.0.0.0/16")))

	err := d.Admit("my-host", exampleSubnet("db", "10.0.1.0/24"))
	fmt.Println(errors.Is(err, leak.ErrConflict), leak.Reason(err))

	var overlap *leak.OverlapError
	if errors.As(err, &overlap) {
		fmt.Println(overlap.CIDR, "overlaps", overlap.Kind, overlap.OtherID)
	}
	// Output:
	// <nil>
	// true Overlap
	// 10.0.1.0/24 overlaps leak web
}

func ExampleSubnet_Validate() {
	s := exampleSubnet("web", "2001:db8:1::/64")
	fmt.Println(s.Validate())
	// Output:
	// subnet "web": its router "r1" has no IPv6 gateway address; give the router's gateway an IPv6 address
}
