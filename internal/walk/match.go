package walk

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A match is an expression in OVN's language, as a tree. The zero value is the empty
// match, which every packet meets. Negations are pushed down to the leaves, as OVN does:
// "!(ip4.src == X)" holds for no IPv6 packet.
type match struct {
	op       string // "&&", "||", "==" or "", which tests a field or calls a function
	operands []match
	field    string
	values   []string // as they are written
	negated  bool
}

// unreadable is a field that no walk knows. It stands for whatever cannot be parsed.
const unreadable = "?"

var token = regexp.MustCompile(`(?s:/\*.*?\*/)|//.*|"(?:[^"\\]|\\.)*"|&&|\|\||[=!<>]=|[^\s"&|=!(){},<>]+|\S`)

// maxDepth is the deepest nesting that OVN itself accepts.
const maxDepth = 100

type parser struct {
	tokens []string
	depth  int
	failed bool
}

func parseMatch(text string) match {
	if text == "" {
		return match{}
	}
	isComment := func(t string) bool { return strings.HasPrefix(t, "/*") || strings.HasPrefix(t, "//") }
	p := parser{tokens: slices.DeleteFunc(token.FindAllString(text, -1), isComment)}
	if m := p.expression(false); !p.failed && len(p.tokens) == 0 {
		return m
	}
	return match{field: unreadable}
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.failed = true
		return ""
	}
	first := p.tokens[0]
	p.tokens = p.tokens[1:]
	return first
}

// take consumes the next token if it is one of these.
func (p *parser) take(wanted ...string) string {
	if len(p.tokens) == 0 || !slices.Contains(wanted, p.tokens[0]) {
		return ""
	}
	return p.next()
}

// expression reads terms joined by && or by ||. OVN forbids mixing them without parentheses.
func (p *parser) expression(negated bool) match {
	first := p.term(negated)
	op := p.take("&&", "||")
	if op == "" {
		return first
	}
	m := match{op: op, operands: []match{first, p.term(negated)}}
	for p.take(op) != "" {
		m.operands = append(m.operands, p.term(negated))
	}
	if negated {
		m.op = map[string]string{"&&": "||", "||": "&&"}[op]
	}
	return m
}

func (p *parser) term(negated bool) match {
	for p.take("!") != "" {
		negated = !negated
	}
	if p.take("(") != "" {
		if p.depth++; p.depth > maxDepth {
			p.tokens = nil
			return match{field: p.next()}
		}
		m := p.expression(negated)
		p.depth, p.failed = p.depth-1, p.failed || p.take(")") == ""
		return m
	}
	m := match{field: p.next(), negated: negated}
	if p.take("(") != "" { // a function's argument
		m.values = []string{p.next()}
		p.failed = p.failed || p.take(")") == ""
	}
	for {
		switch relation := p.take("==", "!=", "<", "<=", ">", ">="); {
		case relation == "":
			return m
		case m.op == "" && (relation == "==" || relation == "!="):
			m.op, m.values, m.negated = "==", p.values(), negated != (relation == "!=")
		default:
			m.field, m.values = unreadable, p.values()
		}
	}
}

func (p *parser) values() (values []string) {
	if p.take("{") == "" {
		return []string{p.next()}
	}
	for p.take("}") == "" && !p.failed {
		values = append(values, p.next())
		p.take(",")
	}
	return values
}

// sets returns the names of the address sets that a match refers to.
func (m match) sets() (names []string) {
	for _, value := range m.values {
		if name, isSet := strings.CutPrefix(value, "$"); isSet {
			names = append(names, name)
		}
	}
	for _, operand := range m.operands {
		names = append(names, operand.sets()...)
	}
	return names
}

// names reports whether a match lists a port's name.
func (m match) names(port string) bool { return slices.Contains(m.values, strconv.Quote(port)) }

// parseAddresses reads an address, a CIDR, or an address and a mask of leading ones.
func parseAddresses(text string) (netip.Prefix, bool) {
	address, length, masked := strings.Cut(text, "/")
	addr, err := netip.ParseAddr(address)
	if err != nil || !masked {
		return host(addr), err == nil
	}
	bits, err := strconv.Atoi(length)
	if mask, maskErr := netip.ParseAddr(length); maskErr == nil {
		var size int
		if bits, size = net.IPMask(mask.AsSlice()).Size(); size > 0 {
			err = nil
		}
	}
	prefix := netip.PrefixFrom(addr, bits).Masked()
	return prefix, err == nil && prefix.IsValid()
}
