package leak_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

func TestWhichOVNServesWhichMode(t *testing.T) {
	for version, serves := range map[string]struct{ hosts, prefixes bool }{
		"24.09.3":              {false, false},
		"25.03.0-20.41.0-77.6": {false, true},
		"25.03.1":              {false, true},
		"25.03.2":              {true, true},
		"25.03.90":             {false, true},
		"25.09.0":              {true, true},
		"26.03.2-21.8.0-81.11": {true, true},
		"":                     {true, true},
		"unknown":              {true, true},
	} {
		router := leak.BGPRouter{DynamicRouting: true, OVNVersion: version}
		for mode, ok := range map[leak.Advertise]bool{leak.Hosts: serves.hosts, leak.Prefixes: serves.prefixes} {
			if err := router.Ready(leak.Settings{Advertise: mode}); ok {
				assert.NoError(t, err, "%v on %s", mode, version)
			} else {
				assertRefusal(t, err, leak.ErrOldOVN, "OVN "+version[:7], "upgrade")
			}
			// Only the rule about hosts mode can be skipped.
			assert.Equal(t, serves.prefixes, router.Ready(leak.Settings{Advertise: mode, SkipVersionCheck: true}) == nil, "%v on %s", mode, version)
		}
	}
}

func TestARouterWithoutDynamicRoutingAdmitsNothing(t *testing.T) {
	d := readyDomain()
	d.BGPRouter.DynamicRouting = false
	d.Settings.SkipVersionCheck = true
	assertRefusal(t, d.Admit("o", subnet("s", "10.0.1.0/24")), leak.ErrNoDynamicRouting, `subnet "s"`, `"bgp"`, "dynamic-routing=true")
}

func TestTheProviderPortIsTheLongestMatch(t *testing.T) {
	port := func(name string, networks ...string) leak.Port {
		return leak.Port{Name: name, Networks: prefixes(networks...)}
	}
	for name, tt := range map[string]struct {
		ports []leak.Port
		want  string // the port, or part of the refusal
		cause error
	}{
		"longest":               {[]leak.Port{port("a", "203.0.0.1/16"), port("b", "203.0.113.1/24"), port("c", "203.0.0.2/8")}, "b", nil},
		"a shorter tie":         {[]leak.Port{port("a", "203.0.0.1/16"), port("b", "203.0.0.2/16"), port("c", "203.0.113.1/24")}, "c", nil},
		"twice on one port":     {[]leak.Port{port("a", "203.0.113.1/24", "203.0.113.2/24")}, "a", nil},
		"a tie":                 {[]leak.Port{port("a", "203.0.113.1/24"), port("b", "203.0.113.2/24")}, `"a" and "b"`, leak.ErrAmbiguous},
		"none":                  {[]leak.Port{port("a", "198.51.100.1/24"), port("b")}, "IPv4 gateway address", leak.ErrNoProvider},
		"the router's own port": {[]leak.Port{port("a", "203.0.113.10/24")}, `own port "a"`, leak.ErrNoProvider},
	} {
		t.Run(name, func(t *testing.T) {
			d := readyDomain()
			d.BGPRouter.Ports = tt.ports
			err := d.Admit("o", subnet("s", "10.0.1.0/24"))
			if tt.cause != nil {
				assertRefusal(t, err, tt.cause, `subnet "s"`, "203.0.113.10", tt.want)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tt.want, leakOf(t, d, "s").Provider)
		})
	}
}

func TestALeakCanBeCheckedAgainWhenTheRouterChanges(t *testing.T) {
	d := readyDomain()
	require.NoError(t, d.Admit("o", subnet("s", "10.0.1.0/24")))
	l := leakOf(t, d, "s")
	require.NoError(t, d.CheckOverlap(l))

	d.BGPRouter.Ports[0].Name = "renamed"
	port, err := d.Provider(l)
	require.NoError(t, err)
	assert.Equal(t, "renamed", port)

	d.BGPRouter.Ports[0].Networks = prefixes("10.0.0.1/8")
	_, err = d.Provider(l)
	assertRefusal(t, err, leak.ErrNoProvider, `subnet "s"`)
	assertRefusal(t, d.CheckOverlap(l), leak.ErrOverlap, `subnet "s"`, `"renamed"`)
}
