// Package ledger is the stored format: the keys of the ledger row, the marks
// on our other rows, and the JSON in them. docs/ledger.md describes it.
//
// What a release wrote must open in every later one, so this format only
// grows, and fields that this release does not know survive a rewrite.
package ledger

import (
	"fmt"
	"strings"
)

// The formats that this release reads and writes. A ledger has version 2 only while
// it needs to keep out the releases that know nothing of handoff ports, suspended leaks
// or external mode.
const (
	Version1 = "1"
	Version2 = "2"
)

// The keys in the ledger's external_ids.
const (
	KeyVersion       = "ovnleak:version"
	KeyRevision      = "ovnleak:revision"
	KeySettings      = "ovnleak:settings"
	KeyBase          = "ovnleak:base"
	KeyAdded         = "ovnleak:added"
	KeyAddedToRouter = "ovnleak:added_to_router"
	// KeyDefaultDelivery says what an unchosen delivery means. A ledger that predates
	// deliveries lacks it.
	KeyDefaultDelivery = "ovnleak:default_delivery"

	// KeyUUID is the UUID that the ledger's row had when it was last written. If the
	// row now has another, the database was restored from a backup.
	KeyUUID = "ovnleak:uuid"
	// KeyLineage is a random UUID that a ledger gets once, and KeyCount how often it has
	// changed since. They tell whether one copy of a ledger is a successor of another.
	KeyLineage = "ovnleak:lineage"
	KeyCount   = "ovnleak:count"

	SuspendedPrefix = "ovnleak:suspended:" // and the subnet's ID
	LeakPrefix      = "ovnleak:leak:"      // and the subnet's ID
	QueuePrefix     = "ovnleak:queue:"     // and a waiting manager's ID
	HistoryPrefix   = "ovnleak:history:"   // and the number of a change: see [History]
)

// The marks in the external_ids of the rows that we create.
const (
	MarkRouter = "ovnleak:router" // the BGP router's name
	MarkKind   = "ovnleak:kind"
	MarkSubnet = "ovnleak:subnet" // on a route
	MarkRecord = "ovnleak:record" // on a route, or on a base's router: a copy of the ledger's
	MarkBase   = "ovnleak:base"   // on a row of a base: the BGP router's name

	KindRoute   = "route"
	KindLink    = "link"
	KindHandoff = "handoff"
	// KindWayBack marks the IPv6 default route, which has no other mark.
	KindWayBack = "way-back"
	// KindBase marks the rows of a base. They have no MarkRouter, for which the first
	// release would delete them.
	KindBase = "base"
)

// LinkNames returns the names of the two ports of the link between a BGP router and
// a switch. They are those that Neutron would choose.
func LinkNames(router, sw string) (routerPort, switchPort string) {
	return "bgp-lrp-" + router + "-to-" + sw, "bgp-lsp-" + sw + "-to-" + router
}

// Name returns the name of a BGP router's ledger. Different routers get
// different names, and each is an identifier in OVN's match language, as the
// name of an address set must be.
func Name(router string) string {
	var b strings.Builder
	b.WriteString("ovnleak_")
	for _, c := range []byte(router) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
			b.WriteByte(c)
		case c == '-':
			b.WriteByte('_')
		default:
			fmt.Fprintf(&b, ".%02x", c)
		}
	}
	return b.String()
}
