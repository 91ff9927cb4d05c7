package speaker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// Attributes go with every route, unicast or EVPN, for the peers' policies to act on.
type Attributes struct {
	// Communities are up to 128 of AS:NUMBER, with both at most 65,535, or of these names:
	// no-export, no-advertise, no-export-subconfed (or local-AS), no-peer, blackhole
	// and graceful-shutdown. It is the peers that act on them: even with no-advertise, each hears every route.
	Communities []string
	// LargeCommunities are up to 64 of AS:NUMBER:NUMBER, with four bytes for each (RFC 8092).
	LargeCommunities []string
	// MED is the multi-exit discriminator, of which a peer prefers the lowest. Nil sends none.
	MED *uint32
	// LocalPreference reaches only peers in our own AS, so there must be one. Nil means 100.
	LocalPreference *uint32
}

// With the most route targets, these still fit in an UPDATE. GoBGP drops one that is too long.
const maxCommunities, maxLargeCommunities = 128, 64

var wellKnownCommunities = map[string]bgp.WellKnownCommunity{
	"no-export":           bgp.COMMUNITY_NO_EXPORT,
	"no-advertise":        bgp.COMMUNITY_NO_ADVERTISE,
	"no-export-subconfed": bgp.COMMUNITY_NO_EXPORT_SUBCONFED,
	"local-as":            bgp.COMMUNITY_NO_EXPORT_SUBCONFED, // FRR's name for it
	"no-peer":             bgp.COMMUNITY_NO_PEER,
	"blackhole":           bgp.COMMUNITY_BLACKHOLE,
	"graceful-shutdown":   bgp.COMMUNITY_PLANNED_SHUT,
}

// encode checks the attributes, and returns them as GoBGP takes them.
func (a Attributes) encode() (encoded []bgp.PathAttributeInterface, err error) {
	communities, err := parseEach(a.Communities, "communities", maxCommunities, parseCommunity)
	if err != nil {
		return nil, err
	}
	if len(communities) > 0 {
		encoded = append(encoded, bgp.NewPathAttributeCommunities(communities))
	}
	large, err := parseEach(a.LargeCommunities, "large communities", maxLargeCommunities, parseLargeCommunity)
	if err != nil {
		return nil, err
	}
	if len(large) > 0 {
		pointers := make([]*bgp.LargeCommunity, len(large))
		for i := range large {
			pointers[i] = &large[i]
		}
		encoded = append(encoded, bgp.NewPathAttributeLargeCommunities(pointers))
	}
	if a.MED != nil {
		encoded = append(encoded, bgp.NewPathAttributeMultiExitDisc(*a.MED))
	}
	if a.LocalPreference != nil {
		encoded = append(encoded, bgp.NewPathAttributeLocalPref(*a.LocalPreference))
	}
	return encoded, nil
}

// parseEach returns the values of some texts, each once.
func parseEach[V comparable](texts []string, what string, most int, parse func(string) (V, error)) (values []V, err error) {
	if len(texts) > most {
		return nil, fmt.Errorf("there are %d %s; give at most %d", len(texts), what, most)
	}
	for _, text := range texts {
		if strings.ContainsAny(text, ", ") {
			return nil, fmt.Errorf("%q is a list; give %s one at a time", text, what)
		}
		v, err := parse(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values, nil
}

func parseCommunity(text string) (uint32, error) {
	if known, ok := wellKnownCommunities[strings.ToLower(text)]; ok {
		return uint32(known), nil
	}
	if n := parseNumbers(text, 16); len(n) == 2 {
		return n[0]<<16 | n[1], nil
	}
	return 0, fmt.Errorf("community %q is neither AS:NUMBER, with both at most 65535, nor one of no-export, no-advertise, "+
		"no-export-subconfed, local-AS, no-peer, blackhole, graceful-shutdown; a larger AS needs a large community", text)
}

func parseLargeCommunity(text string) (bgp.LargeCommunity, error) {
	if n := parseNumbers(text, 32); len(n) == 3 {
		return *bgp.NewLargeCommunity(n[0], n[1], n[2]), nil
	}
	return bgp.LargeCommunity{}, fmt.Errorf("large community %q is not AS:NUMBER:NUMBER, with each at most 4294967295", text)
}

// parseNumbers reads decimal numbers with colons between. It returns none unless all fit in bits.
func parseNumbers(text string, bits int) (numbers []uint32) {
	for digits := range strings.SplitSeq(text, ":") {
		n, err := strconv.ParseUint(digits, 10, bits)
		if err != nil {
			return nil
		}
		numbers = append(numbers, uint32(n))
	}
	return numbers
}
