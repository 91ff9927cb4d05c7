package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/wire"
)

const (
	maxTargets = 256 // half of an UPDATE; GoBGP drops one that is too long
	maxVNI     = 1<<24 - 1
)

// ValidateEVPN reports why [Speaker.AnnounceEVPN] would refuse a route. Its VTEP
// must be IPv4, whatever the destination's family, and it may have up to 256
// route targets.
func ValidateEVPN(r evpn.Route) error {
	_, err := parseType5(r)
	return err
}

// type5 is a checked [evpn.Route] that shares no memory with the caller's.
type type5 struct {
	destination   netip.Prefix
	distinguisher tag
	targets       []tag // sorted, each once
	vni           uint32
	vtep          netip.Addr
	routerMAC     [6]byte
}

func parseType5(r evpn.Route) (type5, error) {
	if err := validateDestination(r.Destination); err != nil {
		return type5{}, err
	}
	fail := func(err error) (type5, error) { return type5{}, fmt.Errorf("route to %v: %w", r.Destination, err) }
	switch {
	case r.VNI == 0 || r.VNI > maxVNI:
		return fail(fmt.Errorf("VNI %d is not from 1 to %d", r.VNI, maxVNI))
	case len(r.Targets) == 0 || len(r.Targets) > maxTargets:
		return fail(fmt.Errorf("it has %d route targets; give from 1 to %d", len(r.Targets), maxTargets))
	case r.RouterMAC == [6]byte{} || r.RouterMAC[0]&1 != 0:
		return fail(errors.New("the router's MAC is zero or multicast; give a unicast one"))
	case r.VTEP.Is6(): // FRR 10.3 takes the route, and shows 0.0.0.0 as its VTEP
		return fail(fmt.Errorf("VTEP %v is IPv6; give an IPv4 one, which serves both families", r.VTEP))
	}
	if err := validateNextHop("VTEP", r.VTEP); err != nil {
		return fail(err)
	}
	distinguisher, err := parseTag("route distinguisher", r.Distinguisher)
	if err != nil {
		return fail(err)
	}
	targets := make([]tag, len(r.Targets))
	for i, text := range r.Targets {
		if targets[i], err = parseTag("route target", text); err != nil {
			return fail(err)
		}
	}
	slices.SortFunc(targets, tag.compare)
	return type5{r.Destination, distinguisher, slices.Compact(targets), r.VNI, r.VTEP, r.RouterMAC}, nil
}

// compareKey orders routes by what BGP knows them by.
func (r type5) compareKey(o type5) int {
	return cmp.Or(r.distinguisher.compare(o.distinguisher), wire.ComparePrefixes(r.destination, o.destination))
}

func (r type5) equal(o type5) bool {
	return r.compareKey(o) == 0 && r.vni == o.vni && r.vtep == o.vtep && r.routerMAC == o.routerMAC && slices.Equal(r.targets, o.targets)
}

// sortType5 returns the routes checked, in order and each once.
func sortType5(routes []evpn.Route) (sorted []type5, err error) {
	sorted = make([]type5, len(routes))
	for i, r := range routes {
		if sorted[i], err = parseType5(r); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(sorted, type5.compareKey)
	sorted = slices.CompactFunc(sorted, type5.equal)
	for i := 1; i < len(sorted); i++ {
		if sorted[i].compareKey(sorted[i-1]) == 0 {
			return nil, fmt.Errorf("two different routes to %v have one route distinguisher; give each its own", sorted[i].destination)
		}
	}
	return sorted, nil
}

// tag is a route distinguisher or target: a number that the owner of an IPv4
// address or of an AS assigned (RFC 4364, section 4.2).
type tag struct {
	addr   netip.Addr // or else
	as     uint32
	number uint32
}

// parseTag stands in for GoBGP's parser, which takes numbers that do not fit.
func parseTag(what, text string) (tag, error) {
	owner, digits, _ := strings.Cut(text, ":")
	if number, err := strconv.ParseUint(digits, 10, 32); err == nil {
		short := number <= math.MaxUint16
		if addr, err := netip.ParseAddr(owner); err == nil && short {
			return tag{addr: addr, number: uint32(number)}, nil
		}
		if as, err := strconv.ParseUint(owner, 10, 32); err == nil && (short || as <= math.MaxUint16) {
			return tag{as: uint32(as), number: uint32(number)}, nil
		}
	}
	return tag{}, fmt.Errorf("%s %q is not IPV4:NUMBER or AS:NUMBER; the number may pass 65535 only after an AS that does not", what, text)
}

func (t tag) compare(o tag) int {
	return cmp.Or(t.addr.Compare(o.addr), cmp.Compare(t.as, o.as), cmp.Compare(t.number, o.number))
}
