package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ovnleak/ovnleak/leak"
)

// maxLine is the most characters in a line of a label. A tenant's name may have hundreds.
const maxLine = 60

// The colours with which nodes are filled. A node also names its findings, so that
// nothing is told by colour alone.
const (
	unjudged = "#f2f2f2"
	healthy  = "#c8e6c9"
	warning  = "#ffe082"
	broken   = "#ff9e94"
	critical = "#e1a6f0"
)

// A Graph is nodes and the edges between them, each in the order in which it was added.
type Graph struct {
	nodes  []*node
	byKey  map[key]*node
	edges  []edge
	joined map[edge]bool
}

// key tells nodes apart.
type key struct {
	shape shape
	id    string
}

// shape is how a kind of node looks, as attributes.
type shape string

const (
	chassisShape  shape = `shape=box3d, style=filled`
	bgpShape      shape = `shape=box, style="filled,bold"`
	providerShape shape = `shape=tab, style=filled`
	routerShape   shape = `shape=box, style=filled, width=2.6`
	leakShape     shape = `shape=box, style="filled,rounded", width=2.7`
)

type node struct {
	number   int // its name in the output, so that no text of a user's is ever a name
	shape    shape
	lines    []string
	judged   bool // the findings are all that is wrong with it
	findings []leak.Finding
}

type edge struct {
	from, to *node
	dashed   bool
}

// node returns the node with a shape and an ID, and gives it those of the lines that it lacks.
func (g *Graph) node(s shape, id string, lines ...string) *node {
	n := g.byKey[key{s, id}]
	if n == nil {
		n = &node{number: len(g.nodes), shape: s}
		g.nodes, g.byKey[key{s, id}] = append(g.nodes, n), n
	}
	for _, line := range lines {
		if line != "" && !slices.Contains(n.lines, line) {
			n.lines = append(n.lines, line)
		}
	}
	return n
}

func (g *Graph) join(e edge) {
	if !g.joined[e] {
		g.edges, g.joined[e] = append(g.edges, e), true
	}
}

// String returns the graph in Graphviz's DOT language.
func (g *Graph) String() string {
	var b strings.Builder
	b.WriteString(`digraph ovnleak {
	graph [rankdir=LR, splines=line, nodesep=0.15, ranksep=0.9, pad=0.2];
	node [fontname=Helvetica, fontsize=11, margin="0.15,0.07"];
	edge [color="#555555", arrowsize=0.7, tailport=e, headport=w];
`)
	for _, n := range g.nodes {
		fmt.Fprintf(&b, "\tn%d [%s, fillcolor=%q, label=%s];\n", n.number, n.shape, n.colour(), quote(slices.Concat(n.lines, n.verdicts())...))
	}
	for _, e := range g.edges {
		style := "solid"
		if e.dashed {
			style = "dashed"
		}
		fmt.Fprintf(&b, "\tn%d -> n%d [style=%s];\n", e.from.number, e.to.number, style)
	}
	b.WriteString("}\n")
	return b.String()
}

func (n *node) colour() string {
	if !n.judged {
		return unjudged
	}
	worst := leak.Info
	for _, f := range n.findings {
		worst = max(worst, f.Severity)
	}
	return map[leak.Severity]string{leak.Info: healthy, leak.Warning: warning, leak.Broken: broken, leak.Critical: critical}[worst]
}

// verdicts returns a line for each kind of finding that is more than information.
func (n *node) verdicts() (lines []string) {
	for _, f := range n.findings {
		if line := fmt.Sprintf("%v: %s", f.Severity, f.Code); f.Severity > leak.Info && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// escaper undoes what Graphviz makes of a quoted label: a backslash starts an escape such
// as \N, and an ampersand starts an HTML entity.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

// quote returns a label that Graphviz draws as these lines. It shortens a long line, and
// writes what is not visible as in a Go string, such as \n.
func quote(lines ...string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		runes := []rune(line)
		if len(runes) > maxLine {
			runes = append(runes[:maxLine-1], '…')
		}
		var shown strings.Builder
		for _, r := range runes {
			if unicode.IsGraphic(r) {
				shown.WriteRune(r)
			} else {
				shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			}
		}
		escaped[i] = escaper.Replace(shown.String())
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}
