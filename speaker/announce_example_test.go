package speaker_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/ovnleak/ovnleak/speaker"
)

func ExampleSpeaker_Announce() {
	s, err := speaker.New(speaker.Config{
		AS:       64512,
		RouterID: netip.MustParseAddr("192.0.2.254"),
		Peers:    []speaker.Peer{{Address: netip.MustParseAddrPort("127.0.0.1:1179"), AS: 65000}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	gateway := netip.MustParseAddr("192.0.2.10")
	web := speaker.Route{Destination: netip.MustParsePrefix("10.0.1.0/24"), NextHop: gateway}
	db := speaker.Route{Destination: netip.MustParsePrefix("10.0.2.0/24"), NextHop: gateway}

	// Each call gives the whole set. The peer need not be up yet.
	for _, routes := range [][]speaker.Route{{web, db}, {web, db}, {web}} {
		changes, err := s.Announce(context.Background(), routes)
		fmt.Printf("%+v %v\n", changes, err)
	}
	// Output:
	// {Announced:2 Withdrawn:0} <nil>
	// {Announced:0 Withdrawn:0} <nil>
	// {Announced:0 Withdrawn:1} <nil>
}
