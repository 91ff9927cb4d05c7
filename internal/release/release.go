// Package release guards what a release promises: that programs written against
// it keep working, and that what it stored still opens.
//
//	testdata/api.txt       the exported API
//	testdata/commands.txt  the commands, their flags and their output fields
//	testdata/stored        databases and export files, as releases wrote them
//
// A line that the code no longer provides is an incompatible change, and no flag
// makes that pass. To record an addition:
//
//	go test -C e2e ./release -run Released -update
//	go test ./cmd/ovnleak ./cmd/ovnleak/internal/manifest -run 'Released|Reference' -update
//
// That adds lines and files, and never changes one. A new format version gets
// samples of its own beside the old.
package release

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

// Update is the flag that records additions.
var Update = flag.Bool("update", false, "record what was added since the last release")

// Check fails unless the file lists exactly these promises, one a line.
func Check(t testing.TB, path string, promises []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(released, promises); len(broken) > 0 {
		t.Errorf("incompatible change; %s promises:\n%s", path, strings.Join(broken, "\n"))
	}
	switch added := without(promises, released); {
	case len(added) == 0:
	case *Update:
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, added))))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s lacks these; if they are to be kept for good, run with -update:\n%s", path, strings.Join(added, "\n"))
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
}
