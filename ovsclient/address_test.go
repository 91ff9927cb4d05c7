package ovsclient

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesAreReadAsOvnNbctlReadsThem(t *testing.T) {
	t.Setenv("OVS_RUNDIR", "/run/test")
	for text, want := range map[string]string{
		"unix:/a/nb.sock":                "[unix:/a/nb.sock]",
		"unix:/a b/nb.sock\n":            "[unix:/a b/nb.sock]",
		"unix:nb.sock":                   "[unix:/run/test/nb.sock]",
		"tcp:192.0.2.1:6641":             "[tcp:192.0.2.1:6641]",
		"tcp:192.0.2.1":                  "[tcp:192.0.2.1:6640]",
		"tcp:192.0.2.1:":                 "[tcp:192.0.2.1:6640]",
		"ssl:[2001:db8::1]:6641":         "[ssl:[2001:db8::1]:6641]",
		"ssl:[fe80::1%eth0]":             "[ssl:[fe80::1%eth0]:6640]",
		"tcp:a.example:1, ssl:b:2,tcp:c": "[tcp:a.example:1 ssl:b:2 tcp:c:6640]",

		"cid:0A1B2C3D-0000-4000-8000-000000000000, tcp:a:1,": "[tcp:a:1]0a1b2c3d-0000-4000-8000-000000000000",
	} {
		got, err := parseAddress(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, fmt.Sprint(got.members)+got.cluster)
	}
}

func TestMalformedAddressesNameTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "names no server",
		" , ":                  "names no server",
		"/a/nb.sock":           "write unix:PATH",
		"192.0.2.1:6641":       "write unix:PATH",
		"ptcp:6641":            "write unix:PATH",
		"unix:":                "write unix:PATH",
		"tcp:":                 "write unix:PATH",
		"tcp:a:1,b:2":          `"b:2"`,
		"tcp::6641":            "write HOST:PORT",
		"tcp://a:6641":         "write HOST:PORT",
		"tcp:a:1 tcp:b:2":      "write HOST:PORT",
		"tcp:2001:db8::1:6641": "in brackets",
		"tcp:a:0":              "1 to 65535",
		"tcp:a:65536":          "1 to 65535",
		"tcp:a:ovn":            "1 to 65535",
		"tcp:a:1,cid:0a1b":     "whole UUID",
	} {
		_, err := parseAddress(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestBadOptionsAreUsageErrors(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk.pem")
	require.NoError(t, os.WriteFile(junk, []byte("junk"), 0o600))
	ssl := "ssl:127.0.0.1:" + listen(t).port()
	for want, opts := range map[string]Options{
		"names no server":     {},
		"needs --private-key": {Address: ssl},
		"no such file":        {Address: ssl, PrivateKey: junk + ".gone", Certificate: junk, CACert: junk},
		"PEM":                 {Address: ssl, PrivateKey: junk, Certificate: junk, CACert: junk, Reconnect: true},
	} {
		_, err := Dial(t.Context(), opts)
		assert.ErrorIs(t, err, ErrOptions)
		assert.ErrorContains(t, err, want)
	}
}
