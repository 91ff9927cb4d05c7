package manifest_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/leak"
)

const samples = release.Samples("../../../../internal/release/testdata/stored")

// An older release may have to apply the file, so within one format version,
// what is written must not change.
func TestReleasedExportsAreStillWritten(t *testing.T) {
	for _, mode := range release.SampleModes {
		today, err := manifest.New(release.SampleRouter, release.SampleSettings(mode), release.SampleLeaks(), "default").YAML()
		require.NoError(t, err)
		stored := samples.File(t, fmt.Sprintf("export-v%v-%v.yaml", manifest.Version, mode), today)
		assert.Equal(t, string(stored), string(today))
	}
}

func TestReleasedExportsOpenWhole(t *testing.T) {
	for _, mode := range release.SampleModes {
		want := manifest.New(release.SampleRouter, release.SampleSettings(mode), release.SampleLeaks(), "default")
		for name, text := range samples.Glob(t, fmt.Sprintf("export-*-%v.yaml", mode)) {
			file, err := manifest.Read(bytes.NewReader(text))
			require.NoError(t, err, name)
			for i := range file.Leaks {
				file.Leaks[i].Line = 0
			}
			assert.Equal(t, want, file, name)
		}
	}
}

func TestReleasedExportWithADeliveryIsStillWrittenAndOpens(t *testing.T) {
	settings := release.SampleSettings(leak.Prefixes)
	settings.Delivery = leak.DeliveryHandoff
	want := manifest.New(release.SampleRouter, settings, release.SampleLeaks(), "default")
	today, err := want.YAML()
	require.NoError(t, err)
	stored := samples.File(t, "export-v1-prefixes-handoff.yaml", today)
	assert.Equal(t, string(stored), string(today))

	file, err := manifest.Read(bytes.NewReader(stored))
	require.NoError(t, err)
	for i := range file.Leaks {
		file.Leaks[i].Line = 0
	}
	assert.Equal(t, want, file)
}
