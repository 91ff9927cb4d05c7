package packetlab_test

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

var narrate = flag.Bool("story", false, "print TestStory as it happens, one mode after the other")

// narrator tells what was seen, once it has been checked. Without -story that
// goes to the test's log, where it says how far a failed run got.
type narrator struct {
	t     *testing.T
	steps int

	// Only changes are told.
	heard []netip.Prefix
	fates map[netip.Addr]string
}

func (n *narrator) say(format string, args ...any) {
	out := n.t.Output()
	if *narrate {
		out = os.Stdout
	}
	fmt.Fprintf(out, format+"\n", args...)
}

func (n *narrator) note(format string, args ...any) { n.say("      "+format, args...) }

func (n *narrator) step(format string, args ...any) {
	n.steps++
	n.say("\n%2d. %s", n.steps, fmt.Sprintf(format, args...))
}

func (n *narrator) introduce(mode leak.Advertise, ovn *lab.OVN) {
	n.say(`
==== %v mode, on OVN %s ====

    leaf -- fabric -- BGP router -- provider network -- tenant router -- VMs

The leaf is a router outside the cloud. It learns routes from OVN over BGP.
After each step it pings every tenant address, by those routes and also forced:
handed to the BGP router whatever the routes say. Only changes are shown.`, mode, ovn.Version)
	if mode == leak.Hosts && !ovn.AdvertisesHosts() {
		n.say(`
This OVN is too old for hosts mode, and the library would refuse it. The lab gets
round that by giving the BGP router's link an address, which is unsafe in a cloud.
That is why, in hosts mode, the leaf also hears %v and the SNAT address.`, packetlab.LinkNumber.Addr())
	}
}

// did tells the outcome of a call to the library, which must succeed.
func (n *narrator) did(result lifecycle.Result, err error) {
	n.t.Helper()
	require.NoError(n.t, err)
	n.quote(result.Plan.String())
}

func (n *narrator) quote(text string) {
	for line := range strings.Lines(text) {
		n.note("| %s", strings.TrimSuffix(line, "\n"))
	}
}

func (n *narrator) routes(heard []netip.Prefix) {
	tell := func(verb string, these, without []netip.Prefix) {
		these = slices.DeleteFunc(slices.Clone(these), func(p netip.Prefix) bool { return slices.Contains(without, p) })
		if len(these) > 0 {
			n.note("the leaf %s %s", verb, strings.Trim(fmt.Sprint(these), "[]"))
		}
	}
	tell("learns", heard, n.heard)
	tell("loses", n.heard, heard)
	if slices.Equal(heard, n.heard) {
		n.note("the leaf's routes are unchanged")
	}
	n.heard = heard
}

func (n *narrator) packet(vm string, to netip.Addr, routed, forced packetlab.Fate) {
	var text string
	switch {
	case routed.Host != "":
		text = fmt.Sprintf("answers ping and TCP, and sees the leaf's own address %v: no NAT", routed.From)
	case !routed.NoRoute:
		text = "has a route, but OVN drops the ping"
	case forced.Host != "":
		text = "has no route; a forced ping arrives"
	default:
		text = "has no route; a forced ping is dropped"
	}
	if n.fates == nil {
		n.fates = map[netip.Addr]string{}
	}
	if n.fates[to] != text {
		n.note("%-4s %-14v %s", vm, to, text)
	}
	n.fates[to] = text
}
