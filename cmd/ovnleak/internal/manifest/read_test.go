package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

const (
	web = "3ad179c6-eb4c-45f5-b23d-8dbe97a6d362"

	sampleYAML = "# For `ovnleak apply`. Keep the version last: it shows that the file is whole." + `
router: bgp-lr-main
settings:
  advertise: prefixes
  reserved:
    - 192.0.2.0/24
  whole_networks_only: true
  discard_without_gateway: false
  providers:
    uplink:
      - 2001:db8::1/64
  skip_version_check: false
leaks:
  - subnet: ` + web + `
    cidr: 10.1.0.0/24
    network: net
    router: r1
    next_hop: 203.0.113.65
  - subnet: Pods
    cidr: 2001:db8:a::/64
    network: net
    router: r2
    next_hop: 2001:db8::9
    gateway_lost: true
    owner: kube
version: 1
`
)

var pfx, addr = netip.MustParsePrefix, netip.MustParseAddr

func sample() File {
	return New("bgp-lr-main", leak.Settings{
		Advertise: leak.Prefixes, Reserved: []netip.Prefix{pfx("192.0.2.0/24")}, WholeNetworksOnly: true,
		Providers: map[string][]netip.Prefix{"uplink": {pfx("2001:db8::1/64")}},
	}, []leak.Leak{
		{SubnetID: "Pods", CIDR: pfx("2001:db8:a::/64"), NetworkID: "net", RouterID: "r2", NextHop: addr("2001:db8::9"), Owner: "kube", GatewayLost: true},
		{SubnetID: web, CIDR: pfx("10.1.0.0/24"), NetworkID: "net", RouterID: "r1", NextHop: addr("203.0.113.65"), Owner: "default"},
	}, "default")
}

func sampleJSON(t testing.TB) string {
	data, err := sample().JSON()
	require.NoError(t, err)
	return string(data)
}

func read(text string) (File, error) { return Read(strings.NewReader(text)) }

func withoutLines(f File) File {
	for i := range f.Leaks {
		f.Leaks[i].Line = 0
	}
	return f
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestYAML(t *testing.T) {
	data, err := sample().YAML()
	require.NoError(t, err)
	assert.Equal(t, sampleYAML, string(data))
}

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	js := sampleJSON(t)
	edit := func(text string, pairs ...string) string {
		edited := strings.NewReplacer(pairs...).Replace(text)
		require.NotEqual(t, text, edited)
		return edited
	}
	files := map[string]string{
		"YAML":                sampleYAML,
		"JSON":                js,
		"YAML comments":       edit(sampleYAML, "\n", " # é\n"),
		"document markers":    "---\n" + sampleYAML + "---\n",
		"yes and no":          edit(sampleYAML, "true", "Yes", "false", "off"),
		"quoted values":       edit(sampleYAML, "true", `"true"`, "version: 1", `version: "1"`, "10.1.0.0/24", `" 10.1.0.0/24 "`),
		"alias of a value":    strings.Replace(strings.Replace(sampleYAML, "network: net", "network: &n net", 1), "network: net", "network: *n", 1),
		"JSON tabs":           "\t" + edit(js, "  ", "\t", ": ", ":\t"),
		"JSON comments":       "// leaks\n" + edit(js, `"leaks": [`, "/* it's \"\n */ \"leaks\": [ // all", `"version"`, "# last\n\"version\""),
		"JSON on one line":    edit(js, " ", "", "\n", ""),
		"JSON escapes":        edit(js, "/", `\/`, "kube", `\u006bube`),
		"JSON trailing comma": edit(js, `"version": 1`, `"version": 1.0,`),
	}
	files["JSON with bare keys"] = edit(files["JSON comments"], `"router"`, "router", `"kube"`, "'kube'")
	files["YAML under a JSON comment"] = "// leaks\n" + sampleYAML
	for format, text := range map[string]string{"YAML": sampleYAML, "JSON": js, "commented JSON": files["JSON comments"]} {
		files[format+" CRLF"] = edit(text, "\n", "\r\n")
		files[format+" CR"] = edit(text, "\n", "\r")
		files[format+" BOM"] = "\uFEFF" + text
		files[format+" UTF-16LE"] = inUTF16(binary.LittleEndian, edit(text, "\n", "\r\n"))
		files[format+" UTF-16BE"] = inUTF16(binary.BigEndian, text)
		files[format+" upper case"] = edit(text, web, strings.ToUpper(web), "db8", "DB8", "prefixes", "PREFIXES")
	}
	for name, text := range files {
		f, err := read(text)
		if assert.NoError(t, err, name) {
			assert.Equal(t, sample(), withoutLines(f), name)
		}
	}
}

func TestCommentMarksInAValueAreKept(t *testing.T) {
	for _, text := range []string{
		`{"version": 1, "leaks": ["a//b", "c/*d*/", "e #f", "\ud83d\ude00"]}`,
		"version: 1\nleaks:\n- a//b\n- c/*d*/\n- 'e #f'\n- 😀\n",
	} {
		f, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, []Entry{{Subnet: "a//b"}, {Subnet: "c/*d*/"}, {Subnet: "e #f"}, {Subnet: "😀"}}, withoutLines(f).Leaks)
	}
}

func TestADeliveryIsWrittenOnlyWhenChosen(t *testing.T) {
	for _, delivery := range []leak.Delivery{0, leak.DeliveryAuto, leak.DeliveryProvider, leak.DeliveryHandoff} {
		want := sample()
		want.Settings.Delivery = delivery
		for _, encode := range []func() ([]byte, error){want.YAML, want.JSON} {
			data, err := encode()
			require.NoError(t, err)
			assert.Equal(t, delivery != 0, bytes.Contains(data, []byte("delivery")), "%s", data)
			got, err := read(string(data))
			require.NoError(t, err)
			assert.Equal(t, want, withoutLines(got))
		}
	}
}

func TestALeakNeedsOnlyItsSubnet(t *testing.T) {
	f, err := read("version: 1\nleaks:\n- a\n- subnet: b\n")
	require.NoError(t, err)
	assert.Equal(t, File{Leaks: []Entry{{Subnet: "a", Line: 3}, {Subnet: "b", Line: 4}}}, f)
}

func TestRefusalsNameTheLine(t *testing.T) {
	const v = "version: 1\n"
	bomb := v + "leaks:\n- &a0 [x, x, x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct{ text, want string }{
		{"", "the file is empty"},
		{"# nothing\n---\n", "the file is empty"},
		{"{}", `no "version"`},
		{"[]", "line 1: the file cannot be a list"},
		{v, `no "leaks"`},
		{v + "leaks:\n", `line 2: leaks has no value; list them, or write "leaks: []"`},
		{v + "leaks:\n- a\n-\n", "line 4: an item of leaks has no value"},
		{v + "leaks: []\nsettings:\n", "line 3: settings has no value"},
		{"future: 1\nversion: 2\n", `line 2: the version is "2"`},
		{v + "leak: []\n", `line 2: unknown key "leak"; the keys here are base, leaks, router, settings, version`},
		{v + "leaks:\n- subnet: a\n  cdir: x\n", `line 4: unknown key "cdir"`},
		{v + "leaks: [a]\nleaks: []\n", `line 3: the key "leaks" is also on line 2`},
		{v + "leaks:\n- " + web + "\n- subnet: " + strings.ToUpper(web), `line 4: subnet "` + web + `" is also on line 3`},
		{v + "leaks:\n- cidr: 10.0.0.0/24\n", `line 3: the leak has no "subnet"`},
		{v + "leaks:\n- subnet: a\n  cidr: 10.0.0.1/24\n", "line 4: cidr 10.0.0.1/24 has host bits set; write 10.0.0.0/24"},
		{v + "leaks:\n- subnet: a\n  next_hop: nowhere\n", `line 4: next_hop is "nowhere"`},
		{v + "leaks:\n- \"a\\e[2J\"\n", `line 3: an item of leaks "a\x1b[2J" has a control character`},
		{v + "leaks:\n- " + strings.Repeat("a", 2000), "line 3: an item of leaks is 2000 bytes long"},
		{v + "leaks: a\n", "line 2: leaks cannot be a single value"},
		{v + "leaks:\n- !include a\n", `line 3: an item of leaks has the tag "!include"`},
		{v + "settings:\n  advertise: all\n", `line 3: "all" is not an advertise mode`},
		{v + "settings:\n  delivery: tunnel\n", `line 3: "tunnel" is not a delivery`},
		{v + "settings:\n  skip_version_check: maybe\n", `line 3: skip_version_check is "maybe"`},
		{v + "settings:\n  reserved:\n  - 10.0.0.0/8\n  - 10.0.0.1/8\n", "line 5: reserved range 10.0.0.1/8 has host bits set"},
		{v + "settings:\n  reserved:\n" + strings.Repeat("  - 10.0.0.0/8\n", 1025), "line 3: there are 1025 reserved ranges"},
		{v + "settings:\n  providers:\n    p:\n    - 203.0.113.1\n", `line 5: an item of p is "203.0.113.1"`},
		{v + "settings:\n  providers:\n    p:\n    - 224.0.0.1/24\n", `line 5: an address of provider port "p"`},
		{v + "leaks: []\n---\n" + v, "line 3: a second document"},
		{bomb, "line 3: an item of leaks cannot be a list"},
		{v + "settings: &s {}\nleaks:\n- *s\n", "line 4: an item of leaks is an alias"},
		{v + "leaks:\n- *a\n", "this is not YAML or JSON: yaml: unknown anchor 'a'"},
		{v + "leaks:\n\t- a\n", "line 3: found character that cannot start any token; look for a tab"},
		{"```yaml\n" + v + "```\n", "this is not YAML or JSON: yaml: found character that cannot start any token"},
		{"router:\u00A0r\n" + v, "line 2: mapping values are not allowed"},
		{v + "leaks:\n- \"a\n", "this is not YAML or JSON: yaml: line 3: "},
		{v + "leaks: []\n# caf\xe9\n", "UTF-8 octet"},
		{"{\"version\": 1, \"leaks\": [\"caf\xe9\\u0021\"]}", "UTF-8 octet"},
		{"{\"version\": 1, \"leaks\": []} /* cut short", "this is not YAML or JSON"},
		{"// one\r// two\r{\"version\": 1,\r\"leeks\": []}", `line 4: unknown key "leeks"`},
		{"{\r\n\t\"version\": 1, /*\r\n*/\r\n\t\"leeks\": []}", `line 4: unknown key "leeks"`},
	} {
		f, err := read(test.text)
		assert.ErrorIs(t, err, leak.ErrBadInput, test.want)
		assert.ErrorContains(t, err, test.want)
		assert.Zero(t, f)
	}
}

func TestAnExportCutShortAnywhereIsRefused(t *testing.T) {
	for _, text := range []string{sampleYAML, sampleJSON(t)} {
		for n := range len(strings.TrimSpace(text)) {
			_, err := read(text[:n])
			require.ErrorIs(t, err, leak.ErrBadInput, text[:n])
		}
	}
}

func TestSizeLimit(t *testing.T) {
	full := sampleYAML + "#" + strings.Repeat("x", MaxSize-len(sampleYAML)-1)
	_, err := read(full)
	require.NoError(t, err)

	// The error would show if Read went on past the first byte too many.
	_, err = Read(io.MultiReader(strings.NewReader(full+"x"), iotest.ErrReader(io.ErrNoProgress)))
	assert.ErrorIs(t, err, leak.ErrBadInput)
	assert.ErrorContains(t, err, "over the limit of 16 MiB")
}

func TestWhatCannotBeReadIsNotWritten(t *testing.T) {
	f := File{Leaks: []Entry{{Subnet: web}, {Subnet: strings.ToUpper(web)}}}
	for _, encode := range []func() ([]byte, error){f.YAML, f.JSON} {
		data, err := encode()
		assert.ErrorContains(t, err, "could not be applied again")
		assert.Nil(t, data)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(sampleYAML))
	f.Add([]byte(sampleJSON(f)))
	f.Add([]byte(`{"version": 1, "leaks": ["null", "a: #b", "\ud83d\ude00//", "1e3"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Read(bytes.NewReader(data))
		if err != nil {
			require.ErrorIs(t, err, leak.ErrBadInput)
			return
		}
		for _, encode := range []func() ([]byte, error){file.YAML, file.JSON} {
			written, err := encode()
			require.NoError(t, err)
			again, err := Read(bytes.NewReader(written))
			require.NoError(t, err)
			require.Equal(t, withoutLines(file), withoutLines(again))
		}
	})
}
