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

func TestReleasedExportsWithLaterKeysAreStillWrittenAndOpen(t *testing.T) {
	settings, base := release.SampleSettings(leak.Prefixes), release.SampleBase()
	settings.Delivery = leak.DeliveryHandoff
	withDelivery := manifest.New(release.SampleRouter, settings, release.SampleLeaks(), "default")
	withBase := withDelivery
	withBase.Base = &base
	for name, want := range map[string]manifest.File{"export-v1-prefixes-handoff.yaml": withDelivery, "export-v1-base.yaml": withBase} {
		today, err := want.YAML()
		require.NoError(t, err)
		stored := samples.File(t, name, today)
		assert.Equal(t, string(stored), string(today))

		file, err := manifest.Read(bytes.NewReader(stored))
		require.NoError(t, err)
		for i := range file.Leaks {
			file.Leaks[i].Line = 0
		}
		assert.Equal(t, want, file)
	}
}
