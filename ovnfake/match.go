package ovnfake

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file evaluates OVN's match language, which ovn-sb(5) describes, for the
// packet of a trace. That packet is a ping from an address outside the cloud, so
// no prefix but a default one holds its source.

// A verdict says whether a match holds. The values are ordered so that "and" is
// the minimum and "or" is the maximum.
type verdict int

const (
	fails     verdict = iota
	undecided         // it depends on something that the model lacks
	holds
)

func verdictOf(b bool) verdict {
	if b {
		return holds
	}
	return fails
}

// matchToken finds a comment, a quoted string, an operator or a word.
var matchToken = regexp.MustCompile(`/\*.*?\*/|//.*|"(?:[^"\\]|\\.)*"|&&|\|\||[=!<>]=|[^\s!(){},<>=&|"]+|\S`)

// A matcher evaluates one match while it parses it.
//
// Its methods take negated, which is set below an odd number of "!". OVN negates
// a comparison but not what its field presupposes, so !(ip4.dst == 10.0.0.1)
// fails for an IPv6 packet. Negating the result would get that wrong.
type matcher struct {
	packet *tracer
	tokens []string

	unreadable bool // the text has syntax that the matcher does not know
	invalid    bool // OVN rejects the text, and so installs no flow for it
}

// matches evaluates a match for the packet as it is now.
func (t *tracer) matches(text string) verdict {
	isComment := func(token string) bool { return strings.HasPrefix(token, "/*") || strings.HasPrefix(token, "//") }
	m := matcher{packet: t, tokens: slices.DeleteFunc(matchToken.FindAllString(text, -1), isComment)}
	switch v := m.expression(false); {
	case m.invalid:
		return fails
	case m.unreadable || len(m.tokens) > 0:
		return undecided
	default:
		return v
	}
}

// accept consumes the next token and returns it, if it is one of these.
func (m *matcher) accept(tokens ...string) string {
	if len(m.tokens) == 0 || !slices.Contains(tokens, m.tokens[0]) {
		return ""
	}
	return m.next()
}

func (m *matcher) expect(token string) {
	if m.accept(token) == "" {
		m.unreadable = true
	}
}

func (m *matcher) next() string {
	if len(m.tokens) == 0 {
		m.unreadable = true
		return ""
	}
	token := m.tokens[0]
	m.tokens = m.tokens[1:]
	return token
}

func (m *matcher) expression(negated bool) verdict {
	v := m.term(negated)
	first := m.accept("&&", "||")
	for operator := first; operator != ""; operator = m.accept("&&", "||") {
		if operator != first {
			m.invalid = true // OVN wants parentheses wherever the two are mixed
		}
		if needsBoth := (operator == "&&") != negated; needsBoth {
			v = min(v, m.term(negated))
		} else {
			v = max(v, m.term(negated))
		}
	}
	return v
}

func (m *matcher) term(negated bool) verdict {
	switch word := m.next(); word {
	case "!":
		return m.term(!negated)
	case "(":
		defer m.expect(")")
		return m.expression(negated)
	case "0", "1":
		return verdictOf((word == "1") != negated)
	case "is_chassis_resident":
		m.expect("(")
		defer m.expect(")")
		return m.resident(m.next(), negated)
	default:
		if operator := m.accept("==", "!=", "<", "<=", ">", ">="); operator != "" {
			return m.compare(word, operator, m.values(), negated)
		}
		if negated { // OVN allows that for only some protocols
			return undecided
		}
		return m.protocol(word)
	}
}

// values reads one constant, or a set of them in braces.
func (m *matcher) values() []string {
	if m.accept("{") == "" {
		return []string{m.next()}
	}
	var values []string
	for !m.unreadable && m.accept("}") == "" {
		values = append(values, m.next())
		m.accept(",")
	}
	return values
}

// protocol says whether the packet is of the protocol of that name.
func (m *matcher) protocol(name string) verdict {
	switch name {
	case "ip", "icmp":
		return holds
	case "ip4", "icmp4":
		return verdictOf(m.packet.dst.Is4())
	case "ip6", "icmp6":
		return verdictOf(m.packet.dst.Is6())
	case "tcp", "udp", "sctp", "arp":
		return fails
	default:
		return undecided
	}
}

// compare evaluates a comparison. A field equals a set if it equals any member.
func (m *matcher) compare(field, operator string, values []string, negated bool) verdict {
	found := fails
	for _, value := range values {
		found = max(found, m.equals(field, value))
	}
	protocol, _, _ := strings.Cut(field, ".")
	wantsEqual := (operator == "==") != negated
	switch {
	case m.protocol(protocol) == fails:
		return fails
	case operator != "==" && operator != "!=":
		return undecided
	case field == "inport" && !wantsEqual:
		m.invalid = true // OVN tests a port only for equality
		return fails
	case wantsEqual:
		return found
	default:
		return holds - found
	}
}

func (m *matcher) equals(field, value string) verdict {
	switch field {
	case "ip4.dst", "ip6.dst":
		return m.anyPrefix(value, func(p netip.Prefix) bool { return p.Contains(m.packet.dst) })
	case "ip4.src", "ip6.src":
		return m.anyPrefix(value, func(p netip.Prefix) bool { return p.Bits() == 0 })
	case "inport":
		if name, err := strconv.Unquote(value); err == nil {
			return verdictOf(m.packet.in != nil && m.packet.in.name == name)
		}
	case "pkt.mark":
		if mark, err := strconv.ParseUint(value, 0, 32); err == nil {
			return verdictOf(m.packet.mark == mark)
		}
	}
	return undecided
}

// anyPrefix says whether test passes for a constant, or for a member of the address set "$name".
func (m *matcher) anyPrefix(value string, test func(netip.Prefix) bool) verdict {
	members := []string{value}
	if name, isSet := strings.CutPrefix(value, "$"); isSet {
		var exists bool
		if members, exists = m.packet.addressSet(name); !exists {
			m.invalid = true
		}
	}
	v := fails
	for _, member := range members {
		if prefix, ok := parsePrefix(member); ok {
			v = max(v, verdictOf(test(prefix)))
		} else {
			v = max(v, undecided)
		}
	}
	return v
}

// resident evaluates is_chassis_resident for "cr-" and the name of a bound router
// port, which is how OVN names the part of that port on its active chassis.
func (m *matcher) resident(quoted string, negated bool) verdict {
	name, isRedirect := strings.CutPrefix(strings.Trim(quoted, `"`), "cr-")
	if !isRedirect {
		return undecided
	}
	p := m.packet.routerPorts[name]
	here := p != nil && p.bound != nil && (!m.packet.followsChassis || p.bound.active == m.packet.chassis)
	return verdictOf(here != negated)
}

// addressSet returns the members of an address set, and whether it exists.
// northd makes two sets of each port group's addresses, NAME_ip4 and NAME_ip6.
func (n *network) addressSet(name string) (members []string, exists bool) {
	if set, ok := n.addressSets[name]; ok {
		for _, e := range set {
			members = append(members, e.key)
		}
		return members, true
	}
	for suffix, is4 := range map[string]bool{"_ip4": true, "_ip6": false} {
		group, hasSuffix := strings.CutSuffix(name, suffix)
		ports, isGroup := n.portGroups[group]
		if !hasSuffix || !isGroup {
			continue
		}
		for _, port := range ports {
			for _, addr := range portAddresses(port) {
				if addr.Is4() == is4 {
					members = append(members, addr.String())
				}
			}
		}
		return members, true
	}
	return nil, false
}
