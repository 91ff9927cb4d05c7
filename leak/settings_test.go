package leak_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

func TestAdvertiseAsText(t *testing.T) {
	for text, mode := range map[string]leak.Advertise{"hosts": leak.Hosts, "prefixes": leak.Prefixes} {
		got, err := mode.MarshalText()
		require.NoError(t, err)
		assert.Equal(t, text, string(got))
	}
	var mode leak.Advertise
	require.NoError(t, mode.UnmarshalText([]byte("Prefixes")))
	assertRefusal(t, mode.UnmarshalText([]byte("all")), leak.ErrBadInput, `"all"`, "hosts, prefixes or external")
	assert.Equal(t, leak.Prefixes, mode)
}

func providers(port string, addrs ...netip.Prefix) map[string][]netip.Prefix {
	return map[string][]netip.Prefix{port: addrs}
}

func TestSettingsValidate(t *testing.T) {
	assert.NoError(t, leak.Settings{}.Validate())
	assert.NoError(t, leak.Settings{
		Reserved:  slices.Repeat(prefixes("::/0", "127.0.0.0/8"), 512),
		Providers: providers("p", prefixes("203.0.113.1/24", "2001:db8::1/64")...),
	}.Validate())

	for says, s := range map[string]leak.Settings{
		"Advertise(7)":             {Advertise: 7},
		"write 10.0.0.0/8":         {Reserved: prefixes("10.0.0.1/8")},
		`"invalid Prefix" is not`:  {Reserved: []netip.Prefix{{}}},
		`"::ffff:10.0.0.0/104" is`: {Reserved: prefixes("::ffff:10.0.0.0/104")},
		"1025 reserved ranges":     {Reserved: slices.Repeat(prefixes("10.0.0.0/8"), 1025)},
		"port's name is empty":     {Providers: providers("", prefix("203.0.113.1/24"))},
		`port "p" is missing`:      {Providers: providers("p", netip.Prefix{})},
		"overlaps the multicast":   {Providers: providers("p", prefix("ff02::1/64"))},
		"1025 provider addresses":  {Providers: providers("p", slices.Repeat(prefixes("203.0.113.1/24"), 1025)...)},
	} {
		assertRefusal(t, s.Validate(), leak.ErrBadInput, says)
	}
}

func TestSettingsCloneSharesNothing(t *testing.T) {
	settings := func() leak.Settings {
		return leak.Settings{Reserved: prefixes("10.0.0.0/8"), Providers: providers("p", prefix("203.0.113.1/24"))}
	}
	original := settings()
	clone := original.Clone()
	assert.Equal(t, original, clone)
	clone.Reserved[0], clone.Providers["p"][0], clone.Providers["q"] = netip.Prefix{}, netip.Prefix{}, nil
	assert.Equal(t, settings(), original)
	assert.Zero(t, leak.Settings{}.Clone())
}
