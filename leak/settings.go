package leak

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Advertise is what the fabric hears about a leaked subnet.
type Advertise int

const (
	// Hosts advertises a host route for each address on the subnet's switch,
	// whichever subnet it is in. It needs OVN 25.03.2 or later.
	Hosts Advertise = iota
	// Prefixes advertises the subnet's CIDR and nothing else. It needs OVN
	// 25.03.0 or later.
	Prefixes
	// External leaves it to the host's own BGP, or to package speaker, to announce each
	// leak: see [Announcement]. Only the ledger is written, so it needs no BGP router,
	// and no dynamic routing in OVN. Delivery and Providers have no effect.
	External
)

// String returns "hosts", "prefixes" or "external".
func (a Advertise) String() string {
	switch a {
	case Hosts:
		return "hosts"
	case Prefixes:
		return "prefixes"
	case External:
		return "external"
	}
	return fmt.Sprintf("Advertise(%d)", int(a))
}

// MarshalText implements [encoding.TextMarshaler].
func (a Advertise) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. It ignores case.
func (a *Advertise) UnmarshalText(text []byte) error {
	for _, mode := range []Advertise{Hosts, Prefixes, External} {
		if strings.EqualFold(string(text), mode.String()) {
			*a = mode
			return nil
		}
	}
	return badSetting("use hosts, prefixes or external", "%.40q is not an advertise mode", text)
}

// Settings are the choices for one BGP router. The zero value advertises what
// Neutron's leak_routes does.
type Settings struct {
	Advertise Advertise

	// Reserved ranges can never be leaked: the underlay, the infrastructure.
	Reserved []netip.Prefix

	// WholeNetworksOnly refuses a leak that would advertise the hosts of an
	// unleaked subnet in [Network.CIDRs]. Without it, that is a warning.
	WholeNetworksOnly bool

	// DiscardWithoutGateway makes a leak's route drop traffic while its router
	// has no gateway, so that the next holder of the address receives none.
	DiscardWithoutGateway bool

	// Providers maps the name of a port of the BGP router to addresses that
	// it must hold, such as 2001:db8::1/64. Missing ones are put back.
	Providers map[string][]netip.Prefix

	// SkipVersionCheck is for an OVN that has the fix for host routes under an
	// older version number. It skips no other check.
	SkipVersionCheck bool

	// Delivery is how traffic gets from the BGP router to the tenant's router.
	Delivery Delivery

	// ExternalIDs are added to each router, switch, port, route, policy and BFD session
	// that ovnleak makes, for a host that labels its database's rows. There may be 16.
	ExternalIDs map[string]string
}

// maxRanges bounds the lists in Settings, which every admission scans.
const maxRanges = 1024

// Clone returns a copy that shares no memory with s.
func (s Settings) Clone() Settings {
	s.Reserved, s.ExternalIDs = slices.Clone(s.Reserved), maps.Clone(s.ExternalIDs)
	if providers := s.Providers; providers != nil {
		s.Providers = make(map[string][]netip.Prefix, len(providers))
		for port, addrs := range providers {
			s.Providers[port] = slices.Clone(addrs)
		}
	}
	return s
}

// Validate reports whether s is well formed. It allows 1,024 reserved ranges
// and as many provider addresses.
func (s Settings) Validate() error {
	if s.Advertise < Hosts || s.Advertise > External {
		return badSetting("use Hosts, Prefixes or External", "%v is not an advertise mode", s.Advertise)
	}
	if !s.Delivery.valid() {
		return badSetting("use DeliveryAuto, DeliveryProvider or DeliveryHandoff", "%v is not a delivery", s.Delivery)
	}
	if len(s.Reserved) > maxRanges {
		return badSetting(fmt.Sprintf("merge them into at most %d", maxRanges), "there are %d reserved ranges", len(s.Reserved))
	}
	for _, p := range s.Reserved {
		if !p.IsValid() || p.Addr().Is4In6() {
			return badSetting("write it like 192.0.2.0/24", "reserved range %q is not an IPv4 or IPv6 prefix", p)
		}
		if p != p.Masked() {
			return badSetting(fmt.Sprintf("write %v", p.Masked()), "reserved range %v has host bits set", p)
		}
	}
	total := 0
	for port, addrs := range s.Providers {
		if err := ValidateName("a provider port's name", port); err != nil {
			return err
		}
		for _, p := range addrs {
			if problem := prefixProblem(p.Masked()); problem != "" {
				return badSetting("give a unicast address with its prefix length, like 203.0.113.1/24",
					"an address of provider port %q %s", port, problem)
			}
		}
		total += len(addrs)
	}
	if total > maxRanges {
		return badSetting(fmt.Sprintf("list at most %d", maxRanges), "there are %d provider addresses", total)
	}
	return validateExternalIDs(s.ExternalIDs)
}

const maxExternalIDs = 16

func validateExternalIDs(ids map[string]string) error {
	if len(ids) > maxExternalIDs {
		return badSetting(fmt.Sprintf("give at most %d", maxExternalIDs), "there are %d external IDs", len(ids))
	}
	for key, value := range ids {
		if strings.HasPrefix(key, "ovnleak:") || strings.HasPrefix(key, "neutron:") {
			return badSetting("use a key of your own", "the external ID %.255q would pass for ovnleak's or Neutron's", key)
		}
		if err := cmp.Or(ValidateName("an external ID's key", key), ValidateName("an external ID's value", value)); err != nil {
			return err
		}
	}
	return nil
}

func badSetting(remedy, format string, args ...any) error {
	return &Error{Cause: ErrBadInput, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}
