package frr_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/frr"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// unstreamed hides that a database can stream, as a libovsdb client cannot.
type unstreamed struct{ db *ovnfake.DB }

func (u unstreamed) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return u.db.Transact(ctx, ops...)
}

func TestProviderRangesHoldEveryNATAddressAndNoUplink(t *testing.T) {
	db := ovnfake.New()
	cloud := ovnfake.NewCloud(t, db)
	cloud.BGPRouter(lifecycle.DefaultRouter, "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Router("r2", "198.51.100.10/25")          // on a subnet where the BGP router has no address
	cloud.FloatingIP("r1", "192.0.2.7", "10.0.1.5") // on a subnet that has no gateway either
	cloud.Switch("private")
	cloud.Attach("r1", "private", "10.0.1.1/24")

	// Two uplinks that were made by hand: one is bound, and the other has a default route.
	for i, sw := range []string{"bound", "routed"} {
		cloud.Switch(sw)
		cloud.Attach(lifecycle.DefaultRouter, sw, fmt.Sprintf("198.18.%d.3/29", i))
	}
	cloud.Bind(lifecycle.DefaultRouter+"-bound", "c1")
	cloud.Route(lifecycle.DefaultRouter, "0.0.0.0/0", "198.18.1.1")
	cloud.FloatingIP("r1", "198.18.0.5", "10.0.1.6")

	for _, nb := range []lifecycle.Transactor{db, unstreamed{db}} {
		filter, err := frr.Source{ProviderRanges: true}.Read(t.Context(), nb)
		require.NoError(t, err)
		assert.Equal(t, "[192.0.2.7/32 198.51.100.0/25 203.0.113.0/24]", fmt.Sprint(filter.Ranges))
	}
}
