package statefile_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/statefile"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/leak"
)

const (
	samples = release.Samples("../../../../internal/release/testdata/stored")
	anyUUID = "0b7ff3a4-5d0e-4c43-9d52-6f1f7f0a8c11"
)

var confirmed = time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)

// sampleCopy has the sample leaks, of which the first is suspended.
func sampleCopy() engine.Kept {
	keys := map[string]string{
		ledger.KeyVersion: ledger.Version2, ledger.KeyRevision: anyUUID, ledger.KeyUUID: anyUUID, ledger.KeyLineage: anyUUID, ledger.KeyCount: "7",
		ledger.KeySettings: ledger.EncodeSettings(release.SampleSettings(leak.Prefixes), ""),
	}
	for i, l := range release.SampleLeaks() {
		prefix, r := ledger.LeakPrefix, ledger.Record{Leak: l, SwitchUUID: anyUUID}
		if i == 0 {
			prefix, r.SuspendedAt = ledger.SuspendedPrefix, confirmed
		}
		keys[prefix+l.SubnetID] = ledger.EncodeRecord(r, "")
	}
	return engine.Kept{Copy: planner.Copy{Keys: nb.Map(keys), BGPRouterUUID: anyUUID}, Confirmed: confirmed}
}

func newFile(t *testing.T) statefile.File {
	return statefile.File{Path: filepath.Join(t.TempDir(), "state.json"), Router: release.SampleRouter}
}

func TestReleasedStateFilesOpenWhole(t *testing.T) {
	file := newFile(t)
	require.NoError(t, file.Save(sampleCopy()))
	today, err := os.ReadFile(file.Path)
	require.NoError(t, err)
	stored := samples.File(t, "state-v1.json", today)

	for _, text := range [][]byte{today, stored, append([]byte("\uFEFF"), stored...)} {
		require.NoError(t, os.WriteFile(file.Path, text, 0o600))
		kept, err := file.Load()
		require.NoError(t, err)
		assert.Equal(t, confirmed, kept.Confirmed)
		assert.Equal(t, anyUUID, kept.BGPRouterUUID)
		assert.EqualValues(t, 7, kept.Count())
		settings, active, suspended, err := kept.Contents()
		require.NoError(t, err)
		assert.Equal(t, release.SampleSettings(leak.Prefixes), settings)
		assert.Equal(t, release.SampleLeaks()[1:], active)
		assert.Equal(t, release.SampleLeaks()[:1], suspended)
	}
}

func TestSaveLeavesOnePrivateFile(t *testing.T) {
	file := newFile(t)
	require.NoError(t, file.CheckWritable())
	_, err := file.Load()
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, file.Save(sampleCopy()))
	entries, err := os.ReadDir(filepath.Dir(file.Path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestAFileThatCannotBeTrustedIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		``:                               "is no state file",
		`{"version":1,"router":"bgp-lr-`: "is no state file",
		`{"version":1,"leaks":[]}`:       "no version or no ledger",
		`{"version":2}`:                  "use the release that wrote it",
		`{"version":1,"router":"other","ledger":{"a":"b"}}`: `BGP router "other"`,
	} {
		file := newFile(t)
		require.NoError(t, os.WriteFile(file.Path, []byte(text), 0o600))
		_, err := file.Load()
		assert.ErrorContains(t, err, want, text)
	}
}
