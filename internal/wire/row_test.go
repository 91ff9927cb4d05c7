package wire_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/internal/wire"
)

const (
	uuid1 = "00000000-0000-4000-8000-000000000001"
	uuid2 = "00000000-0000-4000-8000-000000000002"
)

func TestRowReadsEveryFormThatAServerSends(t *testing.T) {
	var result ovsdb.OperationResult
	require.NoError(t, json.Unmarshal([]byte(`{"rows": [{
		"_uuid": ["uuid", "`+uuid1+`"],
		"atom": "a", "one": ["set", ["a"]], "two": ["set", ["a", "b"]], "none": ["set", []],
		"refs": ["set", [["uuid", "`+uuid1+`"], ["uuid", "`+uuid2+`"]]],
		"no": false, "optional_no": ["set", [false]], "number": 7,
		"map": ["map", [["k", "v"], ["empty", ""]]],
		"networks": ["set", ["10.0.0.1/24", "junk", "2001:db8::1/64"]]
	}]}`), &result))
	row := wire.Rows(result)[0]

	assert.Equal(t, uuid1, row.UUID())
	for column, want := range map[string]string{"atom": "a", "one": "a", "two": "", "none": "", "number": "", "missing": ""} {
		assert.Equal(t, want, row.String(column), column)
	}
	for column, want := range map[string][]string{
		"atom": {"a"}, "one": {"a"}, "two": {"a", "b"}, "_uuid": {uuid1}, "refs": {uuid1, uuid2}, "none": nil, "map": nil, "missing": nil,
	} {
		assert.ElementsMatch(t, want, row.Strings(column), column)
	}
	for column, want := range map[string]bool{"no": false, "optional_no": false, "none": true, "missing": true} {
		assert.Equal(t, want, row.Bool(column, true), column)
	}
	assert.Equal(t, map[string]string{"k": "v", "empty": ""}, row.Map("map"))
	assert.Empty(t, row.Map("missing"))
	assert.Equal(t, "v", row.Key("map", "k"))
	assert.Empty(t, row.Key("map", "other"))
	assert.Empty(t, row.Key("missing", "k"))
	assert.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24"), netip.MustParsePrefix("2001:db8::1/64")}, wire.ParsePrefixes(row.Strings("networks")))
}

func TestParsePrefix(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1/24":                      "10.0.0.1/24",
		"10.0.0.1":                         "10.0.0.1/32",
		"2001:DB8::1":                      "2001:db8::1/128",
		"10.0.0.1/255.255.254.0":           "10.0.0.1/23",
		"2001:db8::/ffff:ffff:ffff:ff00::": "2001:db8::/56",
	} {
		for _, text := range []string{text, " " + text + "\n"} {
			got, ok := wire.ParsePrefix(text)
			assert.True(t, ok, text)
			assert.Equal(t, want, got.String())
		}
	}
	for _, text := range []string{"", "discard", "/24", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/255.0.255.0", "10.0.0.0/ffff::", "fe80::1%eth0"} {
		_, ok := wire.ParsePrefix(text)
		assert.False(t, ok, text)
	}
}

func TestANetmaskMeansItsLength(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ones := netip.MustParseAddr(rapid.SampledFrom([]string{"255.255.255.255", strings.Repeat("ffff:", 7) + "ffff"}).Draw(t, "family"))
		addr, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), ones.BitLen()/8, ones.BitLen()/8).Draw(t, "addr"))
		bits := rapid.IntRange(0, ones.BitLen()).Draw(t, "bits")
		got, ok := wire.ParsePrefix(addr.String() + "/" + netip.PrefixFrom(ones, bits).Masked().Addr().String())
		require.True(t, ok)
		require.Equal(t, netip.PrefixFrom(addr, bits), got)
	})
}

func TestCheck(t *testing.T) {
	assert.NoError(t, wire.Check(2, []ovsdb.OperationResult{{}, {}}))
	assert.EqualError(t, wire.Check(2, []ovsdb.OperationResult{{}}), "the database answered 1 of 2 operations")
	assert.Equal(t, &wire.OpError{Index: 1, Guard: true, Err: "timed out"},
		wire.Check(3, []ovsdb.OperationResult{{}, {Error: "timed out"}}))

	err := wire.Check(1, []ovsdb.OperationResult{{}, {Error: "constraint violation", Details: "\x1b" + strings.Repeat("x", 10_000)}})
	require.ErrorContains(t, err, `operation 1: constraint violation: "\x1bxxx`)
	assert.Less(t, len(err.Error()), 400, "details are cut short")
}
