package frr_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	l, err := net.Listen("tcp", "[::1]:0")
	require.NoError(t, err)
	port := l.Addr().(*net.TCPAddr).Port
	require.NoError(t, l.Close())

	log := startBGPD(t, port, `debug bgp updates in
router bgp 65000
 bgp router-id 192.0.2.2
 neighbor ::1 remote-as 65000
 neighbor ::1 passive
 address-family ipv6 unicast
  neighbor ::1 activate
`)
	var v4, v6 string
	for _, route := range offered {
		if netip.MustParsePrefix(route).Addr().Is4() {
			v4 += "  network " + route + "\n"
		} else {
			v6 += "  network " + route + "\n"
		}
	}
	startBGPD(t, 0, lists+fmt.Sprintf(`route-map from-ovn permit 10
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
`, port, v4, v6))

	var text []byte
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		text, _ = os.ReadFile(log)
		assert.Len(c, endOfRIB.FindAll(text, -1), 2, "%s", text)
	}, time.Minute, 50*time.Millisecond)
	var routes []string
	for _, m := range received.FindAllSubmatch(text, -1) {
		routes = append(routes, string(m[1]))
	}
	return slices.Compact(slices.Sorted(slices.Values(routes)))
}

// startBGPD runs bgpd without zebra, and returns its log. Port 0 does not listen.
func startBGPD(t *testing.T, port int, config string) string {
	t.Helper()
	dir := lab.SocketDir(t)
	file, log := filepath.Join(dir, "bgpd.conf"), filepath.Join(dir, "log")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), lab.Tool(t, "bgpd"), "-Z", "-n", "-S", "-P", "0", "-l", "::1", "-p", strconv.Itoa(port),
		"-f", file, "-i", filepath.Join(dir, "pid"), "--vty_socket", dir, "--log", "file:"+log, "--log-level", "debug")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // killed with the test's context
	return log
}
