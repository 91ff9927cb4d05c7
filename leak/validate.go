package leak

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ValidateName reports whether name can be an ID or a name: 1 to [MaxNameLen]
// bytes of UTF-8 with no control character. The error calls it what.
func ValidateName(what, name string) error {
	if problem := nameProblem(name); problem != "" {
		return &Error{Cause: ErrBadInput, Problem: what + " " + problem, Remedy: nameRemedy}
	}
	return nil
}

var nameRemedy = fmt.Sprintf("use 1 to %d bytes of printable text", MaxNameLen)

func nameProblem(name string) string {
	switch {
	case name == "":
		return "is empty"
	case len(name) > MaxNameLen:
		return fmt.Sprintf("is %d bytes long", len(name))
	case !utf8.ValidString(name):
		return fmt.Sprintf("%q is not UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Sprintf("%q has a control character", name)
	}
	return ""
}

func (s Subnet) validateFields() error {
	for _, f := range [...]struct {
		what, name string
		optional   bool
	}{
		{"its ID", s.ID, false},
		{"its network's ID", s.Network.ID, s.bare()},
		{"its switch name", s.Network.Switch, s.bare()},
		{"its router's ID", s.Router.ID, true},
	} {
		if problem := nameProblem(f.name); problem != "" && (f.name != "" || !f.optional) {
			return s.refuse(ErrBadInput, nameRemedy, "%s %s", f.what, problem)
		}
	}
	if problem := prefixProblem(s.CIDR); problem != "" {
		return s.refuse(ErrBadPrefix, "give the unicast prefix of a tenant subnet", "its CIDR %s", problem)
	}
	if slices.ContainsFunc(s.Network.CIDRs, func(p netip.Prefix) bool { return !p.IsValid() }) {
		return s.refuse(ErrBadInput, "list only valid prefixes, or none", "one of its network's CIDRs is not a prefix")
	}
	for _, a := range s.Router.Gateways {
		if !a.IsValid() || a.Zone() != "" || a.Is4In6() || a.IsUnspecified() || a.IsMulticast() || a.IsLoopback() {
			return s.refuse(ErrBadInput, "list the router's unicast addresses, IPv4 ones unmapped and none with a zone",
				"%.60q cannot be a gateway address", a)
		}
	}
	return nil
}

// bare reports whether the host knows of neither a router nor a network for s.
// The missing router is then the better reason to give.
func (s Subnet) bare() bool { return s.Router.ID == "" && s.Network.ID == "" && s.Network.Type == "" }

// special is the address space that no tenant subnet may touch.
var special = [...]struct {
	prefix netip.Prefix
	kind   string
}{
	{netip.MustParsePrefix("0.0.0.0/32"), "unspecified"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("255.255.255.255/32"), "broadcast"},
	{netip.MustParsePrefix("::1/128"), "loopback"},
	{netip.MustParsePrefix("::/128"), "unspecified"},
	{netip.MustParsePrefix("::ffff:0:0/96"), "IPv4-in-IPv6"},
	{netip.MustParsePrefix("fe80::/10"), "link-local"},
	{netip.MustParsePrefix("ff00::/8"), "multicast"},
}

func prefixProblem(p netip.Prefix) string {
	switch {
	case !p.IsValid():
		return "is missing or not a prefix"
	case p != p.Masked():
		return fmt.Sprintf("%v has host bits set (the subnet is %v)", p, p.Masked())
	case p.Bits() == 0:
		return fmt.Sprintf("%v is the default route", p)
	}
	for _, s := range special {
		if s.prefix.Overlaps(p) {
			return fmt.Sprintf("%v overlaps the %s range %v", p, s.kind, s.prefix)
		}
	}
	return ""
}

// nextHops returns the router's gateway addresses of the subnet's family, in order.
func (s Subnet) nextHops() []netip.Addr {
	hops := slices.DeleteFunc(slices.Clone(s.Router.Gateways), func(a netip.Addr) bool {
		return a.Is4() != s.CIDR.Addr().Is4()
	})
	slices.SortFunc(hops, netip.Addr.Compare)
	return hops
}

// Subnet returns the subnet that l was admitted from, as far as l records it.
func (l Leak) Subnet() Subnet {
	return Subnet{
		ID:      l.SubnetID,
		CIDR:    l.CIDR,
		Network: Network{ID: l.NetworkID, Type: Geneve, Switch: l.Switch},
		Router:  Router{ID: l.RouterID, Gateways: []netip.Addr{l.NextHop}},
	}
}
