package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReport(t *testing.T) {
	const (
		pass = `{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:1: noise\n"}
{"Action":"pass","Package":"p","Test":"TestA"}
{"Action":"output","Package":"p","Output":"PASS\n"}
{"Action":"output","Package":"p","Output":"ok p\n"}
{"Action":"skip","Package":"no/test/files"}`
		skip = `{"Action":"output","Package":"p","Test":"TestA","Output":"=== RUN   TestA\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:1: no OVN\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"--- SKIP: TestA (0.00s)\n"}
{"Action":"skip","Package":"p","Test":"TestA"}`
		fail = `{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:1: wrong\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"--- FAIL: TestA (0.00s)\n"}
{"Action":"fail","Package":"p","Test":"TestA"}
{"Action":"fail","Package":"p"}`
		timeout = `{"Action":"output","Package":"p","Test":"TestA","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"p"}`
		broken = `{"Action":"build-output","Output":"a.go:1: undefined: x\n"}
{"Action":"fail","Package":"p"}`
	)
	for _, tt := range []struct {
		name, in string
		ci       bool
		out      string
		fails    bool
	}{
		{name: "pass", in: pass, ci: true, out: "ok p\n"},
		{name: "skip", in: skip, out: "\nSKIPPED: no OVN\n\tp.TestA\n"},
		{name: "skip under CI", in: skip, ci: true, out: "\nSKIPPED: no OVN\n\tp.TestA\n", fails: true},
		{name: "fail", in: fail, out: "--- FAIL: TestA\n    a_test.go:1: wrong\n", fails: true},
		{name: "timeout", in: timeout, out: "--- FAIL: TestA\npanic: test timed out\n", fails: true},
		{name: "build error", in: broken, out: "a.go:1: undefined: x\n", fails: true},
		{name: "plain text", in: "go: downloading", out: "go: downloading\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var out strings.Builder
			err := run(strings.NewReader(tt.in), &out, tt.ci)
			assert.Equal(t, tt.out, out.String())
			assert.Equal(t, tt.fails, err != nil, "error: %v", err)
		})
	}
}
