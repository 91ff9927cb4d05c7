// Package docs tests the manual. Each fenced block is checked by its language:
//
//	sh           runs, with the page's other blocks, against a real OVN
//	text output  is what the sh block before it must print, among other things
//	go           is quoted from Go code that the tests run
//	frr          is accepted by bgpd
//
// The cloud is empty, or testdata/neutron-cloud on a page with the comment
// "cloud: neutron". A comment "first: COMMAND" makes what the page assumes. A
// block after the comment "run: as a user" is run by e2e/release instead, and one
// after "lab: WHERE" by e2e/packetlab or e2e/evpnlab.
package docs

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

const root = ".."

type block struct{ language, text string }

var fence = regexp.MustCompile("(?ms)^(<!-- (?:run: as a user|lab: [^\n]*) -->\n)?```([^\n]*)\n(.*?)^```$")

func blocksOf(page string) (blocks []block) {
	for _, m := range fence.FindAllStringSubmatch(page, -1) {
		if m[1] == "" {
			blocks = append(blocks, block{m[2], m[3]})
		}
	}
	return blocks
}

// files returns the text of the repository's files with this suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && slices.Contains([]string{".git", "dist", "testdata"}, d.Name()) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		found[path] = string(text)
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

// manual leaves out the examples' pages, whose commands need their own modules.
func manual(t *testing.T) map[string]string {
	pages := files(t, ".md")
	for path := range pages {
		if strings.HasPrefix(path, filepath.Join(root, "examples")) {
			delete(pages, path)
		}
	}
	return pages
}

func TestGoIsQuotedFromCodeThatRuns(t *testing.T) {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var code strings.Builder
	for path, text := range files(t, ".go") {
		if strings.HasSuffix(path, "_test.go") || strings.Contains(path, "examples") {
			code.WriteString(squeeze(text))
		}
	}
	for path, page := range files(t, ".md") {
		for _, b := range blocksOf(page) {
			assert.Contains(t, []string{"sh", "text output", "go", "frr", "text"}, b.language, "%s has a block that nothing checks", path)
			assert.False(t, b.language == "go" && !strings.Contains(code.String(), squeeze(b.text)), "%s: no test or example has\n%s", path, b.text)
		}
	}
}

func TestFRRAcceptsItsConfiguration(t *testing.T) {
	for _, page := range manual(t) {
		for _, b := range blocksOf(page) {
			if b.language == "frr" {
				lab.StartFRR(t, lab.FRROptions{Config: b.text})
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, path)
			anchors := []string{""}
			for _, h := range heading.FindAllStringSubmatch(pages[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, link[2], "%s links to %s", path, target)
		}
	}
}

// prelude makes go and make work from a scratch folder. What would take minutes,
// or dial the manual's made-up BGP peers, only has its targets or flags parsed.
const prelude = `
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
make() { command make --dry-run -C "$ROOT" "$@" >/dev/null; }
go() { if [[ $1 == test ]]; then set -- "$@" -list '^$'; fi; (cd "$ROOT"; command go "$@"); }
ovnleak() {
	if [[ ${2:-} == run ]]; then set -- "$@" --help; fi
	if [[ $1 == serve ]]; then exec ovnleak "$@"; fi
	command ovnleak "$@"
}
`

func TestCommandsRun(t *testing.T) {
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	bin := t.TempDir()
	path := bin + ":" + filepath.Dir(lab.Tool(t, "ovn-nbctl")) + ":" + os.Getenv("PATH")
	lab.Tool(t, "curl")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", root, "-o", bin, "./cmd/ovnleak").CombinedOutput()
	require.NoError(t, err, "%s", out)

	for name, page := range manual(t) {
		blocks := blocksOf(page)
		if !slices.ContainsFunc(blocks, func(b block) bool { return b.language == "sh" }) {
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			var options lab.Options
			if strings.Contains(page, "<!-- cloud: neutron -->") {
				options.Load = lab.NeutronCloud(t)
			}
			ovn, dir, script := lab.Start(t, options), t.TempDir(), prelude
			for _, first := range regexp.MustCompile(`<!-- first: (.*) -->`).FindAllStringSubmatch(page, -1) {
				script += first[1] + "\n"
			}
			for i, b := range blocks {
				if b.language == "sh" {
					script += fmt.Sprintf("{\n%s} > %d.out\n", b.text, i)
				}
			}
			script += `if [[ -n ${!:-} ]]; then kill $!; wait $!; fi # a server must have kept running`
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			shell := exec.CommandContext(ctx, lab.Tool(t, "bash"), "-c", script)
			shell.Dir, shell.WaitDelay = dir, time.Minute
			shell.Env = append(os.Environ(), "PATH="+path, "ROOT="+checkout, "GOBIN="+t.TempDir(),
				"OVN_NB_DB="+ovn.NB, "OVN_SB_DB="+ovn.SB, "OVN_RUNDIR="+ovn.Dir, "no_proxy=127.0.0.1")
			stderr, err := shell.CombinedOutput()
			require.NoError(t, err, "%s", stderr)

			for i, b := range blocks {
				if b.language == "text output" {
					printed, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(i-1, ".out")))
					require.NoError(t, err)
					assert.Contains(t, string(printed), strings.TrimSpace(b.text))
				}
			}
		})
	}
}
