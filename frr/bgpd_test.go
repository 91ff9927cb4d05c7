package frr_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/frr"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

// offered are the routes that the filter is asked about.
var offered = []string{
	"10.1.0.0/24", "10.1.0.5/32", "10.2.0.5/32", "10.3.0.1/32", "203.0.113.9/32",
	"2001:db8:a::/64", "2001:db8:a::5/128", "2001:db8:b::5/128",
}

func TestBGPDSendsOnlyWhatIsPermitted(t *testing.T) {
	now := leaks("10.1.0.0/24", "10.3.0.1/32", "2001:db8:a::/64")
	before := commands(t, frr.Filter{Leaks: leaks("10.1.0.0/24", "10.2.0.0/24", "10.3.0.1/32", "2001:db8:a::/64", "2001:db8:b::/64")})
	for name, test := range map[string]struct {
		lists string
		want  []string
	}{
		"hosts, over older lists": {
			before + commands(t, frr.Filter{Leaks: now}),
			[]string{"10.1.0.0/24", "10.1.0.5/32", "10.3.0.1/32", "2001:db8:a::/64", "2001:db8:a::5/128"},
		},
		"prefixes, over older lists": {
			before + commands(t, frr.Filter{Advertise: leak.Prefixes, Leaks: now, Ranges: ranges("203.0.113.1/24")}),
			[]string{"10.1.0.0/24", "10.3.0.1/32", "203.0.113.9/32", "2001:db8:a::/64"},
		},
		"no leaks, over older lists":  {before + commands(t, frr.Filter{}), nil},
		"while the lists are deleted": {before + "no ip prefix-list ovnleak\nno ipv6 prefix-list ovnleak\n", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.ElementsMatch(t, test.want, heard(t, test.lists))
		})
	}
}

var (
	received = regexp.MustCompile(`rcvd (\S+/\d+) IPv[46] unicast`)
	endOfRIB = regexp.MustCompile(`rcvd End-of-RIB for IPv[46] Unicast`)
)

// heard returns those of offered that a bgpd with these lists sends to its peer.
// Without zebra, only a session over IPv6 carries both families.
func heard(t *testing.T, lists string) []string {
	t.Helper()
	listen := lab.FreePort(t, netip.IPv6Loopback())
	peer := lab.StartFRR(t, lab.FRROptions{Listen: listen, Config: `debug bgp updates in
router bgp 65000
 bgp router-id 192.0.2.2
 neighbor ::1 remote-as 65000
 neighbor ::1 passive
 address-family ipv6 unicast
  neighbor ::1 activate
`})
	var v4, v6 string
	for _, route := range offered {
		if netip.MustParsePrefix(route).Addr().Is4() {
			v4 += "  network " + route + "\n"
		} else {
			v6 += "  network " + route + "\n"
		}
	}
	lab.StartFRR(t, lab.FRROptions{Config: lists + fmt.Sprintf(`route-map from-ovn permit 10
 match ip address prefix-list ovnleak
 set ip next-hop 192.0.2.1
route-map from-ovn permit 20
 match ipv6 address prefix-list ovnleak
 set ipv6 next-hop global 2001:db8::1
router bgp 65000
 bgp router-id 192.0.2.1
 no bgp network import-check
 neighbor ::1 remote-as 65000
 neighbor ::1 port %d
 neighbor ::1 timers connect 1
 address-family ipv4 unicast
%s  neighbor ::1 route-map from-ovn out
 address-family ipv6 unicast
%s  neighbor ::1 activate
  neighbor ::1 route-map from-ovn out
`, listen.Port(), v4, v6)})

	peer.Await(t, "the routes of both families", func() error {
		if n := len(endOfRIB.FindAllString(peer.Log(t), -1)); n != 2 {
			return fmt.Errorf("%d are complete", n)
		}
		return nil
	})
	var routes []string
	for _, m := range received.FindAllStringSubmatch(peer.Log(t), -1) {
		routes = append(routes, m[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(routes)))
}
