package leak_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

var (
	prefix = netip.MustParsePrefix
	addr   = netip.MustParseAddr
)

func prefixes(texts ...string) []netip.Prefix { return parseAll(prefix, texts) }
func addrs(texts ...string) []netip.Addr      { return parseAll(addr, texts) }

func parseAll[T any](parse func(string) T, texts []string) []T {
	values := make([]T, len(texts))
	for i, text := range texts {
		values[i] = parse(text)
	}
	return values
}

// subnet returns a valid subnet, alone on its network, behind a dual-stack router.
func subnet(id, cidr string) leak.Subnet {
	return leak.Subnet{
		ID:      id,
		CIDR:    prefix(cidr),
		Network: leak.Network{ID: "net-" + id, Type: leak.Geneve, Switch: "sw-" + id},
		Router:  leak.Router{ID: "r", Gateways: addrs("203.0.113.10", "2001:db8::10")},
	}
}

// readyDomain returns an empty domain whose router reaches only IPv4 gateways.
func readyDomain() *leak.Domain {
	return &leak.Domain{BGPRouter: &leak.BGPRouter{
		Name:           "bgp",
		DynamicRouting: true,
		Ports:          []leak.Port{{Name: "provider", Networks: prefixes("203.0.113.1/24")}},
	}}
}

func leaks(d *leak.Domain) []leak.Leak { return slices.Collect(d.All()) }

func leakOf(t *testing.T, d *leak.Domain, id string) leak.Leak {
	t.Helper()
	l, ok := d.Lookup(id)
	require.True(t, ok, "%s is not leaked", id)
	return l
}

// assertRefusal checks that err has this cause and no other, offers a remedy,
// and says each of the words.
func assertRefusal(t *testing.T, err, cause error, words ...string) {
	t.Helper()
	var refusal *leak.Error
	require.ErrorAs(t, err, &refusal)
	for _, c := range causes {
		assert.Equal(t, errors.Is(cause, c.err), errors.Is(err, c.err), "is %q a %s?", err, c.reason)
	}
	assert.NotEmpty(t, refusal.Remedy)
	for _, word := range words {
		assert.ErrorContains(t, err, word)
	}
}
