package main

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/speaker"
)

func TestParsePeer(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "password")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	got, err := parsePeer("2001:db8::1,as=4200000001, local=2001:db8::2,multihop=3,hold-time=9,bfd,password-file=" + file("\uFEFFpäss word\r\n"))
	require.NoError(t, err)
	assert.Equal(t, speaker.Peer{
		Address: netip.MustParseAddrPort("[2001:db8::1]:179"), AS: 4200000001, Local: netip.MustParseAddr("2001:db8::2"),
		Password: "päss word", Multihop: 3, HoldTime: 9 * time.Second, BFD: true,
	}, got)

	got, err = parsePeer("interface=swp1.100,as=1,ttl-security=1")
	require.NoError(t, err)
	assert.Equal(t, speaker.Peer{Interface: "swp1.100", AS: 1, TTLSecurity: 1}, got)

	for text, want := range map[string]string{
		"leaf1,as=1":                                   "not an address",
		"interface=,as=1":                              "interface's name",
		"192.0.2.1,as=1,interface=swp1":                "in place of the address",
		"192.0.2.1,as=1,ttl-security=0":                "ttl-security: give 1 to 255",
		"192.0.2.1":                                    "add the peer's AS",
		"192.0.2.1,as=4294967296":                      "as: give a number",
		"192.0.2.1,as=1,as=2":                          "twice",
		"192.0.2.1,as=1,bfd=false":                     "no value",
		"192.0.2.1,as=1,multihop=256":                  "1 to 255",
		"192.0.2.1,as=1,ttl=2":                         "not one of",
		"192.0.2.1,as=1,password-file=" + file("a\nb"): "on one line",
	} {
		_, err := parsePeer(text)
		assert.ErrorContains(t, err, want, text)
	}
}
