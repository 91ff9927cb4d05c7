package walk

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

func evaluateInbound(text, target string) (t truth, split bool) {
	w := &Walker{rows: nb.Empty("bgp"), sets: map[string]addressSet{}}
	j := &journey{Walker: w, target: netip.MustParsePrefix(target), client: netip.MustParsePrefix("198.18.0.1/32")}
	in := nb.RouterPort{Row: nb.NewRow(wire.RouterPort, "uuid", nb.Columns{"name": nb.Set("gw")})}
	return j.evaluate(parseMatch(text), in, nb.RouterPort{}), len(j.splits) > 0
}

func TestMatchesMeanWhatTheyDoToOVN(t *testing.T) {
	for text, want := range map[string]truth{
		"1": yes, "ip4": yes, "ip6": no, "arp": no, "!ip6": yes,
		"ip4.dst == 10.0.1.5":                                     yes,
		"ip4.dst==10.0.0.0/255.255.0.0":                           yes,
		"ip4.dst == {10.9.0.0/16, 10.0.1.0/24}":                   yes,
		"ip4.dst != {10.9.0.0/16 10.0.1.0/24}":                    no,
		"ip4.src == 10.0.0.0/8":                                   no,
		"ip6.dst != 2001:db8::/32":                                no,
		"!(ip6.dst == 2001:db8::/32)":                             no,
		`inport == "gw" && ip4 /* a || b */`:                      yes,
		`inport == {"a", "b"} || ip4.src == 0.0.0.0/0`:            yes,
		`!(inport == "gw" && ip4.dst == 10.0.1.5)`:                no,
		`ip4 && is_chassis_resident("cr-nothing")`:                no,
		"tcp.dst == 22":                                           maybe,
		"1000 <= tcp.dst <= 2000 || ip4":                          yes,
		"tcp.dst == 22 && ip6":                                    no,
		"ip4.dst == $not_read_yet":                                maybe,
		"ip4.dst == 10.0.0.0/255.0.255.0":                         maybe,
		"ip4 && ip || ip6":                                        maybe,
		"ip4.dst == {10.0.1.5":                                    maybe,
		strings.Repeat("(", 200) + "1" + strings.Repeat(")", 200): maybe,
	} {
		got, _ := evaluateInbound(text, "10.0.1.5/32")
		assert.Equal(t, want, got, text)
	}
}

func TestAMatchOnPartOfASubnetIsASplit(t *testing.T) {
	got, split := evaluateInbound("ip4.dst == 10.0.1.5", "10.0.1.0/24")
	assert.Equal(t, no, got)
	assert.True(t, split)
	_, split = evaluateInbound("ip4.dst == {10.0.0.0/16, 10.9.0.1}", "10.0.1.0/24")
	assert.False(t, split)
}

func FuzzANegatedMatchNeverAlsoHolds(f *testing.F) {
	f.Add(`inport == "gw" && (ip4.dst == {10.0.1.0/24, $set} || !tcp)`)
	f.Fuzz(func(t *testing.T, text string) {
		plain, _ := evaluateInbound(text, "10.0.1.5/32")
		negated, _ := evaluateInbound("!("+text+"\n)", "10.0.1.5/32")
		assert.False(t, plain == yes && negated == yes)
	})
}
