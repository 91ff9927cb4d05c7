package packetlab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

// A page is docs/fabric.md, and an operator who follows it. A comment before each
// of its blocks says where that runs.
type page struct {
	cloud
	sections map[string][]step // by heading
	followed map[string]bool

	leaf, controller lab.Shell
	shells           map[*packetlab.Node]lab.Shell
}

type step struct{ where, language, text string }

// A link is a cable from a node to the leaf.
type link struct {
	node         *packetlab.Node
	number       int
	network, nic string
}

var fencedBlock = regexp.MustCompile("(?ms)^(?:<!-- lab: ([^\n]*) -->\n)?```(\\w+)\n(.*?)^```$")

func openPage(t testing.TB, overlay bool) *page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, "docs", "fabric.md"))
	require.NoError(t, err)
	path := packetlab.Command(t)
	p := &page{cloud: cloud{packetlab.StartBare(t, overlay), path}, sections: map[string][]step{}, followed: map[string]bool{}, shells: map[*packetlab.Node]lab.Shell{}}
	for _, section := range strings.Split(string(text), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, m := range fencedBlock.FindAllStringSubmatch(section, -1) {
			if m[2] != "text" {
				p.sections[heading] = append(p.sections[heading], step{m[1], m[2], m[3]})
			}
		}
	}
	databases := []string{"OVN_NB_DB=" + p.OVN.NB, "OVN_SB_DB=" + p.OVN.SB}
	p.leaf = p.LeafFRR().Shell(t, nil)
	p.controller = p.LeafFRR().Shell(t, []string{path}, databases...) // any machine will do
	for _, node := range p.Nodes {
		p.shells[node] = node.FRR.Shell(t, []string{path}, append(databases, node.Env(), "CHASSIS="+node.Name)...)
	}
	t.Cleanup(func() {
		if t.Failed() { // while the daemons still run
			const state = `vtysh -c "show bgp summary" -c "show bgp all" -c "show bfd peers brief" || true; ip route show table all`
			t.Logf("the leaf:\n%s\nthe first node:\n%s", p.leaf.Run(t, state), p.shells[p.Nodes[0]].Run(t, state+"; cat frr.conf"))
		}
	})
	return p
}

func (p *page) wire(t testing.TB, node *packetlab.Node, network string, number int) link {
	t.Helper()
	return link{node, number, network, p.Wire(t, node, "br-"+network, number)}
}

// follow runs a section's blocks, those for chassis on the nodes of some links.
func (p *page) follow(t testing.TB, heading string, links ...link) {
	t.Helper()
	require.NotEmpty(t, p.sections[heading], "the page has no section %q", heading)
	p.followed[heading] = true
	for _, s := range p.sections[heading] {
		switch s.where {
		case "once":
			p.controller.Run(t, s.text)
		case "once, and keeps running":
			p.controller.Start(t, "serve", s.text)
		case "leaf":
			p.leaf.With("CONFIG="+s.text).Run(t, `echo "$CONFIG" > leaf.conf; vtysh -f leaf.conf`)
		default:
			p.onEach(t, s, links)
		}
	}
}

func (p *page) onEach(t testing.TB, s step, links []link) {
	t.Helper()
	done := map[*packetlab.Node]bool{}
	for _, l := range links {
		env := []string{fmt.Sprint("N=", l.number), "NET=" + l.network, "NIC=" + l.nic}
		switch {
		case s.where == "leaf, for each link":
			p.leaf.With(env...).Run(t, s.text)
		case s.where == "chassis, for each link":
			p.shells[l.node].With(env...).Run(t, s.text)
		case done[l.node]:
		case s.where == "chassis":
			p.shells[l.node].Run(t, s.text)
		case s.where == "chassis, and keeps running":
			p.shells[l.node].Start(t, "watch", s.text)
		default:
			t.Fatalf("the page does not say where to run\n%s", s.text)
		}
		done[l.node] = true
	}
}
