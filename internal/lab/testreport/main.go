// Testreport reads the output of go test -json, and prints what go test would,
// followed by each skipped test and its reason. It exits with 1 if anything
// failed, or if a test was skipped while $CI is set.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if err := run(os.Stdin, os.Stdout, os.Getenv("CI") != ""); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

// event is a line of go test -json. Test is empty for a package's own events.
type event struct{ Action, Package, Test, Output string }

// report holds a test's output back until its result is known.
type report struct {
	out     io.Writer
	running map[string]map[string][]string // by package and test: the output so far
	skipped map[string][]string            // by reason: the tests
	failed  bool
}

func run(in io.Reader, out io.Writer, skipsFail bool) error {
	r := report{out: out, running: map[string]map[string][]string{}, skipped: map[string][]string{}}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Output: lines.Text() + "\n"}
		}
		r.add(e)
	}
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		fmt.Fprintf(out, "\nSKIPPED: %s\n\t%s\n", reason, strings.Join(r.skipped[reason], "\n\t"))
	}
	switch {
	case lines.Err() != nil:
		return lines.Err()
	case r.failed:
		return errors.New("some tests failed")
	case skipsFail && len(r.skipped) > 0:
		return errors.New("no test may be skipped while CI is set")
	}
	return nil
}

func (r *report) add(e event) {
	r.failed = r.failed || e.Action == "fail"
	if e.Test == "" {
		if e.Action == "fail" {
			// A panic or a timeout leaves tests with no result of their own.
			for _, test := range slices.Sorted(maps.Keys(r.running[e.Package])) {
				r.flush(e.Package, test)
			}
		}
		if e.Output != "PASS\n" {
			fmt.Fprint(r.out, e.Output)
		}
		return
	}

	if r.running[e.Package] == nil {
		r.running[e.Package] = map[string][]string{}
	}
	tests := r.running[e.Package]
	switch e.Action {
	case "output":
		if !progress.MatchString(e.Output) {
			tests[e.Test] = append(tests[e.Test], e.Output)
		}
	case "fail":
		r.flush(e.Package, e.Test)
	case "skip":
		reason := "no reason given"
		if output := tests[e.Test]; len(output) > 0 {
			reason = strings.TrimSpace(position.ReplaceAllString(output[len(output)-1], ""))
		}
		r.skipped[reason] = append(r.skipped[reason], e.Package+"."+e.Test)
		delete(tests, e.Test)
	case "pass":
		delete(tests, e.Test)
	}
}

var (
	progress = regexp.MustCompile(`^(=== [A-Z]+ |\s*--- (FAIL|SKIP): )`)
	position = regexp.MustCompile(`^\s*\S+\.go:\d+:`)
)

// flush prints the output of a test that failed.
func (r *report) flush(pkg, test string) {
	fmt.Fprintf(r.out, "--- FAIL: %s\n%s", test, strings.Join(r.running[pkg][test], ""))
	delete(r.running[pkg], test)
}
