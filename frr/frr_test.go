package frr_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/frr"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

func leaks(cidrs ...string) []leak.Leak {
	var list []leak.Leak
	for i, cidr := range cidrs {
		list = append(list, leak.Leak{SubnetID: fmt.Sprint("s", i), CIDR: netip.MustParsePrefix(cidr)})
	}
	return list
}

func ranges(cidr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(cidr)} }

func commands(t *testing.T, f frr.Filter) string {
	t.Helper()
	text, err := f.Commands()
	require.NoError(t, err)
	return text
}

func ExampleFilter_Commands() {
	text, err := frr.Filter{Leaks: []leak.Leak{
		{SubnetID: "web-v6", CIDR: netip.MustParsePrefix("2001:db8:a::/64")},
		{SubnetID: "web", CIDR: netip.MustParsePrefix("10.1.0.0/24")},
	}}.Commands()
	if err != nil {
		panic(err)
	}
	fmt.Print(text)
	// Output:
	// no ip prefix-list ovnleak
	// ip prefix-list ovnleak seq 4294967295 deny any
	// ! subnet web
	// ip prefix-list ovnleak seq 5 permit 10.1.0.0/24 le 32
	// no ipv6 prefix-list ovnleak
	// ipv6 prefix-list ovnleak seq 4294967295 deny any
	// ! subnet web-v6
	// ipv6 prefix-list ovnleak seq 5 permit 2001:db8:a::/64 le 128
}

func TestZeroFilterDeniesEverything(t *testing.T) {
	text, err := frr.Filter{}.Config()
	require.NoError(t, err)
	assert.Equal(t, "ip prefix-list ovnleak seq 4294967295 deny any\nipv6 prefix-list ovnleak seq 4294967295 deny any\n", text)
}

func TestWhatIsPermitted(t *testing.T) {
	mixed := leaks("2001:db8::1/128", "10.2.0.0/24", "2001:db8:a::/64", "10.1.0.1/32", "2001:db8::/32")
	for name, test := range map[string]struct {
		filter frr.Filter
		want   []string
	}{
		"hosts": {
			frr.Filter{Leaks: mixed},
			[]string{"10.1.0.1/32", "10.2.0.0/24 le 32", "2001:db8::/32 le 128", "2001:db8::1/128", "2001:db8:a::/64 le 128"},
		},
		"prefixes": {
			frr.Filter{Advertise: leak.Prefixes, Leaks: mixed, Ranges: ranges("203.0.113.1/24")},
			[]string{"10.1.0.1/32", "10.2.0.0/24", "203.0.113.0/24 le 32", "2001:db8::/32", "2001:db8::1/128", "2001:db8:a::/64"},
		},
		"a repeated prefix": {
			frr.Filter{Advertise: leak.Prefixes, Leaks: leaks("10.0.0.0/24"), Ranges: ranges("10.0.0.1/24")},
			[]string{"10.0.0.0/24 le 32"},
		},
	} {
		var got []string
		for line := range strings.Lines(commands(t, test.filter)) {
			if _, permitted, ok := strings.Cut(line, " permit "); ok {
				got = append(got, strings.TrimSpace(permitted))
			}
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	for _, name := range []string{"two words", "a\nrouter bgp 1", "a\n", "a?", "-a", "1", "é", strings.Repeat("a", 65)} {
		_, err := frr.Filter{Name: name}.Commands()
		assert.ErrorIs(t, err, leak.ErrBadInput, name)
	}
	_, err := frr.Filter{Advertise: 7}.Config()
	assert.ErrorIs(t, err, leak.ErrBadInput)
	for _, f := range []frr.Filter{{Leaks: []leak.Leak{{}}}, {Leaks: leaks("::ffff:10.0.0.0/120")}, {Ranges: ranges("10.0.0.1/0")}} {
		_, err := f.Config()
		assert.ErrorIs(t, err, leak.ErrBadPrefix, f)
	}
}

func TestIDsCannotAddCommands(t *testing.T) {
	cidr := netip.MustParsePrefix("10.1.0.0/24")
	want := commands(t, frr.Filter{Leaks: []leak.Leak{{CIDR: cidr}}})
	for _, id := range []string{"a\nip prefix-list ovnleak seq 1 permit any", "a\n", "a\rexit", "\x1b[2J", "a?", strings.Repeat("a", 9000)} {
		assert.Equal(t, want, commands(t, frr.Filter{Leaks: []leak.Leak{{SubnetID: id, CIDR: cidr}}}))
	}
}

func TestFRRParsesTheLists(t *testing.T) {
	vtysh, dir := lab.Tool(t, "vtysh"), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "vtysh.conf"), nil, 0o600))
	parse := func(text string) error {
		file := filepath.Join(dir, "lists.conf")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		if out, err := exec.CommandContext(t.Context(), vtysh, "--config_dir", dir, "--dryrun", "-f", file).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	all := leaks("10.1.0.1/32", "10.2.0.0/24", "2001:db8::1/128", "2001:db8:a::/64")
	text := commands(t, frr.Filter{}) +
		commands(t, frr.Filter{Leaks: all, Ranges: ranges("203.0.113.1/24")}) +
		commands(t, frr.Filter{Leaks: all, Advertise: leak.Prefixes, Name: "A.b-c_" + strings.Repeat("9", 58)})
	require.NoError(t, parse(text))
	assert.ErrorContains(t, parse(strings.Replace(text, "le 128", "le 129", 1)), "le 129", "the check can fail")
}
