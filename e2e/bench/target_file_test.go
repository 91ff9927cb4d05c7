package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const maxFileSize = 16 << 20

// fill returns a file of the largest size, which repeats its middle part.
func fill(start, part, end string) string {
	return start + strings.Repeat(part, (maxFileSize-len(start)-len(end))/len(part)) + end
}

// costlyFiles are files at the size limit. Most stay just within the limit on values, so
// that they are parsed. ending is part of the message that shows how far each got.
var costlyFiles = []struct {
	name, ending string
	text         func() string
}{
	{"dense", "too many values", func() string { return fill("leaks: [", "a,", "]") }},
	{"keys", `no "version"`, func() string { return fill("leaks: {", strings.Repeat("k", 23)+",", "}") }},
	{"escaped-keys", `no "version"`, func() string { return fill("{", `"\t`+strings.Repeat("\x7f", 7)+strings.Repeat("k", 12)+`",`, "}") }},
	{"one-escaped-value", "need escapes", func() string { return fill(`{"a": "\t`, "\x7f", `"}`) }},
	{"comments", `no "version"`, func() string { return fill("leaks:\n", "- a #"+strings.Repeat("c", 42)+"\n", "") }},
	{"too-many-left-out", "100000 of the file's leaks do not fit", func() string { return listing(100_000, "- %0160d\n") }},
	{"most-left-out", "left out 30000 of", func() string {
		quotes := strings.Repeat(`"`, 245) // which are escaped in the report
		return listing(30_000, "- subnet: s%d"+quotes+"\n  owner: o"+quotes+"\n")
	}},
}

// listing returns a file of n leaks, each of which is the format with its number.
func listing(n int, format string) string {
	text := []byte("version: 1\nleaks:\n")
	for i := range n {
		text = fmt.Appendf(text, format, i)
	}
	return string(text)
}

// applyFile applies a file in the way that prints the most.
func (c *bigCloud) applyFile(t testing.TB, text, ending string) finished {
	t.Helper()
	file := filepath.Join(t.TempDir(), "leaks")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	run := try(t, c.address, "apply", "--partial", "-f", "json", file)
	require.Contains(t, run.stderr[max(0, len(run.stderr)-400):], ending)
	return run
}

func TestApplyOfAFileAtTheLimitTakesUnder500MiB(t *testing.T) {
	c := bareCloud(t, 4)
	for _, file := range costlyFiles {
		assert.Less(t, c.applyFile(t, file.text(), file.ending).peakMiB, 500.0, file.name)
	}
}

// BenchmarkTargetFile gives the figures behind that test. The cloud is tiny, so they
// are the cost of the file alone.
func BenchmarkTargetFile(b *testing.B) {
	c := bareCloud(b, 4)
	for _, file := range costlyFiles {
		b.Run(file.name, func(b *testing.B) {
			text, worst := file.text(), map[string]float64{}
			for b.Loop() {
				run := c.applyFile(b, text, file.ending)
				raise(worst, map[string]float64{"peak-MiB": run.peakMiB, "ms": ms(run.took)})
			}
			figures(b, worst)
		})
	}
}
