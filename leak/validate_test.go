package leak_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/leak"
)

func TestValidateNamesTheSubnetAndTheCause(t *testing.T) {
	for says, tt := range map[string]struct {
		edit  func(*leak.Subnet)
		cause error
	}{
		`has type "vlan"`:            {func(s *leak.Subnet) { s.Network.Type = "vlan" }, leak.ErrNotGeneve},
		`has type ""`:                {func(s *leak.Subnet) { s.Network.Type = "" }, leak.ErrNotGeneve},
		"attached to no router":      {func(s *leak.Subnet) { s.Router = leak.Router{} }, leak.ErrNoRouter},
		"has no external gateway":    {func(s *leak.Subnet) { s.Router.Gateways = nil }, leak.ErrNoGateway},
		"has no IPv4 gateway":        {func(s *leak.Subnet) { s.Router.Gateways = addrs("2001:db8::10") }, leak.ErrNoGateway},
		"network's ID is empty":      {func(s *leak.Subnet) { s.Network.ID = "" }, leak.ErrBadInput},
		"switch name is empty":       {func(s *leak.Subnet) { s.Network.Switch = "" }, leak.ErrBadInput},
		`router's ID "\x00" has a`:   {func(s *leak.Subnet) { s.Router.ID = "\x00" }, leak.ErrBadInput},
		"CIDR is missing":            {func(s *leak.Subnet) { s.CIDR = netip.Prefix{} }, leak.ErrBadPrefix},
		"one of its network's CIDRs": {func(s *leak.Subnet) { s.Network.CIDRs = []netip.Prefix{{}} }, leak.ErrBadInput},
		"has no IPv6 gateway": {func(s *leak.Subnet) {
			s.CIDR, s.Router.Gateways = prefix("2001:db8:1::/64"), addrs("203.0.113.10")
		}, leak.ErrNoGateway},
	} {
		t.Run(says, func(t *testing.T) {
			s := subnet("s", "10.0.1.0/24")
			tt.edit(&s)
			assertRefusal(t, s.Validate(), tt.cause, `subnet "s"`, says)
		})
	}
}

func TestWhichPrefixesCanBeTenantSubnets(t *testing.T) {
	for _, cidr := range []string{"10.0.0.0/8", "10.0.0.1/32", "100.64.0.0/10", "8.8.8.0/24", "2001:db8:1::/64", "fd00::/8"} {
		assert.NoError(t, subnet("s", cidr).Validate())
	}
	for cidr, says := range map[string]string{
		"10.0.1.5/24":         "the subnet is 10.0.1.0/24",
		"0.0.0.0/0":           "default route",
		"::/0":                "default route",
		"0.0.0.0/1":           "unspecified",
		"127.1.0.0/16":        "loopback",
		"::1/128":             "loopback",
		"169.254.169.0/24":    "link-local",
		"168.0.0.0/7":         "link-local",
		"fe80::/64":           "link-local",
		"239.0.0.0/8":         "multicast",
		"ff02::/16":           "multicast",
		"255.255.255.0/24":    "broadcast",
		"::ffff:10.0.0.0/104": "IPv4-in-IPv6",
	} {
		assertRefusal(t, subnet("s", cidr).Validate(), leak.ErrBadPrefix, says)
	}
}

func TestGatewaysMustBeUnicast(t *testing.T) {
	for _, gateway := range append(addrs("0.0.0.0", "::", "127.0.0.1", "224.0.0.1", "::ffff:203.0.113.10", "fe80::1%eth0"), netip.Addr{}) {
		s := subnet("s", "10.0.1.0/24")
		s.Router.Gateways = append(s.Router.Gateways, gateway)
		assertRefusal(t, s.Validate(), leak.ErrBadInput, gateway.String())
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"a", `"quoted" \ it's`, "réseau 网络", strings.Repeat("x", leak.MaxNameLen)} {
		assert.NoError(t, leak.ValidateName("it", name))
	}
	for name, says := range map[string]string{
		"":                         "is empty",
		strings.Repeat("é", 128):   "is 256 bytes long",
		strings.Repeat("x", 1<<20): "is 1048576 bytes long",
		"\xff":                     "is not UTF-8",
		"a\nb":                     "has a control character",
		"\x1b[2J":                  "has a control character",
		"\u009b2J":                 "has a control character",
	} {
		assertRefusal(t, leak.ValidateName("the owner", name), leak.ErrBadInput, "the owner ", says)

		s := subnet("s", "10.0.1.0/24")
		s.ID = name
		err := s.Validate()
		assertRefusal(t, err, leak.ErrBadInput, "its ID ", says)
		assert.Regexp(t, `^\PC{1,400}$`, err.Error(), "the message is short, and safe to print")
	}
}
