package packetlab

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Link is the BGP router's port on [Switch] in hosts mode.
const Link = "bgp-lrp-" + BGPRouter + "-to-" + Switch

// LinkMAC returns the link's MAC address, or "" if there is no link.
func (l *Lab) LinkMAC(t testing.TB) string {
	t.Helper()
	return l.OVN.NBCtl(t, "--bare", "--columns=mac", "find", wire.RouterPort, "name="+Link)
}

// LinkNumber is the link's address on OVN 25.03.0 and 25.03.1, where a link
// without one advertises nothing. There the leaf also hears this address, and
// the tenant router's IPv4 NAT addresses.
//
// Never number the link of a real cloud. If a router on the switch has several
// SNAT rows with one address, as Neutron's do, northd stops converging.
var LinkNumber = netip.MustParsePrefix("100:0:0:1::1/128")

// numbering is a database in which the link holds [LinkNumber], except during
// a transaction. So northd always sees the address, and the library, which
// would take it off, never does.
type numbering struct{ nb lifecycle.Transactor }

func (n numbering) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := n.nb.Transact(ctx, slices.Concat(setLinkNetworks(), ops, setLinkNetworks(LinkNumber.String()))...)
	if err != nil {
		return nil, err
	}
	// A failed commit is one more result, after those of the operations.
	return slices.Delete(results[1:], len(ops), len(ops)+1), nil
}

func setLinkNetworks(networks ...string) []ovsdb.Operation {
	return []ovsdb.Operation{{
		Op: ovsdb.OperationUpdate, Table: wire.RouterPort,
		Where: []ovsdb.Condition{wire.Equal("name", Link)},
		Row:   ovsdb.Row{"networks": wire.Set(networks...)},
	}}
}
