package manifest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ovnleak/ovnleak/leak"
)

// denseFiles are the ways to have many values in few bytes: a start, a part to repeat, and an end.
var denseFiles = [][3]string{
	{"leaks: [", "a,", "]"},
	{"leaks: {", "a,", "}"},
	{"leaks: [", "a: ,", "]"},
	{"leaks: [", `"a":b,`, "]"},
	{"leaks: [", "&a:b,", "]"},
	{"leaks: [", "[]:b,", "]"},
	{"leaks: [", "? a,", "]"},
	{"leaks: [&a a,", "*a,", "]"},
	{"leaks:\n", "-\n", ""},
	{"leaks:\n", "-\u0085", ""},
	{"leaks:\n", "- - - - - - - - a:\n", ""},
	{"", "a:\n", ""},
	{"", "? ? ? ? ? ? ? ?\n", ""},
}

func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}

func FuzzMarksBoundTheValues(f *testing.F) {
	for _, parts := range denseFiles {
		f.Add(parts[0] + strings.Repeat(parts[1], 20) + parts[2])
	}
	f.Fuzz(func(t *testing.T, text string) {
		var doc yaml.Node
		if checkCost(text) == nil && yaml.Unmarshal([]byte(text), &doc) == nil {
			require.LessOrEqual(t, countNodes(&doc), 2*countMarks(text)+2)
		}
	})
}

func TestADenseFileIsRefusedBeforeItIsParsed(t *testing.T) {
	for _, parts := range denseFiles {
		text := parts[0] + strings.Repeat(parts[1], (MaxSize-20)/len(parts[1])) + parts[2]
		var err error
		cost := allocated(func() { _, err = read(text) })
		assert.ErrorIs(t, err, leak.ErrBadInput, parts)
		assert.ErrorContains(t, err, "too many values", parts)
		assert.Less(t, cost, float64(200<<20), parts)
	}
}

func TestOtherCostlyFilesAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		"%TAG directive":    "# first\r%TAG ! tag:example.com,2000:\n---\nversion: 1\nleaks: []\n",
		"over 100000 leaks": "version: 1\nleaks:\n" + strings.Repeat("- a\n", MaxLeaks+1),
		"escapes":           `{"\t` + strings.Repeat("\x7f", MaxSize-10) + `"}`,
		"invalid UTF-8":     "\uFEFF\xff\xfe-\x00",
	} {
		_, err := read(text)
		assert.ErrorIs(t, err, leak.ErrBadInput, want)
		assert.ErrorContains(t, err, want)
	}
}

// The entries are as long as Neutron's can be, and have every optional key.
func TestAnExportOf30000LeaksIsReadAndResolved(t *testing.T) {
	id := func(kind, i int) string { return fmt.Sprintf("%08x-eb4c-45f5-b23d-%012x", kind, i) }
	leaks := make([]leak.Leak, 30_000)
	subnets := map[string][]leak.Subnet{}
	for i := range leaks {
		leaks[i] = leak.Leak{
			SubnetID: id(1, i), NetworkID: id(2, i), RouterID: id(3, i), Switch: "neutron-" + id(2, i), Owner: id(4, 0), GatewayLost: true,
			CIDR:    pfx(fmt.Sprintf("2001:fdb8:aaaa:bbbb:cccc:dddd:%x:ff00/120", 0x1000+i)),
			NextHop: addr("2001:fdb8:ffff:ffff:f816:3eff:fe5a:34fa"),
		}
		subnets[leaks[i].SubnetID] = []leak.Subnet{leaks[i].Subnet()}
	}
	settings := *sample().Settings
	for i := range 1023 {
		settings.Reserved = append(settings.Reserved, pfx(fmt.Sprintf("2001:db8:ffff:%x::/64", i)))
	}
	f := New("bgp-lr-main", settings, leaks, "default")
	for _, encode := range []func() ([]byte, error){f.YAML, f.JSON} {
		data, err := encode()
		require.NoError(t, err)
		var again File
		cost := allocated(func() { again, err = Read(bytes.NewReader(data)) })
		require.NoError(t, err)
		t.Logf("%d bytes, %d marks, %.0f MiB allocated", len(data), countMarks(string(data)), cost/(1<<20))
		assert.Less(t, cost, float64(500<<20))
		r := again.Resolve(Cloud{Owner: id(4, 0), Candidates: func(id string) []leak.Subnet { return subnets[id] }})
		assert.Empty(t, r.Refusals)
		assert.Len(t, r.Subnets, len(leaks))
	}
}
