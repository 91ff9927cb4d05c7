// Package frr configures the FRR that speaks BGP for OVN on each chassis.
//
// A [Filter] is two prefix lists that let only leaked subnets out of the BGP router's
// VRF. [Source.Read] takes one from the database, and [Watch] keeps a running FRR's in
// step. For a BGP router that ovnleak made, [Chassis] writes the whole configuration.
//
// In hosts mode OVN advertises every address on a linked switch, whichever
// subnet it is in, so a tenant who adds a subnet can put any host route into
// the fabric. The lists stop that. Match them in a route map:
//
//	route-map from-ovn permit 10
//	 match ip address prefix-list ovnleak
//	route-map from-ovn permit 20
//	 match ipv6 address prefix-list ovnleak
package frr

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
)

// DefaultName is the name of the lists when [Filter.Name] is empty.
const DefaultName = "ovnleak"

// Filter says what may leave the VRF. The zero value denies everything.
type Filter struct {
	// Name names both the IPv4 and the IPv6 list. See [ValidateName].
	Name string

	// Advertise decides what a leak permits: every route within its CIDR for
	// [leak.Hosts], and only the CIDR itself for [leak.Prefixes].
	Advertise leak.Advertise
	Leaks     []leak.Leak

	// Ranges are permitted with every route within them, in either mode: the
	// provider networks, whose floating IPs are host routes. Host bits are
	// ignored.
	Ranges []netip.Prefix
}

var (
	listName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,63}$`)
	plainID  = regexp.MustCompile(`^[A-Za-z0-9_.:/-]{1,255}$`)
)

// ValidateName reports whether name can name a prefix list: a letter, then up
// to 63 letters, digits, dots, dashes and underscores.
func ValidateName(name string) error {
	if listName.MatchString(name) {
		return nil
	}
	return &leak.Error{
		Cause: leak.ErrBadInput, Problem: fmt.Sprintf("%.80q cannot name a prefix list", name),
		Remedy: "use a letter, then up to 63 letters, digits, dots, dashes and underscores",
	}
}

// Config returns the two lists as they stand in frr.conf. To change the lists
// of a running FRR other than with frr-reload, use [Filter.Commands].
func (f Filter) Config() (string, error) { return f.text(false) }

// Commands returns what makes these the lists of a running FRR, whatever they
// held, for vtysh -f. Each list is deleted and then built again. At no step
// does it permit a route that neither its old nor its new form does, provided
// that it is used to permit: FRR matches nothing against a missing list.
func (f Filter) Commands() (string, error) { return f.text(true) }

// entry is a line that permits something.
type entry struct {
	prefix  netip.Prefix
	within  bool // longer prefixes too
	comment string
}

func (f Filter) text(replace bool) (string, error) {
	name, entries, err := f.checked()
	if err != nil {
		return "", err
	}
	var b strings.Builder
	for _, family := range families {
		list := family.keyword + " prefix-list " + name
		if replace {
			fmt.Fprintf(&b, "no %s\n", list)
		}
		fmt.Fprintf(&b, "%s seq %d %s\n", list, lastSeq, lastRule)
		seq := 0
		for _, e := range entries {
			if e.prefix.Addr().BitLen() == family.bits {
				seq += seqStep
				fmt.Fprintf(&b, "! %s\n%s seq %d %v\n", e.comment, list, seq, e.rule())
			}
		}
	}
	return b.String(), nil
}

// checked returns the lists' name and entries, or what is wrong with either.
func (f Filter) checked() (name string, _ []entry, _ error) {
	name = cmp.Or(f.Name, DefaultName)
	entries, err := f.entries()
	return name, entries, cmp.Or(ValidateName(name), err)
}

// entries returns one entry for each prefix, in order of address.
func (f Filter) entries() ([]entry, error) {
	if err := (leak.Settings{Advertise: f.Advertise}).Validate(); err != nil {
		return nil, err
	}
	entries := make([]entry, 0, len(f.Ranges)+len(f.Leaks))
	for _, p := range f.Ranges {
		entries = append(entries, entry{p.Masked(), true, "provider range"})
	}
	for _, l := range f.Leaks {
		// FRR has no quoting, so any other ID is left out.
		comment := "subnet"
		if plainID.MatchString(l.SubnetID) {
			comment += " " + l.SubnetID
		}
		entries = append(entries, entry{l.CIDR.Masked(), f.Advertise == leak.Hosts, comment})
	}
	for _, e := range entries {
		if e.prefix.Bits() <= 0 || e.prefix.Addr().Is4In6() {
			return nil, &leak.Error{
				Cause: leak.ErrBadPrefix, Problem: fmt.Sprintf("%s: %v cannot be permitted", e.comment, e.prefix),
				Remedy: "give an IPv4 or IPv6 prefix other than the default route",
			}
		}
	}
	// Stable, so that of two equal prefixes the range stays: it permits no less.
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(a.prefix.Addr().Compare(b.prefix.Addr()), a.prefix.Bits()-b.prefix.Bits())
	})
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.prefix == b.prefix }), nil
}
