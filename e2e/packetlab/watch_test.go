package packetlab_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// The chassis's FRR has three routes, whatever is leaked, so only its lists decide what the leaf hears.
const (
	watchedConfig = `
bgp route-map delay-timer 1
ip prefix-list ovnleak seq 7 permit 10.0.2.0/24
route-map to-leaf permit 10
 match ip address prefix-list ovnleak
router bgp 65001
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor 192.0.2.2 remote-as 65000
 neighbor 192.0.2.2 timers connect 1
 address-family ipv4 unicast
  network 10.0.0.0/24
  network 10.0.1.0/24
  network 10.0.2.0/24
  neighbor 192.0.2.2 route-map to-leaf out
`
	listeningConfig = `
debug bgp updates in
router bgp 65000
 no bgp ebgp-requires-policy
 neighbor 192.0.2.1 remote-as 65001
`
)

func TestWatchKeepsARunningFRRInStep(t *testing.T) {
	here, there := lab.NewNamespace(t), lab.NewNamespace(t)
	here.Connect(t, "eth0", there, "eth0")
	here.AddAddress(t, "eth0", "192.0.2.1/24")
	there.AddAddress(t, "eth0", "192.0.2.2/24")
	leaf := lab.StartFRR(t, lab.FRROptions{Namespace: there, Zebra: true, Config: listeningConfig})
	chassis := lab.StartFRR(t, lab.FRROptions{Namespace: here, Zebra: true, Config: watchedConfig})
	hears := func(want ...string) {
		t.Helper()
		leaf.Await(t, "the leaf's routes", func() error {
			var table struct{ Routes map[string]any }
			leaf.JSON(t, "show bgp ipv4 unicast json", &table)
			if len(table.Routes) != len(want) || slices.ContainsFunc(want, func(route string) bool { return table.Routes[route] == nil }) {
				return fmt.Errorf("it has %v, want %v", table.Routes, want)
			}
			return nil
		})
	}
	hears("10.0.2.0/24")

	server := lab.StartServer(t)
	db, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: server.Address})
	require.NoError(t, err)
	defer db.Close()
	cloud := ovnfake.NewCloud(t, db)
	cloud.BGPRouter(lifecycle.DefaultRouter, "203.0.113.1/24")
	cloud.Switch("N")
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	apply := func(mode leak.Advertise, cidrs ...string) {
		var subnets []leak.Subnet
		for _, cidr := range wire.ParsePrefixes(cidrs) {
			subnets = append(subnets, leak.Subnet{
				ID: cidr.String(), CIDR: cidr, Network: leak.Network{ID: "N", Type: leak.Geneve, Switch: "N"},
				Router: leak.Router{ID: "R", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
			})
		}
		_, err := m.Apply(t.Context(), leak.Settings{Advertise: mode, SkipVersionCheck: true}, subnets)
		require.NoError(t, err)
	}
	apply(leak.Prefixes, "10.0.0.0/24")

	path := packetlab.Command(t)
	shell := chassis.Shell(t, []string{path}, "OVN_NB_DB="+server.Address)
	shell.Start(t, "watch", "ovnleak frr --watch")
	logs := func(text string) {
		t.Helper()
		chassis.Await(t, "the log", func() error {
			if log := shell.Run(t, "cat watch.log"); !strings.Contains(log, text) {
				return fmt.Errorf("it lacks %q:\n%s", text, log)
			}
			return nil
		})
	}
	hears("10.0.0.0/24")

	// The first leak's own entry is replaced at each of these steps.
	apply(leak.Prefixes, "10.0.0.0/24", "10.0.1.0/24")
	hears("10.0.0.0/24", "10.0.1.0/24")
	assert.Contains(t, chassis.Run(t, "show running-config"), "permit 10.0.0.0/23 ge 24 le 24")
	apply(leak.Hosts, "10.0.0.0/24", "10.0.1.0/24", "10.0.2.0/24")
	hears("10.0.0.0/24", "10.0.1.0/24", "10.0.2.0/24")
	apply(leak.Prefixes, "10.0.0.0/24")
	hears("10.0.0.0/24")
	assert.Contains(t, leaf.Log(t), "10.0.1.0/24 IPv4 unicast -- withdrawn")
	assert.NotContains(t, leaf.Log(t), "10.0.0.0/24 IPv4 unicast -- withdrawn")

	// As after a restart of bgpd.
	chassis.Configure(t, "no ip prefix-list ovnleak")
	chassis.Await(t, "the list's return", func() error {
		if config := chassis.Run(t, "show running-config"); !strings.Contains(config, "permit 10.0.0.0/24") {
			return fmt.Errorf("it is not in\n%s", config)
		}
		return nil
	})

	lists := chassis.Run(t, "show running-config")
	cloud.WipeRoutes(lifecycle.DefaultRouter)
	lab.Transact(t, db, ovsdb.Operation{Op: ovsdb.OperationDelete, Table: wire.AddressSet, Where: []ovsdb.Condition{wire.NotEqual("name", "")}})
	logs("the ledger has vanished")
	server.Kill()
	logs("reading the Northbound database")
	assert.Equal(t, lists, chassis.Run(t, "show running-config"))
}
