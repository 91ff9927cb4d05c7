// Package manifest is the file that `ovnleak export` writes and `ovnleak apply`
// reads: one BGP router's settings, base and leaks, as YAML or JSON. It also saves
// and applies such a file.
//
//	router: bgp-lr-main
//	settings:
//	  advertise: prefixes
//	leaks:
//	  - 3ad179c6-eb4c-45f5-b23d-8dbe97a6d362
//	  - subnet: 69e2a7a9-1ef1-4f5e-9f7d-da2f06e8f517
//	    cidr: 10.2.0.0/24
//	version: 1
//
// Only version and leaks are required. A written file has its version last, so
// that one which was cut short anywhere is refused.
package manifest

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

const (
	// Version is the version of the format.
	Version = 1
	// MaxSize is the largest file, in bytes.
	MaxSize = 16 << 20
	// MaxLeaks is the most leaks that a file may list.
	MaxLeaks = 100_000
)

// File is a manifest.
type File struct {
	Router   string         // empty: whichever it is applied to
	Settings *leak.Settings // nil: the stored ones stay
	Base     *ledger.Base   // likewise
	Leaks    []Entry
}

// Entry is a wanted leak. Only Subnet is required.
type Entry struct {
	Subnet      string
	CIDR        netip.Prefix // must still be the subnet's
	Network     string       // likewise
	Router      string       // used while it is attached
	NextHop     netip.Addr   // for review only
	GatewayLost bool         // likewise
	Owner       string       // empty: whoever applies the file

	Line int // where it was read
}

// New returns the manifest of a router's settings and leaks. It names the
// owners of the leaks that are not self's.
func New(router string, settings leak.Settings, leaks []leak.Leak, self string) File {
	f := File{Router: router, Settings: &settings, Leaks: make([]Entry, len(leaks))}
	for i, l := range leaks {
		f.Leaks[i] = Entry{Subnet: l.SubnetID, CIDR: l.CIDR, Network: l.NetworkID, Router: l.RouterID, NextHop: l.NextHop, GatewayLost: l.GatewayLost}
		if l.Owner != self {
			f.Leaks[i].Owner = l.Owner
		}
	}
	slices.SortFunc(f.Leaks, func(a, b Entry) int { return strings.Compare(a.Subnet, b.Subnet) })
	return f
}
