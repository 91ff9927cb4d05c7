package audit

import (
	"net/netip"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// sourceMatch is a match in OVN's language that holds whatever a packet's destination is.
type sourceMatch struct {
	inport   string // empty: any
	family   string // "ip4", "ip6", or empty for either
	prefixes []netip.Prefix
	sets     []string // the names of address sets; with no prefixes either, any source matches
}

// parseSourceMatch understands only terms joined by &&, each of which names a family, the
// inport or the sources. Any other match may spare the traffic that an audit asks about.
func parseSourceMatch(match string) (m sourceMatch, understood bool) {
	if strings.ContainsAny(match, "|!()") {
		return m, false
	}
	for term := range strings.SplitSeq(match, "&&") {
		field, value, _ := strings.Cut(term, "==")
		switch field, value = strings.TrimSpace(field), strings.Trim(value, ` "{}`); {
		case (field == "ip4" || field == "ip6") && value == "":
			m.family = field
		case field == "inport" && m.inport == "":
			m.inport = value
		case (field == "ip4.src" || field == "ip6.src") && m.anySource():
			m.family = field[:3]
			if !m.addSources(value) {
				return m, false
			}
		default:
			return m, false
		}
	}
	return m, true
}

func (m *sourceMatch) anySource() bool { return len(m.prefixes)+len(m.sets) == 0 }

// addSources reports whether it understood the list.
func (m *sourceMatch) addSources(list string) bool {
	for _, word := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if name, isSet := strings.CutPrefix(word, "$"); isSet {
			m.sets = append(m.sets, name)
		} else if prefix, ok := wire.ParsePrefix(word); ok {
			m.prefixes = append(m.prefixes, prefix)
		} else {
			return false
		}
	}
	return !m.anySource()
}

// groupOf returns the name of the port group for which northd makes an address set of this name.
func groupOf(set string) string { return strings.TrimSuffix(strings.TrimSuffix(set, "_ip4"), "_ip6") }

// onlyToSomeDestinations reports whether a NAT rule's match spares all but the destinations that it lists.
func onlyToSomeDestinations(match string) bool {
	lists := strings.Contains(match, "ip4.dst ==") || strings.Contains(match, "ip6.dst ==")
	return lists && !strings.Contains(match, "!(") && !strings.Contains(match, "/0")
}
