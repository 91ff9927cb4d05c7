package lifecycle_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

// northd may give any port to a route with a link-local next hop and no output port.
func TestPrefixesModeWarnsOfARouteThatMayLeaveByTheProviderPort(t *testing.T) {
	r := newRig(t)
	r.cloud.Route(mainRouter, "198.51.100.0/24", "fe80::1")
	m := r.manager()

	res := r.ok(m.Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{rigS}))
	require.Len(t, res.Warnings, 1)
	require.Equal(t, leak.ForeignRoute, res.Warnings[0].Code)
	require.Contains(t, res.Warnings[0].Message, "198.51.100.0/24")

	findings, err := m.Audit(t.Context())
	require.NoError(t, err)
	require.Contains(t, findings, res.Warnings[0])
}
