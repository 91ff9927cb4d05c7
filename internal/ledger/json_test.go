package ledger_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

// The stored forms are spelled out, since every later release must read them.
const (
	switchUUID = "5d2f3c1e-8a4b-4c6d-9e0f-1a2b3c4d5e6f"

	storedLeak = `{"cidr":"10.0.1.0/24","next_hop":"203.0.113.10","provider":"p","network":"n","switch":"sw",` +
		`"switch_uuid":"` + switchUUID + `","router":"r","owner":"o","gateway_lost":true}`
	storedSettings = `{"advertise":"prefixes","reserved":["192.0.2.0/24"],"whole_networks_only":true,` +
		`"discard_without_gateway":true,"providers":{"p":["2001:db8::1/64"]},"skip_version_check":true}`
	storedAdded = `{"p":{"networks":["2001:db8::1/64"],"redistribute":"nat,static","inherited":true}}`
)

var (
	aLeak = leak.Leak{
		SubnetID: "s", CIDR: netip.MustParsePrefix("10.0.1.0/24"), NextHop: netip.MustParseAddr("203.0.113.10"),
		NetworkID: "n", Switch: "sw", RouterID: "r", Owner: "o", Provider: "p", GatewayLost: true,
	}
	gateway  = []netip.Prefix{netip.MustParsePrefix("2001:db8::1/64")}
	settings = leak.Settings{
		Advertise: leak.Prefixes, Reserved: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		WholeNetworksOnly: true, DiscardWithoutGateway: true, SkipVersionCheck: true,
		Providers: map[string][]netip.Prefix{"p": gateway},
	}
	added = map[string]ledger.PortAdditions{"p": {Networks: gateway, Redistribute: "nat,static", Inherited: true}}
)

func TestStoredForms(t *testing.T) {
	assert.Equal(t, storedLeak, ledger.EncodeRecord(ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, ""))
	gotRecord, err := ledger.DecodeRecord("s", storedLeak)
	require.NoError(t, err)
	assert.Equal(t, ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, gotRecord)

	assert.Equal(t, storedSettings, ledger.EncodeSettings(settings, ""))
	gotSettings, err := ledger.DecodeSettings(storedSettings)
	require.NoError(t, err)
	assert.Equal(t, settings, gotSettings)

	assert.Equal(t, storedAdded, ledger.EncodeAdded(added, ""))
	gotAdded, err := ledger.DecodeAdded(storedAdded)
	require.NoError(t, err)
	assert.Equal(t, added, gotAdded)
}

func TestAbsentSettingsAreZero(t *testing.T) {
	got, err := ledger.DecodeSettings("{}")
	require.NoError(t, err)
	assert.Zero(t, got)
}

func TestUnknownFieldsSurviveARewrite(t *testing.T) {
	const unknown = `"later":{"big":12345678901234567890}`
	with := func(object string) string { return "{" + unknown + "," + object[1:] }

	assert.JSONEq(t, with(storedLeak), ledger.EncodeRecord(ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, with(`{"owner":"old"}`)))
	assert.JSONEq(t, with(storedSettings), ledger.EncodeSettings(settings, with(`{"advertise":"hosts"}`)))
	assert.JSONEq(t, `{"p":`+with(storedAdded[len(`{"p":`):]), ledger.EncodeAdded(added, `{"gone":{},"p":{`+unknown+`}}`))
	assert.Contains(t, ledger.EncodeRecord(ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, "{"+unknown+"}"), unknown, "numbers keep their digits")
}

func TestARewriteIsStable(t *testing.T) {
	for _, previous := range []string{storedLeak, `{"OWNER":"old"}`, "junk", "null", "[]"} {
		assert.Equal(t, storedLeak, ledger.EncodeRecord(ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, previous), previous)
	}
}

func TestAnyValidNameIsStoredAsPlainText(t *testing.T) {
	name := rapid.StringN(1, -1, leak.MaxNameLen).Filter(func(s string) bool { return leak.ValidateName("it", s) == nil })
	rapid.Check(t, func(t *rapid.T) {
		want := aLeak
		want.Switch, want.Owner = name.Draw(t, "switch"), name.Draw(t, "owner")
		got, err := ledger.DecodeRecord("s", ledger.EncodeRecord(ledger.Record{Leak: want, SwitchUUID: switchUUID}, storedLeak))
		require.NoError(t, err)
		require.Equal(t, want, got.Leak)
	})
}

// Damage is the database's fault, so it must not read as a bad request.
func assertDamaged(t *testing.T, err error, want string) {
	t.Helper()
	assert.ErrorContains(t, err, want)
	assert.NotErrorIs(t, err, leak.ErrInvalid)
}

func TestDamagedRecords(t *testing.T) {
	for _, tt := range []struct{ old, damaged, want string }{
		{storedLeak, "", "not a JSON object"},
		{storedLeak, "null", "not a JSON object"},
		{storedLeak, "{}", "is empty"},
		{"true}", "true", "unexpected end"},
		{"true}", "true}{}", "after top-level value"},
		{"true", `"yes"`, "gateway_lost"},
		{"10.0.1.0/24", "10.0.1.0", "10.0.1.0"},
		{"10.0.1.0/24", "10.0.1.1/24", "host bits"},
		{"203.0.113.10", "", "gateway address"},
		{"203.0.113.10", "2001:db8::a", "no IPv4 gateway"},
		{`"o"`, `""`, "owner is empty"},
		{`"p"`, `"\n"`, "control character"},
		{`"r"`, `""`, "no router"},
		{switchUUID, "sw", "not a switch's UUID"},
	} {
		got, err := ledger.DecodeRecord("s", strings.Replace(storedLeak, tt.old, tt.damaged, 1))
		assertDamaged(t, err, tt.want)
		assert.Zero(t, got)
	}
}

func TestDamagedSettings(t *testing.T) {
	for text, want := range map[string]string{
		"null":                              "not a JSON object",
		`{"advertise":"all"}`:               "not an advertise mode",
		`{"advertise":1}`:                   "advertise",
		`{"reserved":["10.0.0.1/8"]}`:       "host bits",
		`{"reserved":[""]}`:                 "not an IPv4 or IPv6 prefix",
		`{"providers":{"":["10.0.0.1/8"]}}`: "is empty",
	} {
		_, err := ledger.DecodeSettings(text)
		assertDamaged(t, err, want)
	}
}

func TestDamagedAdded(t *testing.T) {
	for text, want := range map[string]string{"": "not a JSON object", `{"p":1}`: "number", `{"p":{"networks":["x"]}}`: `"x"`} {
		_, err := ledger.DecodeAdded(text)
		assertDamaged(t, err, want)
	}
}
