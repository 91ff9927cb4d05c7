package graph

import (
	"encoding/json"
	"flag"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/topology"
)

var pictures = flag.String("pictures", "", "write each cloud's graph into this folder, to look at")

// picture is what Graphviz draws.
type picture struct {
	colours map[string]string // by a node's lines, with " | " between
	edges   []string          // by the nodes' first lines, as "from > to"
}

func render(t *testing.T, g *Graph) picture {
	t.Helper()
	var stderr strings.Builder
	dot := exec.CommandContext(t.Context(), lab.Tool(t, "dot"), "-Tjson")
	dot.Stdin, dot.Stderr = strings.NewReader(g.String()), &stderr
	out, err := dot.Output()
	require.NoError(t, err, "%s", &stderr)
	var drawn struct {
		Objects []struct {
			FillColor string
			Label     []struct{ Op, Text string } `json:"_ldraw_"`
		}
		Edges []struct{ Tail, Head int }
	}
	require.NoError(t, json.Unmarshal(out, &drawn))
	p, titles := picture{colours: map[string]string{}}, []string{}
	for _, object := range drawn.Objects {
		var lines []string
		for _, step := range object.Label {
			if step.Op == "T" {
				lines = append(lines, step.Text)
			}
		}
		p.colours[strings.Join(lines, " | ")], titles = object.FillColor, append(titles, lines[0])
	}
	for _, e := range drawn.Edges {
		p.edges = append(p.edges, titles[e.Tail]+" > "+titles[e.Head])
	}
	return p
}

// leakAll loads a cloud, makes a BGP router if there is a provider network, and leaks all that it can.
func leakAll(t *testing.T, load []ovsdb.Operation, provider ...leak.ProviderNetwork) (*planner.State, []leak.Finding) {
	ctx := t.Context()
	db, err := ovsclient.Dial(ctx, ovsclient.Options{Address: lab.Start(t, lab.Options{Load: load}).NB})
	require.NoError(t, err)
	defer db.Close()
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	defer engine.Of(m).Follow(live.VMAddresses)()
	if provider != nil {
		_, err = m.Init(ctx, topology.Base{VRF: 42, Providers: provider})
		require.NoError(t, err)
		uplink := leak.Uplink{Chassis: "node1", PhysicalNetwork: "fabric", Addresses: prefixes("198.18.1.3/29"), Peers: []netip.Addr{netip.MustParseAddr("198.18.1.1")}}
		_, err = m.Join(ctx, uplink, topology.JoinOptions{})
		require.NoError(t, err)
	}
	_, err = m.Configure(ctx, func(s *leak.Settings) { s.Advertise = leak.Prefixes })
	require.NoError(t, err)
	inv, err := inventory.Read(ctx, db, m)
	require.NoError(t, err)
	leakEach := func() {
		for _, id := range inv.IDs() {
			if _, err := inv.Enable(ctx, id); err != nil {
				require.ErrorAs(t, err, new(*leak.Error))
			}
		}
	}
	if leakEach(); provider == nil { // Neutron's provider port lacks an IPv6 address
		l, _, err := m.Lookup(ctx, inv.IDs()[0])
		require.NoError(t, err)
		_, err = m.Configure(ctx, func(s *leak.Settings) {
			s.Providers = map[string][]netip.Prefix{l.Provider: prefixes("2001:db8:0:1::1/64")}
		})
		require.NoError(t, err)
		leakEach()
	}
	findings, err := m.Audit(ctx)
	require.NoError(t, err)
	state, err := engine.Of(m).State(ctx)
	require.NoError(t, err)
	if *pictures != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*pictures, t.Name()+".dot"), []byte(Draw(state, findings).String()), 0o600))
	}
	return state, findings
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func TestNeutronsCloudGoesByItsNames(t *testing.T) {
	t.Parallel()
	state, findings := leakAll(t, lab.NeutronCloud(t))
	edges := render(t, Draw(state, findings)).edges
	assert.Subset(t, edges, []string{"BGP router > provider physnet1", "provider physnet1 > router alpha-r1", "router alpha-r1 > 10.1.0.0/24"})
	leaks, err := state.Leaks()
	require.NoError(t, err)
	require.Greater(t, len(leaks), 10)
	for _, l := range leaks {
		assert.Equal(t, 1, strings.Count(strings.Join(edges, "\n")+"\n", " > "+l.CIDR.String()+"\n"), l.CIDR)
	}
}

func TestOVNKubernetesHasChainsOfRouters(t *testing.T) {
	t.Parallel()
	state, findings := leakAll(t, lab.OVNKubernetes(), leak.ProviderNetwork{PhysicalNetwork: "physnet", Addresses: prefixes("172.18.0.254/16")})
	assert.Subset(t, render(t, Draw(state, findings)).edges, []string{
		"chassis node1 > BGP router", "BGP router > provider physnet", "provider physnet > router GR_node1",
		"router GR_node1 > router ovn_cluster_router", "router ovn_cluster_router > 10.244.0.0/24",
	})
}

func TestIncusHasOneProviderForAllItsExternalSwitches(t *testing.T) {
	t.Parallel()
	state, findings := leakAll(t, lab.Incus(), leak.ProviderNetwork{PhysicalNetwork: "UPLINK", Addresses: prefixes("192.0.2.254/24", "2001:db8:f::fe/64")})
	g := Draw(state, findings)
	assert.Equal(t, 1, strings.Count(g.String(), "provider UPLINK"))
	assert.Subset(t, render(t, g).edges, []string{"provider UPLINK > router incus-net2-lr", "router incus-net1-lr > 198.51.100.0/28"})
	assert.NotContains(t, g.String(), "dashed")
}

func TestKubeOVNIsColouredByTheWorstFinding(t *testing.T) {
	t.Parallel()
	state, _ := leakAll(t, lab.KubeOVN(), leak.ProviderNetwork{PhysicalNetwork: "external", VLAN: 204, Addresses: prefixes("10.5.204.254/24", "fc00:204::fe/64")})
	colours := render(t, Draw(state, []leak.Finding{
		{Code: leak.NextHopTaken, Severity: leak.Critical, SubnetID: "net1@192.168.0.0_24"},
		{Code: leak.RouterDown, Severity: leak.Broken, SubnetID: "net1@192.168.0.0_24"},
		{Code: leak.RouterDown, Severity: leak.Broken, SubnetID: "net1@fd00:1::_64"},
		{Code: leak.Orphan, Severity: leak.Warning},
		{Code: leak.SNAT, Severity: leak.Info, SubnetID: "ovn-default@10.16.0.0_16"},
	})).colours
	assert.Subset(t, colours, map[string]string{
		"192.168.0.0/24 | net1 | critical: NextHopTaken | broken: RouterDown": critical,
		"fd00:1::/64 | net1 | broken: RouterDown":                             broken,
		"BGP router | bgp-lr-main | advertises prefixes | warning: Orphan":    warning,
		"10.16.0.0/16 | ovn-default":                                          healthy,
	})
}

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{
		`a"]; n0 -> evil; //`:       `a"]; n0 -> evil; //`,
		`\N \G \l ends in \`:        `\N \G \l ends in \`,
		`<b>x</b> &lt; &#65; {a|b}`: `<b>x</b> &lt; &#65; {a|b}`,
		"a\nb\x1b\u202ec\x00\xff":   `a\nb\x1b\u202ec\x00` + "\ufffd",
		strings.Repeat("é", 20_000): strings.Repeat("é", 59) + "…",
	} {
		g := &Graph{byKey: map[key]*node{}}
		g.node(routerShape, name, name)
		assert.Equal(t, picture{colours: map[string]string{want: unjudged}}, render(t, g))
	}
}
