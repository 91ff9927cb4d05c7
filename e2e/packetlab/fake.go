package packetlab

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/ovnfake"
)

// Fake returns a fake that holds the same rows as the lab's Northbound database
// does now, and so also reports the same OVN version.
func (s *Site) Fake(t testing.TB) *ovnfake.DB {
	t.Helper()
	fake, err := ovnfake.Copy(t.Context(), s.nb)
	require.NoError(t, err)
	return fake
}
