package packetlab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// patience is how long a TCP connection that should succeed may take.
const patience = 20 * time.Second

type pairs []packetlab.Pair

func (ps pairs) addrs() (addrs []netip.Addr) {
	for _, p := range ps {
		addrs = append(addrs, p[:]...)
	}
	return addrs
}

func (ps pairs) hosts() (routes []netip.Prefix) {
	for _, addr := range ps.addrs() {
		routes = append(routes, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return routes
}

func (ps pairs) networks() (routes []netip.Prefix) {
	for _, p := range ps {
		routes = append(routes, p.Networks()...)
	}
	return routes
}

// expect is what a step must lead to. It is written down, not worked out, so
// that it is a third witness beside the lab and the fake.
type expect struct {
	hosts    pairs // the leaf hears these addresses in hosts mode,
	prefixes pairs // and the subnets of these in prefixes mode
	reach    pairs // the BGP router gets a packet to these

	unfiltered *expect // what OVN advertises, if a filter is in the way
}

func (e expect) filteredFrom(unfiltered expect) expect {
	e.unfiltered = &unfiltered
	return e
}

// check waits for the lab to settle, and compares it with want and with the fake.
func (s *story) check(want expect) {
	s.t.Helper()
	s.Sync(s.t)
	fake := s.Fake(s.t)
	heard := s.checkRoutes(want, fake)
	s.checkPackets(want, heard, fake)
	require.Equal(s.t, fmt.Sprint(heard), fmt.Sprint(s.Heard(s.t)), "the leaf's routes, once all is quiet")
}

func (s *story) checkRoutes(want expect, fake *ovnfake.DB) (heard []netip.Prefix) {
	s.t.Helper()
	advertised := s.advertised(want)
	heard = advertised
	if want.unfiltered != nil {
		advertised, heard = s.advertised(*want.unfiltered), lab.SortPrefixes(s.tenantRoutes(want))
	}
	// A withdrawal that is still on its way to the leaf would show here.
	require.Equal(s.t, fmt.Sprint(advertised), fmt.Sprint(s.OVN.Advertised(s.t, packetlab.BGPRouter)), "what OVN advertises")
	s.Await(s.t, "the leaf's routes", func() error {
		if got := s.Heard(s.t); !slices.Equal(got, heard) {
			return fmt.Errorf("it has %v, want %v", got, heard)
		}
		return nil
	})
	require.Equal(s.t, fmt.Sprint(advertised), fmt.Sprint(fake.Routes(packetlab.BGPRouter)), "the fake's routes")
	s.routes(heard)
	return heard
}

func (s *story) tenantRoutes(want expect) []netip.Prefix {
	if s.mode == leak.Hosts {
		return want.hosts.hosts()
	}
	return want.prefixes.networks()
}

// advertised adds the BGP router's own addresses to the tenant's routes.
func (s *story) advertised(want expect) []netip.Prefix {
	routes := s.tenantRoutes(want)
	if s.mode == leak.Hosts && len(routes) > 0 && !s.OVN.AdvertisesHosts() {
		// A numbered link advertises its own address, and the router's SNAT address.
		routes = append(routes, packetlab.LinkNumber)
		if snat := s.gateway[0]; snat.IsValid() {
			routes = append(routes, netip.PrefixFrom(snat, 32))
		}
	}
	return lab.SortPrefixes(append(routes, pairs{packetlab.Provider}.hosts()...))
}

// checkPackets pings every tenant address twice: by the leaf's routes, and
// forced. The second shows what OVN does with a packet that it did not ask for.
func (s *story) checkPackets(want expect, heard []netip.Prefix, fake *ovnfake.DB) {
	s.t.Helper()
	var answered, lost, routed, forced []packetlab.Ping
	fates := map[packetlab.Ping]packetlab.Fate{}
	for _, target := range s.targets {
		for i, to := range target {
			reach := slices.Contains(want.reach, target)
			route := slices.ContainsFunc(heard, func(p netip.Prefix) bool { return p.Contains(to) })
			r, f := s.Leaf.Ping(s.Leaf.Addrs[i], to), s.Leaf.Ping(packetlab.Forced[i], to)
			routed, forced = append(routed, r), append(forced, f)
			for _, p := range []packetlab.Ping{r, f} {
				switch {
				case p == r && !route:
					lost, fates[p] = append(lost, p), packetlab.Fate{NoRoute: true}
				case !reach:
					lost, fates[p] = append(lost, p), packetlab.Fate{}
				default:
					answered, fates[p] = append(answered, p), s.untranslated(p)
				}
			}
		}
	}
	// Even when all else is to be lost, the BGP router must answer.
	for i, to := range packetlab.Uplink {
		answered = append(answered, s.Leaf.Ping(packetlab.Forced[i], to))
	}
	s.send(answered, lost)

	for p, fate := range fates {
		s.met(fate, p)
	}
	for _, p := range forced {
		s.checkTrace(fake.Trace(packetlab.BGPRouter, p.To), p)
	}
	for i, p := range routed {
		if host := p.Fate().Host; host != "" {
			greeting, err := s.Leaf.Dial(p.From, p.To, patience)
			require.NoError(s.t, err)
			require.Equal(s.t, packetlab.Greeting{Host: host, From: p.From, To: p.To}, greeting)
		}
		if vm := s.vms[p.To]; vm != nil {
			s.packet(vm.Name, p.To, p.Fate(), forced[i].Fate())
		}
	}
}

// met checks a ping's fate, as text because that is readable when they differ.
func (s *story) met(want packetlab.Fate, p packetlab.Ping) {
	s.t.Helper()
	require.Equal(s.t, fmt.Sprintf("%+v", want), fmt.Sprintf("%+v", p.Fate()), "the ping from %v to %v", p.From, p.To)
}

// untranslated is the fate of a ping that meets no NAT in either direction.
func (s *story) untranslated(p packetlab.Ping) packetlab.Fate {
	if vm := s.vms[p.To]; vm != nil {
		return packetlab.Fate{Host: vm.Name, From: p.From, Routers: 2, ReplyFrom: p.To}
	}
	return packetlab.Fate{ReplyFrom: p.To}
}

// checkTrace compares the fake's path with what became of a real packet.
func (s *story) checkTrace(path ovnfake.Path, p packetlab.Ping) {
	s.t.Helper()
	fate := p.Fate()
	var agrees bool
	switch {
	case fate.Host != "":
		routers := slices.DeleteFunc(slices.Clone(path.Hops), func(hop string) bool {
			return hop != packetlab.BGPRouter && hop != packetlab.Router
		})
		agrees = path.Port == fate.Host && len(routers) == fate.Routers
	case fate.ReplyFrom.IsValid():
		agrees = path.Port == packetlab.Router+"-"+packetlab.Switch
	default:
		agrees = path.Drop != ""
	}
	require.True(s.t, agrees, "to %v the fake says %v, but the ping's fate is %+v", p.To, path, fate)
}

// A loss cannot be waited for. So a lost ping is sent in several rounds, each
// of which lasts until other pings have made the round trip, and a little longer.
const (
	rounds = 3
	linger = 50 * time.Millisecond
)

// send sends both kinds of ping, and returns once the first have been answered
// and the second have had as good a chance.
func (s *story) send(answered, lost []packetlab.Ping) {
	s.t.Helper()
	answered = slices.Clone(answered)
	for range rounds {
		for _, p := range lost {
			p.Send(s.t)
		}
		s.Await(s.t, "replies", func() (missing error) {
			for _, p := range answered {
				if fate := p.Fate(); !fate.ReplyFrom.IsValid() {
					p.Send(s.t)
					missing = errors.Join(missing, fmt.Errorf("the ping from %v to %v: %+v", p.From, p.To, fate))
				}
			}
			return missing
		})
		for i, p := range answered {
			answered[i] = p.Again()
		}
		time.Sleep(linger)
	}
}

// arrival sends a ping until it reaches a host, answered or not.
func (s *story) arrival(p packetlab.Ping) packetlab.Fate {
	s.t.Helper()
	s.Await(s.t, fmt.Sprint("the ping from ", p.From), func() error {
		if p.Fate().Host != "" {
			return nil
		}
		p.Send(s.t)
		return errors.New("it has not arrived")
	})
	return p.Fate()
}
