package packetlab_test

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// The tenant's addresses. "web" and "db" are each an IPv4 and an IPv6 subnet,
// and all four are on one network.
var (
	webRouter = packetlab.Addrs("10.1.1.1", "2001:db8:1::1")
	web1      = packetlab.Addrs("10.1.1.11", "2001:db8:1::11")
	web2      = packetlab.Addrs("10.1.1.12", "2001:db8:1::12")
	dbRouter  = packetlab.Addrs("10.1.2.1", "2001:db8:2::1")
	db1       = packetlab.Addrs("10.1.2.11", "2001:db8:2::11")

	firstGateway  = packetlab.Addrs("203.0.113.10", "2001:db8:e::10")
	secondGateway = packetlab.Addrs("203.0.113.20", "2001:db8:e::20")
)

// TestStory leaks a tenant's subnets, and does to them all that a cloud would.
// After each step it checks the leaf's routes, the fate of a ping to every
// address, and what the fake says of both.
func TestStory(t *testing.T) {
	for _, mode := range []leak.Advertise{leak.Prefixes, leak.Hosts} {
		t.Run(mode.String(), func(t *testing.T) {
			if !*narrate {
				t.Parallel()
			}
			s := newStory(t, mode)
			s.leaking()
			s.portsComeAndGo()
			s.aSiblingSubnet()
			s.theFilter()
			s.theGatewayComesAndGoes()
			s.routesAreWiped()
			s.theOtherMode(mode)
			s.ending()
			s.say("\nAll %d steps went as told, and the fake predicted each route, and the fate of each packet handed to the BGP router.", s.steps)
		})
	}
}

// What is expected of the steps that leave only "web" leaked.
var (
	webLeaked = expect{hosts: pairs{webRouter, web1}, prefixes: pairs{web1}, reach: pairs{webRouter, web1}}

	// Hosts mode advertises the whole switch.
	webLeakedBesideDB = expect{hosts: pairs{webRouter, web1, dbRouter, db1}, prefixes: pairs{web1}, reach: webLeaked.reach}
	webDropped        = expect{hosts: webLeakedBesideDB.hosts, prefixes: webLeakedBesideDB.prefixes}
)

func (s *story) leaking() {
	s.step("A tenant has a router with SNAT, private subnets called web, and the VM web1. Nothing is leaked.")
	s.setGateway(firstGateway)
	s.Cloud.Attach(packetlab.Router, packetlab.Switch, webRouter.OnLink()...)
	s.boot("web1", web1, webRouter)
	s.check(expect{})

	s.step("Enable leaks web.")
	s.did(s.Manager.Enable(s.ctx(), s.subnets("web", web1)...))
	s.check(webLeaked)

	// This shows that the lab would see NAT, if there were any on the way in.
	s.step("What web1 starts itself is still translated.")
	vm := s.vms[web1[0]]
	fate := s.arrival(vm.Ping(web1[0], s.Leaf.Addrs[0]))
	require.Equal(s.t, firstGateway[0], fate.From)
	s.note("its ping reaches the leaf from %v, the router's gateway address", fate.From)
}

func (s *story) portsComeAndGo() {
	s.step("The tenant boots web2. Nobody calls the library.")
	vm := s.boot("web2", web2, webRouter)
	s.check(expect{hosts: pairs{webRouter, web1, web2}, prefixes: pairs{web1}, reach: pairs{webRouter, web1, web2}})

	s.step("The tenant deletes web2.")
	s.Delete(s.t, vm)
	s.check(webLeaked)
	s.targets = slices.DeleteFunc(s.targets, func(p packetlab.Pair) bool { return p == web2 })
}

func (s *story) aSiblingSubnet() {
	s.step("The tenant adds the subnets db and the VM db1 to the same network, and does not leak them.")
	s.Cloud.Attach(packetlab.Router, packetlab.Switch, dbRouter.OnLink()...)
	vm := s.boot("db1", db1, dbRouter)
	s.check(webLeakedBesideDB)

	s.theLinkCarriesNothing(vm)
}

func (s *story) theFilter() {
	s.step("The operator loads what `ovnleak frr` prints into the chassis's FRR.")
	s.quote(s.Filter(s.t))
	s.check(webLeaked.filteredFrom(webLeakedBesideDB))

	s.step("Enable leaks db too. The filter still hides it, so only forced packets arrive.")
	all := pairs{webRouter, web1, dbRouter, db1}
	both := expect{hosts: all, prefixes: pairs{web1, db1}, reach: all}
	s.did(s.Manager.Enable(s.ctx(), s.subnets("db", db1)...))
	s.check(expect{hosts: webLeaked.hosts, prefixes: webLeaked.prefixes, reach: all}.filteredFrom(both))

	s.step("The operator loads the filter again.")
	s.Filter(s.t)
	s.check(both.filteredFrom(both))

	s.step("The operator removes the filter, and Disable ends the leak of db.")
	s.Unfilter(s.t)
	s.did(s.Manager.Disable(s.ctx(), "db-v4", "db-v6"))
	s.check(webLeakedBesideDB)
}

// theLinkCarriesNothing has a VM use the link as its gateway.
func (s *story) theLinkCarriesNothing(vm *packetlab.Host) {
	mac := s.LinkMAC(s.t)
	if s.mode == leak.Prefixes {
		s.step("The BGP router has no port on the tenant's network, so a VM has no way round its own router.")
		require.Empty(s.t, mac)
		return
	}

	s.step("The BGP router has a link to the tenant's network. db1 sends to its MAC address, to get round its own router.")
	nextHops := packetlab.Addrs("10.1.2.254", "2001:db8:2::fe")
	for i, leaf := range s.Leaf.Addrs {
		vm.IP(s.t, "neighbour add %v lladdr %s dev eth0", nextHops[i], mac)
		vm.IP(s.t, "route add %v via %v", leaf, nextHops[i])
	}
	pings := func() []packetlab.Ping {
		return []packetlab.Ping{vm.Ping(vm.Addrs[0], s.Leaf.Addrs[0]), vm.Ping(vm.Addrs[1], s.Leaf.Addrs[1])}
	}
	dropped := func() {
		s.Sync(s.t)
		// Meanwhile, the VM's own router answers it.
		control := []packetlab.Ping{vm.Ping(vm.Addrs[0], dbRouter[0]), vm.Ping(vm.Addrs[1], dbRouter[1])}
		lost := pings()
		s.send(control, lost)
		for _, p := range lost {
			s.met(packetlab.Fate{}, p)
		}
		s.note("nothing reaches the leaf")
	}
	dropped()

	s.step("That is because the library disables the link. Someone enables it by hand.")
	s.OVN.NBCtl(s.t, "lrp-set-enabled", packetlab.Link, "enabled")
	s.Sync(s.t)
	for _, p := range pings() {
		fate := s.arrival(p)
		fate.ReplyFrom = netip.Addr{} // the way back is not the point
		require.Equal(s.t, packetlab.Fate{Host: "leaf", From: p.From, Routers: 1}, fate)
		s.note("a ping reaches the leaf from the private address %v, past the tenant's router", fate.From)
	}

	s.step("Repair disables it again.")
	s.did(s.Manager.Repair(s.ctx()))
	dropped()
	for _, leaf := range s.Leaf.Addrs {
		vm.IP(s.t, "route delete %v", leaf)
	}
	s.check(webLeakedBesideDB)
}

func (s *story) theGatewayComesAndGoes() {
	remove := func() {
		s.OVN.NBCtl(s.t, "lr-nat-del", packetlab.Router)
		s.Cloud.SetGateway(packetlab.Router)
		s.gateway = packetlab.Pair{}
		s.did(s.Manager.Handle(s.ctx(), lifecycle.GatewayRemoved{RouterID: packetlab.Router}))
	}
	restore := func(gateway packetlab.Pair) {
		s.setGateway(gateway)
		s.did(s.Manager.Handle(s.ctx(), lifecycle.GatewaySet{RouterID: packetlab.Router, Gateways: gateway[:]}))
	}

	s.step("The tenant removes the router's gateway. The leaks' routes stay, and traffic is dropped.")
	remove()
	s.check(webDropped)

	s.step("The gateway comes back.")
	restore(firstGateway)
	s.check(webLeakedBesideDB)

	s.step("It goes again, now with the setting DiscardWithoutGateway.")
	s.did(s.Manager.Configure(s.ctx(), func(s *leak.Settings) { s.DiscardWithoutGateway = true }))
	remove()
	s.check(expect{hosts: webDropped.hosts}) // OVN advertises no route that discards

	s.step("It comes back with other addresses, and the leak follows.")
	restore(secondGateway)
	s.check(webLeakedBesideDB)
}

func (s *story) routesAreWiped() {
	s.step("Neutron restarts, and wipes the BGP router's static routes.")
	s.Cloud.WipeRoutes(packetlab.BGPRouter)
	s.check(expect{hosts: webDropped.hosts})

	s.step("Repair puts them back.")
	s.did(s.Manager.Repair(s.ctx()))
	s.check(webLeakedBesideDB)
}

func (s *story) theOtherMode(mode leak.Advertise) {
	other := leak.Hosts
	if mode == leak.Hosts {
		other = leak.Prefixes
	}
	for _, s.mode = range []leak.Advertise{other, mode} {
		s.step("Configure converts the leaks to %v mode.", s.mode)
		s.did(s.Manager.Configure(s.ctx(), func(settings *leak.Settings) { settings.Advertise = s.mode }))
		s.check(webLeakedBesideDB)
	}
}

func (s *story) ending() {
	s.step("Disable ends the leak of web.")
	s.did(s.Manager.Disable(s.ctx(), "web-v4", "web-v6"))
	s.check(expect{})

	s.step("Enable leaks it again.")
	s.did(s.Manager.Enable(s.ctx(), s.subnets("web", web1)...))
	s.check(webLeakedBesideDB)

	s.step("The tenant takes the network off the router, which ends the leak too.")
	s.Cloud.Detach(packetlab.Router, packetlab.Switch)
	s.did(s.Manager.Handle(s.ctx(), lifecycle.InterfaceRemoved{
		RouterID: packetlab.Router, SubnetIDs: []string{"web-v4", "web-v6", "db-v4", "db-v6"},
	}))
	s.check(expect{})
}

// story is a lab, and what the tenant has made in it.
type story struct {
	*packetlab.Lab
	narrator
	mode    leak.Advertise
	gateway packetlab.Pair
	vms     map[netip.Addr]*packetlab.Host // by address
	targets pairs                          // what the leaf pings
}

func newStory(t *testing.T, mode leak.Advertise) *story {
	s := &story{Lab: packetlab.Start(t, mode), narrator: narrator{t: t}, mode: mode, vms: map[netip.Addr]*packetlab.Host{}}
	s.introduce(mode, s.OVN)
	return s
}

func (s *story) ctx() context.Context { return s.t.Context() }

func (s *story) boot(name string, addrs, router packetlab.Pair) *packetlab.Host {
	vm := s.Boot(s.t, name, addrs, router)
	s.vms[addrs[0]], s.vms[addrs[1]] = vm, vm
	if !slices.Contains(s.targets, router) {
		s.targets = append(s.targets, router)
	}
	s.targets = append(s.targets, addrs)
	return vm
}

// setGateway makes one SNAT row only: see [packetlab.LinkNumber].
func (s *story) setGateway(gateway packetlab.Pair) {
	s.gateway = gateway
	s.Cloud.SetGateway(packetlab.Router, gateway.OnLink()...)
	s.Cloud.SNAT(packetlab.Router, gateway[0].String(), "10.1.0.0/16")
}

func (s *story) subnets(name string, member packetlab.Pair) []leak.Subnet {
	return subnets(name, member, s.gateway)
}

// subnets returns the two subnets that member is in, as a host describes them.
func subnets(name string, member, gateway packetlab.Pair) []leak.Subnet {
	var subnets []leak.Subnet
	for i, cidr := range (pairs{member}).networks() {
		subnets = append(subnets, leak.Subnet{
			ID: name + [...]string{"-v4", "-v6"}[i], CIDR: cidr,
			Network: leak.Network{ID: packetlab.Switch, Type: leak.Geneve, Switch: packetlab.Switch},
			Router:  leak.Router{ID: packetlab.Router, Gateways: gateway[:]},
		})
	}
	return subnets
}
