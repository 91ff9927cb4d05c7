package audit_test

import (
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
)

func TestAdvertisedRoutesAreHeldAgainstTheLeaks(t *testing.T) {
	c := newCloud(t)
	leakWith(t, c, leak.Settings{}, nbtest.S)
	compare := func(datapaths map[string]string) audit.Comparison {
		southbound := []ovsdb.OperationResult{{Rows: []ovsdb.Row{{"_uuid": "bgp"}}}, {}}
		for prefix, datapath := range datapaths {
			southbound[1].Rows = append(southbound[1].Rows, ovsdb.Row{"datapath": datapath, "ip_prefix": prefix})
		}
		got, err := audit.CompareAdvertised(planner.Load(c.Snapshot()), southbound)
		require.NoError(t, err)
		return got
	}

	first := compare(map[string]string{"10.0.1.1": "bgp", "10.0.1.5": "another", "10.0.2.1": "bgp", "203.0.113.1": "bgp"})
	assert.Equal(t, []int{2, 1}, []int{first.Needed, first.Missing()})
	require.Len(t, first.Findings(), 2)
	assert.Contains(t, first.Findings()[0].Message, "does not advertise 10.0.1.5/32;")
	assert.Contains(t, first.Findings()[1].Message, "advertises 10.0.2.1/32, which")

	// Other routes are wrong a moment later, as in a busy cloud whose northd keeps up.
	second := compare(map[string]string{"10.0.1.5": "bgp", "10.0.2.2": "bgp"})
	require.Len(t, second.Findings(), 2)
	second.KeepLasting(first)
	assert.True(t, second.Agrees())
}
