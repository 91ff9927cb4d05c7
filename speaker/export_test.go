package speaker

import (
	"testing"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/stretchr/testify/require"
)

// Table returns the IPv4 destinations that a peer sent, and those in use.
func (s *Speaker) Table(t testing.TB, from Peer) (received, accepted []string) {
	t.Helper()
	list := func(table api.TableType, name string) (destinations []string) {
		request := apiutil.ListPathRequest{TableType: table, Name: name, Family: bgp.RF_IPv4_UC}
		require.NoError(t, s.engine.bgp.ListPath(request, func(destination bgp.NLRI, paths []*apiutil.Path) {
			if len(paths) > 0 {
				destinations = append(destinations, destination.String())
			}
		}))
		return destinations
	}
	return list(api.TableType_TABLE_TYPE_ADJ_IN, from.Address.Addr().String()), list(api.TableType_TABLE_TYPE_GLOBAL, "")
}

// AnnounceType5 is [Speaker.AnnounceEVPN], and also says what changed.
var AnnounceType5 = (*Speaker).announceType5
