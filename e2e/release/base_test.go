package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

func TestAReleasedBaseOpensWhole(t *testing.T) {
	want, today := topology.Base(desired.Public(release.SampleBase())), ovnfake.NewEmpty()
	ovnfake.NewCloud(t, today).Switch("overlay")
	_, err := manager(t, today, "").Init(t.Context(), want)
	require.NoError(t, err)
	stored := operations(t, samples.File(t, "base-v1.json", inserts(t, today)))

	for name, load := range map[string]int{"from the ledger": 0, "from the router's copy": 1} {
		m := manager(t, lab.Start(t, lab.Options{Load: stored[load:], NoNorthd: true}).Client(t), "")
		got, _, err := m.Base(t.Context())
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
		result, err := m.Repair(t.Context())
		require.NoError(t, err, name)
		assert.Len(t, result.Plan.Steps(), load, "%s: an upgrade must change no row, and at most record the base", name)
	}
}
