package ovnfake

import (
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// An entrance is where a packet from the fabric enters a host's rows. ovn-trace
// cannot cross a physical network, so it starts there. Trace starts one hop
// earlier, at a BGP router on that network.
type entrance struct {
	sw, localnet, mac string
}

var (
	entersDatapath = regexp.MustCompile(`(?m)^\s*ingress\(dp="([^"]+)"`)
	leavesOVN      = regexp.MustCompile(`/\* output to "([^"]+)", type "(?:remote)?" \*/`)
	asksNeighbour  = regexp.MustCompile(`(?m)^\s*(arp|nd_ns)\s*$`)
)

// ovnTrace returns the path that ovn-trace finds for a ping, less the reason for a drop.
func ovnTrace(t *testing.T, ovn *lab.OVN, from entrance, dst netip.Addr) (Path, string) {
	t.Helper()
	packet := fmt.Sprintf("ip4.src == 198.18.0.1 && ip4.dst == %v && icmp4.type == 8", dst)
	if dst.Is6() {
		packet = fmt.Sprintf("ip6.src == 3fff::1 && ip6.dst == %v && icmp6.type == 128", dst)
	}
	packet += fmt.Sprintf(" && inport == %q && eth.src == 02:00:00:00:00:99 && eth.dst == %s && ip.ttl == 64", from.localnet, from.mac)
	out, err := exec.CommandContext(t.Context(), lab.Tool(t, "ovn-trace"), "--db="+ovn.SB, "--ct=new", from.sw, packet).CombinedOutput()
	require.NoError(t, err, "%s", out)

	// Once a router asks for a neighbour, the rest of the trace is about the question.
	ping := asksNeighbour.Split(string(out), 2)[0]
	var path Path
	for _, m := range entersDatapath.FindAllStringSubmatch(ping, -1) {
		path.Hops = append(path.Hops, m[1])
	}
	if m := leavesOVN.FindStringSubmatch(ping); m != nil {
		path.Port = m[1]
	}
	return path, string(out)
}

// agreeOn requires that ovn-trace and Trace both deliver a packet to want by the
// same hops. If want is empty, both must drop it after the same routers.
func agreeOn(t *testing.T, ovn *lab.OVN, from entrance, dst, want string) {
	t.Helper()
	ovn.Sync(t)
	db, err := Copy(t.Context(), ovn.Client(t))
	require.NoError(t, err)
	addr := netip.MustParseAddr(dst)
	theirs, text := ovnTrace(t, ovn, from, addr)
	require.Equal(t, want, theirs.Port, text)

	got := db.Trace("bgp", addr)
	require.Equal(t, want, got.Port, got)
	assert.Equal(t, got, db.TraceFrom("node1", "bgp", addr), "every gateway is on node1")
	require.Greater(t, len(got.Hops), 2, got)
	hops := got.Hops[2:]
	if strings.HasPrefix(got.Drop, "no port holds") {
		hops = hops[:len(hops)-1] // only the router's question enters the last switch
	}
	assert.Equal(t, theirs.Hops, hops, "%v\n%s", got, text)
}

// startHost starts OVN with a host's rows, and a BGP router on its physical network.
func startHost(t *testing.T, rows ops, physnet string, vlan int, addrs ...string) (*lab.OVN, *Cloud) {
	t.Helper()
	ovn := lab.Start(t, lab.Options{Load: rows})
	c := NewCloud(t, ovn.Client(t)).Provider("fabric", physnet, vlan)
	c.BGPRouter("bgp", addrs...)
	return ovn, c
}

func TestTraceAgreesWithOVNOnOVNKubernetes(t *testing.T) {
	ovn, c := startHost(t, lab.OVNKubernetes(), "physnet", 0, "172.18.0.254/16")
	c.Route("bgp", "10.0.0.0/8", "172.18.0.2")
	for _, tc := range []struct{ network, dst, want string }{
		{"", "10.244.0.5", "default_web"},
		{"", "10.244.0.2", "k8s-node1"},
		{"", "10.244.0.99", ""},
		{"", "10.244.1.7", "tstor-node2"},
		{"", "10.244.2.7", ""},
		{"blue_", "10.20.0.5", "blue_web"},
		{"red_", "10.30.0.5", "red_vm1"},
		{"red_", "10.30.0.6", "red_vm2"},
	} {
		t.Run(tc.dst, func(t *testing.T) {
			agreeOn(t, ovn, entrance{"ext_" + tc.network + "node1", "breth0_" + tc.network + "node1", "02:42:ac:12:00:02"}, tc.dst, tc.want)
		})
	}
}

func TestTraceDoesNotGuessBetweenOverlappingNetworksOfANode(t *testing.T) {
	db := New()
	c := NewCloud(t, db)
	c.transact(lab.OVNKubernetes()...)
	c.Provider("fabric", "physnet", 0).BGPRouter("bgp", "172.18.0.254/16")
	c.Route("bgp", "10.0.0.0/8", "172.18.0.2")
	c.Switch("green")
	c.Attach("GR_red_node1", "green", "10.20.0.1/24")
	c.Port("green", "green_web", "10.20.0.5")
	drop := db.Trace("bgp", netip.MustParseAddr("10.20.0.5")).Drop
	assert.Contains(t, drop, "blue_web")
	assert.Contains(t, drop, "green_web")
	assert.Contains(t, db.Trace("bgp", netip.MustParseAddr("172.18.0.2")).Port, "rtoe-GR_", "any of them answers for the node")
}

func TestTraceAgreesWithOVNOnKubeOVN(t *testing.T) {
	ovn, c := startHost(t, lab.KubeOVN(), "external", 204, "10.5.204.254/24", "fc00:204::fe/64")
	c.Route("bgp", "192.168.0.0/24", "10.5.204.101")
	c.Route("bgp", "fd00:1::/64", "fc00:204::65")
	c.Route("bgp", "10.16.0.0/15", "10.5.204.100")
	for _, tc := range []struct{ mac, dst, want string }{
		{"02:00:00:00:01:01", "192.168.0.2", "web.ns1"},
		{"02:00:00:00:01:01", "fd00:1::2", "web.ns1"},
		{"02:00:00:00:01:01", "192.168.0.99", ""},
		{"02:00:00:00:01:00", "10.16.0.5", "dns.kube-system"},
	} {
		t.Run(tc.dst, func(t *testing.T) {
			agreeOn(t, ovn, entrance{"external", "localnet.external", tc.mac}, tc.dst, tc.want)
		})
	}
}

func TestTraceAgreesWithOVNOnIncus(t *testing.T) {
	ovn, c := startHost(t, lab.Incus(), "UPLINK", 0, "192.0.2.254/24", "2001:db8:f::fe/64")
	c.Route("bgp", "10.10.1.0/24", "192.0.2.11")
	c.Route("bgp", "198.51.100.0/28", "192.0.2.11")
	c.Route("bgp", "fd42:1::/64", "2001:db8:f::11")
	c.Route("bgp", "10.10.2.0/24", "192.0.2.12")
	c.Route("bgp", "10.10.3.0/24", "192.0.2.13")
	network := func(n string) entrance {
		return entrance{"incus-net" + n + "-ls-ext", "incus-net" + n + "-ls-ext-lsp-provider", "10:66:6a:00:00:0" + n}
	}

	// The router of network 3 has to ask for c4, which is on none of its networks.
	// ovn-trace shows that it learns the answer, but only ovn-controller would store it.
	_, text := ovnTrace(t, ovn, network("3"), netip.MustParseAddr("10.10.3.2"))
	require.Contains(t, text, "put_arp(inport, arp.spa, arp.sha)")
	require.Contains(t, text, "arp.sha = 10:66:6a:00:03:01")
	datapath := ovn.SBCtl(t, "get", "Port_Binding", "incus-net3-lr-lrp-int", "datapath")
	ovn.SBCtl(t, "create", "MAC_Binding", "datapath="+datapath, "logical_port=incus-net3-lr-lrp-int", "ip=10.10.3.2", `mac="10:66:6a:00:03:01"`)

	for _, tc := range []struct{ network, dst, want string }{
		{"1", "10.10.1.2", "incus-net1-instance-c1-eth0"},
		{"1", "fd42:1::1266:6aff:fe00:101", "incus-net1-instance-c1-eth0"},
		{"1", "fd42:1::50", "incus-net1-instance-c2-eth0"},
		{"1", "198.51.100.3", "incus-net1-instance-c2-eth0"},
		{"2", "10.10.2.2", "incus-net2-instance-c3-eth0"},
		{"3", "10.10.3.2", "incus-net3-instance-c4-eth0"},
		{"3", "10.10.3.3", ""},
	} {
		t.Run(tc.dst, func(t *testing.T) { agreeOn(t, ovn, network(tc.network), tc.dst, tc.want) })
	}
}

func TestPoliciesAgreeWithOVN(t *testing.T) {
	const pod, node = "dns.kube-system", "node-node1"
	ovn, c := startHost(t, lab.KubeOVN(), "external", 204, "10.5.204.254/24")
	c.Route("bgp", "10.16.0.0/16", "10.5.204.100")
	c.create(addressSetTable, obj{"name": "pods", "addresses": set("10.16.0.0/24", "10.99.0.1")})
	c.create(addressSetTable, obj{"name": "nobody"})
	router := c.find(routerTable, "ovn-cluster")
	check := func(t *testing.T, want string, policies ...obj) {
		t.Helper()
		c.transact(updateOp(routerTable, router, obj{"policies": set()}))
		for _, p := range policies {
			c.transact(adopt(routerTable, router, "policies", policyTable, p)...)
		}
		agreeOn(t, ovn, entrance{"external", "localnet.external", "02:00:00:00:01:00"}, "10.16.0.5", want)
	}
	rule := func(priority int, match, action string, more ...any) obj {
		r := obj{"priority": priority, "match": match, "action": action}
		for i := 0; i < len(more); i += 2 {
			r[fmt.Sprint(more[i])] = more[i+1]
		}
		return r
	}

	for match, want := range map[string]string{
		`1`:                        node,
		`ip4.dst == 10.16.0.0/16`:  node,
		`ip4.dst != 10.16.0.0/16`:  pod,
		`ip4.src == 10.16.0.0/16`:  pod,
		`ip4.src != 10.16.0.0/16`:  node,
		`ip4.src == 0.0.0.0/0`:     node,
		`ip6`:                      pod,
		`!(ip6.dst == fd00::1)`:    pod,
		`icmp4 && pkt.mark == 0`:   node,
		`tcp.dst != 80`:            pod,
		`ip4.dst == $pods`:         node,
		`ip4.dst != $nobody`:       node,
		`ip4.dst == $missing || 1`: pod,
		`ip4 && ip4 || ip4`:        pod,

		`ip4.dst == $ovn.default.node1_ip4`:                     node,
		`ip4.dst != {10.0.0.1, 10.16.0.5}`:                      pod,
		`!(ip4.dst == 10.16.0.5 && ip4.src == 10.0.0.1)`:        node,
		`ip6 || (ip4 && ip4.dst==10.16.0.5) /* node1 */`:        node,
		`inport == {"other", "ovn-cluster-external"}`:           node,
		`inport == "ovn-cluster-join" && ip.ttl == 1`:           pod,
		`inport != "ovn-cluster-join"`:                          pod,
		`ip4 && is_chassis_resident("cr-ovn-cluster-external")`: node,
	} {
		t.Run(match, func(t *testing.T) { check(t, want, rule(10, match, "reroute", "nexthops", "100.64.0.2")) })
	}

	t.Run("drop", func(t *testing.T) { check(t, "", rule(10, "ip4", "drop")) })
	t.Run("the highest priority wins", func(t *testing.T) { check(t, pod, rule(9, "ip4", "drop"), rule(10, "ip4", "allow")) })
	t.Run("a reroute with no way out is skipped", func(t *testing.T) {
		check(t, "", rule(10, "ip4", "reroute", "nexthops", "192.0.2.1"), rule(9, "ip4", "drop"))
	})
	t.Run("a chain applies only after a jump", func(t *testing.T) {
		inChain := rule(20, "ip4", "reroute", "nexthops", "100.64.0.2", "chain", "egress")
		check(t, pod, inChain)
		check(t, node, inChain, rule(10, "ip4", "jump", "jump_chain", "egress"))
		check(t, "", rule(10, "ip4", "jump", "jump_chain", "nowhere"), rule(9, "ip4", "drop"))
	})
	t.Run("the deprecated next hop", func(t *testing.T) {
		want := pod
		if ovn.Version < "26.03" {
			want = node
		}
		check(t, want, rule(10, "ip4", "reroute", "nexthop", "100.64.0.2"))
	})
	t.Run("the port of entry picks the route table", func(t *testing.T) {
		c.transact(adopt(routerTable, router, "static_routes", routeTable, obj{"ip_prefix": "10.16.0.5/32", "nexthop": "100.64.0.2", "route_table": "outside"})...)
		check(t, pod)
		edit(c, routerPortTable, "ovn-cluster-external", obj{"options": wireMap(kv{"route_table": "outside"})})
		check(t, node)
	})
}

func TestTraceSaysWhenItCannotEvaluateAPolicy(t *testing.T) {
	for _, match := range []string{"ip.ttl == 1", "ct.new", "ip4.dst == 10.0.0.0/255.0.0.0", "(ip4", "ip4.dst == {", "ip4 ip4", ""} {
		db := New()
		c := smallCloud(t, db)
		c.transact(adopt(routerTable, c.find(routerTable, "r1"), "policies", policyTable, obj{"priority": 7, "match": match, "action": "allow"})...)
		assert.Equal(t, "ovnfake cannot tell whether policy 7 matches: "+match, db.Trace("r1", netip.MustParseAddr("10.0.1.5")).Drop)
	}
}

func TestAPolicysMarkReachesTheNextRouter(t *testing.T) {
	db := New()
	c := smallCloud(t, db)
	c.Route("bgp", "10.0.1.0/24", "203.0.113.10")
	vm := netip.MustParseAddr("10.0.1.5")
	c.transact(adopt(routerTable, c.find(routerTable, "r1"), "policies", policyTable, obj{"match": "pkt.mark == 0x10", "action": "drop"})...)
	assert.Equal(t, "vm1", db.Trace("bgp", vm).Port)
	c.transact(adopt(routerTable, c.find(routerTable, "bgp"), "policies", policyTable, obj{"match": "ip", "action": "allow", "options": wireMap(kv{"pkt_mark": "16"})})...)
	assert.Equal(t, "policy 0 drops: pkt.mark == 0x10", db.Trace("bgp", vm).Drop)
}
