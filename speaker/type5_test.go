package speaker_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/speakertest"
	"github.com/ovnleak/ovnleak/speaker"
)

func floatingIPRoute() evpn.Route {
	return evpn.Route{
		Destination:   netip.MustParsePrefix("198.51.100.7/32"),
		Distinguisher: "192.0.2.1:100",
		Targets:       []string{"65000:4000000000", "4200000001:7", "192.0.2.1:9"},
		VNI:           16777215,
		VTEP:          ip("192.0.2.1"),
		RouterMAC:     [6]byte{2, 0, 0, 0, 0, 1},
	}
}

// awaitType5 takes lines of distinguisher, destination, VTEP, VNI and communities.
func awaitType5(t *testing.T, f speakertest.Fabric, want ...string) {
	t.Helper()
	f.Await(t, "the routes", func() error {
		// Counts and names lie among the routes at both levels.
		var table map[string]json.RawMessage
		// FRR's JSON for an empty table has a stray comma.
		shown := strings.Replace(f.Run(t, "show bgp l2vpn evpn route detail json"), "{\n,", "{", 1)
		require.NoError(t, json.Unmarshal([]byte(shown), &table), shown)
		var got []string
		for distinguisher, raw := range table {
			var routes map[string]json.RawMessage
			if json.Unmarshal(raw, &routes) != nil {
				continue
			}
			for _, raw := range routes {
				var route struct {
					IP    string
					IPLen int
					Paths [][]struct {
						VNI               string
						NextHops          []struct{ IP string }
						ExtendedCommunity struct{ String string }
					}
				}
				if raw[0] != '{' {
					continue
				}
				require.NoError(t, json.Unmarshal(raw, &route), "%s", raw)
				for _, p := range slices.Concat(route.Paths...) {
					got = append(got, fmt.Sprintf("%s %s/%d %s %s %s", distinguisher, route.IP, route.IPLen, p.NextHops[0].IP, p.VNI, p.ExtendedCommunity.String))
				}
			}
		}
		return speakertest.SameLines(got, want)
	})
}

func TestAnnounceType5(t *testing.T) {
	f := speakertest.StartFabric(t, "127.0.0.2", speakertest.FabricAS, "")
	s := speakerFor(t, speaker.Config{EVPN: true}, f.Peer)
	send := func(want speaker.Changes, routes ...evpn.Route) {
		t.Helper()
		changes, err := speaker.AnnounceType5(s, t.Context(), routes)
		require.NoError(t, err)
		require.Equal(t, want, changes)
	}
	r, twin, v6 := floatingIPRoute(), floatingIPRoute(), floatingIPRoute()
	twin.Distinguisher = "4200000001:100"
	v6.Distinguisher, v6.Destination = "65000:4000000000", netip.MustParsePrefix("2001:db8:a::/64")
	const rest = " 192.0.2.1 16777215 RT:65000:4000000000 RT:192.0.2.1:9 RT:4200000001:7 ET:8 Rmac:02:00:00:00:00:01"
	send(speaker.Changes{Announced: 3}, r, twin, v6, r)
	awaitType5(t, f, "192.0.2.1:100 198.51.100.7/32"+rest, "4200000001:100 198.51.100.7/32"+rest, "65000:4000000000 2001:db8:a::/64"+rest)
	slices.Reverse(r.Targets)
	send(speaker.Changes{Withdrawn: 2}, r)
	awaitType5(t, f, "192.0.2.1:100 198.51.100.7/32"+rest)

	updates := f.Neighbour(t).MessageStats.UpdatesRecv
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { r.Targets = []string{"1:1"} }, "192.0.2.1 16777215 RT:1:1 ET:8 Rmac:02:00:00:00:00:01"},
		{func() { r.Targets[0] = "1:2" }, "192.0.2.1 16777215 RT:1:2 ET:8 Rmac:02:00:00:00:00:01"},
		{func() { r.VTEP = ip("192.0.2.2") }, "192.0.2.2 16777215 RT:1:2 ET:8 Rmac:02:00:00:00:00:01"},
		{func() { r.VNI = 100 }, "192.0.2.2 100 RT:1:2 ET:8 Rmac:02:00:00:00:00:01"},
		{func() { r.RouterMAC[5] = 2 }, "192.0.2.2 100 RT:1:2 ET:8 Rmac:02:00:00:00:00:02"},
	} {
		step.change()
		send(speaker.Changes{Announced: 1}, r)
		awaitType5(t, f, "192.0.2.1:100 198.51.100.7/32 "+step.want)
		updates++
		require.Equal(t, updates, f.Neighbour(t).MessageStats.UpdatesRecv, step.want)
	}

	err := s.AnnounceEVPN(t.Context(), []evpn.Route{r, floatingIPRoute()})
	require.ErrorContains(t, err, "have one route distinguisher")
	_, err = s.Announce(t.Context(), nil)
	require.ErrorContains(t, err, "no unicast routes")
	send(speaker.Changes{Withdrawn: 1})
	awaitType5(t, f)
}

func TestType5Validate(t *testing.T) {
	type route = evpn.Route
	require.NoError(t, speaker.ValidateEVPN(floatingIPRoute()))
	for want, spoil := range map[string]func(*route){
		"host bits":           func(r *route) { r.Destination = netip.MustParsePrefix("10.0.0.1/8") },
		"VNI 0":               func(r *route) { r.VNI = 0 },
		"VNI 16777216":        func(r *route) { r.VNI++ },
		"no VTEP":             func(r *route) { r.VTEP = netip.Addr{} },
		`VTEP "0.0.0.0"`:      func(r *route) { r.VTEP = ip("0.0.0.0") },
		"give an IPv4 one":    func(r *route) { r.VTEP = ip("2001:db8::2") },
		"MAC is zero":         func(r *route) { r.RouterMAC = [6]byte{} },
		"or multicast":        func(r *route) { r.RouterMAC[0] = 1 },
		"has 0 route targets": func(r *route) { r.Targets = nil },
		"has 258 route":       func(r *route) { r.Targets = slices.Repeat(r.Targets, 86) },
	} {
		r := floatingIPRoute()
		spoil(&r)
		require.ErrorContains(t, speaker.ValidateEVPN(r), want)
	}
	for _, text := range []string{"", "1", "1:", ":1", "1:2:3", "-1:1", "a:1", "::1:1", "192.0.2.1:65536", "65536:65536", "1:4294967296", "4294967296:1"} {
		r := floatingIPRoute()
		r.Targets[1] = text
		require.ErrorContains(t, speaker.ValidateEVPN(r), fmt.Sprintf("route target %q", text))
		r.Distinguisher = text
		require.ErrorContains(t, speaker.ValidateEVPN(r), fmt.Sprintf("route distinguisher %q", text))
	}
}
